// What a place owes a program, worked out from its live blocks and a model of the plain driver.
#pragma once

#include <map>

#include "platform/sim/sim_driver.h"
#include "strata/types.h"

namespace strata::test {

class Promise {
 public:
  /// `capacity` is the device, or the limit if that is less.
  Promise(detail::SimDriver& sim, Place place, std::size_t capacity)
      : sim_(sim), on_device_(place.kind == Place::Kind::kGpu), capacity_(capacity) {}

  void add(detail::Range block, std::size_t alignment = kMinAlignment) {
    live_[block.address] = {block, alignment};
  }
  void remove(detail::Address block) { live_.erase(block); }

  /// The most that the place may hold once it has given back all that it can.
  [[nodiscard]] std::size_t most_after_trim() const;
  /// Whether the request has to succeed.
  [[nodiscard]] bool covers(std::size_t bytes, std::size_t alignment = kMinAlignment) const;
  /// What cudaMalloc or cudaMallocHost takes for a block, which the program pads to align it.
  [[nodiscard]] std::size_t plain_bytes(std::size_t bytes,
                                        std::size_t alignment = kMinAlignment) const;

 private:
  struct Live {
    detail::Range range;
    std::size_t alignment = kMinAlignment;
  };

  detail::SimDriver& sim_;
  bool on_device_;
  std::size_t capacity_;
  std::map<detail::Address, Live> live_;
};

}  // namespace strata::test
