// What runs before each of a kernel's accesses to global memory. NVRTC compiles it for the GPU, and
// the tests compile it for the simulator. `Machine` supplies what differs between the two:
//
//   Quad peek(address)          16 aligned bytes, quickly. They may be stale.
//   Quad load(address)          The same, as they are now.
//   Sightings& sightings()      HitRing& ring()
//   read, compare_and_swap, raise and count: atomic operations on a DeviceWord
//   place(hit)                  Sets the block and the thread.
//   publish(to, hit)            Stores it, with its number last.
#pragma once

#include "checks/watch/hit_log.h"

namespace strata::detail {

inline constexpr unsigned kQuadWords = 4;
inline constexpr unsigned kQuadBytes = kQuadWords * poison::kWordBytes;

struct Quad {
  poison::Word words[kQuadWords];  // NOLINT(modernize-avoid-c-arrays)
};

/// It is aligned to its size.
struct DeviceAccess {
  DeviceWord launch;
  DeviceWord pc;
  DeviceWord address;
  unsigned bytes;
  bool reads;
  bool writes;
  /// A write's new value. For a read, a bit for each byte that the kernel goes on to use. It may be
  /// null.
  const poison::Word* data;
};

template <typename Machine>
class AccessCheck {
 public:
  /// The cheap test that nearly every access ends with.
  static bool is_suspect(const DeviceAccess& access) {
    bool suspect = may_meet_poison(access.address, access.bytes, access.reads);
    if (access.writes && access.data != nullptr) {
      for (unsigned index = 0; index < kQuadWords; ++index) {
        if (access.bytes >= (index + 1) * poison::kWordBytes)
          suspect |= poison::is_poison(access.data[index]);
      }
    }
    return suspect;
  }

  static void examine(const DeviceAccess& access) {
    for (unsigned done = 0; done < access.bytes; done += kQuadBytes) {
      DeviceAccess part = access;
      part.address += done;
      part.bytes = access.bytes - done < kQuadBytes ? access.bytes - done : kQuadBytes;
      examine_quad(part, access.writes || access.data == nullptr ? ~0U : *access.data >> done);
    }
    if (!access.writes || access.data == nullptr) return;
    // Fresh poison that is written is a copy, or data that must not be taken for poison later.
    for (unsigned index = 0; index < access.bytes / poison::kWordBytes; ++index) {
      if (!poison::is_fresh(access.data[index])) continue;
      log(access, access.data[index], Hit::kStore, access.address, access.address + access.bytes);
    }
  }

 private:
  static constexpr unsigned kProbes = 8;
  static constexpr unsigned kSmallestPage = 4096;

  static bool may_meet_poison(DeviceWord address, unsigned bytes, bool reads) {
    const Quad quad = Machine::peek(quad_of(address));
    // Every first write meets fresh poison, so for a write the test leaves it out.
    const poison::Word groups = reads ? 0 : poison::kForbiddenBits;
    bool found = bytes > kQuadBytes;
    for (const poison::Word word : quad.words) found |= poison::is_poison(word, groups);
    if (may_end_in_next_quad(address, bytes)) {
      found |= poison::is_red_zone(Machine::peek(quad_of(address) + kQuadBytes).words[0]);
    }
    return found;
  }

