// The public Resource layers of strata/resource.h.
//
// Adds: nothing but the interface. Each Resource is an adapter over one of the classes that the
// facade uses, and Upstream lets those draw on the Resource below.
// Locks: none is held while the Resource below runs, so it may call back into the stack.
#pragma once

#include <memory>

#include "allocators/resources/shifted_segments.h"
#include "allocators/stacks.h"
#include "strata/resource.h"

namespace strata::detail {

/// One of Strata's sources, under which no user's code can run.
class SystemMemory : public Resource {
 public:
  /// What it rounds a large allocation up to.
  [[nodiscard]] virtual std::size_t granularity() const = 0;
};

/// An upstream whose user may map pages itself, and so grow in place.
class GrowsInPlace {
 public:
  GrowsInPlace() = default;
  GrowsInPlace(const GrowsInPlace&) = delete;
  GrowsInPlace& operator=(const GrowsInPlace&) = delete;
  virtual ~GrowsInPlace() = default;

  virtual std::unique_ptr<Backing> make_backing(Account& account, PageSizes sizes) = 0;
  virtual void synchronize() = 0;
};

/// The Resource below a layer, as something for best fit to draw on.
class Upstream {
 public:
  /// Throws Error if `upstream` is null.
  explicit Upstream(std::unique_ptr<Resource> upstream, std::size_t cap = Account::kNoLimit);

  /// `device` is the context whose streams use the memory, or null for a layer that keeps none of
  /// it for a stream.
  std::unique_ptr<Backing> make_backing(std::size_t least_growth, const Context* device = nullptr);

  /// Freeing a segment waits for the device. This gives unmapping the same safety.
  void wait_before_unmapping();

  Resource& resource() { return *upstream_; }
  ShiftedSegments& shifted() { return shifted_; }
  [[nodiscard]] std::size_t capacity() const {
    return std::min({account_.limit(), upstream_->capacity(), kMaxBytes});
  }

 private:
  std::unique_ptr<Resource> upstream_;
  Account account_;
  ShiftedSegments shifted_;
};

std::unique_ptr<Resource> required_upstream(std::unique_ptr<Resource> upstream);

/// The driver of the public layers, and a device's primary context on it.
std::shared_ptr<Driver> resource_driver();
std::shared_ptr<Context> resource_context(int device);

}  // namespace strata::detail
