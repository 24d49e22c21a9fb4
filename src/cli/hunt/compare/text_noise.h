// What has been seen to vary in a text, and whether two values differ by more than that.
//
// Noise belongs to a column of a wording, not to a line: once the time in one "step 3: 0.21" has
// varied, it may vary in all of them, while the step numbers are still compared exactly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>

#include "cli/hunt/compare/line_index.h"
#include "cli/hunt/compare/outcome.h"

namespace strata::detail::hunting {

inline constexpr double kAnyValue = std::numeric_limits<double>::infinity();
inline constexpr double kWildChange = 0.01;

/// Four bytes, since an output may have as many columns as values.
class ColumnNoise {
 public:
  [[nodiscard]] double spread() const;
  [[nodiscard]] bool is_wild() const { return (bits_ & kWild) != 0; }

  void widen(double spread, bool is_wild);

 private:
  static constexpr std::uint32_t kWild = 1U << 31;

  /// The high half of the spread, rounded up, with kWild in place of its sign.
  std::uint32_t bits_ = 0;
};

/// The noise in the columns of one wording.
struct WordingNoise {
  const std::deque<ColumnNoise>* columns = nullptr;  ///< Null if it has none.
  std::size_t start = 0;

  ColumnNoise operator[](std::size_t column) const {
    return columns != nullptr ? (*columns)[start + column] : ColumnNoise{};
  }
};

/// A value that differs beyond the noise, with its line in each text.
struct ChangedField {
  std::string_view before_line;
  std::string_view after_line;
  Field before;
  Field after;
  std::size_t column = 0;
};

class TextNoise {
 public:
  explicit TextNoise(Tolerance tolerance) : tolerance_(tolerance) {}

  [[nodiscard]] WordingNoise of(ShapeId wording) const;
  /// The number of lines with this wording varies.
  [[nodiscard]] bool is_unsteady(ShapeId wording) const;
  [[nodiscard]] bool has_unsteady() const { return unsteady_count_ > 0; }
  [[nodiscard]] bool has_rounding() const { return rounding_ > 0; }

  [[nodiscard]] bool same_value(const Field& before, const Field& after, double spread) const;

  /// What these two learn counts from the next settle() on, so that all of one run is judged alike.
  /// The changes of one wording come together. Only those in columns that were noisy already count
  /// at once.
  void learn(const LineGroup& group, const ChangedField& change);
  void learn_unsteady(ShapeId wording) { unsteady_.push_back(wording); }
  void settle();

 private:
  /// In halves, which need no padding.
  struct Entry {
    std::uint32_t id_high;
    std::uint32_t id_low;
    std::uint32_t start;  ///< In `columns_`.

    [[nodiscard]] ShapeId id() const { return ShapeId{id_high} << 32 | id_low; }
  };

  [[nodiscard]] bool is_close(const Field& before, const Field& after, double spread) const;
  std::size_t start_of(const LineGroup& group);

  Tolerance tolerance_;
  double rounding_ = 0;
  double next_rounding_ = 0;

  // A deque grows with no second copy of itself. The settled part of each list is sorted.
  std::deque<Entry> entries_;
  std::size_t entry_count_ = 0;
  std::deque<ColumnNoise> columns_;
  std::deque<ShapeId> unsteady_;
  std::size_t unsteady_count_ = 0;
};

/// How many columns the group's lines have.
std::size_t count_columns(const LineGroup& group);

}  // namespace strata::detail::hunting
