#include "allocators/stream_safe/miss_path.h"

#include <algorithm>

#include "allocators/stream_safe/heaps/heap_search.h"
#include "allocators/stream_safe/reclaim.h"
#include "base/backoff.h"

namespace strata::detail {

// A small block that no chunk can be had for comes from the heap, as a large one does.
void* MissPath::allocate() {
  const bool is_small = padded(request_.bytes, request_.alignment) <= pool_.largest_small;
  if (is_small && request_.way != Way::kGrowable) {
    if (void* pointer = from_cache()) return pointer;
  }
  const Need need{.bytes = request_.bytes,
                  .alignment = request_.alignment,
                  .own = own_list(),
                  .last_resort = is_last_resort(),
                  .apart = reach_apart()};
  return pointer_to(from_heap(need, request_.way).range.address);
}

// What a capture frees never becomes idle, so its later blocks could not have a huge one's memory.
Apart MissPath::reach_apart() const {
  if (request_.way == Way::kLastResort) return Apart::kAnyPart;
  return caller_.captures() ? Apart::kNothing : Apart::kWholeHandles;
}

void* MissPath::from_cache() {
  StreamCache& cache = own_ != nullptr ? own_->cache : *pool_.idle_cache;
  if (void* pointer = cache.allocate(request_.bytes, request_.alignment)) return pointer;
  if (pool_.collect_deferred()) {
    if (void* pointer = cache.allocate(request_.bytes, request_.alignment)) return pointer;
  }
  // Without a chunk, each later block would have to climb the ladder too.
  const bool on_large_handle = is_last_resort() && pool_.grows_in_place();
  return request_.way == Way::kUsual || on_large_handle ? from_new_chunk(cache) : nullptr;
}

void* MissPath::from_new_chunk(StreamCache& cache) {
  const auto [bytes, alignment, caller, way, at] = request_;
  const std::size_t chunk_bytes = cache.chunk_bytes_for(bytes, alignment);
  if (chunk_bytes == 0) {
    if (pool_.heap.seats().note_refusal()) pool_.streams->drain_some();
    return nullptr;
  }
  const Need need{.bytes = chunk_bytes,
                  .own = own_list(),
                  .cache = own_ != nullptr ? own_->shared_cache() : pool_.idle_cache,
                  .last_resort = is_last_resort()};
  const bool may_grow = way == Way::kUsual && pool_.heap.can_grow_for_chunk();
  const Taken chunk = may_grow ? in_usual_way(need) : HeapSearch(pool_.heap, need).take();
  // Without one, the search may still have ended the wait of one of the cache's own blocks.
  return chunk ? cache.allocate_from(chunk, bytes, alignment) : cache.allocate(bytes, alignment);
}

Taken MissPath::from_heap(const Need& need, Way way) {
  StreamHeap& heap = pool_.heap;
  Taken taken;
  switch (way) {
    case Way::kUsual:
      return in_usual_way(need);
    case Way::kGrowable:
      return pool_.grows_in_place() ? as_growable(need) : taken;
    case Way::kAnyFreeBlock:
      return pool_.policy.reuses() ? HeapSearch(heap, need).take_anywhere() : taken;
    case Way::kAfterOtherStreams:
      return can_wait_on_gpu() ? HeapSearch(heap, need).take_after_streams(caller_.handle) : taken;
    case Way::kAfterDevice:
      if (!can_wait_on_gpu()) return taken;
      reclaim::unless_captured(*pool_.context, [&] {
        taken = HeapSearch(heap, need).take_after_device(caller_.handle);
      });
      return taken;
    case Way::kExactGrowth:
      return HeapSearch(heap, need).grow({.exact = true, .target = 0});
    case Way::kOnLargeHandle:
    case Way::kLastResort:
      taken = from_heap(need, Way::kAnyFreeBlock);
      if (!taken) taken = from_heap(need, Way::kAfterOtherStreams);
      return taken || !pool_.grows_in_place() ? taken : from_heap(need, Way::kExactGrowth);
  }
  return taken;
}

Taken MissPath::in_usual_way(const Need& need) {
  const PoolPolicy& policy = pool_.policy;
  const bool may_have_leftovers = !policy.is_streamless || !pool_.deferred.empty();
  if (policy.releases_at_once() && !caller_.captures() && may_have_leftovers) {
    reclaim::trim(pool_, Waiting::kNever, {});
  }
  const bool follows_others = can_wait_on_gpu() && !own_->followed.empty();
  const std::vector<Wait> followed = follows_others ? own_->followed.all() : std::vector<Wait>();
  HeapSearch search(pool_.heap, need);
  if (!policy.reuses()) return search.grow({.exact = true});
  if (const Taken taken = from_ready_memory(search)) return taken;
  if (follows_others) {
    if (const Taken taken = search.take_after_fences(caller_.handle, followed)) return taken;
  }

  if (would_hoard(search)) {
    if (const Taken taken = search.take_as_last_resort()) return taken;
  }

  const bool tight = policy.heap.tight && pool_.grows_in_place();
  if (search.own_epoch_apart() != 0) finish_own_blocks_apart(search, need.bytes);
  if (!tight) make_room_for_growth(search, need.bytes);
  std::size_t target = 0;
  {
    const auto turn = search.take_turn();
    // Making room drops the lock too, so another thread may have grown even if this did not wait.
    if (const Taken taken = search.take()) return taken;
    target = search.target();
    if (!tight || search.grown_bytes() <= target) return search.grow({.target = target});
  }
  const auto unlocked = search.unlock();
  return wait_rather_than_grow(need, target);
}

// It always takes new pages. Collecting first finds idle ones to trade for them.
Taken MissPath::as_growable(const Need& need) {
  pool_.collect_deferred();
  {
    HeapSearch search(pool_.heap, need);
    search.collect_some();
    const auto turn = search.take_turn();
    if (const Taken taken = search.grow({.target = search.target(), .growable_at = request_.at}))
      return taken;
  }
  reclaim::collect(pool_, caller_);
  return HeapSearch(pool_.heap, need)
      .grow({.exact = true, .target = 0, .growable_at = request_.at});
}

// Each step makes more memory ready than the one before it, and costs more.
Taken MissPath::from_ready_memory(HeapSearch& search) {
  if (const Taken taken = search.take_unless_collecting_helps()) return taken;

  if (!pool_.deferred.empty()) {
    const auto unlocked = search.unlock();
    pool_.collect_deferred();
  }
  if (search.streams_overlap()) {
    if (const Taken taken = search.take_own_first()) return taken;
  }
  search.collect_some();
  if (const Taken taken = search.take()) return taken;
  if (const Taken taken = search.take_known_stitch()) return taken;

  // Growing costs far more than refilling a cache, and an idle chunk may be what splits a run.
  const bool has_chunks = search.has_chunks();
  {
    const auto unlocked = search.unlock();
    if (has_chunks) (own_ != nullptr ? own_->cache : *pool_.idle_cache).drain();
    sweep_streams();
  }
  return search.take();
}

// Tight memory, for a heap that would otherwise pass `target`.
Taken MissPath::wait_rather_than_grow(const Need& need, std::size_t target) {
  StreamHeap& heap = pool_.heap;
  const auto attempt = [&]() -> Taken {
    reclaim::collect(pool_, caller_);
    for (const Way way : {Way::kAnyFreeBlock, Way::kAfterOtherStreams}) {
      if (const Taken taken = from_heap(need, way)) return taken;
    }
    return HeapSearch(heap, need).grow({.exact = true, .target = target, .must_meet_target = true});
  };
  if (const Taken taken = attempt()) return taken;
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + tuning::kLongestOptionalWait;
  for (std::vector<Wait> waits = reclaim::pending_fences(pool_);
       Clock::now() < deadline && reclaim::wait_for_any(waits);) {
    if (const Taken taken = attempt()) return taken;
  }
  return HeapSearch(heap, need).grow({.exact = true, .target = target});
}

// Whole segments would pile up where none can be released. A graph keeps all that it touches, and
// a call on a stream must not wait for the device to give host memory back.
bool MissPath::would_hoard(HeapSearch& search) const {
  if (pool_.grows_in_place() || caller_.stream == nullptr) return false;
  return caller_.captures() || (pool_.streams == nullptr && search.grown_bytes() > search.target());
}

void MissPath::make_room_for_growth(HeapSearch& search, std::size_t bytes) {
  if (caller_.captures()) return;
  if (pool_.policy.idle == PoolPolicy::Idle::kReleaseOnMiss) {
    const auto unlocked = search.unlock();
    reclaim::trim(pool_, Waiting::kNever, caller_);
  } else if (pool_.policy.release_surplus_segments && caller_.stream == nullptr) {
    const auto unlocked = search.unlock();
    pool_.before_growth(bytes);
  } else if (search.has_own_pages_to_trade() && search.grown_bytes() > search.target()) {
    finish_own_pages(search);
  }
}

// It does not wait, so what the stream has only just freed is for a later miss to find.
void MissPath::finish_own_pages(HeapSearch& search) {
  {
    const auto unlocked = search.unlock();
    own_->fence(caller_.handle);
  }
  search.collect_own();
}

// The stream would have had a huge block's memory at once, were it on ordinary handles. Growing
// instead would add all of it to the peak, so the host waits for a while. It seldom has to, because
// the release that follows ends the use of huge handles.
void MissPath::finish_own_blocks_apart(HeapSearch& search, std::size_t bytes) {
  if (!caller_.can_fence()) return;
  if (bytes <= tuning::kLargestInSmallZone && search.grown_bytes() <= search.target()) return;
  Timeline& timeline = *own_->timeline();
  const bool is_stuck = timeline.finished() < own_->free_list.awaited_in_vain;
  const Epoch newest = search.own_epoch_apart();
  Epoch awaited = is_stuck ? 0 : search.own_epoch_apart(tuning::kLeastHugeBlock);
  {
    const auto unlocked = search.unlock();
    if (timeline.fenced() < newest) own_->fence(caller_.handle);
    awaited = std::min(awaited, timeline.fenced());  // The driver may refuse a fence.
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + tuning::kLongestOptionalWait;
    for (Backoff backoff; timeline.poll() < awaited && Clock::now() < deadline;) backoff.pause();
  }
  if (timeline.finished() < awaited) own_->free_list.awaited_in_vain = awaited;
  search.collect_own();
}

void MissPath::sweep_streams() const {
  if (pool_.streams != nullptr) pool_.streams->sweep();
}

}  // namespace strata::detail
