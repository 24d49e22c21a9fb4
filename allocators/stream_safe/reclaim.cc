#include "allocators/stream_safe/reclaim.h"

#include <map>

#include "base/backoff.h"

namespace strata::detail::reclaim {
namespace {

/// One wait for each stream that freed memory is waiting for.
std::vector<Wait> unfinished_streams(PoolParts& pool) {
  std::vector<Wait> all;
  pool.heap.add_waits(all);
  pool.deferred.add_waits(all);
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

}  // namespace

void collect(PoolParts& pool, const Caller& caller) {
  if (caller.can_fence()) caller.stream->fence(caller.handle);
  for (int round = 0; round < tuning::kCollectionRounds; ++round) {
    if (!pool.collect_deferred(SIZE_MAX)) break;
  }
  pool.idle_cache->drain();
  for (const auto& stream : pool.all_streams()) stream->cache.drain();
  pool.heap.collect_all();
}

std::vector<Wait> pending_fences(PoolParts& pool) {
  std::vector<Wait> pending;
  for (Wait& wait : unfinished_streams(pool)) {
    const bool covered = wait.timeline->cover(wait.epoch);
    if (!covered) wait.epoch = wait.timeline->fenced();
    if (covered || !wait.over()) pending.push_back(std::move(wait));
  }
  return pending;
}

bool wait_for_any(std::vector<Wait>& waits) {
  if (waits.empty()) return false;
  using Clock = std::chrono::steady_clock;
  const auto over = [](const Wait& wait) { return wait.timeline->poll() >= wait.epoch; };
  const Clock::time_point deadline = Clock::now() + tuning::kLongestBlindWait;
  for (Backoff backoff; std::erase_if(waits, over) == 0 && Clock::now() < deadline;) {
    backoff.pause();
  }
  return true;
}

bool wait_for_devices(PoolParts& pool, const Caller& caller) {
  if (caller.captures()) return false;
  std::map<const Context*, std::vector<Wait>> by_context;
  for (const Wait& wait : unfinished_streams(pool)) {
    const Context* context = wait.timeline->context().get();
    if (context->open_captures == 0) {
      by_context[context].push_back({wait.timeline, wait.timeline->close()});
    }
  }
  // Blocks that this wait frees may empty a chunk, which then has its own stream to wait for.
  if (const auto own = by_context.find(pool.context.get()); own != by_context.end()) {
    for (const auto& stream : pool.all_streams()) {
      const std::shared_ptr<Timeline>& timeline = stream->timeline();
      if (!stream->captures()) own->second.push_back({timeline, timeline->close()});
    }
  }
  for (const auto& [context, waits] : by_context) {
    const auto synchronize = [owner = context] { owner->synchronize(); };
    if (context->alive() && !unless_captured(*context, synchronize)) continue;
    for (const Wait& wait : waits) wait.timeline->finish(wait.epoch);
  }
  return !by_context.empty();
}

std::size_t trim(PoolParts& pool, Waiting waiting, const Caller& caller, std::size_t bytes) {
  if (pool.policy.is_streamless && pool.deferred.empty()) return pool.heap.shrink({.bytes = bytes});
  collect(pool, caller);
  if (waiting >= Waiting::kForFences) {
    for (std::vector<Wait> waits = pending_fences(pool); wait_for_any(waits);)
      collect(pool, caller);
  }
  if (waiting == Waiting::kForDevice && wait_for_devices(pool, caller)) collect(pool, caller);
  if (pool.streams != nullptr) pool.streams->sweep(SIZE_MAX);
  return pool.heap.shrink({.bytes = bytes});
}

bool unless_captured(const Context& context, const std::function<void()>& action) {
  try {
    return context.unless_capturing(action);
  } catch (const Error& error) {
    if (error.code() != static_cast<int>(Status::kCaptureUnsupported)) throw;
    return false;
  }
}

}  // namespace strata::detail::reclaim
