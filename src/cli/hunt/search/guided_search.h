// Finds the culprits among the reads that a watched run saw.
//
// A suspect is poisoned in just the bytes that were read. The runs that leave it alone poison all
// else if they can, so that each is a repeat of the baseline and also clears the other sites.
#pragma once

#include "cli/hunt/search/search.h"

namespace strata::detail::hunting {

/// Adds each read that changes the results by itself to `result`. May throw StartAgain.
void search_watched_reads(Trials& trials, const WatchedRun& watched, HuntResult& result,
                          Progress& progress);

}  // namespace strata::detail::hunting
