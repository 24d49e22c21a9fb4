// Gives each context a log of hits, and puts the checks into each module as it is loaded.
// Thread-safe. Its methods are for the Sanitizer API's callbacks, and may throw Error.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "checks/watch/watch.h"
#include "instrument/device_code.h"
#include "instrument/kernel_filter.h"
#include "instrument/sanitizer_abi.h"

namespace strata::detail {

class Patcher {
 public:
  enum class Treatment : std::uint8_t { kWatched, kUnchosen, kUnpatched };

  Patcher(const sanitizer::Api& api, Watch& watch, DeviceCode& code);

  void note_context_starting(ContextHandle context);
  void add_context(ContextHandle context);
  void remove_context(ContextHandle context);
  /// Null for a context that has none.
  const HitRing* ring_of(ContextHandle context);

  void add_module(const sanitizer::ModuleData& loaded);
  void remove_module(ModuleHandle module);

  /// A kernel's first launch also finds out where its code lies.
  Treatment prepare(const sanitizer::LaunchData& launch);

 private:
  struct Module {
    ContextHandle context = nullptr;
    bool is_patched = false;
    std::shared_ptr<const std::string> cubin{};
    std::map<KernelHandle, Treatment> kernels{};
  };

  void note_code(const sanitizer::LaunchData& launch, std::shared_ptr<const std::string> cubin,
                 bool is_first_of_module);

  const sanitizer::Api& api_;
  Watch& watch_;
  DeviceCode& code_;
  const KernelFilter filter_;

  std::mutex patching_;  // NVIDIA's patching calls are not thread-safe.
  std::mutex mutex_;     // Guards the members below. No CUDA call is made under it.
  /// Null while the context is being made, and if its log could not be.
  std::map<ContextHandle, const HitRing*> rings_;
  std::map<ModuleHandle, Module> modules_;
};

}  // namespace strata::detail
