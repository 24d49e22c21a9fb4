#include "platform/backend.h"

#include <pthread.h>

#include <map>
#include <mutex>
#include <utility>

#include "base/fork_handlers.h"
#include "platform/cuda_driver.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {
namespace {

// Nothing here is ever destroyed, because destructors of globals and atexit handlers allocate and
// free.

std::shared_ptr<Driver> open_cuda() {
  // A failure is not remembered: the next caller tries again and gets the same explanation.
  static const auto* const driver =
      new std::shared_ptr(std::make_shared<CudaDriver>(CudaDriver::load()));
  // NVIDIA leaves any call in a forked child undefined, and destructors there would make some.
  [[maybe_unused]] static const int watches_forks =
      pthread_atfork(nullptr, nullptr, [] { (*driver)->disconnect(); });
  return *driver;
}

constinit std::mutex machines_mutex;

[[gnu::constructor(kFirstConstructor)]] void keep_machines_whole_in_children() {
  hold_across_forks<machines_mutex>();
}

SimConfig sim_config_of(const Options& options) {
  return {.device_count = options.sim_device_count, .device_bytes = options.sim_memory_mb * kMiB};
}

std::shared_ptr<Driver> open_simulator(const Options& options) {
  const std::lock_guard lock(machines_mutex);
  static auto* const machines = new std::map<std::pair<int, std::uint64_t>, std::weak_ptr<Driver>>;
  std::erase_if(*machines, [](const auto& entry) { return entry.second.expired(); });
  auto& slot = (*machines)[{options.sim_device_count, options.sim_memory_mb}];
  std::shared_ptr<Driver> driver = slot.lock();
  if (driver == nullptr) {
    driver = std::make_shared<SimDriver>(sim_config_of(options));
    slot = driver;
  }
  return driver;
}

}  // namespace

std::shared_ptr<Driver> open_backend(const Options& options) {
  return options.backend == Backend::kSim ? open_simulator(options) : open_cuda();
}

std::shared_ptr<Driver> open_backend_for_replay(const Options& options) {
  if (options.backend != Backend::kSim) return open_cuda();
  SimConfig config = sim_config_of(options);
  config.host_touches_pages = false;
  return std::make_shared<SimDriver>(config);
}

}  // namespace strata::detail
