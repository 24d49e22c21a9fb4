#include "allocators/sources/live_counter.h"

#include <algorithm>

namespace strata::detail {

void LiveCounter::take_in(Share& share) {
  const std::int64_t live = share.live.load(std::memory_order_relaxed);
  if (live == share.reported) return;  // Leaves another thread's cache line alone.
  reported_ += live - share.reported;
  share.reported = live;
}

void LiveCounter::report(Share& share, std::int64_t just_freed, ThreadRecord& me) {
  const BiasedLock::Guard guard(lock_, me);
  if (displaced_ == &share) displaced_ = nullptr;
  if (last_reporter_ == &share) {
    if (reports_until_alone_ > 0) --reports_until_alone_;
  } else if (last_reporter_ != nullptr) {
    if (reports_until_alone_ == 0) {
      displaced_ = last_reporter_;
      displaced_->close_window();
    }
    reports_until_alone_ = tuning::kReportsToBeAlone;
  }
  last_reporter_ = &share;

  if (displaced_ != nullptr) take_in(*displaced_);
  take_in(share);
  peak_ = std::max(peak_, reported_ + just_freed);
  if (reports_until_alone_ == 0) {
    share.set_window(INT64_MIN, share.reported + (peak_ - reported_));
  } else {
    share.set_window(share.reported - tuning::kUnreportedBytes,
                     share.reported + tuning::kUnreportedBytes);
  }
}

LiveCounter::Totals LiveCounter::totals() {
  std::int64_t live = 0;
  Totals totals;
  shares_.for_each([&](const Share& share) {
    live += share.live.load(std::memory_order_relaxed);
    totals.allocations += share.allocations.load(std::memory_order_relaxed);
    totals.frees += share.frees.load(std::memory_order_relaxed);
  });
  // While other threads run, the sum may see a free and miss its allocation.
  totals.live_bytes = std::max<std::int64_t>(live, 0);
  const BiasedLock::Guard guard(lock_);
  totals.peak_bytes = std::max<std::int64_t>({peak_, live, 0});
  return totals;
}

void LiveCounter::reset_peak() {
  const auto live = static_cast<std::int64_t>(totals().live_bytes);
  const BiasedLock::Guard guard(lock_);
  peak_ = live;
  if (last_reporter_ != nullptr) last_reporter_->close_window();
}

}  // namespace strata::detail
