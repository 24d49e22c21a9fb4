#include "trace/csv_reader.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"

namespace strata::detail {
namespace {

constexpr std::string_view kDelimiters = ",;\t|";
/// How far below a row the header is still sought, to say which of the two is out of place.
constexpr std::size_t kMostRowsAboveHeader = 100;
constexpr std::size_t kNone = std::string_view::npos;

/// Spreadsheets keep a cell as text by writing ="0x10" or '0x10.
std::string_view bare_cell(std::string_view cell) {
  constexpr std::string_view kQuotes = "\"'";
  cell = trim(cell);
  while (!cell.empty() && (cell.front() == '=' || kQuotes.find(cell.front()) != kNone)) {
    cell.remove_prefix(1);
  }
  while (!cell.empty() && kQuotes.find(cell.back()) != kNone) cell.remove_suffix(1);
  return trim(cell);
}

/// Where the quoted part of the cell at `start` ends: `start` if there is none, kNone if it is
/// open.
std::size_t skip_quoted(std::string_view text, std::size_t start) {
  std::size_t position = start;
  while (position < text.size() && text[position] == ' ') ++position;
  if (position == text.size() || text[position] != '"') return start;
  // A doubled quote closes one stretch and opens the next.
  while (position < text.size() && text[position] == '"') {
    position = text.find('"', position + 1);
    if (position == kNone) return kNone;
    ++position;
  }
  return position;
}

bool split_cells(std::string_view text, char delimiter, std::vector<std::string_view>& cells) {
  cells.clear();
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t unquoted = skip_quoted(text, start);
    if (unquoted == kNone) return false;
    const std::size_t end = std::min(text.find(delimiter, unquoted), text.size());
    cells.push_back(bare_cell(text.substr(start, end - start)));
    start = end + 1;
  }
  return true;
}

bool all_blank(std::span<const std::string_view> cells) {
  return std::all_of(cells.begin(), cells.end(), [](auto cell) { return cell.empty(); });
}

}  // namespace

CsvReader::CsvReader(const std::string& path, const TraceLimits& limits,
                     std::span<const std::string_view> columns, std::size_t required,
                     const LineTest& is_row)
    : lines_(path, limits),
      row_limit_(limits.line_bytes),
      blank_limit_(limits.blank_rows),
      columns_(columns.first(required)),
      all_columns_(columns) {
  find_header(is_row);
}

bool CsvReader::next_row() {
  for (std::uint64_t passed = 0; read_cells(); ++passed) {
    if (passed > blank_limit_) {
      fail_at(row_line_, "this follows more than the limit of " +
                             format_digit_groups(blank_limit_) +
                             " blank rows and other programs' lines");
    }
    if (all_blank(cells_)) continue;
    const bool is_cut_off = lines_.lacks_ending() && looks_cut_off_ && looks_cut_off_();
    // A row's first few bytes resemble nothing, but in a file of rows alone that is what they are.
    if (!is_own_(text_) && (!is_cut_off || foreign_lines_ != 0)) {
      count_foreign_lines(lines_.line_number() - row_line_ + 1);
      continue;
    }
    if (is_cut_off) {
      cut_off_line_ = row_line_;
      return false;
    }
    check_width();
    bool repeats_header = true;
    for (std::size_t i = 0; repeats_header && i < columns_.size(); ++i) {
      repeats_header = same_name(cell(i), columns_[i]);
    }
    if (!repeats_header) return true;
  }
  return false;
}

void CsvReader::find_header(const LineTest& is_row) {
  std::vector<std::string_view> fewest_missing(columns_.begin(), columns_.end());
  std::uint64_t likeliest_line = 1;
  std::string first_line;
  for (std::uint64_t last = blank_limit_ + 1; lines_.line_number() < last;) {
    const auto line = lines_.next();
    if (!line) break;
    for (const char delimiter : kDelimiters) {
      delimiter_ = delimiter;
      if (!split(*line)) continue;
      const std::vector<std::string_view> missing = match_columns();
      if (missing.empty()) return refuse_repeated_columns();
      if (missing.size() >= fewest_missing.size()) continue;
      fewest_missing = missing;
      likeliest_line = lines_.line_number();
    }
    if (lines_.line_number() == 1) first_line = *line;
    if (row_above_header_ == 0 && is_row(*line)) {
      row_above_header_ = lines_.line_number();
      last = row_above_header_ + kMostRowsAboveHeader;
    }
  }
  if (lines_.line_number() == 0) fail_at(1, "the file is empty");
  fail_at(likeliest_line, fewest_missing.size() < columns_.size()
                              ? "the header lacks these columns: " + comma_list(fewest_missing)
                              : "expected a header with the columns " + comma_list(columns_) +
                                    ", but found " + quote(first_line));
}

