// How much memory a trace needs, on the simulator.
#pragma once

#include <vector>

#include "inputs/traces.h"
#include "strata/options.h"

namespace strata::bench {

/// Registers "reserved/TRACE/CONTENDER" and "smallest_device/TRACE/CONTENDER". The first runs on a
/// device of `options.sim_memory_mb`, and the second tries none that is larger.
void register_footprint_cases(const std::vector<NamedTrace>& traces, const Options& options);

}  // namespace strata::bench
