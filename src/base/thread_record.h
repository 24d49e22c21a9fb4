// A small record for each thread that uses the library.
//
// Records are recycled when their threads exit and are never freed. Any thread may therefore read
// any record, and their number is bounded by the most threads that ever ran at once.
#pragma once

#include <atomic>
#include <cstddef>

#include "base/tag_name.h"

namespace strata::detail {

inline constexpr std::size_t kCacheLine = 64;

struct alignas(kCacheLine) ThreadRecord {
  std::atomic<const void*> holding{nullptr};  ///< The BiasedLock held through its bias, if any.
  std::size_t index = 0;                      ///< Dense, from 0.
  ThreadRecord* next_unused = nullptr;
  TagName tag = nullptr;  ///< Of the GPU memory that the thread allocates.
  int tag_moves = 0;   ///< While it is not 0, the thread's driver calls are a sleep's or a wake's.
  int spill_bans = 0;  ///< While it is not 0, the thread has other memory to try before the host's.
};

// The initial-exec model makes this one load even inside a shared library.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadRecord* current_record;

ThreadRecord& claim_record();

inline ThreadRecord& this_thread() {
  ThreadRecord* record = current_record;
  if (record == nullptr) [[unlikely]] {
    return claim_record();
  }
  return *record;
}

}  // namespace strata::detail