std::vector<std::string_view> CsvReader::match_columns() {
  std::vector<std::string_view> missing;
  positions_.clear();
  width_ = cells_.size();
  for (const std::string_view column : all_columns_) {
    const auto names_column = [&](std::string_view cell) { return same_name(cell, column); };
    const auto found = std::find_if(cells_.begin(), cells_.end(), names_column);
    const bool required = positions_.size() < columns_.size();
    positions_.push_back(found == cells_.end() ? SIZE_MAX : found - cells_.begin());
    if (required && found == cells_.end()) missing.push_back(column);
  }
  return missing;
}

void CsvReader::refuse_repeated_columns() const {
  for (const std::string_view column : columns_) {
    const auto names_column = [&](std::string_view cell) { return same_name(cell, column); };
    if (std::count_if(cells_.begin(), cells_.end(), names_column) > 1) {
      fail_at(lines_.line_number(), "two columns are named " + std::string(column));
    }
  }
}

bool CsvReader::read_cells() {
  const auto line = lines_.next();
  if (!line) return false;
  row_line_ = lines_.line_number();
  return split(*line) || read_rest_of_quoted_cell();
}

// Another program's line may leave a quote open too, and must not swallow the rows after it.
bool CsvReader::read_rest_of_quoted_cell() {
  bool is_own = is_own_(text_);
  std::uint64_t lines_with_text = 1;
  joined_ = text_;
  while (const auto line = lines_.next()) {
    joined_.append("\n").append(*line);
    // Only a line with an odd number of quotes can close the cell. Splitting at no other keeps this
    // linear after a stray quote.
    if (std::count(line->begin(), line->end(), '"') % 2 != 0 && split(joined_)) return true;
    if (!is_own) {
      const bool is_whole = split(*line);
      is_own = is_own_(*line);
      if (is_own || joined_.size() > row_limit_) {
        count_foreign_lines(std::exchange(lines_with_text, 0));
        row_line_ = lines_.line_number();
        if (is_whole) return true;
        joined_ = *line;
      }
      lines_with_text += trim(*line).empty() ? 0 : 1;
    }
    if (joined_.size() > row_limit_) {
      fail_at(row_line_, "a quote is opened and not closed within " + format_bytes(row_limit_));
    }
  }
  if (is_own) fail_at(row_line_, "a quote is opened and never closed");
  count_foreign_lines(lines_with_text);
  return false;
}

void CsvReader::count_foreign_lines(std::uint64_t count) {
  if (foreign_lines_ == 0) first_foreign_line_ = row_line_;
  foreign_lines_ += count;
}

bool CsvReader::split(std::string_view text) {
  text_ = text;
  if (!split_cells(text, delimiter_, cells_)) return false;
  // A spreadsheet that expected another delimiter keeps each row in one cell, and may quote that.
  const bool is_one_cell = all_blank(std::span(cells_).subspan(1));
  return !is_one_cell || cells_[0].find(delimiter_) == kNone ||
         split_cells(cells_[0], delimiter_, cells_);
}

void CsvReader::check_width() const {
  const auto required = std::span(positions_).first(columns_.size());
  const bool is_short = cells_.size() <= *std::max_element(required.begin(), required.end());
  const bool is_long = cells_.size() > width_ && !all_blank(std::span(cells_).subspan(width_));
  if (is_short || is_long) {
    fail_at(row_line_,
            "the header has " + std::to_string(width_) + " cells but this row has " +
                std::to_string(cells_.size()) +
                (is_short ? "; it may be cut off" : "; quote cells that hold a delimiter"));
  }
}

}  // namespace strata::detail
