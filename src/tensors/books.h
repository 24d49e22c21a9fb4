// The running figures of one place's tensors. Not thread-safe.
#pragma once

#include <algorithm>

#include "strata/detail/tensor_heap.h"

namespace strata::detail {

class Books {
 public:
  void add_tensor(std::size_t bytes, std::size_t padded) { count<true>(bytes, padded); }
  void remove_tensor(std::size_t bytes, std::size_t padded) { count<false>(bytes, padded); }
  /// The heap does not report its growth, so the totals come from a look after each call.
  void note_reserved(std::size_t bytes) {
    const auto now = static_cast<std::int64_t>(bytes);
    if (now == stats_.reserved_bytes[kAll].current) [[likely]] {
      return;
    }
    ++(now > stats_.reserved_bytes[kAll].current ? stats_.growths : stats_.releases);
    move_to(stats_.reserved_bytes[kAll], now);
  }
  void count_recovery() { ++stats_.recoveries; }
  void count_failure() { ++stats_.failures; }
  void count_emptying() { ++stats_.emptyings; }
  [[nodiscard]] std::size_t padded_bytes() const { return stats_.padded_bytes[kAll].current; }

  /// Brings the figures that depend on the segments up to date.
  TensorStats stats(const std::vector<TensorSegment>& segments, std::size_t peak_reserved);
  void reset_peaks();
  void reset_totals();

 private:
  enum Class : std::uint8_t { kAll, kSmall, kLarge };

  template <bool kAdds>
  static void change(TensorCount& count, std::size_t by) {
    const auto amount = static_cast<std::int64_t>(by);
    (kAdds ? count.added : count.removed) += amount;
    count.current += kAdds ? amount : -amount;
    if (kAdds) count.peak = std::max(count.peak, count.current);
  }
  static void move_to(TensorCount& count, std::int64_t value) {
    value > count.current ? change<true>(count, value - count.current)
                          : change<false>(count, count.current - value);
  }
  template <bool kAdds>
  void count(std::size_t bytes, std::size_t padded) {
    for (const Class each : {kAll, bytes <= kLargestSmallTensor ? kSmall : kLarge}) {
      change<kAdds>(stats_.tensors[each], 1);
      change<kAdds>(stats_.requested_bytes[each], bytes);
      change<kAdds>(stats_.padded_bytes[each], padded);
    }
  }
  template <typename Visit>
  void for_each_count(Visit visit);

  TensorStats stats_;
};

}  // namespace strata::detail
