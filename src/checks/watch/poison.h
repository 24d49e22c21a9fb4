// The words with which the watch marks memory. NVRTC compiles this too, so it includes nothing.
//
// In bits, a poison word is 1111 1111 1111 0ggg  v111 1111 1vvv vvvv. That is a NaN as a float, as
// the high half of a double, and in both halves as half or bfloat16, so a result shows it.
// As an integer it is negative, so a loop that it bounds ends at once. The group `g` says what the
// word marks, and the rest tells allocation sites apart.
#pragma once

namespace strata::detail::poison {

using Word = unsigned;

inline constexpr unsigned kWordBytes = sizeof(Word);
inline constexpr Word kFixedMask = 0xFFF87F80;
inline constexpr Word kFixedBits = 0xFFF07F80;
inline constexpr unsigned kFreshGroups = 6;
inline constexpr unsigned kRedZoneGroup = 6;
inline constexpr unsigned kFreedGroup = 7;
/// The low seven bits are never 0, which would make an infinity, nor all set, as in a -1.
inline constexpr unsigned kLowValues = 126;

/// The bits that the last two groups have, and no other.
inline constexpr Word kForbiddenBits = kRedZoneGroup << 16;

/// Whether it is poison, and has all of `bits` too.
constexpr bool is_poison(Word word, Word bits = 0) {
  return (word & (kFixedMask | bits)) == (kFixedBits | bits);
}
constexpr unsigned group_of(Word word) { return word >> 16 & 7; }
constexpr bool is_fresh(Word word) { return is_poison(word) && group_of(word) < kFreshGroups; }
constexpr bool is_red_zone(Word word) { return is_poison(word) && group_of(word) == kRedZoneGroup; }

/// A red zone's or a freed block's, which not even a write may touch.
constexpr bool is_forbidden(Word word) { return is_poison(word, kForbiddenBits); }

constexpr Word make_word(unsigned group, unsigned sign, unsigned low) {
  return kFixedBits | group << 16 | (sign & 1) << 15 | low;
}

// `tag` numbers a site. Sites share words once there are more of them than words.

constexpr Word fresh_word(unsigned tag) {
  const unsigned high = tag / kLowValues;
  return make_word(high / 2 % kFreshGroups, high, 1 + tag % kLowValues);
}

constexpr Word freed_word(unsigned tag) {
  return make_word(kFreedGroup, tag / kLowValues, 1 + tag % kLowValues);
}

/// `tail` is the block's size modulo four. It lets a kernel's check see an overrun that stays
/// inside the block's last word.
constexpr Word red_zone_word(unsigned tag, unsigned tail) {
  constexpr unsigned kTags = kLowValues / kWordBytes;
  return make_word(kRedZoneGroup, tag / kTags, (1 + tag % kTags) * kWordBytes + tail);
}

constexpr unsigned tail_of(Word red_zone) { return red_zone % kWordBytes; }

}  // namespace strata::detail::poison
