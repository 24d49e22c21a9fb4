// How a pool finds memory after a miss, from the cheapest way to the dearest, and how it trims.
#include <chrono>
#include <map>

#include "allocators/stream_safe.h"
#include "base/backoff.h"
#include "platform/idle_probe.h"

namespace strata::detail {
namespace {

using Clock = std::chrono::steady_clock;
using Search = StreamHeap::Search;

constexpr std::chrono::milliseconds kLongestBlindWait{2};
// Queued work may itself be waiting for this thread, so tight memory gives up and grows.
constexpr std::chrono::seconds kLongestTightWait{1};

// Tight memory lets the heap pass its peak by this share, and by a little for partly used pages.
constexpr std::size_t kTightSlackDivisor = 200;
constexpr std::size_t kTightSlackBytes = 4 * kMiB;

// Otherwise the heap grows freely until it is this share above its peak, and then stitches.
constexpr std::size_t kStitchSlackDivisor = 32;

constexpr std::size_t kSegmentSlackDivisor = 64;
constexpr int kCollectionRounds = 4;

/// Runs a wait for the whole device. False if a capture stood in its way, be it one that Strata
/// knew of or one that the driver reported. The caller then goes on as if the wait had not helped.
template <typename Action>
bool unless_captured(const Context& context, const Action& action) {
  try {
    return context.unless_capturing(action);
  } catch (const Error& error) {
    if (error.code() != static_cast<int>(Status::kCaptureUnsupported)) throw;
    return false;
  }
}

}  // namespace

StreamSafe::Taken StreamSafe::obtain(const Need& need, const Request& request) {
  if (request.effort != Effort::kNormal) return obtain_under_pressure(need, request);
  if (releases_at_once() && !request.caller.captures()) trim(Effort::kCollect, {});
  if (!reuses()) return heaps_.main.grow(need, {.exact = true});
  return obtain_normally(need, request);
}

StreamSafe::Taken StreamSafe::obtain_apart(const Need& need) {
  StreamHeap& heap = heaps_.chunks;
  if (const Taken taken = heap.take(need, Search::kNormal)) return taken;
  lanes_.sweep(false);
  heap.collect_some(*need.own);
  if (const Taken taken = heap.take(need, Search::kNormal)) return taken;
  const std::size_t bound = HeapPair::chunk_bound(account_.reserved());
  return heap.held_bytes() + need.bytes <= bound ? heap.grow(need, {.exact = true}) : Taken{};
}

StreamSafe::Taken StreamSafe::obtain_normally(const Need& need, const Request& request) {
  if (const Taken taken = heaps_.main.take(need, Search::kBeforeCollecting)) return taken;

  deferred_.collect(false);
  if (heaps_.main.streams_overlap()) {
    if (const Taken taken = heaps_.main.make_do(need)) return taken;
  }
  heaps_.main.collect_some(*need.own);
  if (const Taken taken = heaps_.main.take(need, Search::kNormal)) return taken;

  if (const Taken taken = heaps_.main.stitch(need, Stitching::kKnown)) return taken;

  // Growing costs far more than refilling a cache, and an idle chunk may be what splits a gap.
  Lane* lane = own_lane(request.caller);
  if (heaps_.main.lends_chunks()) (lane != nullptr ? lane->cache : *host_cache_).drain();
  lanes_.sweep(false);
  if (const Taken taken = heaps_.main.take(need, Search::kNormal)) return taken;

  if (policy_.tight && heaps_.main.grows_in_place()) {
    const std::size_t target =
        heaps_.main.target_for(need.bytes, kTightSlackDivisor) + kTightSlackBytes;
    if (heaps_.main.held_bytes() + need.bytes > target)
      return obtain_tightly(need, request, target);
    return heaps_.main.grow(need, {.target = target});
  }
  make_room_for_segment(need, request);
  if (const Taken taken = heaps_.main.stitch(
          need, Stitching::kToSave, heaps_.main.target_for(need.bytes, kStitchSlackDivisor))) {
    return taken;
  }
  return heaps_.main.grow(need, {});
}

void StreamSafe::make_room_for_segment(const Need& need, const Request& request) {
  if (request.caller.captures()) return;
  if (policy_.idle == PoolPolicy::Idle::kReleaseOnMiss) {
    trim(Effort::kCollect, request.caller);
  } else if (policy_.replace_outgrown_segments && request.caller.lane == nullptr) {
    // Releasing a segment waits for the device, which neither a stream-ordered call nor cudaMalloc
    // does. Device memory therefore goes at the next free that has waited anyway.
    if (account_.place().kind == Place::Kind::kGpu) {
      outgrown_below_.store(std::max(need.bytes, outgrown_below_.load()));
    } else if (may_release_while_allocating(context_.get())) {
      release_outgrown(need.bytes, need.bytes);
    }
  }
}

void StreamSafe::release_outgrown(std::size_t below, std::size_t coming) {
  const std::size_t target = heaps_.main.target_for(coming, kSegmentSlackDivisor);
  const std::size_t held = heaps_.main.held_bytes() + coming;
  if (held > target) heaps_.main.shrink({held - target, below});
}

// Looks through all that the pool holds. With `may_order`, the stream may wait on the GPU for
// others.
StreamSafe::Taken StreamSafe::scavenge(const Need& need, const Caller& caller, bool may_order) {
  collect_everything(caller);
  if (!reuses()) return {};
  if (const Taken taken = heaps_.main.take(need, Search::kAnywhere)) return taken;
  return may_order && can_borrow(caller) ? heaps_.main.borrow(need, caller.handle, false) : Taken{};
}

StreamSafe::Taken StreamSafe::obtain_tightly(const Need& need, const Request& request,
                                             std::size_t target) {
  const auto attempt = [&]() -> Taken {
    if (const Taken taken = scavenge(need, request.caller, true)) return taken;
    return heaps_.main.grow(need, {.exact = true, .target = target, .must_meet_target = true});
  };
  if (const Taken taken = attempt()) return taken;
  const Clock::time_point deadline = Clock::now() + kLongestTightWait;
  for (std::vector<Wait> waits = pending_fences();
       Clock::now() < deadline && wait_for_any(waits);) {
    if (const Taken taken = attempt()) return taken;
  }
  return heaps_.main.grow(need, {.exact = true, .target = target});
}

StreamSafe::Taken StreamSafe::obtain_under_pressure(const Need& need, const Request& request) {
  const Caller& caller = request.caller;
  const auto attempt = [&]() -> Taken {
    if (const Taken taken = scavenge(need, caller, request.effort >= Effort::kOrder)) return taken;
    // Releasing a segment waits for the device, so it is a later resort than moving pages.
    if (heaps_.main.grows_in_place() || request.effort >= Effort::kRelease) {
      heaps_.chunks.shrink({});
    }
    if (!heaps_.main.grows_in_place() && request.effort >= Effort::kRelease) heaps_.main.shrink({});
    return heaps_.main.grow(need, {.exact = true, .target = 0});
  };

  if (const Taken taken = attempt()) return taken;
  if (request.effort < Effort::kDevice) return {};

  if (reuses() && can_borrow(caller)) {
    Taken taken;
    unless_captured(*context_, [&] { taken = heaps_.main.borrow(need, caller.handle, true); });
    if (taken) return taken;
  }
  return wait_for_devices(caller) ? attempt() : Taken{};
}

std::size_t StreamSafe::trim(Effort effort, const Caller& caller, std::size_t bytes) {
  collect_everything(caller);
  if (effort >= Effort::kWait) {
    for (std::vector<Wait> waits = pending_fences(); wait_for_any(waits);) {
      collect_everything(caller);
    }
  }
  if (effort >= Effort::kDevice && wait_for_devices(caller)) collect_everything(caller);
  lanes_.sweep(true);
  return heaps_.chunks.shrink({}) + heaps_.main.shrink({.bytes = bytes});
}

bool StreamSafe::can_borrow(const Caller& caller) const {
  return own_lane(caller) != nullptr && caller.can_fence();
}

void StreamSafe::collect_everything(const Caller& caller) {
  if (caller.can_fence()) caller.lane->fence(caller.handle);
  // A block with several waits moves from queue to queue. The bound is for frees that keep coming.
  for (int round = 0; round < kCollectionRounds && deferred_.collect(true); ++round) {
  }
  host_cache_->drain();
  for (const auto& lane : lanes_.all()) lane->cache.drain();
  for (StreamHeap* heap : heaps_.both()) heap->collect_all();
}

// One wait for each stream that freed memory is waiting for.
std::vector<Wait> StreamSafe::unfinished_streams() {
  std::vector<Wait> all;
  for (StreamHeap* heap : heaps_.both()) heap->add_waits(all);
  deferred_.add_waits(all);
  std::map<const Timeline*, Wait> latest;
  for (const Wait& wait : all) {
    if (wait.timeline->kind() != Timeline::Kind::kStream) continue;
    Wait& known = latest[wait.timeline.get()];
    if (wait.epoch >= known.epoch) known = wait;
  }
  all.clear();
  for (auto& [timeline, wait] : latest) all.push_back(std::move(wait));
  return all;
}

// The fences that freed memory is waiting for now. Later frees add none, so a caller that waits for
// these comes to an end however busy the other threads are.
std::vector<Wait> StreamSafe::pending_fences() {
  std::vector<Wait> waits = unfinished_streams();
  std::erase_if(waits, [](Wait& wait) {
    if (wait.timeline->cover(wait.epoch)) return false;
    wait.epoch = wait.timeline->fenced();
    return wait.over();
  });
  return waits;
}

// Returns soon even if no wait is over, because another thread's free may have helped meanwhile.
bool StreamSafe::wait_for_any(std::vector<Wait>& waits) {
  if (waits.empty()) return false;
  const auto over = [](const Wait& wait) { return wait.timeline->poll() >= wait.epoch; };
  const Clock::time_point deadline = Clock::now() + kLongestBlindWait;
  for (Backoff backoff; std::erase_if(waits, over) == 0 && Clock::now() < deadline;)
    backoff.pause();
  return true;
}

// The only way to learn that a raw stream which no longer calls is done. False if it was no help.
bool StreamSafe::wait_for_devices(const Caller& caller) {
  if (caller.captures()) return false;
  std::map<const Context*, std::vector<Wait>> by_context;
  for (const Wait& wait : unfinished_streams()) {
    const Context* context = wait.timeline->context();
    if (context->open_captures == 0) {
      by_context[context].push_back({wait.timeline, wait.timeline->close()});
    }
  }
  // Blocks that this wait frees may empty a chunk, which then has its own stream to wait for.
  if (const auto own = by_context.find(context_.get()); own != by_context.end()) {
    for (const auto& lane : lanes_.all()) {
      if (!lane->captures())
        own->second.push_back({lane->shelf.timeline, lane->timeline().close()});
    }
  }
  for (const auto& [context, waits] : by_context) {
    if (context->alive() && !unless_captured(*context, [owner = context] { owner->synchronize(); }))
      continue;
    for (const Wait& wait : waits) wait.timeline->finish(wait.epoch);
  }
  return !by_context.empty();
}

}  // namespace strata::detail
