// For the GPU programs, which know nothing of Strata and stop at their first surprise.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

inline void expect_status(int found, int wanted, const char* call, int line) {
  if (found == wanted) return;
  std::fprintf(stderr, "line %d: %s gave %d, not %d\n", line, call, found, wanted);
  std::fflush(stdout);
  std::_Exit(1);
}

#define EXPECT_STATUS(call, wanted) \
  expect_status(static_cast<int>(call), static_cast<int>(wanted), #call, __LINE__)
#define OK(call) EXPECT_STATUS(call, 0)
#define EXPECT(condition) EXPECT_STATUS(static_cast<bool>(condition), true)

constexpr std::size_t kMiB = 1 << 20;

/// For an outcome that CUDA does not document. The test compares it with plain CUDA's.
inline void observe(const std::string& what, long long value) {
  std::printf("%s: %lld\n", what.c_str(), value);
  std::fflush(stdout);
  cudaGetLastError();
}
#define OBSERVE(expression) observe(#expression, expression)

using Checks = std::map<std::string, void (*)()>;
#define CHECK(name) \
  { #name, name }

/// Runs the checks that the arguments name. With none, it lists them all.
inline void run_checks(const Checks& checks, int argc, char** argv) {
  if (argc == 1) {
    for (const auto& check : checks) std::puts(check.first.c_str());
  }
  for (int index = 1; index < argc; ++index) {
    EXPECT(checks.count(argv[index]));
    checks.at(argv[index])();
    std::printf("%s passed\n", argv[index]);
    std::fflush(stdout);
  }
}

inline cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

inline char* ordered_block(std::size_t bytes, cudaStream_t stream) {
  char* block = nullptr;
  OK(cudaMallocAsync(&block, bytes, stream));
  return block;
}

inline cudaMemPool_t default_pool() {
  cudaMemPool_t pool = nullptr;
  OK(cudaDeviceGetDefaultMemPool(&pool, 0));
  return pool;
}

inline cudaMemoryType memory_type(const void* pointer) {
  cudaPointerAttributes attributes{};
  OK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

template <typename T>
T* device_array(std::size_t count) {
  void* pointer = nullptr;
  OK(cudaMalloc(&pointer, count * sizeof(T)));
  return static_cast<T*>(pointer);
}

template <typename T>
std::vector<T> to_host(const T* data, std::size_t count) {
  std::vector<T> values(count);
  OK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDefault));
  return values;
}

/// Prints a hash of the exact bits.
template <typename T>
void print_digest(const char* name, const T* data, std::size_t count) {
  std::uint64_t hash = 14695981039346656037ULL;
  for (const unsigned char byte :
       to_host(reinterpret_cast<const unsigned char*>(data), count * sizeof(T))) {
    hash = (hash ^ byte) * 1099511628211ULL;
  }
  std::printf("%s %016llx\n", name, static_cast<unsigned long long>(hash));
}
