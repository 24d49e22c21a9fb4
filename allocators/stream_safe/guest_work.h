// Other streams' work that a timeline's epochs are not finished without.
//
// A stream's owner may promise to order its own later work behind such a guest. The stream can then
// reuse what it frees at once, while everyone else waits for both. Thread-safe. The lock is dropped
// before each driver call.
#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "base/mutex.h"
#include "platform/context.h"

namespace strata::detail {

using Epoch = std::uint64_t;

class GuestWork {
 public:
  /// Adds what `guest` has now to the epoch that is `open`. False if it cannot be fenced.
  bool add(const Context& context, StreamHandle guest, const std::atomic<Epoch>& open);
  /// The latest epoch up to `epoch` whose guests have all finished. Call it in relaxed capture
  /// mode.
  Epoch finished_up_to(Driver& driver, Epoch epoch) {
    return any_.load() ? ask_driver(driver, epoch) : epoch;
  }
  /// The events behind the guests of the epochs up to `epoch` that may not have finished.
  std::vector<EventHandle> events_up_to(Epoch epoch);
  void destroy_events(Driver& driver);

 private:
  /// An event is recorded again only once it has completed, so an old copy of this is still safe.
  struct Guest {
    EventHandle event = nullptr;
    Epoch epoch = 0;
    std::uint64_t serial = 0;
  };
  Epoch ask_driver(Driver& driver, Epoch epoch);

  Mutex mutex_;
  std::deque<Guest> guests_;  // In the order of their epochs.
  std::vector<EventHandle> spare_events_;
  std::uint64_t next_serial_ = 0;
  std::atomic<bool> any_{false};
};

}  // namespace strata::detail
