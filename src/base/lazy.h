// A value that is made at first use, for which no thread ever waits.
#pragma once

#include <atomic>
#include <memory>

namespace strata::detail {

/// A function's static makes others wait for the thread that is initialising it. In a forked child
/// that thread is gone, and a library's constructor may hold the loader's lock that it needs. Here
/// each makes a value, and the first to finish decides. Declare it constinit. The value is never
/// destroyed, so it can be used during exit.
template <typename Value>
class Lazy {
 public:
  template <typename Make>
  const Value& get(const Make& make) {
    const Value* known = value_.load(std::memory_order_acquire);
    if (known != nullptr) return *known;
    auto made = std::make_unique<const Value>(make());
    return value_.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

 private:
  std::atomic<const Value*> value_{nullptr};
};

}  // namespace strata::detail
