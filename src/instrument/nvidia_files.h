// Finding NVIDIA's libraries and tools, in a CUDA Toolkit or in their Python packages.
#pragma once

#include <string>

namespace strata::detail {

/// Each gives a path, or "" if there is no such file.
std::string find_sanitizer_library();
std::string find_nvrtc_library();
std::string find_builtins_beside(const std::string& nvrtc);
std::string find_nvdisasm();

/// A library that stays loaded for the rest of the process.
class LoadedLibrary {
 public:
  /// Both throw Error.
  explicit LoadedLibrary(std::string path);
  template <typename Function>
  void bind(const char* name, Function*& entry) const {
    entry = reinterpret_cast<Function*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace strata::detail
