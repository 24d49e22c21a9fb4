// How kernels tell the host of the poison that they meet. NVRTC compiles this too.
#pragma once

#include "checks/watch/poison.h"

namespace strata::detail {

using DeviceWord = unsigned long long;

// NOLINTBEGIN(modernize-avoid-c-arrays): the device has no standard library.

/// An access that met a poison word. Only the host can tell whether that was a fault.
struct Hit {
  enum Flag : unsigned {
    kWrite = 1,
    kStore = 2,       ///< No fault: `word` is the value that is being written.
    kPartial = 4,     ///< The same access also read words that are no poison.
    kRun = 8,         ///< The word repeats beside itself more than chance explains.
    kFillsQuad = 16,  ///< It fills the aligned 16 bytes around it, up to any red zone.
  };

  DeviceWord number;  ///< From 1. It is written last, and so marks the record as whole.
  DeviceWord launch;  ///< See launch_label().
  DeviceWord pc;
  DeviceWord address;  ///< Of the first byte that was poison.
  poison::Word word;
  unsigned flags;
  unsigned bytes;  ///< The whole access's.
  unsigned slot;   ///< Its place among the sightings.
  unsigned block[3];
  unsigned thread[3];
};

/// In pinned memory. A kernel never waits for the host, and overwrites what has not been read.
struct HitRing {
  static constexpr unsigned kSize = 1U << 15;

  Hit hits[kSize];
};

/// In device memory. However many threads meet a word, an instruction logs it only a few times for
/// each line that launches it.
struct Sightings {
  static constexpr unsigned kSize = 1U << 16;

  struct Slot {
    DeviceWord key;
    DeviceWord launch;   ///< The one that logged it. The next two cover that launch alone.
    DeviceWord not_low;  ///< The complement of the lowest address, so that zero means none.
    DeviceWord end;
  };

  Slot slots[kSize];
  DeviceWord hits;
};

// NOLINTEND(modernize-avoid-c-arrays)

/// What a launch's checks are handed. `line` numbers the pair of a kernel and its launch's stack,
/// and `serial` the launch. Both count from 1, so a launch that the host never saw has 0.
constexpr DeviceWord launch_label(unsigned line, unsigned serial) {
  return DeviceWord{serial} << 32 | line;
}
constexpr unsigned line_of(DeviceWord label) { return static_cast<unsigned>(label); }
constexpr unsigned serial_of(DeviceWord label) { return static_cast<unsigned>(label >> 32); }
inline constexpr DeviceWord kUnwatchedLaunch = launch_label(~0U, 0);

}  // namespace strata::detail
