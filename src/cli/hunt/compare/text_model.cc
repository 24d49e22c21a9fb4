// Compares text line by line and value by value.
//
// An output may have millions of lines, wordings or columns, so no parsed form of it is kept: lines
// are read again from the text whenever they are needed.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cli/hunt/compare/output_model.h"
#include "cli/hunt/compare/text_changes.h"
#include "cli/hunt/compare/text_coverage.h"

namespace strata::detail::hunting {
namespace {

/// Every line is tried against every mask, and output that needs more is random anyway.
constexpr std::size_t kMaxMasks = 64;

/// A byte-order mark would make the first number a word.
std::string_view without_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

/// A line and what it became. One of them may be empty.
struct ChangedLine {
  Evidence evidence = Evidence::kValue;
  std::string_view before;
  std::string_view after;
  const char* before_field = nullptr;
  const char* after_field = nullptr;
};

/// Keeps the first number that stopped being finite, or else the first change.
void keep_most_telling(std::optional<ChangedLine>& best, const ChangedLine& change) {
  if (!best || std::pair(change.evidence, best->after.data()) >
                   std::pair(best->evidence, change.after.data())) {
    best = change;
  }
}

std::string shown(std::string_view line, const char* field = nullptr) {
  return line.empty() ? "(no such line)" : excerpt(line, field);
}

class TextModel final : public OutputModel {
 public:
  TextModel(std::string content, Tolerance tolerance, LineFilter ignored)
      : content_(std::move(content)),
        wordings_(std::move(ignored)),
        noise_(tolerance),
        lines_(content_, wordings_) {}

  std::optional<Difference> compare(std::string_view content) const override {
    content = without_mark(content);
    if (content == content_) return std::nullopt;
    const auto misplaced = first_out_of_step(content_, content, wordings_, noise_);
    if (!misplaced && !noise_.has_unsteady() && wordings_.masks().empty()) return std::nullopt;
    if (auto difference = most_telling(LineIndex(content, wordings_))) return difference;
    if (!misplaced || order_varies_) return std::nullopt;
    // Every line has its partner, so neither of these is empty.
    const auto& [before, after] = *misplaced;
    return Difference{
        Evidence::kValue,
        "the order of the lines near line " + std::to_string(line_number(content, after.data())),
        shown(before), shown(after)};
  }

  void learn(std::string_view content) override {
    content = without_mark(content);
    if (content == content_) return;
    coverage_.reset();
    LineIndex lines(content, wordings_);
    if (learn_masks(lines)) {
      lines_ = LineIndex(content_, wordings_);
      lines = LineIndex(content, wordings_);
    }
    learn_from(lines);
    if (noise_.has_unsteady()) learn_from(lines_);
    const auto is_in_step = [&] {
      return !first_out_of_step(content_, content, wordings_, noise_);
    };
    if (!noise_.has_unsteady() && is_in_step()) return;
    // Wider noise can change how lines pair up.
    learn_from(lines);
    order_varies_ = order_varies_ || (!is_in_step() && !most_telling(lines));
  }

  OutputCoverage coverage() const override {
    if (coverage_) return *coverage_;
    coverage_ = cover_lines(lines_, noise_);
    const auto add = [&](std::string text) {
      coverage_->noisy.push_back({NoisyPlace::Kind::kLooseResult, std::move(text)});
    };
    if (!occasional_line_.empty())
      add("lines that only some runs have, such as: " + occasional_line_);
    if (noise_.has_rounding()) add("the last digits of its decimal numbers");
    if (order_varies_) add("the order of its lines");
    return *coverage_;
  }

 private:
  [[nodiscard]] Wording wording_of(std::string_view line) const {
    return wordings_.of(line).value();
  }

