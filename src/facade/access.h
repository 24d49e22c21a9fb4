// The library's own way into the private parts of the public classes.
#pragma once

#include <memory>

#include "platform/driver.h"
#include "strata/allocator.h"

namespace strata::detail {

struct Access {
  static Facade& facade(const Allocator& allocator) { return *allocator.facade_; }
  static Registration* registration(StreamRef stream) { return stream.registration_; }
  static StreamRef stream_of(Registration& registration);

  /// Opens the allocator's backend if nothing has yet.
  static std::shared_ptr<Driver> driver(const Allocator& allocator);

  /// An allocator on the given driver, whatever `options.backend` says.
  static std::unique_ptr<Allocator> make_allocator(const Options& options,
                                                   std::shared_ptr<Driver> driver);
};

}  // namespace strata::detail
