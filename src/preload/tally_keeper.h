// Keeps this process's tally, and hands it over at exit. Thread-safe.
//
// Each thread counts in a row of its own, so a count takes no atomic instruction.
#pragma once

#include <atomic>

#include "base/thread_record.h"
#include "tally/tally.h"

namespace strata::detail::preload {

/// Tells of a process that uses CUDA, in which no allocation at all is worth a warning.
void expect_allocations() noexcept;

namespace tally_keeper {

[[gnu::visibility("hidden")]] extern constinit std::atomic<TallySheet*> own_sheet;

/// Null before the process's or the thread's first count, and for a thread with no row.
inline CallCounts* own_row() {
  TallySheet* sheet = own_sheet.load(std::memory_order_acquire);
  const ThreadRecord* thread = current_record;
  if (sheet == nullptr || thread == nullptr || thread->index >= TallySheet::kOwnRows) [[unlikely]] {
    return nullptr;
  }
  return &sheet->own_rows[thread->index];
}

inline std::uint64_t increment_own(std::uint64_t& count) {
  const std::atomic_ref shared(count);
  const std::uint64_t value = shared.load(std::memory_order_relaxed) + 1;
  shared.store(value, std::memory_order_relaxed);
  return value;
}

/// The heaps' figures are copied this often, for a process that never reaches its exit handlers.
inline bool is_time_to_update(std::uint64_t count) {
  constexpr std::uint64_t kLongestGap = 16384;
  return (count & (count - 1)) == 0 || count % kLongestGap == 0;
}

[[gnu::cold]] void update() noexcept;
[[gnu::cold]] void count_pooled_without_row(CallKind kind) noexcept;
[[gnu::cold]] void count_free_without_row() noexcept;

}  // namespace tally_keeper

/// A call is pooled if the heap served it.
inline void count_pooled(CallKind kind) noexcept {
  using namespace tally_keeper;
  CallCounts* row = own_row();
  if (row == nullptr) {
    count_pooled_without_row(kind);
  } else if (is_time_to_update(increment_own(row->pooled[static_cast<std::size_t>(kind)]))) {
    update();
  }
}

/// It counts even if the call fails, unless that is for want of a context: the CUDA runtime then
/// starts up and makes the call again.
void count_left_to_driver(CallKind kind) noexcept;

void count_refusal() noexcept;

inline void count_free() noexcept {
  using namespace tally_keeper;
  if (CallCounts* row = own_row()) {
    increment_own(row->frees);
  } else {
    count_free_without_row();
  }
}

}  // namespace strata::detail::preload
