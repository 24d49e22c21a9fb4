// What `strata run` does so that the processes below it report as one.
#pragma once

#include <string>
#include <vector>

#include "cli/run/verdict.h"
#include "strata/options.h"
#include "tally/tally.h"

namespace strata::detail {

class Job {
 public:
  /// Empties an earlier run's trace. The findings go to `scratch`, unless the options name a
  /// folder. Throws Error if the trace cannot be made, or if the checks cannot work together.
  Job(const Options& options, const std::string& scratch);

  /// Each is "NAME=value", and overrides what the environment has.
  [[nodiscard]] const std::vector<std::string>& variables() const { return variables_; }

  /// Adds what the job's processes have left so far, those that crashed included. Throws Error.
  void collect(CheckedRun& run) const;

  /// The traces that processes other than the first have written beside the one that was named.
  [[nodiscard]] std::vector<std::string> further_traces() const;

 private:
  std::vector<std::string> variables_;
  std::string folder_;
  std::string scratch_;
  std::vector<std::string> earlier_reports_;  ///< The names that `folder_` already had.
  std::string trace_;
  std::vector<std::string> earlier_traces_;
};

/// The sum of the tallies that processes have left in `folder`, crashed ones included.
Tally total_tally(const std::string& folder);

}  // namespace strata::detail
