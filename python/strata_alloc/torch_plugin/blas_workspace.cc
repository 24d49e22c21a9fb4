#include "blas_workspace.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <string_view>
#include <unordered_map>

namespace strata::pytorch {
namespace {

using SizeGetter = std::size_t (*)();

/// Null in a release of PyTorch that lacks the function.
SizeGetter size_getter(const char* symbol) {
  void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr ? reinterpret_cast<SizeGetter>(dlsym(library, symbol)) : nullptr;
}

/// It spares most tensors the look at the stack.
bool may_have_size(std::size_t bytes) {
  static const std::array getters{size_getter("_ZN2at4cuda22getChosenWorkspaceSizeEv"),
                                  size_getter("_ZN2at4cuda26getCUDABlasLtWorkspaceSizeEv")};
  return std::ranges::any_of(getters,
                             [&](SizeGetter get) { return get == nullptr || get() == bytes; });
}

/// Such as getCurrentCUDABlasHandle() and getCUDABlasLtWorkspace().
bool is_in_blas_setup(void* frame) {
  struct Known {
    std::mutex mutex;
    std::unordered_map<void*, bool> frames;  // dladdr() reads all of a library's symbols.
  };
  static auto* const known = new Known;
  {
    const std::lock_guard lock(known->mutex);
    if (const auto found = known->frames.find(frame); found != known->frames.end())
      return found->second;
  }
  Dl_info info{};
  const std::string_view name =
      dladdr(frame, &info) != 0 && info.dli_sname != nullptr ? info.dli_sname : "";
  const bool is_setup =
      name.starts_with("_ZN2at4cuda") && name.find("CUDABlas") != std::string_view::npos;
  const std::lock_guard lock(known->mutex);
  return known->frames[frame] = is_setup;
}

}  // namespace

bool is_blas_workspace(std::size_t bytes) {
  if (!may_have_size(bytes)) return false;
  std::array<void*, 16> frames{};
  const int depth = backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + depth, is_in_blas_setup);
}

}  // namespace strata::pytorch
