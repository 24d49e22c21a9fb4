#include "platform/nccl_registration.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>
#include <optional>

#include "platform/cuda_abi.h"

namespace strata::detail {
namespace {

constexpr int kFirstToRegisterAcrossHandles = 22902;
constexpr const char* kGraphRegister = "NCCL_GRAPH_REGISTER";
constexpr const char* kNoGraphRegister = "NCCL_GRAPH_REGISTER=0";

/// A library if the process has it already. This never loads one.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* name) : handle_(dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {}
  LoadedLibrary(const LoadedLibrary&) = delete;
  LoadedLibrary& operator=(const LoadedLibrary&) = delete;
  ~LoadedLibrary() {
    if (handle_ != nullptr) dlclose(handle_);
    dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc, and not the program's error
  }

  /// True if the library has the function, and it returns 0.
  template <typename... Arguments>
  bool call(const char* symbol, Arguments... arguments) const {
    void* function = handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
    return function != nullptr &&
           reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

 private:
  void* handle_;
};

/// One of NCCL's switches, read as NCCL reads it.
bool is_on(const char* variable, bool by_default) {
  const char* text = std::getenv(variable);
  return text != nullptr && *text != '\0' ? std::strtoll(text, nullptr, 0) != 0 : by_default;
}

std::optional<int> loaded_nccl_version() {
  int version = 0;
  if (!LoadedLibrary("libnccl.so.2").call("ncclGetVersion", &version)) return std::nullopt;
  return version;
}

/// NCCL keeps the value that it finds at its first captured call, and does not say whether it has
/// made one. It cannot have without a context.
bool a_capture_may_have_begun() {
  // Under injection, a capture would have loaded this library before it began.
  if (dlsym(RTLD_DEFAULT, cuda_abi::kPlainDlsym) != nullptr) return false;
  const LoadedLibrary cuda("libcuda.so.1");
  if (void* current = nullptr; cuda.call("cuCtxGetCurrent", &current) && current != nullptr) {
    return true;
  }
  unsigned flags = 0;
  int active = 0;
  for (int device = 0; cuda.call("cuDevicePrimaryCtxGetState", device, &flags, &active); ++device) {
    if (active != 0) return true;
  }
  return false;
}

/// putenv() may free the old list while another thread's getenv() walks it. This leaves it alone.
void add_to_environment(const char* entry) {
  char** const old = environ;
  std::size_t count = 0;
  while (old != nullptr && old[count] != nullptr) ++count;
  // The static keeps it where a leak checker can see it, after the C library has made its own.
  static std::atomic<char**> kept{nullptr};
  char** const list = new (std::nothrow) char*[count + 2]();
  if (list == nullptr) return;
  kept = list;
  *std::copy_n(old, count, list) = const_cast<char*>(entry);
  std::atomic_ref(environ).store(list, std::memory_order_release);
}

}  // namespace

// With either variable, later versions too pass over a buffer that spans handles.
bool nccl_registers_across_handles(int version) {
  return version >= kFirstToRegisterAcrossHandles && is_on("NCCL_MULTI_SEGMENT_REGISTER", true) &&
         !is_on("NCCL_COLLNET_ENABLE", false);
}

bool keep_nccl_off_virtual_memory() noexcept {
  static constinit std::atomic<bool> set_too_late{false};
  const auto switched_off = [] { return !is_on(kGraphRegister, true) && !set_too_late; };
  if (switched_off()) return true;

  // An NCCL that is not loaded yet, or is linked statically, may be of any version.
  const std::optional<int> version = loaded_nccl_version();
  if (version && nccl_registers_across_handles(*version)) return true;
  if (std::getenv(kGraphRegister) == nullptr) {
    if (version && a_capture_may_have_begun()) set_too_late = true;
    // Even then, since a rank that was in time has set it.
    add_to_environment(kNoGraphRegister);
  }
  return switched_off();
}

}  // namespace strata::detail
