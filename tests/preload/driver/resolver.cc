// The stand-in's cuGetProcAddress, which knows the intercepted names in all their versions.
#include <cstring>
#include <string_view>

#include "preload/driver/machine.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

namespace strata::detail {

// NOLINTBEGIN
#define STRATA_DEFINE(symbol, since, parameters, arguments) \
  extern "C" [[gnu::weak]] Status symbol parameters { return Status::kNotSupported; }
STRATA_INTERCEPTED_CALLS(STRATA_DEFINE)
#undef STRATA_DEFINE
// NOLINTEND

namespace {

constexpr Status kNotFound{500};

struct Version {
  std::string_view symbol;
  int since;
  void* address;

  [[nodiscard]] bool is_per_thread() const { return symbol.find("_pt") != std::string_view::npos; }
};

/// Stands for the signatures that came before and after those that Strata knows.
Status other_signature() { return Status::kNotSupported; }

#define STRATA_LIST(symbol, since, ...) {#symbol, since, reinterpret_cast<void*>(&(symbol))},
const Version kVersions[] = {  // NOLINT(modernize-avoid-c-arrays)
    STRATA_LIST(cuGetProcAddress_v2, 12000, ) STRATA_LIST(cuGetProcAddress, 11030, )
        STRATA_LIST(cuInit, 2000, ) STRATA_LIST(cuDevicePrimaryCtxRetain, 7000, )
            STRATA_LIST(cuCtxSetCurrent, 4000, ) STRATA_INTERCEPTED_CALLS(STRATA_LIST)};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" Status cuGetProcAddress(const char* name, void** function, int version,
                                   std::uint64_t flags) {
  if (version > driver_version()) return Status::kInvalidValue;
  const bool per_thread = flags == 2;
  const Version* best = nullptr;
  bool known = false;
  for (const Version& entry : kVersions) {
    if (entry.symbol.substr(0, entry.symbol.find('_')) != name) continue;
    known = true;
    if (entry.since > version || (entry.is_per_thread() && !per_thread)) continue;
    if (best == nullptr || (entry.is_per_thread() && !best->is_per_thread())) best = &entry;
  }
  const bool listed = best != nullptr && version < kFutureVersion;
  *function = listed ? best->address : known ? reinterpret_cast<void*>(&other_signature) : nullptr;
  return known ? Status::kSuccess : kNotFound;
}

extern "C" Status cuGetProcAddress_v2(const char* name, void** function, int version,
                                      std::uint64_t flags, int* outcome) {
  const Status status = cuGetProcAddress(name, function, version, flags);
  if (status == Status::kInvalidValue) return status;
  if (outcome != nullptr) *outcome = status == Status::kSuccess ? 0 : 1;
  return Status::kSuccess;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
