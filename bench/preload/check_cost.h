// What an intercept adds to a copy or a memset.
//
// That is a hundredth of the call, and less than processes differ by. So one process makes the call
// both through the intercept and past it, in short batches that take turns, and the result is the
// median of the differences. Without injection the two ways are one, which shows the noise.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

namespace check_cost {

constexpr int kPairs = 1500;
constexpr int kBatch = 16;
constexpr int kBlocks = 1024;  // So that the check has to search.
constexpr std::size_t kBlockBytes = 64 << 10;

template <typename Function>
struct BothWays {
  explicit BothWays(const char* name) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    const auto unwrapped_dlsym =
        reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym"));
    seen = reinterpret_cast<Function*>(dlsym(driver, name));
    drivers = reinterpret_cast<Function*>(unwrapped_dlsym(driver, name));
    if (seen == nullptr || drivers == nullptr) throw std::runtime_error(std::string("no ") + name);
  }

  Function* seen;
  Function* drivers;
};

/// `call` takes a function, two blocks and a stream.
template <typename Function, typename Call>
double added_ns(const char* name, const Call& call) {
  const auto require = [name](int status) {
    if (status != 0) throw std::runtime_error(name + (" gave " + std::to_string(status)));
  };
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::vector<CUdeviceptr> blocks(kBlocks);
  for (CUdeviceptr& block : blocks)
    require(cudaMalloc(reinterpret_cast<void**>(&block), kBlockBytes));

  std::size_t next = 0;
  const auto time_batch = [&](Function* function) {
    require(cudaStreamSynchronize(stream));
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < kBatch; ++done) {
      next = (next + 389) % kBlocks;
      require(call(function, blocks[next], blocks[kBlocks - 1 - next], stream));
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return time.count() / kBatch;
  };
  const BothWays<Function> ways(name);
  std::vector<double> differences;
  for (int pair = 0; pair < kPairs; ++pair) {
    const bool seen_first = pair % 2 == 0;
    const double first = time_batch(seen_first ? ways.seen : ways.drivers);
    const double second = time_batch(seen_first ? ways.drivers : ways.seen);
    differences.push_back(seen_first ? first - second : second - first);
  }
  for (const CUdeviceptr block : blocks) require(cudaFree(reinterpret_cast<void*>(block)));
  std::sort(differences.begin(), differences.end());
  return differences[kPairs / 2];
}

inline double of_copy() {
  return added_ns<decltype(cuMemcpyDtoDAsync)>(
      "cuMemcpyDtoDAsync_v2", [](auto* copy, CUdeviceptr to, CUdeviceptr from, CUstream stream) {
        return copy(to, from, 64, stream);
      });
}

inline double of_memset() {
  return added_ns<decltype(cuMemsetD8Async)>(
      "cuMemsetD8Async", [](auto* set, CUdeviceptr to, CUdeviceptr /*other*/, CUstream stream) {
        return set(to, 0, 64, stream);
      });
}

}  // namespace check_cost
