// An ordinary CUDA program that times one loop, for running with and without `strata run`.
//
//   calls SECONDS CASE...
//
// For each case it prints the name and the median nanoseconds of a step. The case "once" is not
// timed here: it makes this a whole program that allocates once, for the caller to time.
#include <cuda_runtime.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "check_cost.h"

namespace {

using Clock = std::chrono::steady_clock;
using Step = std::function<void()>;

constexpr int kSamples = 9;
constexpr int kElements = 1 << 20;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Scramble {
  __host__ __device__ int operator()(unsigned index) const {
    return static_cast<int>(index * 2654435761U);
  }
};

__global__ void add_one(int* values) { ++values[blockIdx.x * blockDim.x + threadIdx.x]; }

void build_and_sort() {
  thrust::device_vector<int> values(kElements);
  thrust::tabulate(values.begin(), values.end(), Scramble());
  thrust::sort(values.begin(), values.end());
}

/// The driver's pool is at its fastest when it never releases memory.
Step stream_ordered_step(std::size_t bytes, bool own_stream) {
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = UINT64_MAX;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  cudaStream_t stream = nullptr;
  if (own_stream) check(cudaStreamCreate(&stream));
  return [bytes, stream] {
    void* block = nullptr;
    check(cudaMallocAsync(&block, bytes, stream));
    check(cudaFreeAsync(block, stream));
  };
}

Step managed_step(std::size_t bytes, bool touched) {
  return [bytes, touched] {
    int* values = nullptr;
    check(cudaMallocManaged(&values, bytes));
    if (touched) add_one<<<bytes / sizeof(int) / 256, 256>>>(values);
    check(cudaFree(values));
  };
}

std::string kind_of(const std::string& name) { return name.substr(0, name.find(':')); }
std::size_t bytes_of(const std::string& name) {
  return std::stoull(name.substr(name.find(':') + 1));
}

/// "KIND:BYTES", "wait", "thrust" or "launches".
Step step_for(const std::string& name) {
  if (name == "wait") return [] { check(cudaDeviceSynchronize()); };
  if (name == "thrust") return build_and_sort;
  if (name == "launches") {
    // Short kernels, so that any cost added to a launch shows.
    int* values = nullptr;
    check(cudaMalloc(&values, kElements * sizeof(int)));
    return [values] {
      for (int launch = 0; launch < 100; ++launch) add_one<<<4, 256>>>(values);
      check(cudaDeviceSynchronize());
    };
  }
  const std::string kind = kind_of(name);
  const std::size_t bytes = bytes_of(name);
  if (kind == "async" || kind == "async_default")
    return stream_ordered_step(bytes, kind == "async");
  if (kind == "managed" || kind == "managed_touched") return managed_step(bytes, kind != "managed");
  const bool pinned = kind == "pinned";
  return [bytes, pinned] {
    void* block = nullptr;
    check(pinned ? cudaMallocHost(&block, bytes) : cudaMalloc(&block, bytes));
    check(pinned ? cudaFreeHost(block) : cudaFree(block));
  };
}

double seconds_for(const Step& step, long count) {
  const Clock::time_point start = Clock::now();
  for (long done = 0; done < count; ++done) step();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median_ns(const Step& step, double sample_seconds) {
  step();
  long count = 1;
  while (seconds_for(step, count) < sample_seconds / 2) count *= 2;
  std::vector<double> samples;
  for (int sample = 0; sample < kSamples; ++sample) samples.push_back(seconds_for(step, count));
  std::sort(samples.begin(), samples.end());
  return samples[kSamples / 2] / count * 1e9;
}

/// A process has one such sample. The block is kept, since a free is no part of the figure.
double first_pinned_ns(std::size_t bytes) {
  check(cudaFree(nullptr));
  void* block = nullptr;
  return seconds_for([&] { check(cudaMallocHost(&block, bytes)); }, 1) * 1e9;
}

double measure(const std::string& name, double sample_seconds) {
  if (name == "check:copy") return check_cost::of_copy();
  if (name == "check:memset") return check_cost::of_memset();
  if (kind_of(name) == "first_pinned") return first_pinned_ns(bytes_of(name));
  return median_ns(step_for(name), sample_seconds);
}

}  // namespace

int main(int argc, char** argv) {
  cudaDeviceProp device{};
  if (const cudaError_t status = cudaGetDeviceProperties(&device, 0); status != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    return 3;  // As the other benchmarks say that there is no GPU.
  }
  try {
    std::printf("device\t%s\n", device.name);
    for (int index = 2; index < argc; ++index) {
      if (argv[index] == std::string("once")) {
        seconds_for(step_for("launches"), 1000);
        continue;
      }
      std::printf("%s\t%f\n", argv[index], measure(argv[index], std::stod(argv[1])));
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
