// What the importing side needs to know of this process's own exports.
#pragma once

#include <optional>

#include "platform/driver.h"

namespace strata::detail::sharing {

struct OwnAllocation {
  Range range;
  int device = 0;
};

/// The live allocation for which export_range() gave out this handle of the driver's. The driver
/// does not open one in the process that made it.
std::optional<OwnAllocation> own_allocation(const IpcHandle& memory);

}  // namespace strata::detail::sharing
