// What becomes of the intercepts' blocks when their context ends.
//
// All of them go with it but the stream-ordered ones, which CUDA keeps until they are freed. Their
// heap therefore stays mapped until the last has been. Thread-safe.
#pragma once

#include <memory>

#include "facade/routing/context_stacks.h"

namespace strata::detail::preload {

/// Call it once `stacks`' context is dead.
void keep_survivors_of(const std::shared_ptr<ContextStacks>& stacks);

/// False if no block that has outlived its context starts at `address`.
bool free_survivor(Address address);

}  // namespace strata::detail::preload
