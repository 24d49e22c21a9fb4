// The process's TensorHeap, and what it needs to know of PyTorch.
//
// strata_alloc.torch compiles this folder against the installed PyTorch. The code here only
// translates: streams, captures, private pools and reuse are libstrata's.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/headeronly/version.h>

#include "strata/detail/tensor_heap.h"

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define STRATA_TORCH_FROM(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major)*100 + (minor))

namespace strata::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::MempoolId_t;
using detail::TensorInfo;
using detail::TensorSegment;

/// Its first use starts the driver. It is never destroyed: tensors are freed until the very end.
detail::TensorHeap& heap();

/// A data loader's worker drops the tensors that it inherits. It may not call CUDA, and a thread
/// that is not there may hold a lock.
inline bool in_forked_child = false;

inline detail::TensorStream to_strata(c10::cuda::CUDAStream stream) {
  cudaStream_t handle = stream.stream();
  // The id of a stream that is not from PyTorch's pool is its handle.
  const bool is_own = stream.id() != reinterpret_cast<c10::StreamId>(handle);
  return {handle, stream.device_index(), is_own || handle == nullptr};
}

inline c10::CachingAllocator::Stat to_torch(const detail::TensorCount& count) {
  return {count.current, count.peak, count.added, count.removed};
}

/// Call it at a thread's first tensor, so that its frees know when the thread is exiting.
void watch_for_thread_exit(int device);

/// Frees in a destructor, where an exception would end the process.
template <typename Free>
void free_or_warn(Free free) noexcept {
  try {
    if (!in_forked_child) free();
  } catch (const std::exception& error) {
    TORCH_WARN("Strata could not free a tensor: ", error.what());
  }
}

/// PyTorch ignores an allocator whose priority is below its own's, which varies with the release.
inline constexpr std::uint8_t kHighestPriority = UINT8_MAX;

/// These are never destroyed either.
caching::CUDAAllocator* make_device_allocator(caching::CUDAAllocator& stock);
void install_pinned_allocator();

}  // namespace strata::pytorch
