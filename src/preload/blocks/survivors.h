// What becomes of the intercepts' blocks when their context ends.
//
// All of them go with it but the stream-ordered ones, which CUDA keeps until they are freed. Their
// heap therefore stays until the last has been, and other contexts' streams are done with it.
// Thread-safe.
#pragma once

#include "facade/routing/router.h"

namespace strata::detail::preload {

/// It passes over the contexts that are alive.
void keep_survivors_of(const Devices::Contexts& contexts);

/// False if no block that has outlived its context starts at `address`. `stream` may be null.
bool free_survivor(Address address, StreamHandle stream);

/// Gives the driver what the dead contexts' heaps no longer need. It never waits.
void release_behind_survivors();

}  // namespace strata::detail::preload
