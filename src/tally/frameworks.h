// The frameworks whose own pools would hide their tensors from the debug flags and from a trace.
#pragma once

#include <array>
#include <string_view>

#include "tally/tally.h"

namespace strata::detail {

struct Framework {
  /// The setting that switches its pool off.
  const char* variable;
  const char* value;
  /// How the names of the libraries that read the variable start.
  std::array<std::string_view, 2> libraries;
  /// What the setting is known to break, and the way out. Empty if nothing.
  std::string_view caveat;
};

inline constexpr std::array kFrameworks{
    Framework{"PYTORCH_NO_CUDA_MEMORY_CACHING",
              "1",
              {"libc10_cuda", "libtorch_cuda"},
              "torch.cuda.graph fails with PyTorch's cache off, unless the strata_alloc package "
              "has put its plug-in in place"},
    Framework{"XLA_PYTHON_CLIENT_ALLOCATOR", "platform", {"xla_cuda_plugin", "xla_extension"}, ""},
};

constexpr FrameworkSet framework_bit(std::size_t row) { return FrameworkSet{1} << row; }

/// Those that this process has loaded. It takes the dynamic linker's lock.
FrameworkSet loaded_frameworks();

}  // namespace strata::detail
