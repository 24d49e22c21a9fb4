// Percent-encoding, as in a URI.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"

namespace strata::detail {

/// With each byte as %NN, apart from ASCII letters, digits and those in `kept`.
inline std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text) {
    if (is_letter_or_digit(letter) || contains(kept, {&letter, 1})) {
      encoded += letter;
    } else {
      const std::string digits = format_hex(static_cast<unsigned char>(letter), 2);
      encoded += {'%', to_upper(digits[0]), to_upper(digits[1])};
    }
  }
  return encoded;
}

}  // namespace strata::detail
