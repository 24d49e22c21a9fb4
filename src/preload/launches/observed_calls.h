// The intercepts of a process that has a debug flag on: the usual ones, inside a layer that follows
// launches and notices faults. The choice is made once, so other processes pay nothing for it.
#pragma once

#include <string_view>

namespace strata::detail::preload {

/// Null if `name` is not intercepted.
void* observed_intercept_named(std::string_view name);

}  // namespace strata::detail::preload
