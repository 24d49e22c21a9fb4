#include "cli/hunt/search/proof.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "cli/hunt/compare/line_fields.h"

namespace strata::detail::hunting {
namespace {

constexpr Proof kForThePoisonsMark{3, 4};
constexpr Proof kForAnEnding{4, 4};
constexpr Proof kForSeveralValues{4, 4};
/// Noise would need three results, and each of them at the right time.
constexpr Proof kForAResultOfEachPoison{4, 3};

/// A word of 0x7b or 0xff is above this as an unsigned integer, and one of 0x7b as a float too.
constexpr double kHuge = 1e9;
constexpr double kHugeGrowth = 1e4;
constexpr std::size_t kSeveralValues = 3;

/// The values that differ between two lines, apart from timings. Nothing if their wording does.
std::optional<std::vector<std::pair<double, double>>> changed_values(const std::string& before,
                                                                     const std::string& after) {
  if (shape_of(before) != shape_of(after)) return std::nullopt;
  std::vector<std::pair<double, double>> changed;
  FieldReader firsts(before);
  FieldReader seconds(after);
  while (const std::optional<Field> first = firsts.next()) {
    const Field& a = *first;
    const Field b = seconds.next().value();
    if (a.is_incidental() || a.text == b.text) continue;
    const bool are_numbers = a.kind != Field::Kind::kToken && b.kind != Field::Kind::kToken;
    changed.emplace_back(are_numbers ? a.value : 0, are_numbers ? b.value : 0);
  }
  return changed;
}

bool changes_several_values(const Difference& difference) {
  // A binary file's change is shown byte by byte, and those bytes may be one value.
  if (contains(difference.where, ", byte ")) return false;
  const auto changed = changed_values(difference.before, difference.after);
  return changed && changed->size() >= kSeveralValues;
}

}  // namespace

bool bears_poisons_mark(const Difference& difference) {
  if (difference.evidence == Evidence::kEnding) return false;
  const auto changed = changed_values(difference.before, difference.after);
  if (!changed) return difference.evidence == Evidence::kNotFinite;
  return std::ranges::any_of(*changed, [](const auto& values) {
    const auto [before, after] = values;
    return std::isfinite(before) &&
           (std::isnan(after) ||
            std::abs(after) >= std::max(kHuge, kHugeGrowth * std::abs(before)));
  });
}

bool are_alike(const Difference& first, const Difference& second) {
  if (first.evidence != second.evidence || first.where != second.where) return false;
  if (first.evidence == Evidence::kEnding) {
    // The program's last words follow the colon.
    std::string_view one = first.after;
    std::string_view other = second.after;
    return take_until(one, ":") == take_until(other, ":");
  }
  if (bears_poisons_mark(first) && bears_poisons_mark(second)) return true;
  const auto changed = changed_values(first.after, second.after);
  return changed && changed->empty();
}

Proof proof_needed(const std::vector<Change>& changes) {
  const auto all = [&](const auto& holds) {
    return std::ranges::all_of(changes, holds, &Change::difference);
  };
  if (all(bears_poisons_mark)) return kForThePoisonsMark;
  if (all([](const Difference& one) { return one.evidence != Evidence::kValue; })) {
    return kForAnEnding;
  }
  bool poisons_differ = false;
  for (const Change& one : changes) {
    for (const Change& other : changes) {
      if (are_alike(one.difference, other.difference)) continue;
      if (one.poison == other.poison) return kFullProof;
      poisons_differ = true;
    }
  }
  if (poisons_differ) return kForAResultOfEachPoison;
  return all(changes_several_values) ? kForSeveralValues : kFullProof;
}

}  // namespace strata::detail::hunting
