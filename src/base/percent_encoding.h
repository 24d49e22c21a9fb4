// Percent-encoding, as in a URI.
#pragma once

#include <optional>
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

/// Nothing if a % lacks its two hexadecimal digits.
inline std::optional<std::string> percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i];
      continue;
    }
    const auto byte = parse_all<unsigned char>(text.substr(i + 1, 2), 16);
    if (!byte || i + 2 >= text.size()) return std::nullopt;
    plain += static_cast<char>(*byte);
    i += 2;
  }
  return plain;
}

}  // namespace strata::detail
