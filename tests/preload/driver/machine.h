// The simulator behind the stand-in driver.
#pragma once

#include "platform/sim/sim_driver.h"
#include "preload/driver/stand_in.h"

namespace strata::detail {

SimDriver& machine();

/// As cuDriverGetVersion gives it.
int driver_version();

/// Whether cuInit has been called in this process. A fork's child cannot use its parent's CUDA.
bool has_started();

/// The primary context of a green one, and any other unchanged.
ContextHandle primary_of(ContextHandle context);

}  // namespace strata::detail
