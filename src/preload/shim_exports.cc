// The shim's driver entry points, and the cuGetProcAddress that hands them out.
#include <atomic>
#include <cstring>

#include "preload/intercepted_calls.h"
#include "preload/shim.h"

namespace strata::detail::preload {
namespace {

constexpr std::uint64_t kLegacyStream = 1;  // CUdriverProcAddress_flags
constexpr std::uint64_t kPerThreadStream = 2;

template <typename Function>
Function* bind(std::atomic<void*>& slot, const char* symbol) {
  void* target = slot.load(std::memory_order_acquire);
  if (target == nullptr) [[unlikely]] {
    target = implementation_of(symbol);
    slot.store(target, std::memory_order_release);
  }
  return reinterpret_cast<Function*>(target);
}

/// cuGetProcAddress takes "cuMemAlloc" for "cuMemAlloc_v2", and a flag for "_ptsz" or "_ptds".
bool is_version_of(const char* symbol, const char* name) {
  const std::size_t length = std::strcspn(symbol, "_");
  return std::strncmp(symbol, name, length) == 0 && name[length] == '\0';
}

/// Replaces the driver's answer if it is a function whose signature the shim knows. The version
/// that was asked for cannot tell, since a later driver may answer it with a new signature.
template <typename Resolve>
void swap_known(const char* name, int version, void** function, const Resolve& resolve) {
  if (name == nullptr || function == nullptr || *function == nullptr) return;
  for (const Export& entry : shim_exports()) {
    if (version < entry.since || !is_version_of(entry.symbol, name)) continue;
    void* exported = driver_symbol(entry.symbol);
    if (exported == nullptr) continue;
    const bool per_thread = std::strstr(entry.symbol, "_pt") != nullptr;
    void* known = nullptr;
    resolve(&known, entry.since, per_thread ? kPerThreadStream : kLegacyStream);
    if (*function == known || *function == exported) {
      *function = entry.address;
      return;
    }
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define STRATA_DEFINE(symbol, since, parameters, arguments)                \
  Status symbol parameters {                                               \
    static constinit std::atomic<void*> slot{nullptr};                     \
    const auto target = bind<decltype(symbol)>(slot, #symbol);             \
    return target != nullptr ? target arguments : Status::kNotInitialized; \
  }
STRATA_INTERCEPTED_CALLS(STRATA_DEFINE)
#undef STRATA_DEFINE

Status cuGetProcAddress_v2(const char* name, void** function, int version, std::uint64_t flags,
                           int* outcome) {
  const auto real =
      reinterpret_cast<decltype(&cuGetProcAddress_v2)>(driver_symbol("cuGetProcAddress_v2"));
  if (real == nullptr) return Status::kNotInitialized;
  const Status status = real(name, function, version, flags, outcome);
  if (status != Status::kSuccess) return status;
  swap_known(name, version, function, [&](void** known, int since, std::uint64_t form) {
    int ignored = 0;
    real(name, known, since, form, &ignored);
  });
  return status;
}

Status cuGetProcAddress(const char* name, void** function, int version, std::uint64_t flags) {
  const auto real =
      reinterpret_cast<decltype(&cuGetProcAddress)>(driver_symbol("cuGetProcAddress"));
  if (real == nullptr) return Status::kNotInitialized;
  const Status status = real(name, function, version, flags);
  if (status != Status::kSuccess) return status;
  swap_known(name, version, function,
             [&](void** known, int since, std::uint64_t form) { real(name, known, since, form); });
  return status;
}
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // extern "C"
#pragma GCC visibility pop

std::span<const Export> shim_exports() {
#define STRATA_LIST(symbol, since, ...) {#symbol, since, reinterpret_cast<void*>(&(symbol))},
  // The linker fills this in, so it needs no guard and no constructor.
  static const Export kExports[] = {// NOLINT(modernize-avoid-c-arrays)
                                    STRATA_LIST(cuGetProcAddress_v2, 12000, )
                                        STRATA_LIST(cuGetProcAddress, 11030, )
                                            STRATA_INTERCEPTED_CALLS(STRATA_LIST)};
#undef STRATA_LIST
  return kExports;
}

}  // namespace strata::detail::preload
