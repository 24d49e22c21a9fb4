#include "cli/hunt/compare/text_coverage.h"

#include <algorithm>
#include <cmath>

namespace strata::detail::hunting {
namespace {

using Kind = NoisyPlace::Kind;

constexpr std::size_t kMaxPlaces = 1000;
constexpr std::size_t kMaxRanges = 8;
constexpr std::size_t kMaxHeaderLines = 16;
constexpr std::string_view kVerdictWords =
    "ok pass passed success succeeded correct verified true false fail failed failure";

/// Some of a line's columns, as "values 2-3, 5".
class ColumnList {
 public:
  void add(std::size_t column) {
    ++count_;
    if (!ranges_.empty() && ranges_.back().second == column) {
      ++ranges_.back().second;
    } else if (ranges_.size() <= kMaxRanges) {
      ranges_.emplace_back(column + 1, column + 1);
    }
  }

  [[nodiscard]] std::size_t count() const { return count_; }

  [[nodiscard]] std::string text() const {
    if (ranges_.size() > kMaxRanges) return std::to_string(count_) + " of its values";
    std::string text;
    for (const auto& [first, last] : ranges_) {
      text.append(text.empty() ? "" : ", ").append(std::to_string(first));
      if (last > first) text.append("-").append(std::to_string(last));
    }
    return (count_ == 1 ? "value " : "values ") + text;
  }

 private:
  std::size_t count_ = 0;
  std::vector<std::pair<std::size_t, std::size_t>> ranges_;  ///< Counted from 1.
};

/// Whether the column starts as row numbers or the points of a grid do.
bool counts_rows(const std::vector<Line>& lines, std::size_t column) {
  if (lines.size() < 2) return false;
  const auto at = [&](std::size_t row) { return lines[row].fields[column].value; };
  const double step = at(1) - at(0);
  if (lines.size() == 2) return step == 1;
  return step > 0 && relative_change(step, at(2) - at(1)) < kWildChange;
}

}  // namespace

void TextCoverage::add(const std::string& shape, const std::vector<Line>& lines,
                       const std::vector<ColumnNoise>& noise, bool is_unsteady, bool is_masked) {
  const bool is_erratic = is_unsteady || is_masked;
  coverage_.has_content = true;
  const Line& line = lines.front();
  const bool has_verdict = !is_erratic && has_any_word(shape, kVerdictWords);
  Kind kind = is_erratic ? Kind::kWildResult : Kind::kIncidental;
  ColumnList noisy;
  bool has_result = has_verdict;
  bool has_row_numbers = false;
  for (std::size_t column = 0; column < line.fields.size(); ++column) {
    const Field& field = line.fields[column];
    const ColumnNoise seen = column < noise.size() ? noise[column] : ColumnNoise{};
    const bool is_timing = field.is_incidental || (field.may_be_incidental && seen.spread > 0);
    if (is_timing || seen.spread > 0) noisy.add(column);
    if (seen.is_wild) {
      kind = Kind::kWildResult;
      // A value near zero varies widely by rounding alone, which hides nothing in a larger one.
      has_result |= std::ranges::any_of(lines, [&](const Line& row) {
        return seen.spread <= kWildChange * std::abs(row.fields[column].value);
      });
    } else if (!is_timing && seen.spread != kAnyValue) {
      if (seen.spread > 0) kind = std::min(kind, Kind::kLooseResult);
      (counts_rows(lines, column) ? has_row_numbers : has_result) = true;
      coverage_.has_steady_result |= !is_unsteady;
    }
  }
  coverage_.has_steady_result |= has_verdict;
  coverage_.has_wild_result |= kind == Kind::kWildResult;

  const bool is_exact = !is_erratic && noisy.count() == 0;
  if (!is_exact)
    list(kind, lines, is_erratic || noisy.count() == line.fields.size() ? "" : noisy.text());
  if (shape.starts_with('#') || is_unsteady) return;
  if (has_result || (has_row_numbers && is_exact)) {
    has_rows_of_results_ |= lines.size() > 1;
    last_result_ = std::max(last_result_, line.number);
  } else if (is_exact) {
    last_words_ = std::max(last_words_, lines.back().number);
  } else if (kind == Kind::kWildResult && std::ranges::none_of(shape, is_word_letter)) {
    noisy_table_ = std::min(noisy_table_, line.number);
  }
}

void TextCoverage::list(Kind kind, const std::vector<Line>& lines, std::string details) {
  if (lines.size() > 1) {
    details += (details.empty() ? "in " : ", in ") + std::to_string(lines.size()) + " lines";
  }
  const Line& line = lines.front();
  places_[{kind, line.text.data()}] = "line " + std::to_string(line.number) + ": " +
                                      line.excerpt() +
                                      (details.empty() ? "" : " (" + details + ")");
  if (places_.size() <= kMaxPlaces) return;
  const auto last = std::prev(places_.end());
  ++unlisted_.at(static_cast<std::size_t>(last->first.first));
  places_.erase(last);
}

OutputCoverage TextCoverage::finish() && {
  const std::size_t header_end = noisy_table_ <= kMaxHeaderLines ? noisy_table_ : 0;
  const bool has_result = has_rows_of_results_ || last_result_ > header_end;
  // Beside nothing but timings, the words below a title may be the results.
  const bool has_words = !coverage_.has_wild_result && last_words_ > 1;
  coverage_.is_all_noise = !places_.empty() && !has_result && !has_words;
  for (auto& [key, text] : places_) coverage_.noisy.push_back({key.first, std::move(text)});
  for (std::size_t kind = 0; kind < unlisted_.size(); ++kind) {
    if (unlisted_[kind] == 0) continue;
    coverage_.noisy.push_back({static_cast<Kind>(kind),
                               "lines of " + std::to_string(unlisted_[kind]) + " more wordings"});
  }
  return std::move(coverage_);
}

}  // namespace strata::detail::hunting
