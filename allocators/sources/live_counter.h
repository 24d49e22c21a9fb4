// Live bytes and their peak, with no lock and no shared cache line on most calls.
//
// Each thread counts for itself, and reports under the lock only when its count leaves a window.
// For a thread that is alone, the window ends at the peak, which is therefore exact. Threads that
// find each other there get a window of kUnreportedBytes each way, so the peak is off by at most
// that for each. Live bytes and counts are exact.
#pragma once

#include <atomic>
#include <cstdint>

#include "allocators/biased_lock.h"
#include "base/bytes.h"
#include "base/per_thread.h"

namespace strata::detail {

class LiveCounter {
 public:
  struct Totals {
    std::uint64_t live_bytes = 0;
    std::uint64_t peak_bytes = 0;
    std::uint64_t allocations = 0;
    std::uint64_t frees = 0;
  };

  void add(std::size_t bytes, ThreadRecord& me) {
    Share& share = shares_.of(me);
    bump(share.allocations, 1);
    const std::int64_t live = share.change_by(static_cast<std::int64_t>(bytes));
    if (live > share.ceiling.load(std::memory_order_relaxed)) [[unlikely]] {
      report(share, 0, me);
    }
  }

  void subtract(std::size_t bytes, ThreadRecord& me) {
    Share& share = shares_.of(me);
    bump(share.frees, 1);
    const std::int64_t live = share.change_by(-static_cast<std::int64_t>(bytes));
    if (live < share.floor.load(std::memory_order_relaxed)) [[unlikely]] {
      report(share, static_cast<std::int64_t>(bytes), me);
    }
  }

  Totals totals();
  void reset_peak();

 private:
  struct alignas(kCacheLine) Share {
    /// The window is read after this, so a thread that closes it sees the change or gets a report.
    std::int64_t change_by(std::int64_t bytes) {
      const std::int64_t now = bump(live, bytes);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      return now;
    }
    void set_window(std::int64_t lowest, std::int64_t highest) {
      floor.store(lowest, std::memory_order_relaxed);
      ceiling.store(highest, std::memory_order_relaxed);
    }
    /// The next change is then reported.
    void close_window() { set_window(INT64_MAX, INT64_MIN); }

    // Written by the owning thread alone.
    std::atomic<std::int64_t> live{0};
    std::atomic<std::int64_t> allocations{0};
    std::atomic<std::int64_t> frees{0};
    // Written under the lock.
    std::atomic<std::int64_t> floor{INT64_MAX};
    std::atomic<std::int64_t> ceiling{INT64_MIN};
    std::int64_t reported = 0;
  };

  [[gnu::noinline]] void report(Share& share, std::int64_t just_freed, ThreadRecord& me);
  /// Brings reported_ up to date with `share`.
  void take_in(Share& share);

  PerThread<Share> shares_;
  alignas(kCacheLine) BiasedLock lock_;
  std::int64_t reported_ = 0;
  std::int64_t peak_ = 0;
  Share* last_reporter_ = nullptr;
  int reports_until_alone_ = 0;  // For the last reporter.
  /// It was alone until another came, and has not reported since. Its last change may have been on
  /// its way to memory as its window closed, so each report looks at it again.
  Share* displaced_ = nullptr;
};

}  // namespace strata::detail
