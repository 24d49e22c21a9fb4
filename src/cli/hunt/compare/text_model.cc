// Compares text line by line and value by value.
//
// Noise belongs to a column of a shape, not to a line: once the time in one "step 3: 0.21" has
// varied, it may vary in all of them, while the step numbers are still compared exactly.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "cli/hunt/compare/output_model.h"
#include "cli/hunt/compare/text_coverage.h"
#include "cli/hunt/compare/text_lines.h"

namespace strata::detail::hunting {
namespace {

constexpr double kAbsurdGrowth = 1e12;
/// Every line is tried against every mask, and output that needs more is random anyway.
constexpr std::size_t kMaxMasks = 64;

using LineRefs = std::vector<const Line*>;

struct ChangedField {
  const std::string* shape;
  const Line* before;
  const Line* after;
  std::size_t column;
};

struct UnpairedLine {
  const std::string* shape;
  const Line* line;
};

/// Everything in which a text differs from the first one, beyond the noise.
struct Changes {
  std::vector<ChangedField> fields;
  std::vector<UnpairedLine> missing;
  std::vector<UnpairedLine> extra;
  std::vector<std::pair<const Line*, const Line*>> pairs;
};

bool is_finite(const Field& field) { return std::isfinite(field.value); }

bool has_non_finite(const Line& line) {
  return std::any_of(line.fields.begin(), line.fields.end(),
                     [](const Field& field) { return !is_finite(field) && !field.is_incidental; });
}

bool looks_like_address(const Field& field) {
  return field.text.starts_with("0x") && field.text.size() >= 11 && field.text.size() <= 14;
}

/// Where Linux puts heaps, stacks and mappings. Without address randomisation these hold steady
/// across baseline runs, and still move with the length of the fill's variables.
bool is_surely_address(const Field& field) {
  const auto starts = [&](const char* digits) { return field.text.starts_with(digits); };
  return field.text.size() == 14 &&
         (starts("0x7") || starts("0x5") || starts("0xaaa") || starts("0xfff"));
}

LineRefs refs_to(const std::vector<Line>& lines) {
  LineRefs refs;
  refs.reserve(lines.size());
  for (const Line& line : lines) refs.push_back(&line);
  return refs;
}

void sort_by_position(std::vector<UnpairedLine>& lines) {
  std::sort(lines.begin(), lines.end(),
            [](const auto& a, const auto& b) { return a.line->number < b.line->number; });
}

class TextModel final : public OutputModel {
 public:
  TextModel(std::string content, Tolerance tolerance, LineFilter ignored)
      : content_(std::move(content)),
        tolerance_(tolerance),
        ignored_(std::move(ignored)),
        lines_(group(content_)) {}

  std::optional<Difference> compare(std::string_view content) const override {
    if (content == content_) return std::nullopt;
    const LinesByShape lines = group(content);
    Changes changes = changes_in(lines);
    if (auto difference = most_telling(changes)) return difference;
    return order_varies_ ? std::nullopt : first_out_of_order(changes);
  }

  void learn(std::string_view content) override {
    if (content == content_) return;
    learn_masks(content);
    const LinesByShape lines = group(content);
    Changes changes = changes_in(lines);
    for (const ChangedField& change : changes.fields) learn_field(change);
    for (const auto* unpaired : {&changes.missing, &changes.extra}) {
      for (const auto& [shape, line] : *unpaired) unsteady_shapes_.insert(*shape);
    }
    for (const LinesByShape* run : {&std::as_const(lines_), &lines}) {
      for (const ChangedField& change : changes_in(*run).fields) learn_field(change);
    }
    // Wider noise can change how lines pair up.
    changes = changes_in(lines);
    order_varies_ = order_varies_ || first_out_of_order(changes).has_value();
  }

  OutputCoverage coverage() const override {
    TextCoverage sum;
    for (const auto& [shape, lines] : lines_) {
      sum.add(shape, lines, noise_of(shape), unsteady_shapes_.contains(shape), is_masked(shape));
    }
    OutputCoverage coverage = std::move(sum).finish();
    constexpr auto kLoose = NoisyPlace::Kind::kLooseResult;
    if (rounding_ > 0) coverage.noisy.push_back({kLoose, "the last digits of its decimal numbers"});
    if (order_varies_) coverage.noisy.push_back({kLoose, "the order of its lines"});
    return coverage;
  }

 private:
  [[nodiscard]] LinesByShape group(std::string_view text) const {
    return group_lines(text, ignored_, masks_);
  }

  [[nodiscard]] const std::vector<ColumnNoise>& noise_of(const std::string& shape) const {
    static const std::vector<ColumnNoise> kNone;
    const auto found = columns_.find(shape);
    return found == columns_.end() ? kNone : found->second;
  }

