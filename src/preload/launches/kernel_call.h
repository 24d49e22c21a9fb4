// A launch as the driver's calls give it: its kernel, its stream and its parameters.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "platform/cuda_abi.h"

namespace strata::detail::cuda_abi {

// The keys in a launch's `extra`. Each has its value after it, and a null key ends the list.
inline constexpr Address kParameterBuffer = 1;
inline constexpr Address kParameterBufferSize = 2;

}  // namespace strata::detail::cuda_abi

namespace strata::detail::preload {

struct KernelCall {
  StreamHandle stream = nullptr;  ///< Never null.
  void* kernel = nullptr;         ///< A CUfunction or a CUkernel. Null for a graph.
  void** values = nullptr;
  void** extra = nullptr;

  [[nodiscard]] bool is_graph() const { return kernel == nullptr; }
  /// Mangled. Empty for a graph, and with a driver before CUDA 12.3.
  [[nodiscard]] std::string name() const;
  /// Every aligned eight bytes of the parameters, so pointers inside structures and tensor maps
  /// too. Nothing if they are not known, as for a graph or with a driver before CUDA 12.4.
  [[nodiscard]] std::optional<std::vector<Address>> parameter_words() const;
};

/// Adds each whole eight bytes, however `start` is aligned.
void append_words(std::vector<Address>& words, const void* start, std::size_t bytes);

}  // namespace strata::detail::preload
