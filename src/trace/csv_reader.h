// A table with named columns, read from CSV as programs write it and spreadsheets save it.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trace/line_reader.h"

namespace strata::detail {

class CsvReader {
 public:
  using LineTest = std::function<bool(std::string_view text)>;

  /// Finds the header: the first line that names the first `required` of `columns`, which are in
  /// lower case. That line also gives the delimiter. `is_row` knows a row without the header.
  CsvReader(const std::string& path, const TraceLimits& limits,
            std::span<const std::string_view> columns, std::size_t required,
            const LineTest& is_row);

  [[nodiscard]] bool has_column(std::size_t column) const { return positions_[column] != SIZE_MAX; }

  /// From now on, a last row with no line ending is not returned if `looks_cut_off` says so from
  /// its cells. cut_off_line() then gives its line.
  void drop_cut_off_row(std::function<bool()> looks_cut_off) {
    looks_cut_off_ = std::move(looks_cut_off);
  }
  [[nodiscard]] std::uint64_t cut_off_line() const { return cut_off_line_; }

  /// From now on, lines that `is_own` disowns are counted and not returned. It may read the cells.
  void skip_foreign_lines(LineTest is_own) { is_own_ = std::move(is_own); }
  [[nodiscard]] std::uint64_t foreign_lines() const { return foreign_lines_; }
  [[nodiscard]] std::uint64_t first_foreign_line() const { return first_foreign_line_; }

  /// Moves to the next row that is not blank, foreign or the header again. False at the end.
  bool next_row();

  /// The row's cell in `columns[column]`, without quotes or padding. Empty if there is none.
  [[nodiscard]] std::string_view cell(std::size_t column) const {
    return positions_[column] < cells_.size() ? cells_[positions_[column]] : std::string_view();
  }

  [[nodiscard]] bool ends_row(std::size_t column) const {
    return positions_[column] == cells_.size() - 1;
  }

  [[nodiscard]] bool is_full_width() const { return cells_.size() == width_; }

  [[nodiscard]] char delimiter() const { return delimiter_; }

  /// Where the row begins.
  [[nodiscard]] std::uint64_t line_number() const { return row_line_; }

  /// The first such line, or 0 if there is none.
  [[nodiscard]] std::uint64_t row_above_header() const { return row_above_header_; }

  /// Throws an Error that names the file and the line.
  [[noreturn]] void fail_at(std::uint64_t line, const std::string& problem) const {
    lines_.fail_at(line, problem);
  }

 private:
  void find_header(const LineTest& is_row);
  /// Sets `positions_` from `cells_`, and returns the columns that are not among them.
  std::vector<std::string_view> match_columns();
  /// Reads a row, which a quoted cell may spread over several lines.
  bool read_cells();
  bool read_rest_of_quoted_cell();
  void count_foreign_lines(std::uint64_t count);
  /// Sets `cells_`. Returns false if a quote is left open.
  bool split(std::string_view text);
  void refuse_repeated_columns() const;
  void check_width() const;

  LineReader lines_;
  std::uint64_t row_limit_;
  std::uint64_t blank_limit_;
  std::span<const std::string_view> columns_;  ///< The required ones.
  std::span<const std::string_view> all_columns_;
  std::vector<std::size_t> positions_;  ///< Of each of `all_columns_` in a row, or SIZE_MAX.
  std::function<bool()> looks_cut_off_;
  std::uint64_t cut_off_line_ = 0;
  std::size_t width_ = 0;  ///< The header's, in cells.
  char delimiter_ = ',';
  std::uint64_t row_above_header_ = 0;
  LineTest is_own_ = [](std::string_view /*text*/) { return true; };
  std::uint64_t foreign_lines_ = 0;
  std::uint64_t first_foreign_line_ = 0;
  std::string_view text_;                ///< The row's, in `lines_` or `joined_`.
  std::vector<std::string_view> cells_;  ///< Into `text_`.
  std::string joined_;
  std::uint64_t row_line_ = 0;
};

}  // namespace strata::detail
