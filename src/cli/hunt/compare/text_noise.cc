#include "cli/hunt/compare/text_noise.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace strata::detail::hunting {
namespace {

constexpr double kAbsurdGrowth = 1e12;

bool is_finite(const Field& field) { return std::isfinite(field.value); }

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

}  // namespace

double ColumnNoise::spread() const {
  return std::bit_cast<double>(std::uint64_t{bits_ & ~kWild} << 32);
}

void ColumnNoise::widen(double spread, bool is_wild) {
  const auto high =
      static_cast<std::uint32_t>((std::bit_cast<std::uint64_t>(spread) + 0xffffffff) >> 32);
  bits_ = std::max(bits_ & ~kWild, high) | (bits_ & kWild) | (is_wild ? kWild : 0);
}

std::size_t count_columns(const LineGroup& group) {
  std::size_t count = 0;
  for (Columns columns(group.front, group.wording); columns.next();) ++count;
  return count;
}

WordingNoise TextNoise::of(ShapeId wording) const {
  const auto end = entries_.begin() + static_cast<std::ptrdiff_t>(entry_count_);
  const auto found = std::partition_point(entries_.begin(), end,
                                          [&](const Entry& entry) { return entry.id() < wording; });
  if (found == end || found->id() != wording) return {};
  return {&columns_, found->start};
}

bool TextNoise::is_unsteady(ShapeId wording) const {
  return std::binary_search(
      unsteady_.begin(), unsteady_.begin() + static_cast<std::ptrdiff_t>(unsteady_count_), wording);
}

bool TextNoise::same_value(const Field& before, const Field& after, double spread) const {
  if (before.text == after.text) return true;
  if (std::isnan(before.value) || std::isnan(after.value)) {
    return std::isnan(before.value) == std::isnan(after.value);
  }
  // A rate is infinite when its time rounds to 0, but no timing is ever as large as a poison.
  const bool as_timing =
      !is_finite(after) || std::abs(after.value) <= kAbsurdGrowth * (1 + std::abs(before.value));
  const bool as_result = is_close(before, after, spread);
  // Reading the label and the unit takes longest, and seldom matters.
  return as_timing == as_result || before.is_incidental() ? as_timing : as_result;
}

bool TextNoise::is_close(const Field& before, const Field& after, double spread) const {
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

void TextNoise::learn(const LineGroup& group, const ChangedField& change) {
  const Field& before = change.before;
  const Field& after = change.after;
  if (!is_finite(before) || !is_finite(after)) return;
  const bool is_token = before.kind == Field::Kind::kToken || after.kind == Field::Kind::kToken;
  const double relative = relative_change(before.value, after.value);
  if (!is_token && before.kind == Field::Kind::kReal && relative < kRoundingNoise) {
    next_rounding_ = std::max(next_rounding_, kNoiseMargin * relative);
    return;
  }
  const double spread = is_token || relative == 0 ? kAnyValue : before.value - after.value;
  const bool is_wild = is_token ? !looks_like_address(before) : relative > kWildChange;
  columns_[start_of(group) + change.column].widen(std::abs(spread),
                                                  is_wild && !before.may_be_incidental());
}

std::size_t TextNoise::start_of(const LineGroup& group) {
  const ShapeId id = group.wording.id;
  if (!entries_.empty() && entries_.back().id() == id) return entries_.back().start;
  if (const WordingNoise known = of(id); known.columns != nullptr) return known.start;
  entries_.push_back({static_cast<std::uint32_t>(id >> 32), static_cast<std::uint32_t>(id),
                      static_cast<std::uint32_t>(columns_.size())});
  columns_.resize(columns_.size() + count_columns(group));
  return entries_.back().start;
}

void TextNoise::settle() {
  rounding_ = next_rounding_;
  if (entries_.size() > entry_count_) {
    std::sort(entries_.begin(), entries_.end(),
              [](const Entry& a, const Entry& b) { return a.id() < b.id(); });
  }
  if (unsteady_.size() > unsteady_count_) std::sort(unsteady_.begin(), unsteady_.end());
  entry_count_ = entries_.size();
  unsteady_count_ = unsteady_.size();
}

}  // namespace strata::detail::hunting
