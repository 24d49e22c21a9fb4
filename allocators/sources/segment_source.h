// The interface of memory that comes in whole segments.
#pragma once

#include "base/bytes.h"

namespace strata::detail {

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// A segment aligned to kMinAlignment, or 0 if the system is out of memory. Throws Error for any
  /// other failure.
  virtual Address acquire(std::size_t bytes) = 0;

  /// What a segment of `bytes` takes from the system.
  [[nodiscard]] virtual std::size_t footprint(std::size_t bytes) const { return bytes; }

  /// The driver's sources wait for the device here.
  virtual void release(Address segment) noexcept = 0;
};

}  // namespace strata::detail
