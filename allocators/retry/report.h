// The out-of-memory error's text: where the place's memory is, and what to do about it.
#pragma once

#include <string>
#include <vector>

#include "allocators/stream_safe/stream_safe.h"

namespace strata::detail {

/// What a perfect allocator could still hand out in the pool's place.
std::size_t obtainable_bytes(const Pool& pool);

/// `place_pools` are all that share `pool`'s account, itself included.
std::string describe_shortage(const Pool& pool, const Pools& place_pools, std::size_t bytes);

}  // namespace strata::detail
