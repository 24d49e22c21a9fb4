// The steps that every allocating and freeing intercept shares.
#pragma once

#include "preload/blocks/pooled_blocks.h"
#include "preload/intercepts.h"
#include "preload/tally_keeper.h"

namespace strata::detail::preload {

/// For a block that the heap has just served. Returns its address.
inline Address hand_out(void* pointer, std::size_t bytes, CallKind kind) {
  pooled_blocks().add({{address_of(pointer), bytes}, kind});
  count_pooled(kind);
  return address_of(pointer);
}

/// Tells the debug tools of memory that stays with the driver. Only managed memory has no stream.
Status allocate_in_driver(const Address* out, std::size_t bytes, StreamRef stream,
                          const std::function<Status()>& call) noexcept;

/// `block` has been taken from the index, or is none. `call` frees what is not Strata's.
Status free_block(void* pointer, const PooledBlock& block, StreamRef stream, PlaceSet accepted,
                  const std::function<Status()>& call) noexcept;

inline constexpr PlaceSet kDeviceOnly{.cpu = false, .pinned = false, .gpu = true};
inline constexpr PlaceSet kPinnedOnly{.cpu = false, .pinned = true, .gpu = false};

}  // namespace strata::detail::preload
