// Follows every block of one allocator, for the checks, the trace and the sites in an out-of-memory
// error. The facade has one only if the options ask for any of these. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>

#include "checks/block_registry.h"
#include "checks/poison_trail.h"
#include "checks/trace_writer.h"
#include "checks/verifier.h"
#include "sites/site_file.h"
#include "strata/allocator.h"

namespace strata::detail {

class Watch;

class Inspector {
 public:
  /// Waits for every device. It returns false if an open capture rules that out.
  using Synchronize = std::function<bool()>;

  /// How to ask a pool for a block.
  struct Layout {
    std::size_t bytes = 0;
    std::size_t alignment = 0;
    std::size_t front_bytes = 0;  ///< Before the user's pointer.
    bool guarded = false;         ///< From the pool with guard pages.
    bool must_fail = false;       ///< This is the allocation that --fail_allocation names.
  };

  /// `watch` may be null. Otherwise `sites` are its own.
  Inspector(const Options& options, SiteTable& sites, Watch* watch, Synchronize synchronize);

  // A block's life.

  /// Throws Error if the trace cannot be created.
  Layout lay_out(const TrackedBlock& wanted, const Attributes& attributes);
  void admit(TrackedBlock block, StreamHandle stream);
  void admit_part(TrackedBlock part, StreamHandle stream);
  void list_site(const Site& site, const std::string& place, std::size_t bytes, bool chosen);
  /// Traces the failure, and returns more lines for its out-of-memory report.
  std::string explain_failure(const TrackedBlock& wanted, StreamHandle stream);
  /// False unless a live block holds `address`.
  bool record_stream(Address address, StreamHandle stream);
  /// As Pool::deallocate().
  void deallocate(Address address, const Caller& caller);
  /// For a block that the driver owns, or that went with its context. Others are ignored.
  void forget(Address address, StreamHandle stream);
  /// Reports a free that is being refused, and returns the message for its error.
  std::string refuse_free(Address address);
  /// Reports a copy or a fill that is being refused, since `access` is not inside a live block.
  void refuse_access(Range access);

  // Tags.

  std::size_t live_bytes_of(const Tag& tag);
  /// Paints the blocks as if they were new, and gives each to `fill`. None is freed meanwhile.
  void renew_blocks_of(const TagHeap& heap, const std::function<void(const TrackedBlock&)>& fill);
  /// After a sleep or a wake.
  void trace_move(const TagHeap& heap) { trace_.add_move(heap); }

  // All of them at once.

  std::optional<BlockInfo> find(Address address);
  /// Takes the red zones and the quarantine out of the figures.
  void correct(Place place, Stats& stats);
  void reset_peak(Place place);

  /// Waits for the devices and checks every block. Returns the number of findings so far.
  std::uint64_t verify();
  /// Gives the quarantine's memory back.
  void release_quarantine(Place place, Waiting waiting);

  /// Waits for the devices, and so notices a kernel's fault. Returns the serial up to which all
  /// work is known to have finished.
  std::uint64_t synchronize();
  /// Reports a kernel's fault, once. Any other error gets a warning that the checks are incomplete.
  void on_device_error(const Error& error);
  /// Null unless a hunt is looking for the launch that reads its poison.
  [[nodiscard]] PoisonTrail* poison_trail() const { return poison_trail_.get(); }

  /// Exit has begun, and CUDA is still there.
  void begin_exit();
  /// No more frees will come.
  void report_leaks();

 private:
  /// CPU memory has a verifier of its own, so that freeing it makes no CUDA call.
  Verifier& verifier_for(Place place) { return place.kind == Place::Kind::kCpu ? cpu_ : cuda_; }
  std::optional<TrackedBlock> remove(Address address, StreamHandle stream, const Site* freed_at);
  std::vector<TrackedBlock> live_blocks(const std::function<bool(const TrackedBlock&)>& wanted);
  [[nodiscard]] bool annotates(const TrackedBlock& block) const;
  void forget_dead_contexts();
  void paint_as_new(const TrackedBlock& block, StreamHandle stream) const;
  std::string list_guarded_blocks();
  std::string list_sleeping_tags();

  const CheckPlan plan_;
  const bool has_checks_;
  const std::uint64_t fail_allocation_;
  SiteTable& sites_;
  const Synchronize synchronize_;
  Watch* const watch_;
  std::optional<Findings> own_findings_;
  Findings& findings_;  // The watch's, if there is one.
  Verifier cpu_;
  Verifier cuda_;
  TraceWriter trace_;
  std::optional<SiteFile> site_file_;
  std::unique_ptr<PoisonTrail> poison_trail_;
  std::atomic<std::uint64_t> requests_{0};
  std::atomic<bool> device_failed_{false};
  std::atomic<bool> warned_{false};

  std::recursive_mutex mutex_;  // Guards the members below, and keeps the trace in their order.
  BlockRegistry blocks_;
  bool exiting_ = false;
};

}  // namespace strata::detail
