// For the programs with planted bugs: PROGRAM CASE [--fixed]. The comments "access", "launch",
// "capture", "allocation" and "free" mark the lines that a finding must name.
#pragma once

#include "../../preload/gpu/expect.h"

constexpr int kCount = 1000;
constexpr int kThreads = 256;
constexpr int kBlocks = (kCount + kThreads - 1) / kThreads;

using Cases = std::map<std::string, void (*)(bool fixed)>;

inline __device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

inline int run_case(const Cases& cases, int argc, char** argv) {
  const bool fixed = argc == 3 && std::string(argv[2]) == "--fixed";
  if ((argc != 2 && !fixed) || cases.count(argv[1]) == 0) {
    std::fprintf(stderr, "Usage: %s CASE [--fixed], where CASE is one of:\n", argv[0]);
    for (const auto& entry : cases) std::fprintf(stderr, "  %s\n", entry.first.c_str());
    return 2;
  }
  cases.at(argv[1])(fixed);
  OK(cudaGetLastError());
  OK(cudaDeviceSynchronize());
  std::printf("%s passed\n", argv[1]);
  return 0;
}
