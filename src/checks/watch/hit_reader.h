// The host's end of one context's log of hits.
#pragma once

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

  [[nodiscard]] bool has_news() const { return number_at(next_) >= next_; }

  /// Appends the new hits in their order. Returns how many were overwritten before they were read.
  std::uint64_t take(std::vector<Hit>& hits) {
    std::uint64_t lost = 0;
    for (; has_news(); ++next_) {
      const Hit hit = slot(next_);
      if (number_at(next_) == next_) {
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
