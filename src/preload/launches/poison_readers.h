// Tells a hunt's trail of poison what the program's launches, copies and memsets touch. Unless a
// hunt has asked for that trail, these only make the call.
#pragma once

#include "preload/launches/faults.h"

namespace strata::detail::preload {

Status trailed_launch(const KernelCall& launch, const DriverCall& call) noexcept;

/// One end of a copy. It is empty for an array, and for the source of a memset.
struct CopyEnd {
  Range range{};
  bool is_on_host = false;  ///< As far as the call says.
};

Status trailed_copy(CopyEnd to, CopyEnd from, const DriverCall& call) noexcept;

}  // namespace strata::detail::preload
