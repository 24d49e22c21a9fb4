// Meets NCCL, CUDA and Strata in the order of its arguments, and prints what comes of that.
//
//   nccl_program BUILD_FOLDER STEP...
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "preload/driver/stand_in.h"

namespace strata::detail {
namespace {

void require(bool condition, const char* action) {
  if (condition) return;
  std::fprintf(stderr, "could not %s\n", action);
  std::_Exit(2);
}

void* load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  require(library != nullptr, "load a library");
  return library;
}

void capture_a_collective(void* nccl) {
  StreamHandle stream = nullptr;
  GraphHandle graph = nullptr;
  require(cuStreamCreate(&stream, cuda_abi::kStreamNonBlocking) == Status::kSuccess &&
              cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal) == Status::kSuccess,
          "begin a capture");
  const auto registers =
      reinterpret_cast<bool (*)()>(dlsym(nccl, "stand_in_registers_in_captures"));
  std::puts(registers() ? "registered" : "unregistered");
  require(cuStreamEndCapture(stream, &graph) == Status::kSuccess, "end the capture");
}

void allocate_on_a_stream(void* strata) {
  using Allocate = int (*)(void**, std::size_t, StreamHandle);
  void* block = nullptr;
  const auto allocate = reinterpret_cast<Allocate>(dlsym(strata, "strata_malloc_async"));
  require(allocate(&block, 64 * kMiB, nullptr) == 0, "allocate");
  PagesHandle pages = 0;  // Only virtual memory has a handle.
  const bool has_handle = cuMemRetainAllocationHandle(&pages, block) == Status::kSuccess;
  std::puts(has_handle ? "virtual" : "segment");
}

void take_step(std::string_view step, const std::string& build) {
  static void* nccl = nullptr;
  static void* strata = nullptr;
  if (step == "nccl") {
    nccl = load(build + "/tests/collective/captures/libnccl.so.2");
  } else if (step == "strata") {
    strata = load(build + "/libstrata.so");
  } else if (step == "cuda") {
    stand_in::open_device();
  } else if (step == "leave") {
    cuCtxSetCurrent(nullptr);
  } else if (step == "capture") {
    capture_a_collective(nccl);
  } else {
    require(step == "allocate", "understand a step");
    allocate_on_a_stream(strata);
  }
}

}  // namespace
}  // namespace strata::detail

int main(int argc, char** argv) {
  for (int index = 2; index < argc; ++index) strata::detail::take_step(argv[index], argv[1]);
}
