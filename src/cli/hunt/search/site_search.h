// Finds culprits with no guide, by bisecting all of a program's sites.
#pragma once

#include "cli/hunt/search/search.h"

namespace strata::detail::hunting {

/// Adds culprits to `result` until poisoning all other sites changes nothing. May throw StartAgain.
void search_all_sites(Trials& trials, HuntResult& result, Progress& progress);

}  // namespace strata::detail::hunting
