// The out-of-memory error's text: where the place's memory is, and what to do about it.
#pragma once

#include <string>
#include <vector>

#include "allocators/stream_safe/stream_safe.h"

namespace strata::detail {

/// What a perfect allocator could still hand out in the pool's place.
std::size_t obtainable_bytes(const Pool& pool);

/// The request would have fitted but for memory that Strata holds and no block uses.
class OutOfMemoryWhileHolding final : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// Throws one of the two errors. `place_pools` are all that share `pool`'s account, itself
/// included. `spill` is null unless the pool may spill.
[[noreturn]] void fail_with_report(const Pool& pool, const Pools& place_pools,
                                   const Request& request, const HostPageCache* spill);

}  // namespace strata::detail
