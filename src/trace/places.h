// A trace of several places, taken apart. Each place is a heap of its own.
#pragma once

#include <optional>
#include <string_view>

#include "strata/types.h"
#include "trace/trace.h"

namespace strata::detail {

/// "cpu", "pinned", "managed" or "gpu:N", however it was spelt.
std::optional<std::string> canonical_place(std::string_view text);

/// The kind of heap that stands in for one of those in a replay. Every GPU is device 0.
Place replay_place(std::string_view name);

/// The position of the GPU with the highest peak, or of whichever place has it if there is no GPU.
std::size_t main_place(const Trace& trace);

/// One place's events, streams and tags, without details.
Trace only_place(const Trace& trace, std::size_t place);

}  // namespace strata::detail
