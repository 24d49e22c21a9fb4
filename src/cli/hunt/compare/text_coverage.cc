#include "cli/hunt/compare/text_coverage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "base/text.h"

namespace strata::detail::hunting {
namespace {

using Kind = NoisyPlace::Kind;

constexpr std::size_t kMaxPlaces = 1000;
constexpr std::size_t kMaxRanges = 8;
constexpr std::size_t kMaxHeaderLines = 16;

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

/// Tells the columns that start as row numbers or the points of a grid do.
class RowNumbers {
 public:
  explicit RowNumbers(const LineGroup& group) {
    if (group.size < 2) return;
    GroupReader lines(group);
    lines.next();
    second_.emplace(lines.next(), group.wording);
    if (group.size > 2) third_.emplace(lines.next(), group.wording);
  }

  /// Call it for each field of the first line in turn.
  bool start_with(const Field& first) {
    if (!second_) return false;
    const double second = second_->next().value().value;
    const double step = second - first.value;
    if (!third_) return step == 1;
    const double next_step = third_->next().value().value - second;
    return step > 0 && relative_change(step, next_step) < kWildChange;
  }

 private:
  std::optional<Columns> second_;
  std::optional<Columns> third_;
};

/// A value near zero varies widely by rounding alone, which hides nothing in a larger one.
bool has_value_above_wild_noise(const LineGroup& group, WordingNoise noise) {
  GroupReader lines(group);
  for (std::string_view line; !(line = lines.next()).empty();) {
    Columns columns(line, group.wording);
    for (std::size_t column = 0; const std::optional<Field> field = columns.next(); ++column) {
      const ColumnNoise seen = noise[column];
      if (seen.is_wild() && seen.spread() <= kWildChange * std::abs(field->value)) return true;
    }
  }
  return false;
}

/// What the columns of one wording hold.
struct ColumnSummary {
  Kind kind = Kind::kIncidental;  ///< Of the noise that can hide most.
  ColumnList noisy;
  std::size_t count = 0;
  bool has_result = false;
  bool has_row_numbers = false;
};

ColumnSummary summarize(const LineGroup& group, WordingNoise noise) {
  ColumnSummary summary;
  RowNumbers row_numbers(group);
  Columns columns(group.front, group.wording);
  for (; const std::optional<Field> field = columns.next(); ++summary.count) {
    const ColumnNoise seen = noise[summary.count];
    const bool varies = seen.spread() > 0;
    const bool is_timing = field->is_incidental() || (varies && field->may_be_incidental());
    const bool counts_rows = row_numbers.start_with(*field);
    if (is_timing || varies) summary.noisy.add(summary.count);
    if (seen.is_wild()) {
      summary.kind = Kind::kWildResult;
    } else if (!is_timing && seen.spread() != kAnyValue) {
      if (varies) summary.kind = std::min(summary.kind, Kind::kLooseResult);
      (counts_rows ? summary.has_row_numbers : summary.has_result) = true;
    }
  }
  return summary;
}

bool is_comment(std::string_view line) { return trim(line).starts_with('#'); }

/// Whether `holds` for one of the stretches of the line between its fields.
bool in_wording(std::string_view line, bool (*holds)(std::string_view)) {
  FieldReader fields(line);
  while (const std::optional<Field> field = fields.next()) {
    if (holds(field->label)) return true;
  }
  return holds(fields.rest());
}

bool has_word(std::string_view text) { return std::ranges::any_of(text, is_word_letter); }

class TextCoverage {
 public:
  TextCoverage(std::string_view text, const TextNoise& noise)
      : text_(text), noise_(noise), noisy_table_(text.size()) {}

