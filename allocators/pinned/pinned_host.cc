#include "allocators/pinned/pinned_host.h"

#include <utility>

namespace strata::detail {
namespace {

PoolPolicy releasing_surplus_segments(PoolPolicy policy) {
  policy.release_surplus_segments = true;
  return policy;
}

}  // namespace

PinnedHost::PinnedHost(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context,
                       PoolPolicy policy, std::function<Pools()> kin)
    : Pool(std::move(backing), std::move(context), releasing_surplus_segments(policy)),
      kin_(std::move(kin)) {
  // Releasing pinned memory waits for the device, which cudaHostAlloc does not. Surplus segments
  // therefore go at the next free that has waited anyway.
  parts().before_growth = [this](std::size_t bytes) {
    if (account().place().kind == Place::Kind::kCpu) {
      parts().heap.release_surplus(bytes, SIZE_MAX);
    } else {
      grown_bytes_ += bytes;
    }
  };
}

bool PinnedHost::can_release_at_once(const Caller& caller) const {
  if (context() == nullptr || caller.idle_context != nullptr) return true;
  return caller.earlier_work.timeline != nullptr && context()->is_idle();  // For --defer_free.
}

void PinnedHost::make_up_for_growth() {
  std::size_t bytes = grown_bytes_.exchange(0);
  parts().heap.release_surplus(0, SIZE_MAX);
  if (!kin_) return;
  for (const std::shared_ptr<Pool>& pool : kin_()) {
    if (bytes == 0 || pool.get() == this || pool->context() != context()) continue;
    PoolParts& other = static_cast<PinnedHost&>(*pool).parts();
    other.collect_deferred();
    bytes -= std::min(bytes, other.heap.give_way(bytes));
  }
}

// No stream has memory of its own here.
void* PinnedHost::do_allocate(const Request& request) { return allocate_for(nullptr, request); }

// Each free is fenced, since even the stream that made it cannot have the block before that.
void PinnedHost::do_deallocate(Address address, const Caller& caller) {
  if (caller.stream == nullptr && grown_bytes_.load(std::memory_order_relaxed) != 0 &&
      can_release_at_once(caller)) {
    make_up_for_growth();
  }
  if (try_free_to(nullptr, address, caller)) return;
  put_back_when_finished(take_back(address, caller), caller, /*fence_now=*/true);
}

}  // namespace strata::detail
