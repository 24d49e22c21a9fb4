#include "allocators/stream_safe/stream_safe.h"

#include <utility>

namespace strata::detail {

StreamSafe::StreamSafe(std::unique_ptr<Backing> backing, const std::shared_ptr<Context>& context,
                       const PoolPolicy& policy)
    : Pool(std::move(backing), context, policy),
      streams_(*this, parts().heap, context, policy.heap.tight) {
  parts().streams = &streams_;
  // Releasing a segment waits for the device, which cudaMalloc does not. Surplus segments
  // therefore go at the next free that has waited anyway.
  parts().before_growth = [this](std::size_t /*bytes*/) { has_grown_ = true; };
}

bool StreamSafe::needs_twin(const Caller& caller) {
  return parts().policy.has_twins && caller.stream != nullptr && &caller.stream->pool != this &&
         caller.stream->pool.context() == context();
}

Caller StreamSafe::with_twin(Caller caller) {
  const StreamHold original = caller.stream;
  caller.stream =
      original->twins.find_or_add([&](const StreamHold& twin) { return &twin->pool == this; },
                                  [&] { return streams_.add_unnamed(original->timeline()); });
  caller.missed = false;
  return caller;
}

void* StreamSafe::do_allocate(const Request& request) {
  if (needs_twin(request.caller)) [[unlikely]] {
    const Caller twin = with_twin(request.caller);
    return allocate_for(twin.stream.get(),
                        {request.bytes, request.alignment, twin, request.way, request.at});
  }
  return allocate_for(own_stream(request.caller), request);
}

void StreamSafe::do_deallocate(Address address, const Caller& caller) {
  if (needs_twin(caller)) [[unlikely]] {
    return do_deallocate(address, with_twin(caller));
  }
  if (caller.idle_context != nullptr && has_grown_.load(std::memory_order_relaxed)) {
    has_grown_ = false;
    parts().heap.release_surplus(0, context()->memory().free_bytes);
  }
  StreamState* own = own_stream(caller);
  if (try_free_to(own, address, caller)) return;
  Freed freed = take_back(address, caller);
  if (own != nullptr && is_reusable_at_once(freed, *own)) {
    freed.entry.owner->put_back(freed.entry.block, &own->free_list);
  } else {
    put_back_when_finished(std::move(freed), caller, parts().policy.releases_at_once());
  }
}

bool StreamSafe::try_free_from_other_cache(Address address, StreamState& stream, ThreadRecord& me) {
  PoolParts& pool = parts();
  std::shared_ptr<BlockOwner>& cache = last_other_cache_.of(me);
  BlockOwner::TakenBack taken;
  if (cache != nullptr) taken = cache->try_take_back(address, me);
  if (taken.block == nullptr) {
    std::shared_ptr<BlockOwner> owner = pool.heap.owner_of(address);
    if (owner == nullptr || owner == cache || owner.get() == &pool.heap) return false;
    taken = owner->try_take_back(address, me);
    if (taken.block == nullptr) return false;
    cache = std::move(owner);
  }
  pool.account.live().subtract(taken.requested, me);
  pool.deferred.add_behind(stream.timeline(), cache, taken.block, me);
  return true;
}

// A block from another stream's cache has to go back there, where only that stream could have it.
bool StreamSafe::is_reusable_at_once(const Freed& freed, const StreamState& own) {
  const BlockOwner* owner = freed.entry.owner.get();
  return freed.entry.waits.empty() && !freed.leaves_graph_pool &&
         !parts().policy.releases_at_once() && (owner == &parts().heap || owner == &own.cache);
}

void StreamSafe::share_with(int peer) { parts().heap.share_with(peer); }

}  // namespace strata::detail
