// The fences of other streams that a stream is believed to be behind already, because the program
// has made it wait for an event. Waiting for them again costs it nothing, so it may have their
// freed memory rather than grow the heap. It does wait again, so a wrong belief is still safe.
//
// Only the latest few are kept. Thread-safe.
#pragma once

#include <algorithm>
#include <vector>

#include "allocators/stream_safe/timeline.h"

namespace strata::detail {

class FollowedStreams {
 public:
  struct Fence {
    std::weak_ptr<Timeline> timeline;
    Epoch epoch = 0;
  };

  void add(const Fence& fence) {
    const auto is_same_stream = [&](const Fence& known) {
      return !known.timeline.owner_before(fence.timeline) &&
             !fence.timeline.owner_before(known.timeline);
    };
    const std::lock_guard lock(mutex_);
    const auto known = std::find_if(fences_.begin(), fences_.end(), is_same_stream);
    if (known != fences_.end()) {
      known->epoch = std::max(known->epoch, fence.epoch);
      return;
    }
    if (fences_.size() == tuning::kFollowedStreams) fences_.erase(fences_.begin());
    fences_.push_back(fence);
    empty_ = false;
  }

  [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_relaxed); }

  /// Call it, and drop the result, with no lock held.
  std::vector<Wait> all() {
    std::vector<Wait> waits;
    waits.reserve(tuning::kFollowedStreams);
    const std::lock_guard lock(mutex_);
    for (const Fence& fence : fences_) {
      if (auto timeline = fence.timeline.lock())
        waits.push_back({std::move(timeline), fence.epoch});
    }
    return waits;
  }

 private:
  std::atomic<bool> empty_{true};
  Mutex mutex_;
  std::vector<Fence> fences_;  // The oldest first.
};

}  // namespace strata::detail
