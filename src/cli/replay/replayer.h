// Replaying a trace through a new allocator on device 0.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/replay/tag_peaks.h"
#include "platform/driver.h"
#include "strata/options.h"
#include "trace/trace.h"

namespace strata::detail {

struct ReplayResult {
  /// If the trace does not fit: the event that failed, and the out-of-memory report.
  std::optional<std::string> failure;
  std::uint64_t limit_mb = 0;  ///< The gpu_memory_limit_mb that it ran under.
  Stats cold;                  ///< After the first replay.
  Stats total;                 ///< After both, or at the failure.
  /// The most that the device's free memory was seen to fall, whoever took it.
  std::uint64_t peak_device_bytes = 0;
  double ns_per_pair = 0;  ///< In the warm replay, without its sleeps and wakes.
  TagPeaks tags;           ///< In the cold replay.

  [[nodiscard]] std::optional<std::uint64_t> peak_reserved_if_it_fits() const {
    return failure ? std::nullopt : std::optional(total.peak_reserved_bytes);
  }
};

/// The replay of one of a trace's places.
struct PlaceReplay {
  std::string place;
  std::uint64_t events = 0;
  std::uint64_t streams = 0;
  std::uint64_t peak_live_bytes = 0;
  std::uint64_t peak_awake_bytes = 0;  ///< Without the blocks of sleeping tags.
  bool searched = false;               ///< The result is that of find_min_memory().
  ReplayResult result;

  [[nodiscard]] std::uint64_t warm(std::uint64_t Stats::*counter) const {
    return result.total.*counter - result.cold.*counter;
  }
};

/// Makes device 0 current on this thread, and holds one stream for each of the trace's.
class Replayer {
 public:
  /// `trace` is of one place, and must outlive this object.
  Replayer(const Trace& trace, std::shared_ptr<Driver> driver, bool raw_handles);
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;
  ~Replayer();

  /// Replays the trace cold and then warm, and after each frees the blocks that it leaves and
  /// wakes its tags.
  [[nodiscard]] ReplayResult replay(const Options& options) const;

  /// The replay under the smallest gpu_memory_limit_mb found to complete. One MiB less has failed,
  /// or is below the awake bytes that cannot spill. It is a failure if the options' own limit, or
  /// the whole device, is too small.
  [[nodiscard]] ReplayResult find_min_memory(Options options) const;

 private:
  void release() noexcept;

  const Trace& trace_;
  std::shared_ptr<Driver> driver_;
  bool raw_handles_;
  ContextHandle previous_context_ = nullptr;
  std::vector<StreamHandle> streams_;
};

}  // namespace strata::detail
