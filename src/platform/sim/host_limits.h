// The host's limit on the mappings of one process, vm.max_map_count. A process that reaches it
// cannot even grow malloc's heap to report that, so the simulator stops a little short.
#pragma once

namespace strata::detail::sim {

/// Call it before making a mapping. False if the process is too near the limit for another.
bool claim_mapping();

/// Call it when taking a range away, which may cut a mapping in two.
void note_split_mapping();

/// Counts the process's mappings afresh, which is slow if it has many.
bool is_short_of_mappings();

}  // namespace strata::detail::sim
