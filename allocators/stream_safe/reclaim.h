// Getting a pool's freed memory back from its caches and its streams. Call these with no lock held.
#pragma once

#include "allocators/stream_safe/pool_parts.h"

namespace strata::detail::reclaim {

/// Makes idle whatever already can be, without waiting. It fences the caller's stream first.
void collect(PoolParts& pool, const Caller& caller);

/// The fences that freed memory is waiting for now. Later frees add none, so a caller that waits
/// for these comes to an end however busy the other threads are.
std::vector<Wait> pending_fences(PoolParts& pool);

/// Waits briefly, and removes the waits that are over. It returns soon even if none is, because
/// another thread's free may have helped meanwhile. False if there was nothing to wait for.
bool wait_for_any(std::vector<Wait>& waits);

/// The only way to learn that a raw stream which no longer calls is done. False if it was no help.
bool wait_for_devices(PoolParts& pool, const Caller& caller);

/// All of the above, as far as `waiting` allows. Then it releases about `bytes` of idle memory.
std::size_t trim(PoolParts& pool, Waiting waiting, const Caller& caller,
                 std::size_t bytes = SIZE_MAX);

/// Runs an action that involves the whole device. False if a capture stood in its way, be it one
/// that Strata knew of or one that the driver reported.
bool unless_captured(const Context& context, const std::function<void()>& action);

}  // namespace strata::detail::reclaim
