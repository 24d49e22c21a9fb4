#include "instrument/instrument.h"

#include <atomic>

#include "base/status.h"
#include "instrument/listener.h"
#include "instrument/nvidia_files.h"
#include "platform/per_process.h"

namespace strata::detail {
namespace sanitizer {

Api::Api() {
  const LoadedLibrary library(find_sanitizer_library());
#define STRATA_BIND(name, ...) library.bind(#name, name);
  STRATA_SANITIZER_CALLS(STRATA_BIND)
#undef STRATA_BIND
}

void Api::check(Result result, const char* action) const {
  if (result == 0) return;
  const char* text = "an unknown error";
  sanitizerGetResultString(result, &text);
  fail(Status::kNotSupported, std::string(action) + " failed in the Sanitizer API: " + text);
}

}  // namespace sanitizer

namespace {

/// It passes to a forked child, which may yet be the first to use CUDA.
struct Subscription {
  sanitizer::Api api;
  std::string folder;
};

constinit std::atomic<const Subscription*> subscription{nullptr};

struct ProcessListener : Listener {
  ProcessListener() : Listener(subscription.load()->api, subscription.load()->folder) {}
};

void hear(void* /*unused*/, sanitizer::Domain domain, std::uint32_t event,
          const void* data) noexcept {
  try {
    per_process<ProcessListener>().hear(domain, event, data);
  } catch (const std::exception&) {
    // There is no listener to record it, so `strata run` finds no sign of the watch.
  }
}

void subscribe(const sanitizer::Api& api) {
  using enum sanitizer::Domain;
  sanitizer::Subscriber subscriber = nullptr;
  api.check(api.sanitizerSubscribe(&subscriber, hear, nullptr), "Subscribing");
  for (const auto domain : {kDriverCall, kResource, kSynchronize, kLaunch, kCopy, kGraph}) {
    api.check(api.sanitizerEnableDomain(1, subscriber, domain), "Subscribing");
  }
}

}  // namespace

std::optional<std::string> why_no_watch(const Options& options) {
  if (options.backend == Backend::kSim)
    return "--watch needs a GPU, since the simulator runs no kernels.";
  const char* missing = find_sanitizer_library().empty() ? "Sanitizer API (libsanitizer-public.so)"
                        : find_nvrtc_library().empty()   ? "NVRTC (libnvrtc.so)"
                        : find_nvdisasm().empty()        ? "nvdisasm"
                                                         : nullptr;
  if (missing == nullptr) return std::nullopt;
  return std::string("--watch needs NVIDIA's ") + missing +
         ", which was not found. Get it with `pip install nvidia-cuda-sanitizer-api "
         "nvidia-cuda-nvrtc nvidia-cuda-nvdisasm`, "
         "which the Python package's extra 'watch' does, or with `scripts/deps.sh watch`. Or set "
         "STRATA_WATCH_PATH to a CUDA Toolkit that has it.";
}

// Subscribing looks up the driver, and under `strata run` that can come back here. So no caller
// waits for the one that is subscribing.
Watch& process_watch(const Options& options) {
  if (subscription.load() == nullptr) {
    if (const auto reason = why_no_watch(options)) fail(Status::kNotSupported, *reason);
    auto made = std::make_unique<const Subscription>(Subscription{{}, options.report_dir});
    const Subscription* none = nullptr;
    if (subscription.compare_exchange_strong(none, made.get())) {
      try {
        subscribe(made.release()->api);
      } catch (const Error& error) {
        const std::string reason =
            std::string(error.what()) +
            ". The library must suit the driver, and no other tool may be watching the process.";
        per_process<ProcessListener>().record_failure(reason.c_str());
      }
    }
  }
  return per_process<ProcessListener>().watch();
}

Watch* process_watch_if_started() {
  return subscription.load() != nullptr ? &per_process<ProcessListener>().watch() : nullptr;
}

}  // namespace strata::detail
