#include "preload/intercepts.h"

#include <new>

#include "base/log.h"
#include "platform/cuda_driver.h"
#include "preload/blocks/survivors.h"
#include "preload/tally_keeper.h"

namespace strata::detail::preload {
namespace {

/// Asked of the driver itself, since opening Strata's backend would start CUDA for the program.
bool cuda_has_started() {
  ContextHandle context = nullptr;
  return real().cuCtxGetCurrent(&context) == Status::kSuccess;
}

}  // namespace

DriverCalls find_driver_calls() {
  const CudaDriver::Resolver resolve = CudaDriver::load();
  DriverCalls calls;
#define STRATA_BIND(symbol, ...) \
  calls.symbol = reinterpret_cast<decltype(calls.symbol)>(resolve(#symbol));
  STRATA_INTERCEPTED_CALLS(STRATA_BIND)
  STRATA_CONSULTED_CALLS(STRATA_BIND)
#undef STRATA_BIND
  int version = 0;
  calls.is_fully_known =
      calls.cuDriverGetVersion(&version) == Status::kSuccess && version <= kNewestCheckedDriver;
  return calls;
}

std::optional<int> live_device() {
  Devices* devices = facade().router().open_devices();
  if (devices == nullptr) {
    if (!cuda_has_started()) return std::nullopt;
    devices = &facade().router().devices();
  }
  int device = 0;
  if (devices->driver()->current_device(&device) != Status::kSuccess) return std::nullopt;
  return device;
}

std::shared_ptr<ContextStacks> stacks_of_stream(StreamHandle stream) noexcept {
  try {
    if (!cuda_has_started()) return nullptr;
    Devices& devices = facade().router().devices();
    ContextHandle context = nullptr;
    if (is_default_stream(stream)) {
      context = current_context(*devices.driver());
    } else if (devices.driver()->stream_context(stream, &context) != Status::kSuccess) {
      return nullptr;
    }
    return context != nullptr ? devices.of(context) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

Status current_failure() noexcept {
  try {
    throw;
  } catch (const OutOfMemoryWhileHolding& error) {
    count_refusal();
    // The program sees only a code, and nobody would suspect Strata.
    static constinit std::atomic<bool> told{false};
    log(told.exchange(true) ? LogLevel::kVerbose : LogLevel::kWarning, error.what());
    return Status::kOutOfMemory;
  } catch (const Error& error) {
    if (error.code() == static_cast<int>(Status::kOutOfMemory)) count_refusal();
    log(LogLevel::kVerbose, error.what());
    return static_cast<Status>(error.code());
  } catch (const std::bad_alloc&) {
    return Status::kOutOfMemory;
  } catch (...) {
    return Status::kUnknown;
  }
}

bool make_room() noexcept {
  try {
    release_behind_survivors();
    return facade().trim(std::nullopt) > 0;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace strata::detail::preload
