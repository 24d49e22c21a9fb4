// The finding for a kernel that has left its context unusable.
#pragma once

#include <optional>
#include <vector>

#include "base/status.h"
#include "checks/findings.h"

namespace strata::detail {

/// Nothing unless `status` is the fault of a kernel. `suspects` has the latest first.
std::optional<Finding> kernel_fault(Status status, std::vector<Launch> suspects);

}  // namespace strata::detail
