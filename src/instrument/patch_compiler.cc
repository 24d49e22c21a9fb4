#include "instrument/patch_compiler.h"

#include <array>
#include <memory>

#include "base/status.h"
#include "base/text.h"
#include "instrument/nvidia_files.h"
#include "instrument/patch_sources.h"

namespace strata::detail {
namespace {

using Program = struct OpaqueProgram*;  // nvrtcProgram
using Texts = const char* const*;

struct Nvrtc {
  Nvrtc() {
    const std::string path = find_nvrtc_library();
    // NVRTC asks for this by its name alone, and a Python package's folder is on no search path.
    if (const std::string builtins = find_builtins_beside(path); !builtins.empty()) {
      const LoadedLibrary loaded_first(builtins);
    }
    const LoadedLibrary library(path);
    library.bind("nvrtcCreateProgram", create);
    library.bind("nvrtcDestroyProgram", destroy);
    library.bind("nvrtcCompileProgram", compile);
    library.bind("nvrtcGetProgramLogSize", log_size);
    library.bind("nvrtcGetProgramLog", log);
    library.bind("nvrtcGetCUBINSize", cubin_size);
    library.bind("nvrtcGetCUBIN", cubin);
  }

  int (*create)(Program*, const char*, const char*, int, Texts, Texts) = nullptr;
  int (*destroy)(Program*) = nullptr;
  int (*compile)(Program, int, Texts) = nullptr;
  int (*log_size)(Program, std::size_t*) = nullptr;
  int (*log)(Program, char*) = nullptr;
  int (*cubin_size)(Program, std::size_t*) = nullptr;
  int (*cubin)(Program, char*) = nullptr;
};

std::string fetch(Program program, int (*get_size)(Program, std::size_t*),
                  int (*get)(Program, char*)) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

}  // namespace

std::string compile_patch(int architecture, Address ring, Address sightings) {
  constexpr std::array<const char*, 3> kHeaders{kAccessCheckSource, kHitLogSource, kPoisonSource};
  constexpr std::array kNames{"checks/watch/access_check.h", "checks/watch/hit_log.h",
                              "checks/watch/poison.h"};
  const Nvrtc nvrtc;
  Program program = nullptr;
  nvrtc.create(&program, kPatchSource, "patch.cu", kHeaders.size(), kHeaders.data(), kNames.data());
  const std::unique_ptr<Program, int (*)(Program*)> destroys(&program, nvrtc.destroy);

  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  const std::string ring_macro = "-DSTRATA_RING=" + format_address(ring);
  const std::string sightings_macro = "-DSTRATA_SIGHTINGS=" + format_address(sightings);
  const std::array options{target.c_str(),
                           ring_macro.c_str(),
                           sightings_macro.c_str(),
                           "--std=c++17",
                           "--device-as-default-execution-space",
                           "--ptxas-options=--compile-as-tools-patch"};
  if (nvrtc.compile(program, static_cast<int>(options.size()), options.data()) != 0) {
    std::string messages = fetch(program, nvrtc.log_size, nvrtc.log);
    std::erase(messages, '\0');
    fail(Status::kNotSupported, "NVRTC could not compile the watch for sm_" +
                                    std::to_string(architecture) + ": " +
                                    std::string(trim(messages)));
  }
  return fetch(program, nvrtc.cubin_size, nvrtc.cubin);
}

}  // namespace strata::detail
