// Finds the part of a site's memory that matters, and what reads it.
#pragma once

#include "cli/hunt/search/search.h"

namespace strata::detail::hunting {

/// Sets the finding's allocations, its reader and its bytes. Each stays unset unless the runs bear
/// it out.
void narrow(Finding& finding, Trials& trials);

}  // namespace strata::detail::hunting