  [[nodiscard]] std::optional<Difference> most_telling(const LineIndex& lines) const {
    std::optional<ChangedLine> best;
    UnpairedLines unpaired{LineSet(content_), LineSet(lines.text())};
    lines_.for_each_group(lines, [&](const LineGroup& before, const LineGroup& after) {
      unpaired.add(before, after, noise_);
      for_each_change(before, after, noise_, [&](const ChangedField& change) {
        const bool not_finite =
            std::isfinite(change.before.value) != std::isfinite(change.after.value) ||
            std::isnan(change.after.value);
        keep_most_telling(best,
                          {not_finite ? Evidence::kNotFinite : Evidence::kValue, change.before_line,
                           change.after_line, change.before.text.data(), change.after.text.data()});
      });
    });
    while (unpaired.extra.size() > 0) {
      const std::string_view before = unpaired.missing.take_first();
      const std::string_view after = unpaired.extra.take_first();
      const bool not_finite = has_non_finite(after, wording_of(after)) &&
                              (before.empty() || !has_non_finite(before, wording_of(before)));
      keep_most_telling(best,
                        {not_finite ? Evidence::kNotFinite : Evidence::kValue, before, after});
    }

    std::size_t number = best ? line_number(lines.text(), best->after.data()) : 0;
    if (const std::string_view lost = unpaired.missing.take_first(); !lost.empty()) {
      const std::size_t lost_number = line_number(content_, lost.data());
      if (!best || (best->evidence == Evidence::kValue && lost_number < number)) {
        best = {Evidence::kValue, lost, {}};
        number = lost_number;
      }
    }
    if (!best) return std::nullopt;
    return Difference{best->evidence, "line " + std::to_string(number),
                      shown(best->before, best->before_field),
                      shown(best->after, best->after_field)};
  }

  void learn_from(const LineIndex& lines) {
    lines_.for_each_group(lines, [&](const LineGroup& before, const LineGroup& after) {
      for_each_change(before, after, noise_,
                      [&](const ChangedField& change) { noise_.learn(before, change); });
      const ShapeId id = (before.size > 0 ? before : after).wording.id;
      if (before.size == after.size || noise_.is_unsteady(id)) return;
      noise_.learn_unsteady(id);
      if (before.size == 0 && occasional_line_.empty()) occasional_line_ = excerpt(after.front);
    });
    noise_.settle();
  }

  /// Masks for the lines that gave way to as many others.
  [[nodiscard]] std::vector<Mask> new_masks(const LineIndex& lines) const {
    UnpairedLines unpaired{LineSet(content_), LineSet(lines.text())};
    lines_.for_each_group(lines, [&](const LineGroup& before, const LineGroup& after) {
      unpaired.add(before, after, noise_);
    });
    std::vector<Mask> masks;
    if (unpaired.missing.size() != unpaired.extra.size()) return masks;
    while (unpaired.missing.size() > 0 && wordings_.masks().size() + masks.size() < kMaxMasks) {
      const std::string_view before = unpaired.missing.take_first();
      const std::string_view after = unpaired.extra.take_first();
      auto mask = Mask::between(wording_of(before).shape(before), wording_of(after).shape(after));
      const auto is_same = [&](const Mask& known) { return known.id == mask->id; };
      if (mask && std::ranges::none_of(wordings_.masks(), is_same) &&
          std::ranges::none_of(masks, is_same)) {
        masks.push_back(std::move(*mask));
      }
    }
    return masks;
  }

  /// Returns whether there is a new one.
  bool learn_masks(const LineIndex& lines) {
    std::vector<Mask> masks = new_masks(lines);
    if (masks.empty()) return false;
    const auto spared = std::make_shared<std::deque<ShapeId>>();
    lines_.for_each_group(lines, [&](const LineGroup& before, const LineGroup& after) {
      if (before.size == 0 || after.size == 0 || before.wording.mask != nullptr) return;
      const std::string shape = shape_of(before.front);
      if (std::ranges::any_of(masks, [&](const Mask& mask) { return mask.fits(shape); })) {
        spared->push_back(before.wording.id);
      }
    });
    for (Mask& mask : masks) {
      mask.spared = spared;
      wordings_.add(std::move(mask));
    }
    return true;
  }

  const std::string content_;
  Wordings wordings_;
  TextNoise noise_;
  LineIndex lines_;
  bool order_varies_ = false;
  std::string occasional_line_;  ///< One whose wording the first run did not have.
  mutable std::optional<OutputCoverage> coverage_;  ///< Working it out reads the whole text.
};

}  // namespace

std::unique_ptr<OutputModel> model_text(std::string content, Tolerance tolerance,
                                        LineFilter ignored) {
  content.erase(0, content.size() - without_mark(content).size());
  return std::make_unique<TextModel>(std::move(content), tolerance, std::move(ignored));
}

}  // namespace strata::detail::hunting
