// The reporting half of --watch. The inspector tells it of blocks, and the instrumentation of
// launches, copies and hits. It knows nothing of how kernels are instrumented.
//
// Thread-safe. The driver calls it with its own locks held, so it makes no CUDA call under a lock.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "checks/findings.h"
#include "checks/watch/hit_reader.h"
#include "checks/watch/judge.h"
#include "checks/watch/run_files.h"

namespace strata::detail {

class Watch {
 public:
  /// Sets `source` and `code_offset` for the instruction at `pc`.
  using Locate = std::function<void(DeviceWord pc, KernelAccess& access)>;

  /// `folder` is --report_dir, and may be empty.
  Watch(const std::string& folder, Locate locate);

  // Hits outlive allocators, so all that are watched share these two.
  SiteTable& sites() { return sites_; }
  Findings& findings() { return findings_; }

  // Blocks.

  /// Chooses the block's patterns, which the caller then paints.
  void admit(TrackedBlock& block);
  /// The same for a part of a block that is being handed out anew.
  void admit_part(TrackedBlock& part);
  void note_free(const TrackedBlock& block);
  /// The memory is no longer painted, or has gone back to the driver.
  void forget(Range range);

  // Work.

  /// Returns the launch's label.
  DeviceWord note_launch(const Launch& launch, StreamHandle stream);
  void note_copy(Range to, Address from, bool is_dense);
  /// After a call that copied to the host. Reports a whole block of which nothing was written.
  void note_arrival(Range to, Address from);
  void change_coverage(const std::function<void(WatchCoverage&)>& change);
  WatchCoverage coverage();

  // Hits.

  void attach(HitReader reader);
  /// Reports the last of its hits. Its memory may go when this returns.
  void detach(const HitRing& ring);
  /// Reports the hits that have arrived, and returns once any other thread has reported its own.
  void poll();
  [[nodiscard]] Moment now();
  /// The launches up to `moment` are over: all, as after a fault, those of the context that has
  /// `ring`, or those on one of its streams.
  void note_finished(Moment moment, const HitRing* ring = nullptr,
                     std::optional<StreamHandle> stream = {});
  /// Brings the files in the folder up to date. With `extents`, it first asks the devices how far
  /// each uninitialized read went.
  void save(bool extents);

 private:
  struct Line {
    Launch launch;
    std::optional<StreamHandle> stream{};  ///< Nothing if it has launched on several.
  };
  /// A reported read, with the sightings that tell its extent.
  struct FirstRead {
    WatchedRead record;
    Fault fault{};
    const HitRing* ring = nullptr;
    std::vector<unsigned> slots{};
  };
  struct Sighted {
    Fault fault;
    const HitRing* ring = nullptr;
  };

  WatchedBlock record_of(TrackedBlock& block);
  void judge_new_hits(bool past_gaps = false);  // Under mutex_.
  std::vector<Sighted> take_faults(bool past_gaps = false);
  bool is_harmless(const Fault& fault, const Launch& launch, const KernelAccess& access);
  void report(const Sighted& sighted);
  void widen_reads(const HitReader& reader);

  SiteTable sites_;
  Findings findings_;
  const Locate locate_;
  const bool has_folder_;

  std::recursive_mutex reporting_;  // Before mutex_. A log sink may call CUDA, and so come back.
  std::map<const Site*, FirstRead> first_reads_;
  std::map<std::pair<const Site*, const Site*>, bool> is_scratch_;  // By allocation and launch.
  WatchFiles files_;
  std::optional<WatchCoverage> saved_;

  std::mutex mutex_;  // Guards the members below.
  Judge judge_;
  std::vector<HitReader> readers_;
  std::vector<Line> lines_{1};
  std::map<std::tuple<std::string, const Site*, const Site*, const Site*>, unsigned> line_numbers_;
  std::vector<Sighted> undecided_;
  std::vector<Sighted> unreported_;
  Moment now_ = 0;
  WatchCoverage coverage_;
};

}  // namespace strata::detail
