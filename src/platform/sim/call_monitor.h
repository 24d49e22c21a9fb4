// Counts the calls that cross the seam into the simulator, and fails or pauses chosen ones.
//
// It acts before the simulator takes its lock, so a failed call has no effect and a paused one
// stops nobody else. It is thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include "base/status.h"

namespace strata::detail {

// clang-format off
#define STRATA_SEAM_CALLS(X)                                                                       \
  X(kVersion) X(kDeviceCount) X(kDeviceInfo) X(kCanAccessPeer) X(kBusId)                           \
  X(kRetainPrimaryContext) X(kReleasePrimaryContext) X(kCurrentContext) X(kSetCurrentContext)      \
  X(kPushContext) X(kPopContext) X(kContextId) X(kCurrentDevice) X(kSynchronizeContext)            \
  X(kRecordContextEvent) X(kEnablePeerAccess)                                                      \
  X(kMemoryInfo) X(kAllocateDevice) X(kFreeDevice) X(kAllocatePinned) X(kFreePinned)               \
  X(kRegisterHost) X(kUnregisterHost) X(kFreeForeign)                                              \
  X(kAllocateManaged) X(kClearAdvice) X(kAttachGlobally) X(kWasPrefetched)                         \
  X(kAllocationRange) X(kAllocationContext) X(kExportMemory) X(kOpenMemory) X(kCloseMemory)        \
  X(kReserveAddresses) X(kFreeAddresses) X(kCreatePages) X(kCreateHostPages) X(kReleasePages)      \
  X(kMapPages) X(kUnmapPages) X(kGrantAccess) X(kRetainPages) X(kExportPages) X(kImportPages)      \
  X(kCreateStream) X(kDestroyStream) X(kStreamId) X(kStreamContext) X(kSynchronizeStream)          \
  X(kWaitForEvent) X(kFillAsync) X(kCopyAsync)                                                     \
  X(kLoadModule) X(kUnloadModule) X(kFindKernel) X(kLaunchKernel)                                  \
  X(kCreateEvent) X(kDestroyEvent) X(kRecordEvent) X(kQueryEvent) X(kSynchronizeEvent)             \
  X(kCaptureStatus) X(kCaptureInfo) X(kExchangeCaptureMode) X(kNodeDependencies)                   \
  X(kCallWhenGraphDies)
// clang-format on

/// One value for each method of Driver.
enum class Call : std::uint8_t {
#define STRATA_ENUMERATOR(name) name,
  STRATA_SEAM_CALLS(STRATA_ENUMERATOR)
#undef STRATA_ENUMERATOR
};
inline constexpr std::size_t kSeamCalls = static_cast<std::size_t>(Call::kCallWhenGraphDies) + 1;
static_assert(kSeamCalls <= 128, "CallSet has a bit for each");

/// "FreeDevice".
const char* name_of(Call call);

class CallSet {
 public:
  constexpr CallSet() = default;
  constexpr CallSet(Call call) : bits_(__uint128_t{1} << static_cast<unsigned>(call)) {}
  constexpr CallSet(std::initializer_list<Call> calls) {
    for (const Call call : calls) bits_ |= CallSet(call).bits_;
  }
  static constexpr CallSet all() { return from_bits(~__uint128_t{0}); }

  [[nodiscard]] constexpr bool contains(Call call) const {
    return (bits_ & CallSet(call).bits_) != 0;
  }
  constexpr CallSet operator|(CallSet other) const { return from_bits(bits_ | other.bits_); }
  constexpr CallSet operator-(CallSet other) const { return from_bits(bits_ & ~other.bits_); }

 private:
  static constexpr CallSet from_bits(__uint128_t bits) {
    CallSet set;
    set.bits_ = bits;
    return set;
  }

  __uint128_t bits_ = 0;
};

class CallMonitor {
 public:
  /// While one exists, its thread's calls are neither counted nor disturbed. It lets a test play
  /// the application through the same seam.
  class Unwatched {
   public:
    Unwatched();
    Unwatched(const Unwatched&) = delete;
    Unwatched& operator=(const Unwatched&) = delete;
    ~Unwatched();
  };

  [[nodiscard]] std::uint64_t count(CallSet calls = CallSet::all()) const;
  /// "CreatePages x2, MapPages x2", for a test's failure message.
  [[nodiscard]] std::string summary() const;
  void reset_counts();
  std::atomic<std::uint64_t> bytes_copied{0};  ///< Never reset.

  /// Makes the `ordinal`-th of `calls` from now, counting from 1, return `status`.
  void fail_nth(CallSet calls, std::uint64_t ordinal, Status status = Status::kUnknown);
  /// Makes each of `calls` return `status` with the given probability.
  void fail_at_random(CallSet calls, double probability, std::uint64_t seed,
                      Status status = Status::kUnknown);
  void stop_failing();
  [[nodiscard]] std::uint64_t failures_injected() const;

  /// Stops the next thread that makes one of `calls`, before the call acts, until resume().
  void pause_next(CallSet calls);
  /// False if no thread arrives within ten seconds.
  [[nodiscard]] bool wait_until_paused();
  void resume();

  /// The simulator's side: anything but success is returned in place of making the call.
  Status enter(Call call);

 private:
  struct Failure {
    CallSet calls;
    Status status;
    std::uint64_t countdown;  ///< 0 if the failures are random.
    double probability;
  };

  Status next_failure(Call call);

  std::array<std::atomic<std::uint64_t>, kSeamCalls> counts_{};
  std::atomic<bool> ever_armed_ = false;  ///< Until it is set, enter() takes no lock.

  mutable std::mutex mutex_;  ///< Guards the members below.
  std::condition_variable pause_changed_;
  std::optional<Failure> failure_;
  std::mt19937_64 random_;
  std::uint64_t failures_injected_ = 0;
  CallSet pause_at_;
  bool paused_ = false;
};

}  // namespace strata::detail
