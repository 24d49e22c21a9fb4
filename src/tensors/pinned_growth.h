// Keeps pinned memory from piling up under tensors that keep getting larger.
//
// A pinned segment cannot grow, and releasing one waits for the device, which a tensor's free never
// does. So sizes are exact until several segments have been outgrown, and are rounded up from then
// on. Idle segments are released only when they outweigh the most that was ever in use.
// Thread-safe.
#pragma once

#include <atomic>
#include <bit>

#include "allocators/tuning.h"

namespace strata::detail {

class PinnedGrowth {
 public:
  [[nodiscard]] std::size_t size_for(std::size_t bytes) const {
    if (outgrown_ < tuning::kOutgrownBeforeRounding || bytes <= tuning::kLargestSmall) return bytes;
    return round_up(bytes, std::bit_floor(bytes) / tuning::kPinnedSizesPerDoubling);
  }

  /// Call it after each growth. Returns whether to release the idle segments.
  bool note_growth(std::size_t reserved, std::size_t idle) {
    if (idle > idle_.exchange(idle)) ++outgrown_;
    const std::size_t busy = std::max(most_busy_.load(), reserved - std::min(reserved, idle));
    most_busy_ = busy;
    return idle > busy + tuning::kPinnedIdleAllowance;
  }

  void start_over() { outgrown_ = idle_ = most_busy_ = 0; }

 private:
  std::atomic<std::size_t> outgrown_{0};
  std::atomic<std::size_t> idle_{0};  // At the latest growth.
  std::atomic<std::size_t> most_busy_{0};
};

}  // namespace strata::detail
