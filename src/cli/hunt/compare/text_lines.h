// A text's lines, and the wording by which they are paired with another run's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/hunt/compare/line_fields.h"
#include "cli/hunt/compare/line_filter.h"

namespace strata::detail::hunting {

/// A carriage return ends a line too, since progress bars redraw with it.
constexpr bool ends_line(char letter) {
  return letter == '\n' || letter == '\r' || letter == kFieldMark;
}

/// Takes the next line that is not empty off the front of `text`. Only the end gives an empty one.
inline std::string_view take_line(std::string_view& text) {
  const auto is_end = [](char letter) { return ends_line(letter); };
  const auto* const start = std::find_if_not(text.begin(), text.end(), is_end);
  const auto* const end = std::find_if(start, text.end(), is_end);
  text = {end, text.end()};
  return {start, end};
}

/// Counts from the start of `text`, so it is for the few lines that a message names.
std::size_t line_number(std::string_view text, const char* place);

/// The line for a message. A long one is cut down to the part around `place`, or its first field.
std::string excerpt(std::string_view line, const char* place = nullptr);

/// Gives one shape to lines whose words vary between a fixed start and end, as a temporary file's
/// name does. The fields in the middle are dropped.
struct Mask {
  std::string prefix;
  std::string suffix;
  std::size_t words = 1;  ///< The most that the middle may have.
  ShapeId id = 0;
  /// Shapes that may fit, but have held steady. Sorted, and shared by the masks of one run.
  std::shared_ptr<const std::deque<ShapeId>> spared{};

  /// Nothing if the two shapes have no word in common at either end.
  static std::optional<Mask> between(std::string_view first, std::string_view second);

  [[nodiscard]] std::string shape() const { return prefix + '*' + suffix; }
  [[nodiscard]] bool fits(std::string_view other) const;
};

/// A line's shape, or the mask that fits it.
struct Wording {
  ShapeId id = 0;
  const Mask* mask = nullptr;

  /// `line` has this wording.
  [[nodiscard]] std::string shape(std::string_view line) const;
};

/// Reads the fields of a line that its wording does not mask.
class Columns {
 public:
  Columns(std::string_view line, const Wording& wording);

  std::optional<Field> next() {
    if (column_++ == before_mask_) {
      for (std::size_t i = 0; i < masked_; ++i) fields_.next();
    }
    return fields_.next();
  }

 private:
  FieldReader fields_;
  std::size_t column_ = 0;
  std::size_t before_mask_ = 0;
  std::size_t masked_ = 0;
};

/// Gives each line its wording.
class Wordings {
 public:
  explicit Wordings(LineFilter ignored) : ignored_(std::move(ignored)) {}

  /// Nothing for a blank or ignored line.
  [[nodiscard]] std::optional<Wording> of(std::string_view line) const;

  [[nodiscard]] const std::vector<Mask>& masks() const { return masks_; }
  /// No Wording or LineIndex from before it may be used again.
  void add(Mask mask) { masks_.push_back(std::move(mask)); }

 private:
  LineFilter ignored_;
  std::vector<Mask> masks_;
};

}  // namespace strata::detail::hunting
