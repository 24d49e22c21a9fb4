// The list of benchmarks: which workload runs on which contenders.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "harness/trial.h"
#include "inputs/traces.h"

namespace strata::bench {

/// Each contender gives one case, named "group/workload/contender".
struct Row {
  std::string name;  ///< "group/workload"
  std::vector<std::string> contenders;
  std::size_t streams = 1;
  std::function<Figures(const Trial&)> run;
  std::size_t events = 0;    ///< Of its trace. A long trace gets longer before it counts as hung.
  double bound_seconds = 0;  ///< Likewise, for a workload that has a bound of its own.
};

/// The rows that need no trace.
std::vector<Row> synthetic_rows(bool simulated);

/// Warm replays, and replays under a limit.
std::vector<Row> trace_rows(const std::vector<NamedTrace>& files);

/// One replay of each trace on a new allocator, stopped after `seconds` in its calls.
std::vector<Row> cold_rows(const std::vector<NamedTrace>& traces, double seconds);

}  // namespace strata::bench
