#include "gpu_kernels.h"

#include <algorithm>

#include "pattern.h"

namespace strata::test {
namespace {

constexpr unsigned kThreads = 256;

__device__ std::uint64_t now_ns() {
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

__global__ void hold_kernel(Mailbox* mailbox, std::size_t slot, std::uint64_t timeout_ms) {
  const std::uint64_t deadline = now_ns() + timeout_ms * 1'000'000;
  while (mailbox->released[slot] == 0) {
    if (now_ns() > deadline) {
      mailbox->hold_timed_out = 1;
      return;
    }
  }
}

__device__ std::size_t first_offset() { return std::size_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ std::size_t grid_stride() { return std::size_t{gridDim.x} * kThreads; }

__global__ void write_kernel(std::uint8_t* data, std::size_t bytes, std::uint32_t seed) {
  for (std::size_t offset = first_offset(); offset < bytes; offset += grid_stride()) {
    data[offset] = pattern_byte(seed, offset);
  }
}

__global__ void verify_kernel(const std::uint8_t* data, std::size_t bytes, std::uint32_t seed,
                              Mailbox* mailbox) {
  bool intact = true;
  for (std::size_t offset = first_offset(); offset < bytes; offset += grid_stride()) {
    intact &= data[offset] == pattern_byte(seed, offset);
  }
  if (!intact) mailbox->mismatched = 1;
}

/// Small grids leave room for other streams' kernels, so that a race has a chance to happen.
unsigned blocks_for(std::size_t bytes) {
  return static_cast<unsigned>(std::min<std::size_t>(bytes / (kThreads * 16) + 1, 64));
}

/// Unlike <<<>>>, this reports through its result, and leaves a pending error alone.
template <typename... Parameters>
cudaError_t launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                   cudaStream_t stream, Parameters... arguments) {
  void* pointers[] = {&arguments...};
  return cudaLaunchKernel(kernel, blocks, threads, pointers, 0, stream);
}

}  // namespace

cudaError_t launch_hold(cudaStream_t stream, Mailbox* mailbox, std::size_t slot,
                        std::uint64_t timeout_ms) {
  return launch(hold_kernel, 1, 1, stream, mailbox, slot, timeout_ms);
}

cudaError_t launch_write(cudaStream_t stream, void* pointer, std::size_t bytes,
                         std::uint32_t seed) {
  return launch(write_kernel, blocks_for(bytes), kThreads, stream,
                static_cast<std::uint8_t*>(pointer), bytes, seed);
}

cudaError_t launch_verify(cudaStream_t stream, const void* pointer, std::size_t bytes,
                          std::uint32_t seed, Mailbox* mailbox) {
  return launch(verify_kernel, blocks_for(bytes), kThreads, stream,
                static_cast<const std::uint8_t*>(pointer), bytes, seed, mailbox);
}

}  // namespace strata::test
