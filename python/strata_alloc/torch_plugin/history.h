// What PyTorch's memory tools see: the events of _record_memory_history() and of trace trackers,
// and the stacks of live tensors. Thread-safe.
//
// A free is noted before it happens and an allocation after, so no address has two tensors at once.
// The heap's own segments are found by comparing them with those that were last seen.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>
#include <unordered_map>

#include "heap.h"

namespace strata::pytorch {

using Context = std::shared_ptr<c10::GatheredContext>;
using caching::RecordContext;
using caching::TraceEntry;

/// What each of a thread's events is labelled with.
struct Labels {
  std::vector<std::string> compile_contexts;
  std::string user_metadata;
};
Labels& labels_of_this_thread();

/// The newest entries, up to a limit.
template <typename Entry>
class Latest {
 public:
  void set_limit(std::size_t limit) {
    limit_ = std::max<std::size_t>(limit, 1);
    while (entries_.size() > limit_) entries_.pop_front();
  }
  void add(Entry entry) {
    if (entries_.size() == limit_) entries_.pop_front();
    entries_.push_back(std::move(entry));
  }
  void clear() { entries_.clear(); }

  /// With their times in microseconds since 1970.
  std::vector<Entry> entries(c10::ApproximateClockToUnixTimeConverter& clock) const {
    std::vector<Entry> copy(entries_.begin(), entries_.end());
    if (copy.empty()) return copy;
    const auto to_nanoseconds = clock.makeConverter();
    for (Entry& entry : copy) entry.time_.t_ = to_nanoseconds(entry.time_.approx_t_) / 1000;
    return copy;
  }

 private:
  std::deque<Entry> entries_;
  std::size_t limit_ = 1;
};
c10::ApproximateClockToUnixTimeConverter& history_clock();

class History {
 public:
  struct Settings {
    bool enabled = false;
    caching::CreateContextFn gather = nullptr;
    std::size_t most_entries = 1;
    RecordContext when = RecordContext::NEVER;
    bool clears = false;
    std::set<TraceEntry::Action> skipped{};
  };

  /// False while no place has a history, a tracker or a stack to forget.
  static bool any_is_active() { return active_count.load(std::memory_order_relaxed) != 0; }

  explicit History(Place place) : place_(place) {}

  void configure(Settings settings);
  void add_tracker(caching::AllocatorTraceTracker tracker);
  [[nodiscard]] bool is_enabled() const { return enabled_; }

  /// This thread's stack, if stacks are kept at that level. It may take Python's lock.
  [[nodiscard]] Context gather(RecordContext level) const;

  void note_allocation(const TensorInfo& tensor, const Context& context);
  void note_free(const TensorInfo& tensor);
  void note_pool_segment(const TensorSegment& segment, bool is_added);
  /// Notes how the heap's segments have changed.
  void look_at_segments(const Context& context);
  void note(TraceEntry::Action action, std::size_t address, std::size_t bytes, void* stream,
            MempoolId_t pool, Context context);

  Context context_of(const void* tensor);
  Context context_of_segment(std::uintptr_t address);
  std::vector<TraceEntry> entries();

 private:
  using Lock = std::lock_guard<std::recursive_mutex>;
  void note_segment(const TensorSegment& segment, bool is_added, const Context& context);
  [[nodiscard]] bool has_seen(const TensorInfo& tensor) const;
  void update_activity();

  static inline std::atomic<int> active_count{0};

  const Place place_;
  std::atomic<bool> enabled_{false};
  std::atomic<RecordContext> when_{RecordContext::NEVER};
  std::atomic<caching::CreateContextFn> gather_{nullptr};

  std::recursive_mutex mutex_;  // A tracker may ask for a snapshot.
  bool active_ = false;
  std::set<TraceEntry::Action> skipped_;
  Latest<TraceEntry> entries_;
  std::vector<caching::AllocatorTraceTracker> trackers_;
  std::unordered_map<const void*, Context> tensor_contexts_;
  std::map<std::uintptr_t, Context> segment_contexts_;
  std::vector<TensorSegment> seen_segments_;  // The heap's own, by address.
  std::size_t seen_reserved_ = 0;
};

History& history_of(Place place);

/// The segments of one private pool or, for {0, 0}, of the whole place, with the tensors in them.
std::vector<caching::SegmentInfo> describe_segments(Place place, MempoolId_t pool);

}  // namespace strata::pytorch
