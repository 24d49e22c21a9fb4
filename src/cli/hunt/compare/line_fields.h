// Splits a line of output into its fixed wording and the values in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace strata::detail::hunting {

struct Field {
  /// A token is a word with digits in it, such as a hash or an address.
  enum class Kind : std::uint8_t { kInteger, kReal, kToken };

  std::string_view text;
  double value = 0;
  Kind kind = Kind::kToken;
  std::string_view label{};  ///< The line from the field before, up to this one.
  std::string_view rest{};   ///< The line after it.

  /// Its unit or label makes it a duration, a throughput, a time of day or a process id.
  [[nodiscard]] bool is_incidental() const;
  /// Its label, such as "time", suits a result too. It is a timing only if it varies.
  [[nodiscard]] bool may_be_incidental() const;
};

/// Reads a line's fields one at a time, since a line may have millions.
class FieldReader {
 public:
  /// `line` has no null character. The fields point into it.
  explicit FieldReader(std::string_view line) : rest_(line) {}

  std::optional<Field> next();

  /// What follows the last field that was read.
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  bool follows_word_ = false;  ///< Then "-" is a hyphen and "." a separator.
};

/// Stands for a field in a line's shape.
inline constexpr char kFieldMark = '\0';

/// The line with a mark for each field and one space for each run of blanks. Lines that come from
/// one print statement have the same shape.
std::string shape_of(std::string_view line);

/// A hash of a shape, which stands for it wherever there is one for each line.
using ShapeId = std::uint64_t;

ShapeId id_of_shape(std::string_view shape);

/// id_of_shape(shape_of(line)), with no copy of the line.
ShapeId shape_id_of(std::string_view line);

constexpr bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }

constexpr bool is_word_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' ||
         static_cast<unsigned char>(letter) >= 0x80;
}

/// Whether a word such as "passed" or "false" is in the text, in any case.
bool has_verdict_word(std::string_view text);

}  // namespace strata::detail::hunting
