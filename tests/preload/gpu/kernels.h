// Work for the GPU programs' streams: patterns to verify, and a way to keep a stream busy.
#pragma once

#include "expect.h"

static __global__ void write_words(unsigned* words, std::size_t count, unsigned seed) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += threads) {
    words[at] = seed + static_cast<unsigned>(at);
  }
}

static __global__ void spin_until_set(volatile int* released, int* gave_up) {
  const long long start = clock64();
  while (*released == 0 && clock64() - start < 20'000'000'000) {
  }
  *gave_up = *released == 0 ? 1 : 0;
}

inline void paint(void* block, std::size_t bytes, unsigned seed, cudaStream_t stream = nullptr) {
  write_words<<<128, 256, 0, stream>>>(static_cast<unsigned*>(block), bytes / 4, seed);
  OK(cudaGetLastError());
}

inline bool is_pattern(const void* host, std::size_t bytes, unsigned seed) {
  for (std::size_t at = 0; at < bytes / 4; ++at) {
    if (static_cast<const unsigned*>(host)[at] != seed + static_cast<unsigned>(at)) return false;
  }
  return true;
}

/// It waits for the device first.
inline bool is_painted(const void* block, std::size_t bytes, unsigned seed) {
  OK(cudaDeviceSynchronize());
  return is_pattern(to_host(static_cast<const char*>(block), bytes).data(), bytes, seed);
}

/// Stops a stream for its lifetime. A call that waits for the stream meanwhile fails the check.
class Hold {
 public:
  explicit Hold(cudaStream_t stream) {
    // Loading a kernel at its first launch may wait for the device.
    cudaFuncAttributes attributes{};
    OK(cudaFuncGetAttributes(&attributes, write_words));
    OK(cudaMallocHost(&flags_, 2 * sizeof(int)));
    flags_[0] = 0;
    spin_until_set<<<1, 1, 0, stream>>>(flags_, flags_ + 1);
    OK(cudaGetLastError());
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() {
    *static_cast<volatile int*>(flags_) = 1;
    OK(cudaDeviceSynchronize());
    const bool something_waited_for_the_held_stream = flags_[1] != 0;
    EXPECT(!something_waited_for_the_held_stream);
    OK(cudaFreeHost(flags_));
  }

 private:
  int* flags_ = nullptr;
};
