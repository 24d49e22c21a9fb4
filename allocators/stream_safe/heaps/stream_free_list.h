// The free blocks that one stream may still be using, and that only it may take at once.
#pragma once

#include <atomic>
#include <list>
#include <memory>

#include "allocators/best_fit/best_fit.h"
#include "allocators/stream_safe/timeline.h"

namespace strata::detail {

/// Its heap's lock protects it. Where a pointer to one is null, the call has no stream, and uses
/// the idle list.
struct StreamFreeList : FreeList {
  explicit StreamFreeList(std::shared_ptr<Timeline> stream) : timeline(std::move(stream)) {}

  const std::shared_ptr<Timeline> timeline;

  // For SharingPace.
  std::size_t unfenced_bytes = 0;  ///< Freed in unfenced_epoch.
  Epoch unfenced_epoch = 0;

  std::size_t unstitchable_bytes = 0;  ///< What it held at the last vain try to stitch it.
  Epoch awaited_in_vain = 0;           ///< The host has given up waiting for this one.

  // For the Collector.
  bool watched = false;  ///< Other streams look here for finished blocks.
  /// They gave up for want of a fence. Read without the lock.
  std::atomic<bool> awaits_fence{false};
  unsigned visitors = 0;  ///< Threads that will come back to it after dropping the lock.
  std::list<StreamFreeList*>::iterator position;
};

}  // namespace strata::detail
