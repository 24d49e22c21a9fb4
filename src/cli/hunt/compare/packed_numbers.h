// Numbers in as few bytes as they need. Four for each line would be more than many lines have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace strata::detail::hunting {

/// Seven bits to a byte, with the top bit set in all but the last.
inline void pack(std::uint64_t number, std::string& bytes) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

/// Takes the number off the front of `bytes`.
inline std::uint64_t unpack(std::string_view& bytes) {
  std::uint64_t number = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    number |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
}

/// A number that is small if the two offsets are close, in either direction.
constexpr std::uint64_t step_between(std::size_t from, std::size_t to) {
  return to >= from ? 2 * (to - from) : 2 * (from - to) - 1;
}

constexpr std::size_t after_step(std::size_t from, std::uint64_t step) {
  return step % 2 == 0 ? from + step / 2 : from - (step + 1) / 2;
}

}  // namespace strata::detail::hunting