  [[nodiscard]] bool same_value(const Field& before, const Field& after, double spread) const {
    if (before.text == after.text) return true;
    if (std::isnan(before.value) || std::isnan(after.value)) {
      return std::isnan(before.value) == std::isnan(after.value);
    }
    if (before.is_incidental) {
      // A rate is infinite when its time rounds to 0, but no timing is ever as large as a poison.
      return !is_finite(after) ||
             std::abs(after.value) <= kAbsurdGrowth * (1 + std::abs(before.value));
    }
    if (!is_finite(before) || !is_finite(after)) return before.value == after.value;
    if (spread == kAnyValue || (is_surely_address(before) && is_surely_address(after))) return true;
    if (before.kind == Field::Kind::kToken || after.kind == Field::Kind::kToken) return false;
    const bool is_real = before.kind == Field::Kind::kReal || after.kind == Field::Kind::kReal;
    const Tolerance allowed{tolerance_.relative + (is_real ? rounding_ : 0),
                            tolerance_.absolute + kNoiseMargin * spread};
    // A double cannot tell two long integers apart, but their text can.
    return (is_real || allowed.relative > 0 || allowed.absolute > 0) &&
           allowed.accepts(before.value, after.value);
  }

  [[nodiscard]] std::vector<ChangedField> changed_fields(const std::string& shape,
                                                         const LineRefs& before,
                                                         const LineRefs& after) const {
    const std::vector<ColumnNoise>& noise = noise_of(shape);
    std::vector<ChangedField> changed;
    for (std::size_t row = 0; row < std::min(before.size(), after.size()); ++row) {
      for (std::size_t column = 0; column < before[row]->fields.size(); ++column) {
        const double spread = column < noise.size() ? noise[column].spread : 0;
        if (!same_value(before[row]->fields[column], after[row]->fields[column], spread)) {
          changed.push_back({&shape, before[row], after[row], column});
        }
      }
    }
    return changed;
  }

  /// By the columns that hold steady, such as a rank or a step.
  [[nodiscard]] LineRefs sorted(const std::string& shape, LineRefs lines) const {
    const std::vector<ColumnNoise>& noise = noise_of(shape);
    std::stable_sort(lines.begin(), lines.end(), [&](const Line* first, const Line* second) {
      for (std::size_t column = 0; column < first->fields.size(); ++column) {
        const Field& a = first->fields[column];
        const Field& b = second->fields[column];
        if (lines_.at(shape).front().fields[column].is_incidental) continue;
        if (column < noise.size() && noise[column].spread > 0) continue;
        if (a.text != b.text) return a.text < b.text;
      }
      return false;
    });
    return lines;
  }

  /// Threads and processes print in any order, so lines pair up as they come or sorted, whichever
  /// explains more.
  void pair_lines(const std::string& shape, LineRefs before, LineRefs after,
                  Changes& changes) const {
    std::vector<ChangedField> changed = changed_fields(shape, before, after);
    if (!changed.empty() && before.size() == after.size()) {
      LineRefs sorted_before = sorted(shape, before);
      LineRefs sorted_after = sorted(shape, after);
      std::vector<ChangedField> if_sorted = changed_fields(shape, sorted_before, sorted_after);
      if (if_sorted.size() < changed.size()) {
        changed = std::move(if_sorted);
        before = std::move(sorted_before);
        after = std::move(sorted_after);
      }
    }
    changes.fields.insert(changes.fields.end(), changed.begin(), changed.end());
    for (std::size_t row = 0; row < std::max(before.size(), after.size()); ++row) {
      if (row >= after.size()) {
        changes.missing.push_back({&shape, before[row]});
      } else if (row >= before.size()) {
        changes.extra.push_back({&shape, after[row]});
      } else {
        changes.pairs.emplace_back(before[row], after[row]);
      }
    }
  }

  [[nodiscard]] Changes changes_in(const LinesByShape& lines) const {
    Changes changes;
    for (const auto& [shape, before] : lines_) {
      const auto found = lines.find(shape);
      const LineRefs after = found == lines.end() ? LineRefs{} : refs_to(found->second);
      if (!unsteady_shapes_.contains(shape)) {
        pair_lines(shape, refs_to(before), after, changes);
      } else if (std::none_of(before.begin(), before.end(), has_non_finite)) {
        // These cannot be paired, so each is held against the first, and the spread of them all.
        const auto changed = changed_fields(shape, LineRefs(after.size(), &before.front()), after);
        changes.fields.insert(changes.fields.end(), changed.begin(), changed.end());
      }
    }
    for (const auto& [shape, after] : lines) {
      if (lines_.contains(shape)) continue;
      const bool is_unsteady = unsteady_shapes_.contains(shape);
      for (const Line& line : after) {
        if (!is_unsteady || has_non_finite(line)) changes.extra.push_back({&shape, &line});
      }
    }
    sort_by_position(changes.missing);
    sort_by_position(changes.extra);
    return changes;
  }

