// Result codes, and turning them into exceptions.
#pragma once

#include <string>
#include <string_view>

#include "strata/types.h"

namespace strata::detail {

/// A CUresult. The driver may return values that are not named here. Those that are have the same
/// number in cudaError_t, which lets the C API pass them on.
enum class Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kDeinitialized = 4,
  kStubLibrary = 34,
  kInsufficientDriver = 35,
  kDeviceUnavailable = 46,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kPeerAccessUnsupported = 217,
  kOperatingSystem = 304,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotReady = 600,
  kIllegalAddress = 700,
  kPeerAccessAlreadyEnabled = 704,
  kContextDestroyed = 709,
  kNotSupported = 801,
  kSystemNotReady = 802,
  kDriverMismatch = 803,
  kCompatibilityNotSupported = 804,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureImplicit = 906,
  kCapturedEvent = 907,
  kUnknown = 999,

  // The simulator's own, for the limits of its host. In an Error they become kOperatingSystem.
  kHostMappingLimit = 100'001,
  kHostMemoryLimit = 100'002,
  kHostFileLimit = 100'003,
};

/// Whether `status` comes from a failed kernel, after which its context refuses every call.
bool poisons_context(Status status);

/// A few words on `status`, with its number.
std::string describe(Status status);

/// Throws Error, or OutOfMemory for that status.
[[noreturn]] void fail(Status status, const std::string& message);

/// Throws "`action` failed: ..." for `status`.
[[noreturn]] void fail_call(Status status, std::string_view action);

inline void check(Status status, std::string_view action) {
  if (status != Status::kSuccess) [[unlikely]] {
    fail_call(status, action);
  }
}

}  // namespace strata::detail
