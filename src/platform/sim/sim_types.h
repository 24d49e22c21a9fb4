// The values that the simulator's users and its parts exchange.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"

namespace strata::detail {

struct SimConfig {
  int device_count = 1;  ///< At most 64.
  std::size_t device_bytes = 80 * kGiB;
  std::size_t page_bytes = 2 * kMiB;  ///< 0 gives devices without virtual memory.
  /// The most addresses that may be reserved at once. Past it a reservation is out of memory.
  std::size_t address_bytes = SIZE_MAX;
  /// False promises that only simulated work touches mapped pages, as on a GPU. Pages then cost the
  /// host a mapping only once work has touched them, so any number may be scattered or aliased.
  bool host_touches_pages = true;
  bool peer_access = true;
  bool context_events = true;  ///< False acts like a driver without cuCtxRecordEvent.
  /// A hold that blocks the host for this long is released, and counts as a violation.
  std::chrono::milliseconds hold_timeout{10'000};
};

/// Work for a stream. `body` runs under the simulator's lock, so it must not call the simulator.
/// The ranges are what the simulator checks: `body` is skipped, and the context faults, if the
/// device cannot reach one of them when its turn comes.
struct SimKernel {
  std::function<void()> body{};
  std::vector<Range> reads{};
  std::vector<Range> writes{};
};

/// What stands in for a kernel's device code: it turns the kernel's parameter into work. It runs
/// under the simulator's lock too.
using SimKernelCode = std::function<SimKernel(const void* argument)>;

/// What a program has told the driver about a managed allocation.
struct SimManagedState {
  bool advised = false;
  bool attached = false;  ///< To the host or to one stream.
  Range prefetched{};
};

// Results that only the calls outside the seam, or a misuse of capture, can give.
inline constexpr Status kCaptureMerge{902};
inline constexpr Status kCaptureUnmatched{903};
inline constexpr Status kCaptureUnjoined{904};
inline constexpr Status kCaptureIsolation{905};
inline constexpr Status kCaptureWrongThread{908};

}  // namespace strata::detail
