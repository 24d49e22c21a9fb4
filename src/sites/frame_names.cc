#include "sites/frame_names.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/text.h"
#include "sites/python_stack.h"

namespace strata::detail {
namespace {

constexpr auto kLibraryFunctions = std::to_array<std::string_view>(
    {"std::",      "__",      "_start",   "thrust::",      "cub::",    "cuda::",
     "rmm::",      "c10::",   "at::",     "torch::",       "strata::", "libcu",
     "cudaMalloc", "cudaMem", "cudaFree", "cudaHostAlloc", "cuMem",    "cublas",
     "cufft",      "cudnn",   "cusolver", "cusparse",      "curand",   "nccl"});
constexpr auto kLibraryModules =
    std::to_array<std::string_view>({"libc.so", "libc-", "libstdc++", "libpthread", "ld-linux",
                                     "libcudart", "libsanitizer", "librmm", "libpython"});
constexpr auto kModulesWithCaches = std::to_array<std::string_view>(
    {"libcuda.", "libcublas", "libcufft", "libcudnn", "libcusolver", "libcusparse", "libcurand",
     "libcutensor", "libnccl", "libtorch", "libc10"});
constexpr auto kLibraryFolders = std::to_array<std::string_view>(
    {"/usr/include/", "/include/c++/", "-linux/include/", "/include/cccl/", "/include/thrust/",
     "/include/cub/", "/include/cuda/", "/include/rmm/", "/include/strata/", "/cuda_runtime.h"});
constexpr auto kPythonLibraryFolders =
    std::to_array<std::string_view>({"/site-packages/", "/dist-packages/", "/lib/python3",
                                     "/lib64/python3", "<frozen ", "/strata_alloc/"});

bool starts_with_any(std::string_view text, std::span<const std::string_view> starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](std::string_view start) { return text.starts_with(start); });
}

bool contains_any(std::string_view text, std::span<const std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return contains(text, part); });
}

/// Higher is a better lead. A runtime that is linked in has frames with neither name nor line.
int merit(const Location& frame) {
  if (frame.python) return is_library(frame) ? 3 : 4;
  if (is_library(frame)) return 0;
  return frame.line != 0 || !frame.function.empty() ? 2 : 1;
}

std::string without_brackets(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string text;
  int depth = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (name.substr(i).starts_with(kAnonymous)) {
      i += kAnonymous.size() - 1;
    } else if (depth == 0 && text.ends_with("operator") && name[i] != ':') {
      // An operator's own brackets belong to its name, which runs up to the parameters.
      const std::size_t end = std::min(name.find('(', i + 1), name.size());
      return text.append(name.substr(i, end - i));
    } else if (name[i] == '<' || name[i] == '(' || name[i] == '[') {
      ++depth;
    } else if (name[i] == '>' || name[i] == ')' || name[i] == ']') {
      depth = std::max(depth - 1, 0);
    } else if (depth == 0 && name[i] == ' ') {
      if (name[i - 1] != ')') {
        text.clear();  // That was the return type.
      } else {
        i = std::min(name.find(':', i), name.size()) - 1;  // Qualifiers follow the parameters.
      }
    } else if (depth == 0) {
      text += name[i];
    }
  }
  return text;
}

}  // namespace

std::string demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;  // A kernel named f would become "float".
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, &status), std::free);
  return demangled != nullptr ? demangled.get() : symbol;
}

std::string readable_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol.substr(0, symbol.find('.'));  // As in main.cold.
  const std::string name = without_brackets(demangle(symbol));
  return name.empty() ? symbol : name;
}

bool is_out_of_users_hands(const CallStack& stack) {
  return python_interpreter() != 0 ||
         std::any_of(stack.begin(), stack.end(), [](const Frame& frame) {
           return starts_with_any(base_name(frame.file), kModulesWithCaches);
         });
}

bool is_library(const Location& frame) {
  if (frame.python) return contains_any(frame.file, kPythonLibraryFolders);
  return starts_with_any(frame.function, kLibraryFunctions) ||
         starts_with_any(base_name(frame.module), kLibraryModules) ||
         starts_with_any(base_name(frame.module), kModulesWithCaches) ||
         contains_any(frame.file, kLibraryFolders);
}

bool is_stratas(const Location& frame) {
  return !frame.python &&
         (frame.function.starts_with("strata::") || frame.function.starts_with("strata_"));
}

std::size_t users_frame(std::span<const Location> frames) {
  const auto is_worse = [](const Location& left, const Location& right) {
    return merit(left) < merit(right);
  };
  return std::max_element(frames.begin(), frames.end(), is_worse) - frames.begin();
}

}  // namespace strata::detail
