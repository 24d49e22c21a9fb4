// The traces that the benchmark programs play, under the names that their cases carry.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "inputs/flags.h"
#include "trace/trace.h"

namespace strata::bench {

struct NamedTrace {
  std::string name;
  std::size_t streams = 1;
  /// A generated trace is made on each call, so that it costs nothing unless its case runs.
  std::function<std::shared_ptr<const detail::Trace>()> get;
};

/// The allocations and frees of each file's main place. Throws if a file is bad.
std::vector<NamedTrace> read_traces(const std::vector<std::string>& paths);

/// The generated kinds, and then `files`. A file that has the name of a kind gets a number.
std::vector<NamedTrace> with_generated_traces(const GeneratorFlags& flags,
                                              const std::vector<NamedTrace>& files);

}  // namespace strata::bench
