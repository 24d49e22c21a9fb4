// What the intercepts share: the driver's own entry points, the heap, and the way errors are
// returned.
//
// An intercept leaves whatever is not plainly Strata's to the driver, bad arguments included, so
// the program sees the driver's own errors. The CUDA runtime starts up on some of them.
#pragma once

#include <memory>

#include "facade/facade.h"
#include "facade/instances.h"
#include "preload/intercepted_calls.h"

namespace strata::detail::preload {

struct DriverCalls {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define STRATA_DECLARE(symbol, since, parameters, arguments) Status(*symbol) parameters = nullptr;
  STRATA_INTERCEPTED_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
#define STRATA_DECLARE(symbol, ...) Status (*symbol)(__VA_ARGS__) = nullptr;
  STRATA_CONSULTED_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
  /// False for a driver that is later than kNewestCheckedDriver.
  bool is_fully_known = false;
};

/// Throws Error if the driver is not there.
DriverCalls find_driver_calls();

/// The driver's own. Only the first call can throw.
inline const DriverCalls& real() {
  static const DriverCalls calls = find_driver_calls();
  return calls;
}

namespace intercepts {
#define STRATA_DECLARE(symbol, since, parameters, arguments) Status symbol parameters noexcept;
STRATA_ALWAYS_INTERCEPTED_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
}  // namespace intercepts

/// The global allocator's.
inline Facade& facade() { return Access::facade(global_allocator()); }

/// The current context's device, or nothing if the thread has no live context.
std::optional<int> live_device();

/// The stacks of `stream`'s context, or null if it has no live one.
std::shared_ptr<ContextStacks> stacks_of_stream(StreamHandle stream) noexcept;

/// What a null stream means in a call with and without the _ptsz suffix.
inline StreamHandle or_legacy(StreamHandle stream) { return stream ? stream : legacy_stream(); }
inline StreamHandle or_per_thread(StreamHandle stream) {
  return stream ? stream : per_thread_stream();
}

/// The status for the exception that is being handled.
Status current_failure() noexcept;

template <typename Body>
Status catching(const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    return current_failure();
  }
}

/// For work on the side, whose failure is not the program's.
template <typename Body>
void quietly(const Body& body) noexcept {
  catching([&] {
    body();
    return Status::kSuccess;
  });
}

/// Returns idle memory to the driver. False if there was none.
bool make_room() noexcept;

template <typename Call>
Status retried(const Call& call) noexcept {
  const Status status = call();
  return status == Status::kOutOfMemory && make_room() ? call() : status;
}

}  // namespace strata::detail::preload
