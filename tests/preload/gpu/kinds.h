// The four kinds of memory, for checks that apply to them all.
#pragma once

#include "expect.h"

enum Kind { kDevice, kOrdered, kManaged, kPinned };

/// The block is ready for any stream.
inline char* allocate(Kind kind, std::size_t bytes) {
  char* block = nullptr;
  if (kind == kDevice) OK(cudaMalloc(&block, bytes));
  if (kind == kOrdered) OK(cudaMallocAsync(&block, bytes, nullptr));
  if (kind == kManaged) OK(cudaMallocManaged(&block, bytes));
  if (kind == kPinned) OK(cudaMallocHost(&block, bytes));
  OK(cudaDeviceSynchronize());
  return block;
}

inline void release(Kind kind, char* block) {
  OK(kind == kOrdered  ? cudaFreeAsync(block, nullptr)
     : kind == kPinned ? cudaFreeHost(block)
                       : cudaFree(block));
  OK(cudaDeviceSynchronize());
}

/// Four entries for Checks, from a function template.
#define CHECK_EACH_KIND(name)                                           \
  {#name ":device", name<kDevice>}, {#name ":ordered", name<kOrdered>}, \
      {#name ":managed", name<kManaged>}, {                             \
#name ":pinned", name < kPinned>                                    \
  }
