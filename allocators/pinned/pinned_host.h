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
  /// are all of this class. Those of the same context release idle segments when this one has
  /// grown.
  PinnedHost(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context, PoolPolicy policy,
             std::function<Pools()> kin = nullptr);

 private:
  void* do_allocate(const Request& request) override;
  void do_deallocate(Address address, const Caller& caller) override;
  [[nodiscard]] bool can_release_at_once(const Caller& caller) const;
  void make_up_for_growth();

  const std::function<Pools()> kin_;
  std::atomic<std::size_t> grown_bytes_{0};  // Since surplus segments were last released.
};

}  // namespace strata::detail
