// Where the shim asks libstrata for its intercepts.
#include <string_view>

#include "base/log.h"
#include "checks/plan.h"
#include "platform/cuda_driver.h"
#include "preload/intercepts.h"
#include "preload/launches/observed_calls.h"
#include "preload/tally_keeper.h"

namespace strata::detail::preload {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define STRATA_DEFINE(symbol, since, parameters, arguments)  \
  Status intercepts::symbol parameters noexcept {            \
    return retried([&] { return real().symbol arguments; }); \
  }
STRATA_RETRIED_CALLS(STRATA_DEFINE)
#undef STRATA_DEFINE
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

namespace {

/// The program is better off with the driver's allocator than with none.
bool can_take_over() noexcept {
  try {
    if (facade().settings().get()->options.backend != Backend::kCuda) {
      fail(Status::kInvalidValue, "its kernels cannot use the memory of --backend=sim");
    }
    CudaDriver::check_version(CudaDriver::load());
    // Intercepts may not throw, so the first call of real() is here.
    if (real().is_fully_known) ManagedCache::rely_on_notes();
    expect_allocations();
    return true;
  } catch (const std::exception& error) {
    log(LogLevel::kWarning,
        std::string("this process's CUDA calls are not intercepted: ") + error.what());
    return false;
  }
}

void* intercept_named(std::string_view name) {
  using namespace intercepts;
#define STRATA_MATCH(symbol, ...) \
  if (name == #symbol) return reinterpret_cast<void*>(&(symbol));
  STRATA_ALWAYS_INTERCEPTED_CALLS(STRATA_MATCH)
#undef STRATA_MATCH
  return nullptr;
}

}  // namespace

extern "C" STRATA_API void* strata_preload_hook_v1(const char* symbol) noexcept {
  static const bool takes_over = can_take_over();
  if (!takes_over) return nullptr;
  // A site keeps only so many frames, Strata's own among them. So that its id is the same under any
  // debug flag, they all go through the same layers, whether they need them or not.
  static const bool observes = uses_debug_flags(facade().first_options());
  return observes ? observed_intercept_named(symbol) : intercept_named(symbol);
}

}  // namespace strata::detail::preload
