// Choosing between the real driver and the simulator.
#pragma once

#include <memory>

#include "platform/driver.h"
#include "strata/options.h"

namespace strata::detail {

/// The initialised driver that `options.backend` names. All callers that ask for the same
/// simulated machine while it is in use share it, as they would share a real one. Throws Error if
/// there is no usable driver.
std::shared_ptr<Driver> open_backend(const Options& options);

/// The same for a caller that never touches device memory from the host. Its simulator is its own,
/// and is not held to the host's limit on mappings however the pages are scattered.
std::shared_ptr<Driver> open_backend_for_replay(const Options& options);

}  // namespace strata::detail
