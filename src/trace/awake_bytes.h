// How much of a trace needs a device at once, given that its tags can sleep.
#pragma once

#include <cstdint>

#include "trace/trace.h"

namespace strata::detail {

/// The peak of the live bytes, less those of tags that sleep. `trace` is of one place.
std::uint64_t peak_awake_bytes(const Trace& trace);

}  // namespace strata::detail