  static void examine_quad(const DeviceAccess& access, unsigned used) {
    const DeviceWord start = quad_of(access.address);
    const Quad quad = Machine::load(start);
    const auto offset = static_cast<unsigned>(access.address - start);
    const unsigned touched = (used & ((1U << access.bytes) - 1)) << offset;

    poison::Word found = 0;
    poison::Word next = 0;
    unsigned first = 0;
    unsigned end = 0;
    unsigned flags = access.writes ? Hit::kWrite : 0U;
    for (unsigned index = 0; index < kQuadWords; ++index) {
      const poison::Word word = quad.words[index];
      const unsigned at = index * poison::kWordBytes;
      if (index == offset / poison::kWordBytes + 1) next = word;
      if ((touched >> at & 0xF) == 0) continue;
      const bool outranks = poison::is_forbidden(word) && !poison::is_forbidden(found);
      if (outranks || (found == 0 && access.reads && poison::is_poison(word))) {
        found = word;
        first = at > offset ? at : offset;
      }
      if (word == found) end = at + poison::kWordBytes;
      if (!poison::is_poison(word)) flags |= Hit::kPartial;
    }

    if (may_end_in_next_quad(access.address, access.bytes))
      next = Machine::load(start + kQuadBytes).words[0];
    if (access.bytes < poison::kWordBytes && poison::is_red_zone(next) &&
        !poison::is_forbidden(found) && poison::tail_of(next) != 0 &&
        offset % poison::kWordBytes + access.bytes > poison::tail_of(next)) {
      const DeviceWord after = access.address + access.bytes;
      return log(access, next, flags, after - 1, after);
    }
    if (found == 0) return;
    bool fills_quad = true;
    for (const poison::Word word : quad.words)
      fills_quad &= word == found || poison::is_red_zone(word);
    if (fills_quad || (access.bytes > poison::kWordBytes && (flags & Hit::kPartial) == 0)) {
      flags |= Hit::kRun;
    }
    if (fills_quad) flags |= Hit::kFillsQuad;
    // Writing one byte can leave its word as it was. At the odd places, -1 does.
    if (access.bytes == 1 && poison::is_fresh(found) && (!fills_quad || offset % 2 != 0)) return;
    log(access, found, flags, start + first,
        start + (end < offset + access.bytes ? end : offset + access.bytes));
  }

  static DeviceWord quad_of(DeviceWord address) { return address / kQuadBytes * kQuadBytes; }

  /// Whether the word that tells of a block's odd end would be in the next Quad. That may not be
  /// read across a page's end.
  static bool may_end_in_next_quad(DeviceWord address, unsigned bytes) {
    const unsigned next_word = (static_cast<unsigned>(address) | (poison::kWordBytes - 1)) + 1;
    return bytes < poison::kWordBytes && next_word % kQuadBytes == 0 &&
           next_word % kSmallestPage != 0;
  }

  static DeviceWord key_of(const DeviceAccess& access, poison::Word word, unsigned flags) {
    constexpr DeviceWord kMixer = 0x9E3779B97F4A7C15;
    DeviceWord key = access.pc * kMixer;
    key = (key ^ key >> 29 ^ (DeviceWord{word} << 32 | line_of(access.launch))) * kMixer;
    // A lone word is logged at up to eight of its places, which tells the host that it recurs.
    const DeviceWord place =
        (flags & (Hit::kRun | Hit::kStore)) == 0 ? access.address * kMixer >> 61 : 0;
    return (key ^ key >> 29 ^ (place << 8 | flags)) * kMixer | 1;
  }

  /// Whether this thread is the first with `key`. A crowded table forgets an older one.
  static bool claim(DeviceWord key, unsigned& slot) {
    for (unsigned probe = 0;; ++probe) {
      slot = static_cast<unsigned>((key >> 40) + probe) % Sightings::kSize;
      DeviceWord& held = Machine::sightings().slots[slot].key;
      DeviceWord seen = Machine::read(held);
      if (seen != key && (seen == 0 || probe >= kProbes)) {
        const DeviceWord before = Machine::compare_and_swap(held, seen, key);
        if (before == seen) return true;
        seen = before;
      }
      if (seen == key) return false;
    }
  }

  static void log(const DeviceAccess& access, poison::Word word, unsigned flags, DeviceWord first,
                  DeviceWord end) {
    unsigned slot = 0;
    const bool is_first = claim(key_of(access, word, flags), slot);
    Sightings::Slot& sighting = Machine::sightings().slots[slot];
    DeviceWord launch = Machine::read(sighting.launch);
    if (launch == 0) launch = Machine::compare_and_swap(sighting.launch, 0, access.launch);
    if (launch == 0 || launch == access.launch) {
      if (Machine::read(sighting.not_low) < ~first) Machine::raise(sighting.not_low, ~first);
      if (Machine::read(sighting.end) < end) Machine::raise(sighting.end, end);
    }
    if (!is_first) return;
    const DeviceWord index = Machine::count(Machine::sightings().hits);
    Hit hit{index + 1, access.launch, access.pc, first, word, flags, access.bytes, slot, {}, {}};
    Machine::place(hit);
    Machine::publish(Machine::ring().hits[index % HitRing::kSize], hit);
  }
};

}  // namespace strata::detail
