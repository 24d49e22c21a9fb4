// How the shim finds the driver and libstrata.
#include <dlfcn.h>
#include <strings.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "preload/intercepted_calls.h"
#include "preload/shim.h"
#include "tally/run_variables.h"

namespace strata::detail::preload {
namespace {

constexpr const char* kLibrary = STRATA_SONAME;

constinit std::atomic<void*> driver_handle{nullptr};
constinit std::atomic<FindIntercept> find_intercept{nullptr};

void* no_intercept(const char* /*symbol*/) { return nullptr; }

/// A process has one heap, so a copy that is already loaded comes before the shim's neighbour.
void* open_library() {
  if (void* loaded = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD)) return loaded;
  // The dynamic linker noted the folder at start-up, so a later chdir does no harm.
  if (void* beside = dlopen("$ORIGIN/" STRATA_SONAME, RTLD_NOW)) return beside;
  Dl_info shim{};
  std::array<char, PATH_MAX> path{};
  if (dladdr(reinterpret_cast<void*>(&no_intercept), &shim) == 0 ||
      realpath(shim.dli_fname, path.data()) == nullptr) {
    return dlopen(kLibrary, RTLD_NOW);
  }
  // The shim may have been named through a link.
  char* name = std::strrchr(path.data(), '/') + 1;
  std::snprintf(name, static_cast<std::size_t>(path.data() + path.size() - name), "%s", kLibrary);
  return dlopen(path.data(), RTLD_NOW);
}

FindIntercept attach() {
  FindIntercept known = find_intercept.load(std::memory_order_acquire);
  if (known != nullptr) return known;
  void* library = open_library();
  const auto found = library != nullptr
                         ? reinterpret_cast<FindIntercept>(next_dlsym(library, kFindIntercept))
                         : nullptr;
  const FindIntercept chosen = found != nullptr ? found : no_intercept;
  if (!find_intercept.compare_exchange_strong(known, chosen)) return known;
  if (found == nullptr) {
    const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
    std::fprintf(stderr, "strata: warning: this process runs without Strata: %s\n",
                 reason != nullptr ? reason : kLibrary);
  }
  return chosen;
}

/// parse_switch(), for a library that cannot use it.
bool is_on(const char* text) {
  if (text == nullptr) return false;
  text += std::strspn(text, " \t\"'");
  return (*text != '\0' && std::strchr("1tTyY", *text) != nullptr) ||
         strncasecmp(text, "on", 2) == 0;
}

// Otherwise libstrata or `strata run` says so.
[[gnu::destructor]] void warn_if_bypassed() {
  if (find_intercept.load() != nullptr || !is_on(std::getenv(kStatsVariable))) return;
  // A program that links libstrata may have used the heap without passing an intercept.
  if (dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD) != nullptr) return;
  if (std::getenv(kRunFolderVariable) == nullptr && driver_symbol("cuInit") != nullptr) {
    std::fprintf(stderr, "strata: warning: %s\n", kNothingIntercepted);
  }
}

[[gnu::constructor]] void watch_if_linked_to_driver() { start_any_watch(); }

}  // namespace

void start_any_watch() {
  static constinit std::atomic<bool> started{false};
  if (!is_on(std::getenv("STRATA_WATCH")) && !is_on(std::getenv("FLAGS_watch"))) return;
  if (driver_symbol("cuInit") != nullptr && !started.exchange(true)) open_library();
}

void* driver_symbol(const char* symbol) {
  void* driver = driver_handle.load(std::memory_order_acquire);
  if (driver == nullptr) {
    driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver == nullptr) return nullptr;
    driver_handle.store(driver, std::memory_order_release);
  }
  return next_dlsym(driver, symbol);
}

void* implementation_of(const char* symbol) {
  void* drivers = driver_symbol(symbol);
  if (drivers == nullptr) return nullptr;
  void* intercept = attach()(symbol);
  return intercept != nullptr ? intercept : drivers;
}

}  // namespace strata::detail::preload
