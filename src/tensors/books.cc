#include "tensors/books.h"

namespace strata::detail {

TensorStats Books::stats(const std::vector<TensorSegment>& segments, std::size_t peak_reserved) {
  std::map<PoolName, std::array<std::int64_t, 3>> in_pools;
  for (const auto& [pool, counts] : stats_.reserved_by_pools) in_pools[pool] = {};
  std::int64_t small_segments = 0;
  std::int64_t in_small_segments = 0;
  for (const TensorSegment& segment : segments) {
    if (segment.pool == PoolName{}) continue;
    const auto bytes = static_cast<std::int64_t>(segment.bytes);
    for (const Class each : {kAll, segment.small ? kSmall : kLarge}) {
      in_pools[segment.pool][each] += bytes;
    }
    small_segments += segment.small ? 1 : 0;
    in_small_segments += segment.small ? bytes : 0;
  }
  for (const auto& [pool, bytes] : in_pools) {
    for (const Class each : {kAll, kSmall, kLarge}) {
      move_to(stats_.reserved_by_pools[pool][each], bytes[each]);
    }
  }
  move_to(stats_.segments[kAll], std::ssize(segments));
  move_to(stats_.segments[kSmall], small_segments);
  move_to(stats_.segments[kLarge], std::ssize(segments) - small_segments);

  TensorCounts& reserved = stats_.reserved_bytes;
  const std::int64_t small = std::min(
      reserved[kAll].current, std::max(in_small_segments, stats_.padded_bytes[kSmall].current));
  move_to(reserved[kSmall], small);
  move_to(reserved[kLarge], reserved[kAll].current - small);
  reserved[kAll].peak = std::max(reserved[kAll].peak, static_cast<std::int64_t>(peak_reserved));
  reserved[kSmall].peak = std::max(reserved[kSmall].peak, stats_.padded_bytes[kSmall].peak);
  reserved[kLarge].peak = std::max({reserved[kLarge].peak, stats_.padded_bytes[kLarge].peak,
                                    reserved[kAll].peak - reserved[kSmall].peak});
  return stats_;
}

template <typename Visit>
void Books::for_each_count(Visit visit) {
  for (TensorCounts* counts : {&stats_.tensors, &stats_.requested_bytes, &stats_.padded_bytes,
                               &stats_.reserved_bytes, &stats_.segments}) {
    std::ranges::for_each(*counts, visit);
  }
  std::erase_if(stats_.reserved_by_pools,
                [](const auto& pool) { return pool.second[kAll].current == 0; });
  for (auto& [pool, counts] : stats_.reserved_by_pools) std::ranges::for_each(counts, visit);
}

void Books::reset_peaks() {
  for_each_count([](TensorCount& count) { count.peak = count.current; });
}

void Books::reset_totals() {
  for_each_count([](TensorCount& count) { count.added = count.removed = 0; });
  stats_.growths = stats_.releases = stats_.recoveries = stats_.failures = stats_.emptyings = 0;
}

}  // namespace strata::detail
