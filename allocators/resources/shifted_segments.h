// Lets a heap use all of a segment that a user's layer has aligned to 256 bytes and no further.
//
// The heap needs 512, so it knows such a segment by addresses that are 256 too high, and its blocks
// are moved back on their way out. No heap touches its memory. Thread-safe.
#pragma once

#include <atomic>
#include <map>

#include "base/bytes.h"
#include "base/mutex.h"
#include "strata/resource.h"

namespace strata::detail {

class ShiftedSegments {
 public:
  /// Returns the address that the heap is to know the segment by.
  Address add(Range segment) {
    if (segment.address % kMinAlignment == 0) return segment.address;
    const std::lock_guard lock(mutex_);
    sizes_[segment.address + kShift] = segment.bytes;
    any_ = true;
    return segment.address + kShift;
  }

  /// The reverse.
  Address remove(Address segment) {
    const std::lock_guard lock(mutex_);
    return sizes_.erase(segment) != 0 ? segment - kShift : segment;
  }

  /// Turns `take`, which gets a block of some size from the heap, into one for the user.
  template <typename Take, typename Free>
  void* allocate(std::size_t bytes, std::size_t alignment, const Take& take, const Free& free) {
    if (alignment < kMinAlignment) {
      const Address block = take(bytes);
      return pointer_to(is_shifted(block) ? block - kShift : block);
    }
    // Only the heap's own address is aligned. It lies inside the real block, which must be longer.
    if (!any_) {
      const Address block = take(bytes);
      if (!is_shifted(block)) return pointer_to(block);
      free(block);
    }
    return pointer_to(take(bytes + kShift));
  }

  /// The heap's address for a block that allocate() has returned.
  Address block_of(const void* pointer) {
    const Address address = address_of(pointer);
    return address % kMinAlignment == kShift && is_shifted(address + kShift) ? address + kShift
                                                                             : address;
  }

 private:
  static constexpr std::size_t kShift = kMinAlignment - kLayerAlignment;

  bool is_shifted(Address address) {
    if (!any_) return false;
    const std::lock_guard lock(mutex_);
    const auto above = sizes_.upper_bound(address);
    return above != sizes_.begin() && address - std::prev(above)->first < std::prev(above)->second;
  }

  std::atomic<bool> any_{false};
  Mutex mutex_;
  std::map<Address, std::size_t> sizes_;  // By the heap's addresses.
};

}  // namespace strata::detail
