// What Strata did for one injected process, or for all the processes of a job.
#pragma once

#include <array>
#include <cstdint>

namespace strata::detail {

enum class CallKind { kDevice, kPinned, kStreamOrdered, kManaged };
inline constexpr std::size_t kTallyKinds = 4;

/// Intercepted calls. The allocations are indexed by CallKind.
struct CallCounts {
  std::array<std::uint64_t, kTallyKinds> pooled{};
  std::array<std::uint64_t, kTallyKinds> left_to_driver{};
  std::uint64_t frees = 0;
  std::uint64_t refused = 0;  ///< Allocations for which a heap had no memory.

  [[nodiscard]] std::uint64_t allocations() const;
  /// `other` may be in use by its thread.
  void add(const CallCounts& other);
};

/// These cover blocks that passed no intercept too, such as a linked program's.
struct HeapFigures {
  std::uint64_t allocations = 0;
  std::uint64_t cache_hits = 0;
  std::uint64_t peak_live_bytes = 0;
  std::uint64_t peak_reserved_bytes = 0;
  std::uint64_t spills = 0;
  std::uint64_t peak_spilled_bytes = 0;

  [[nodiscard]] bool used() const { return allocations != 0 || peak_reserved_bytes != 0; }
  void add(const HeapFigures& other);
};

/// Each is summed over the devices.
struct Heaps {
  HeapFigures device;
  HeapFigures pinned;
  HeapFigures managed;

  [[nodiscard]] bool used() const { return device.used() || pinned.used() || managed.used(); }
};

/// Bit N stands for row N of kFrameworks.
using FrameworkSet = std::uint64_t;

struct Tally {
  CallCounts calls;
  Heaps heaps;
  FrameworkSet frameworks = 0;
  std::uint64_t processes = 0;      ///< Those that used a heap.
  std::uint64_t unfinished = 0;     ///< Those of them that have not run their exit handlers.
  std::uint64_t unrecorded = 0;     ///< Processes that had no room for their figures.
  std::uint64_t lost_findings = 0;  ///< They were printed, but are in no file.

  [[nodiscard]] bool nothing_intercepted() const {
    return calls.allocations() + calls.refused == 0 && !heaps.used() && unrecorded == 0;
  }
  void add(const Tally& other);
};

/// A process keeps this in a mapped file in the run's folder, where it outlives a crash or _exit.
struct TallySheet {
  static constexpr const char* kFilePrefix = "tally-4-";  // With the version of this layout.
  static constexpr std::size_t kOwnRows = 256;

  /// Processors fetch cache lines in pairs.
  struct alignas(128) Row : CallCounts {};

  std::array<Row, kOwnRows> own_rows{};  ///< By ThreadRecord::index, so each has one writer.
  Row shared_row;                        ///< For any further threads.
  Heaps heaps;
  FrameworkSet frameworks = 0;
  std::uint64_t lost_findings = 0;
  bool finished = false;

  [[nodiscard]] CallCounts calls() const;
  [[nodiscard]] Tally tally() const;
};

}  // namespace strata::detail
