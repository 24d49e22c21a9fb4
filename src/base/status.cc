#include "base/status.h"

#include <algorithm>
#include <array>

namespace strata::detail {
namespace {

const char* meaning(Status status) {
  switch (status) {
    case Status::kSuccess:
      return "no error";
    case Status::kInvalidValue:
      return "invalid value";
    case Status::kOutOfMemory:
      return "out of memory";
    case Status::kNotInitialized:
      return "CUDA is not initialised, or cannot be in a forked child";
    case Status::kDeinitialized:
      return "CUDA has shut down";
    case Status::kInsufficientDriver:
      return "the NVIDIA driver is missing or older than CUDA 12.0";
    case Status::kStubLibrary:
      return "the libcuda that was found is the toolkit's stub, not a driver";
    case Status::kDeviceUnavailable:
      return "the device is in exclusive use, or prohibited";
    case Status::kSystemNotReady:
      return "the system is not ready; check that the fabric manager is running";
    case Status::kDriverMismatch:
    case Status::kCompatibilityNotSupported:
      return "libcuda does not match the kernel's NVIDIA driver";
    case Status::kNoDevice:
      return "there is no CUDA device";
    case Status::kInvalidDevice:
      return "there is no such device";
    case Status::kInvalidContext:
      return "no CUDA context is current";
    case Status::kPeerAccessUnsupported:
      return "these devices cannot reach each other's memory";
    case Status::kOperatingSystem:
      return "a call to the operating system failed";
    case Status::kInvalidHandle:
      return "invalid stream or event";
    case Status::kIllegalState:
      return "the operation is not valid in this state";
    case Status::kNotReady:
      return "the work has not finished";
    case Status::kIllegalAddress:
      return "a kernel used an illegal address, which leaves the context unusable";
    case Status::kPeerAccessAlreadyEnabled:
      return "peer access is already enabled";
    case Status::kContextDestroyed:
      return "the context was destroyed or the device was reset";
    case Status::kNotSupported:
      return "the driver or device does not support this";
    case Status::kCaptureUnsupported:
      return "this is not allowed while a graph is being captured";
    case Status::kCaptureInvalidated:
      return "an earlier error invalidated the stream's capture";
    case Status::kCaptureImplicit:
      return "the legacy stream cannot be used while a blocking stream is capturing";
    case Status::kCapturedEvent:
      return "the event was recorded in a capture";
    case Status::kHostMappingLimit:
      return "the simulator has reached the host's limit on mappings; raise vm.max_map_count";
    case Status::kHostMemoryLimit:
      return "the simulator has reached the host's limit on virtual memory; see ulimit -v, "
             "ulimit -d and vm.overcommit_memory";
    case Status::kHostFileLimit:
      return "the simulator keeps its pages in a file, and has reached the host's limit on files; "
             "see ulimit -f and ulimit -n";
    case Status::kUnknown:
      break;
  }
  return poisons_context(status) ? "a kernel failed, which leaves the context unusable"
                                 : "the driver reported an error";
}

int error_code_of(Status status) {
  const bool is_host_limit =
      status >= Status::kHostMappingLimit && status <= Status::kHostFileLimit;
  return static_cast<int>(is_host_limit ? Status::kOperatingSystem : status);
}

}  // namespace

bool poisons_context(Status status) {
  // Those for which cuda.h says that the process must be restarted.
  constexpr std::array kLasting{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::ranges::find(kLasting, static_cast<int>(status)) != kLasting.end();
}

std::string describe(Status status) {
  return std::string(meaning(status)) + " (CUDA error " + std::to_string(error_code_of(status)) +
         ")";
}

void fail(Status status, const std::string& message) {
  if (status == Status::kOutOfMemory) throw OutOfMemory(message);
  throw Error(error_code_of(status), message);
}

void fail_call(Status status, std::string_view action) {
  fail(status, std::string(action) + " failed: " + describe(status));
}

}  // namespace strata::detail
