// An allocator on a simulated device of its own.
#pragma once

#include <memory>

#include "facade/access.h"
#include "platform/sim/sim_driver.h"

namespace strata::bench {

inline constexpr Place kSimulatedGpu = Place::gpu(0);

class Simulation {
 public:
  /// The device has `options.sim_memory_mb`.
  explicit Simulation(const Options& options = {})
      : driver_(std::make_shared<detail::SimDriver>(
            detail::SimConfig{.device_bytes = options.sim_memory_mb * detail::kMiB})),
        allocator_(detail::Access::make_allocator(options, driver_)) {
    detail::check(driver_->retain_primary_context(0, &context_), "Opening the simulator");
    attach_thread();
  }

  void attach_thread() { driver_->set_current_context(context_); }
  StreamHandle create_stream() {
    StreamHandle stream = nullptr;
    detail::check(driver_->create_stream(&stream), "Creating a stream");
    return stream;
  }
  void destroy_stream(StreamHandle stream) { driver_->destroy_stream(stream); }
  Allocator& allocator() { return *allocator_; }
  [[nodiscard]] Stats stats() const { return allocator_->stats(kSimulatedGpu); }

 private:
  std::shared_ptr<detail::SimDriver> driver_;
  std::unique_ptr<Allocator> allocator_;
  detail::ContextHandle context_ = nullptr;
};

}  // namespace strata::bench
