#include "instrument/nvidia_files.h"

#include <dlfcn.h>
#include <glob.h>

#include <utility>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "flags/environment.h"
#include "sites/modules.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

/// A folder's name as a pattern that matches it alone.
std::string literally(std::string_view folder) {
  std::string pattern;
  for (const char letter : folder) {
    if (contains("\\*?[{},", {&letter, 1})) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

std::vector<std::string> folders_in(const char* variable) {
  const std::string list = read_variable(variable).value_or("");
  std::vector<std::string> folders;
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view folder = take_until(rest, ":");
    if (!folder.empty()) folders.push_back(literally(folder));
  }
  return folders;
}

/// Patterns for the folders that are laid out as a toolkit is, the most specific first.
std::vector<std::string> roots() {
  if (std::vector<std::string> given = folders_in(kWatchPathVariable); !given.empty()) {
    for (std::string& folder : given) folder += "{,/nvidia/*}";
    return given;
  }
  std::vector<std::string> patterns;
  if (const auto self = module_at(reinterpret_cast<Address>(&literally))) {
    // Beside the Python package, and where scripts/deps.sh puts them for a build folder.
    patterns.push_back(literally(self->path.substr(0, self->path.rfind('/'))) +
                       "/{../..,../.cache/releases/watch}/nvidia/*");
  }
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    for (std::string& folder : folders_in(variable)) patterns.push_back(std::move(folder));
  }
  for (const std::string& folder : folders_in("PATH")) {
    if (folder.starts_with('/'))
      patterns.push_back(folder + "/..{,/lib/python3*/*-packages/nvidia/*}");
  }
  patterns.emplace_back("/usr/local/cuda");
  return patterns;
}

std::string first_match(const std::string& pattern) {
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only for a tilde, which is not expanded
  std::string path =
      glob(pattern.c_str(), GLOB_BRACE, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  return path;
}

std::string find_file(const std::string& name) {
  const std::string below = "/{.,compute-sanitizer,lib64,lib,bin}/" + name;
  for (const std::string& root : roots()) {
    if (std::string path = first_match(root + below); !path.empty()) return path;
  }
  return "";
}

}  // namespace

std::string find_sanitizer_library() { return find_file("libsanitizer-public.so"); }
std::string find_nvrtc_library() { return find_file("libnvrtc.so.[1-9][0-9]"); }
std::string find_builtins_beside(const std::string& nvrtc) {
  return first_match(literally(nvrtc.substr(0, nvrtc.rfind('/'))) + "/libnvrtc-builtins.so.*");
}
std::string find_nvdisasm() { return find_file("nvdisasm"); }

LoadedLibrary::LoadedLibrary(std::string path)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc
  fail(Status::kNotSupported, "Cannot load " + (reason != nullptr ? reason : path_));
}

void* LoadedLibrary::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) fail(Status::kNotSupported, path_ + " lacks " + name);
  return found;
}

}  // namespace strata::detail
