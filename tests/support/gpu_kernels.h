// The GPU rig's kernels. Each function queues one and returns the launch's result.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace strata::test {

/// Shared with the kernels through mapped pinned memory, so the host needs no CUDA call to use it.
struct Mailbox {
  static constexpr std::size_t kHolds = 1024;

  volatile std::uint32_t released[kHolds];  // NOLINT(modernize-avoid-c-arrays): device code
  volatile std::uint32_t hold_timed_out;
  volatile std::uint32_t mismatched;
};

cudaError_t launch_hold(cudaStream_t stream, Mailbox* mailbox, std::size_t slot,
                        std::uint64_t timeout_ms);
cudaError_t launch_write(cudaStream_t stream, void* pointer, std::size_t bytes, std::uint32_t seed);
cudaError_t launch_verify(cudaStream_t stream, const void* pointer, std::size_t bytes,
                          std::uint32_t seed, Mailbox* mailbox);

}  // namespace strata::test
