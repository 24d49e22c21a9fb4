// What a frame is called, and whose code it is.
#pragma once

#include <span>
#include <string>

#include "sites/symbolizer.h"

namespace strata::detail {

/// With every namespace, argument and parameter. `symbol` itself if it cannot be demangled.
std::string demangle(const std::string& symbol);

/// Demangles, and drops the return type, the template arguments and the parameters.
std::string readable_name(const std::string& symbol);

/// Whether a correct program could still hold a block from `stack` at exit. Python does not promise
/// to free its objects, and NVIDIA's libraries keep caches that no call releases.
bool is_out_of_users_hands(const CallStack& stack);

/// Whether the frame is in an installed Python package, the CUDA runtime, Thrust or the like.
bool is_library(const Location& frame);
bool is_stratas(const Location& frame);

/// The position of the frame that the user would go to: their own Python line if there is one, and
/// otherwise the innermost frame outside the CUDA runtime, Thrust and other such libraries.
std::size_t users_frame(std::span<const Location> frames);

}  // namespace strata::detail
