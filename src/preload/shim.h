// The shim, libstrata_preload.so. It is loaded into every process of a job, so it uses libc alone
// and has no constructor. Only a call of one of its intercepts loads libstrata.
//
// Nothing here takes a lock, because any of it may run inside the dynamic linker's own. Threads
// that race compute the same values.
#pragma once

#include <span>

namespace strata::detail::preload {

/// One of the shim's exported entry points.
struct Export {
  const char* symbol;
  int since;  ///< The CUDA version that brought this signature.
  void* address;
};

std::span<const Export> shim_exports();

/// The dlsym that the shim's own hides.
void* next_dlsym(void* handle, const char* symbol);

/// Null unless the program has loaded the driver and the driver has `symbol`.
void* driver_symbol(const char* symbol);

/// What a call of `symbol` goes to: libstrata's intercept, or else the driver's own, or else null.
void* implementation_of(const char* symbol);

/// --watch has to begin before CUDA does. So with it, and once the driver is there, this loads
/// libstrata, which otherwise waits for the first intercepted call.
void start_any_watch();

}  // namespace strata::detail::preload
