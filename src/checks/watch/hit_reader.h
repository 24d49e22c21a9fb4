// The host's end of one context's log of hits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "checks/watch/hit_log.h"

namespace strata::detail {

class HitReader {
 public:
  /// Copies the sightings to the host, and says whether that worked.
  using FetchSightings = std::function<bool(Sightings&)>;

  HitReader(const HitRing& ring, FetchSightings fetch) : ring_(&ring), fetch_(std::move(fetch)) {}

  [[nodiscard]] const HitRing* ring() const { return ring_; }
  [[nodiscard]] const FetchSightings& fetch() const { return fetch_; }

  /// Appends the new hits in their order, and returns how many were lost. A record that is not
  /// whole yet holds up the later ones, unless `past_gaps` says that a fault has ended its thread.
  std::uint64_t take(std::vector<Hit>& hits, bool past_gaps) {
    DeviceWord last = 0;
    for (DeviceWord number = 1; past_gaps && number <= HitRing::kSize; ++number)
      last = std::max(last, number_at(number));
    std::uint64_t lost = 0;
    for (; next_ <= last || number_at(next_) >= next_; ++next_) {
      const Hit hit = slot(next_);
      if (hit.number == next_ && number_at(next_) == next_) {
        hits.push_back(hit);
      } else {
        ++lost;
      }
    }
    return lost;
  }

 private:
  [[nodiscard]] const Hit& slot(DeviceWord number) const {
    return ring_->hits[(number - 1) % HitRing::kSize];
  }
  [[nodiscard]] DeviceWord number_at(DeviceWord number) const {
    return __atomic_load_n(&slot(number).number, __ATOMIC_ACQUIRE);
  }

  const HitRing* ring_;
  FetchSightings fetch_;
  DeviceWord next_ = 1;
};

}  // namespace strata::detail
