// What CuPy's arrays hold on one device, and the cap on it. Thread-safe without the GIL.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace strata::cupy {

class Budget {
 public:
  /// False, with nothing counted, if the array would pass the cap.
  bool charge(std::size_t bytes) {
    const std::size_t cost = rounded(bytes);
    const std::size_t room = room_;
    std::size_t used = used_;
    do {
      if (cost > room || used > room - cost) return false;
    } while (!used_.compare_exchange_weak(used, used + cost));
    return true;
  }

  void refund(std::size_t bytes) { used_ -= rounded(bytes); }

  /// `limit` is CuPy's setting, where 0 means none. `elsewhere` of it is in CuPy's own pool.
  void set_limit(std::size_t limit, std::size_t elsewhere) {
    room_ = limit == 0 ? SIZE_MAX : (limit > elsewhere ? limit - elsewhere : 0);
    limit_ = limit;
    until_watch_ = 0;
  }

  /// True for the first request, and then once for each MiB. It paces the reading of CuPy's limit,
  /// which would cost too much on every small array.
  bool review_is_due(std::size_t bytes) {
    const bool due = runs_out(until_review_, rounded(bytes));
    if (due) until_review_.store(kReviewBytes, std::memory_order_relaxed);
    return due;
  }

  /// Whether this request, with those since note_reserved(), may grow the heap past the cap.
  bool growth_may_matter(std::size_t bytes) {
    return limit_ != 0 && runs_out(until_watch_, rounded(bytes));
  }

  /// Only half of the room is trusted, since the heap can grow by more than was asked for.
  void note_reserved(std::size_t reserved) {
    const std::size_t room = room_;
    until_watch_.store(room > reserved ? (room - reserved) / 2 : 0, std::memory_order_relaxed);
  }

  [[nodiscard]] std::size_t used() const { return used_; }
  [[nodiscard]] std::size_t limit() const { return limit_; }

 private:
  static constexpr std::size_t kUnit = 512;  // CuPy's pool counts in these.
  static constexpr std::size_t kReviewBytes = std::size_t{1} << 20;

  static std::size_t rounded(std::size_t bytes) {
    return bytes > SIZE_MAX - kUnit ? SIZE_MAX : (bytes + kUnit - 1) / kUnit * kUnit;
  }

  /// It only paces checks, so a count that two threads spoil does no harm.
  static bool runs_out(std::atomic<std::size_t>& countdown, std::size_t bytes) {
    const std::size_t left = countdown.load(std::memory_order_relaxed);
    countdown.store(bytes >= left ? 0 : left - bytes, std::memory_order_relaxed);
    return bytes >= left;
  }

  std::atomic<std::size_t> used_{0};
  std::atomic<std::size_t> room_{SIZE_MAX};
  std::atomic<std::size_t> limit_{0};
  std::atomic<std::size_t> until_review_{0};
  std::atomic<std::size_t> until_watch_{0};
};

}  // namespace strata::cupy
