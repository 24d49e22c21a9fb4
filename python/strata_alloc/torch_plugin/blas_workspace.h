// PyTorch allocates a workspace at a stream's first matrix product, and keeps it for all later
// ones.
#pragma once

#include <cstddef>

namespace strata::pytorch {

/// Whether that is what the calling thread is allocating. Nothing but the call stack says so.
bool is_blas_workspace(std::size_t bytes);

}  // namespace strata::pytorch