  /// The first number that stopped being finite, or else the first change.
  static std::optional<Difference> most_telling(const Changes& changes) {
    std::optional<Difference> best;
    std::size_t best_line = 0;
    const auto offer = [&](bool not_finite, const Line* before, const Line* after,
                           std::size_t column) {
      const Evidence evidence = not_finite ? Evidence::kNotFinite : Evidence::kValue;
      const std::size_t line = (after != nullptr ? after : before)->number;
      if (best && std::pair(evidence, best_line) <= std::pair(best->evidence, line)) return;
      best_line = line;
      best = {evidence, "line " + std::to_string(line),
              before != nullptr ? before->excerpt(column) : "(no such line)",
              after != nullptr ? after->excerpt(column) : "(no such line)"};
    };
    for (const auto& [shape, before, after, column] : changes.fields) {
      offer(is_finite(before->fields[column]) != is_finite(after->fields[column]), before, after,
            column);
    }
    for (std::size_t i = 0; i < std::max(changes.missing.size(), changes.extra.size()); ++i) {
      const Line* before = i < changes.missing.size() ? changes.missing[i].line : nullptr;
      const Line* after = i < changes.extra.size() ? changes.extra[i].line : nullptr;
      offer(after != nullptr && has_non_finite(*after) &&
                (before == nullptr || !has_non_finite(*before)),
            before, after, 0);
    }
    return best;
  }

  static std::optional<Difference> first_out_of_order(Changes& changes) {
    auto& pairs = changes.pairs;
    std::sort(pairs.begin(), pairs.end(), [](const auto& a, const auto& b) {
      return a.first->text.data() < b.first->text.data();
    });
    for (std::size_t i = 1; i < pairs.size(); ++i) {
      if (pairs[i].second->text.data() < pairs[i - 1].second->text.data()) {
        return Difference{
            Evidence::kValue,
            "the order of the lines near line " + std::to_string(pairs[i].second->number),
            pairs[i - 1].first->excerpt(), pairs[i].second->excerpt()};
      }
    }
    return std::nullopt;
  }

  void learn_masks(std::string_view content) {
    const LinesByShape lines = group(content);
    const Changes changes = changes_in(lines);
    if (changes.missing.empty() || changes.missing.size() != changes.extra.size()) return;
    for (std::size_t i = 0; i < changes.missing.size() && masks_.size() < kMaxMasks; ++i) {
      auto mask = Mask::between(*changes.missing[i].shape, *changes.extra[i].shape);
      if (!mask || is_masked(mask->shape())) continue;
      for (const auto& [shape, unused] : lines_) {
        if (lines.contains(shape) && mask->fits(shape)) mask->spared.insert(shape);
      }
      masks_.push_back(std::move(*mask));
    }
    lines_ = group(content_);
  }

  [[nodiscard]] bool is_masked(const std::string& shape) const {
    return std::any_of(masks_.begin(), masks_.end(),
                       [&](const Mask& mask) { return mask.shape() == shape; });
  }

  void learn_field(const ChangedField& change) {
    const Field& before = change.before->fields[change.column];
    const Field& after = change.after->fields[change.column];
    if (!is_finite(before) || !is_finite(after)) return;
    const bool is_token = before.kind == Field::Kind::kToken || after.kind == Field::Kind::kToken;
    const double relative = relative_change(before.value, after.value);
    if (!is_token && before.kind == Field::Kind::kReal && relative < kRoundingNoise) {
      rounding_ = std::max(rounding_, kNoiseMargin * relative);
      return;
    }
    std::vector<ColumnNoise>& columns = columns_[*change.shape];
    columns.resize(change.before->fields.size());
    ColumnNoise& noise = columns[change.column];
    const double spread = is_token || relative == 0 ? kAnyValue : before.value - after.value;
    noise.spread = std::max(noise.spread, std::abs(spread));
    if (before.may_be_incidental) return;
    noise.is_wild |= is_token ? !looks_like_address(before) : relative > kWildChange;
  }

  const std::string content_;
  const Tolerance tolerance_;
  const LineFilter ignored_;

  std::vector<Mask> masks_;
  std::map<std::string, std::vector<ColumnNoise>> columns_;
  std::set<std::string> unsteady_shapes_;  ///< The number of these lines varies.
  double rounding_ = 0;
  bool order_varies_ = false;

  LinesByShape lines_;
};

}  // namespace

std::unique_ptr<OutputModel> model_text(std::string content, Tolerance tolerance,
                                        LineFilter ignored) {
  return std::make_unique<TextModel>(std::move(content), tolerance, std::move(ignored));
}

}  // namespace strata::detail::hunting
