// Compiles patch.cu with NVRTC, so that building Strata needs no CUDA Toolkit.
#pragma once

#include <string>

#include "base/bytes.h"

namespace strata::detail {

inline constexpr const char* kAccessPatch = "strata_check_access";
inline constexpr const char* kCopyPatch = "strata_check_copy";

/// Returns a cubin. `architecture` is 90 for sm_90. Throws Error.
std::string compile_patch(int architecture, Address ring, Address sightings);

}  // namespace strata::detail
