// The pinned layer, for memory that the host reads and writes. CPU memory uses it too.
//
// Adds: a pool of host memory over the best-fit layer, which any stream of any device may use.
// Guarantees: a freed block is reused only after the fence behind its free has completed, even on
// the same stream. The host does not run in stream order, and would overwrite a queued copy's data.
// Locks: those of Pool.
#pragma once

#include "allocators/stream_safe/stream_safe.h"

namespace strata::detail {

class PinnedHost final : public Pool {
 public:
  /// `context` is the one that the memory dies with, or null. `kin` gives the place's pools, which
  /// are all of this class. Those of the same context release idle segments before this one grows.
  PinnedHost(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context, PoolPolicy policy,
             std::function<Pools()> kin = nullptr);

  /// An allocation that grows a pool releases idle segments, which makes the driver wait for
  /// the device. From this call on, it does so only while the device is idle. Asking that
  /// invalidates any capture that Strata does not know of, so it is only for injection, which knows
  /// of them all.
  static void keep_allocations_from_waiting();

 private:
  void* do_allocate(const Request& request) override;
  void do_deallocate(Address address, const Caller& caller) override;
  void make_room_for(std::size_t bytes);

  const std::function<Pools()> kin_;
};

}  // namespace strata::detail
