#include "allocators/pinned/pinned_host.h"

#include <chrono>
#include <utility>

namespace strata::detail {
namespace {

constinit std::atomic<bool> must_not_wait{false};

/// False too if the driver cannot tell.
bool is_idle(const Context& context) {
  const auto watch_briefly = [&](EventHandle event) {
    const auto deadline = std::chrono::steady_clock::now() + tuning::kLongestIdleProbe;
    Status progress = Status::kNotReady;
    do {
      progress = context.driver().query_event(event);
    } while (progress == Status::kNotReady && std::chrono::steady_clock::now() < deadline);
    return progress;
  };
  Status status = Status::kCaptureUnsupported;
  context.unless_capturing([&] { status = context.with_event_behind_all_work(watch_briefly); });
  return status == Status::kSuccess;
}

PoolPolicy releasing_surplus_segments(PoolPolicy policy) {
  policy.release_surplus_segments = true;
  return policy;
}

}  // namespace

PinnedHost::PinnedHost(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context,
                       PoolPolicy policy, std::function<Pools()> kin)
    : Pool(std::move(backing), std::move(context), releasing_surplus_segments(policy)),
      kin_(std::move(kin)) {
  parts().before_growth = [this](std::size_t bytes) { make_room_for(bytes); };
}

void PinnedHost::make_room_for(std::size_t bytes) {
  if (context() != nullptr && must_not_wait && !is_idle(*context())) return;
  parts().heap.release_surplus(bytes, SIZE_MAX);
  if (!kin_) return;
  for (const std::shared_ptr<Pool>& pool : kin_()) {
    if (bytes == 0 || pool.get() == this || pool->context() != context()) continue;
    PoolParts& other = static_cast<PinnedHost&>(*pool).parts();
    other.collect_deferred();
    bytes -= std::min(bytes, other.heap.give_way(bytes));
  }
}

void PinnedHost::keep_allocations_from_waiting() { must_not_wait = true; }

// No stream has memory of its own here.
void* PinnedHost::do_allocate(const Request& request) { return allocate_for(nullptr, request); }

// Each free is fenced, since even the stream that made it cannot have the block before that.
void PinnedHost::do_deallocate(Address address, const Caller& caller) {
  if (try_free_to(nullptr, address, caller)) return;
  put_back_when_finished(take_back(address, caller), caller, /*fence_now=*/true);
}

}  // namespace strata::detail