  void add(const LineGroup& group) {
    const WordingNoise noise = noise_.of(group.wording.id);
    const bool is_unsteady = noise_.is_unsteady(group.wording.id);
    const bool is_erratic = is_unsteady || group.wording.mask != nullptr;
    const bool has_verdict = !is_erratic && in_wording(group.front, has_verdict_word);
    const ColumnSummary columns = summarize(group, noise);
    const bool is_wild = is_erratic || columns.kind == Kind::kWildResult;
    const bool is_exact = !is_erratic && columns.noisy.count() == 0;
    coverage_.has_content = true;
    coverage_.has_wild_result |= is_wild;
    coverage_.has_steady_result |=
        has_verdict || (!is_unsteady && (columns.has_result || columns.has_row_numbers));
    if (!is_exact) {
      const bool is_partly = !is_erratic && columns.noisy.count() < columns.count;
      list(is_wild ? Kind::kWildResult : columns.kind, group,
           is_partly ? columns.noisy.text() : "");
    }

    if (is_unsteady || is_comment(group.front)) return;
    const std::size_t offset = group.front.data() - text_.data();
    if (has_verdict || columns.has_result || (columns.has_row_numbers && is_exact) ||
        (columns.kind == Kind::kWildResult && has_value_above_wild_noise(group, noise))) {
      results_end_ = std::max(results_end_, group.size > 1 ? text_.size() : offset + 1);
    } else if (is_exact) {
      has_words_ |= group.size > 1 || offset > 0;
    } else if (is_wild && !in_wording(group.front, has_word)) {
      noisy_table_ = std::min(noisy_table_, offset);
    }
  }

  OutputCoverage finish() && {
    const bool has_header = noisy_table_ < text_.size() &&
                            line_number(text_, text_.data() + noisy_table_) <= kMaxHeaderLines;
    const bool has_result = results_end_ > (has_header ? noisy_table_ : 0);
    // Beside nothing but timings, the words below a title may be the results.
    coverage_.is_all_noise =
        !places_.empty() && !has_result && (coverage_.has_wild_result || !has_words_);
    coverage_.has_steady_result &= !coverage_.is_all_noise;

    const char* counted_to = text_.data();
    std::size_t number = 1;
    for (const auto& [key, text] : places_) {
      const auto [kind, line] = key;
      if (line < counted_to) std::tie(counted_to, number) = std::pair(text_.data(), 1);
      number += std::count(std::exchange(counted_to, line), line, '\n');
      coverage_.noisy.push_back({kind, "line " + std::to_string(number) + ": " + text});
    }
    for (std::size_t kind = 0; kind < unlisted_.size(); ++kind) {
      if (unlisted_[kind] == 0) continue;
      coverage_.noisy.push_back(
          {static_cast<Kind>(kind), "lines of " + counted(unlisted_[kind], "more wording")});
    }
    return std::move(coverage_);
  }

 private:
  void list(Kind kind, const LineGroup& group, std::string details) {
    const std::pair key(kind, group.front.data());
    if (places_.size() == kMaxPlaces) {
      const auto last = std::prev(places_.end());
      ++unlisted_.at(static_cast<std::size_t>(std::max(kind, last->first.first)));
      if (last->first < key) return;
      places_.erase(last);
    }
    if (group.size > 1) {
      details += (details.empty() ? "in " : ", in ") + counted(group.size, "line");
    }
    places_[key] = excerpt(group.front) + (details.empty() ? "" : " (" + details + ")");
  }

  std::string_view text_;
  const TextNoise& noise_;
  OutputCoverage coverage_;
  std::map<std::pair<Kind, const char*>, std::string> places_;
  std::array<std::size_t, 3> unlisted_{};  ///< For each kind.

  std::size_t results_end_ = 0;  ///< No line with a steady result starts here or later.
  /// The first line that is nothing but numbers, some of them wild. What is above it is its header.
  std::size_t noisy_table_;
  bool has_words_ = false;  ///< A line after the first has no value.
};

}  // namespace

OutputCoverage cover_lines(const LineIndex& lines, const TextNoise& noise) {
  TextCoverage coverage(lines.text(), noise);
  lines.for_each_group([&](const LineGroup& group) { coverage.add(group); });
  return std::move(coverage).finish();
}

}  // namespace strata::detail::hunting
