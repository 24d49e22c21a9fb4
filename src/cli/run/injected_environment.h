// The environment in which a program runs on Strata.
#pragma once

#include <string>
#include <vector>

#include "tally/tally.h"

namespace strata::detail {

struct ChildEnvironment {
  std::vector<std::string> variables;  ///< All of it, as "NAME=value".
  FrameworkSet pools_off = 0;          ///< Those for which a variable was added.
};

/// This process's environment with `settings`, each "NAME=value", on top and the injection library
/// preloaded. `folder` is a temporary one, in which the processes leave their tallies. Throws Error
/// if an option has a bad value or the library cannot be found.
ChildEnvironment injected_environment(const std::vector<std::string>& settings,
                                      const std::string& folder);

/// Tells the user of these frameworks' variables, or is "" for none. After a failure, it also says
/// what they are known to break.
std::string notice_of_pools_off(FrameworkSet frameworks, bool program_failed);

}  // namespace strata::detail
