// The half of --watch that instruments kernels, with NVIDIA's Sanitizer API. That allows one
// subscriber, so a process has one watch for all its allocators.
#pragma once

#include <optional>
#include <string>

#include "strata/options.h"

namespace strata::detail {

class Watch;

/// What --watch lacks on this machine and how to get it, or nothing. It loads no library.
std::optional<std::string> why_no_watch(const Options& options);

/// The first call starts it, and only code that is loaded after that can be instrumented. Throws
/// Error if it cannot start.
Watch& process_watch(const Options& options);

/// Null if it has not started.
Watch* process_watch_if_started();

}  // namespace strata::detail
