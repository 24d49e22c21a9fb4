// A pool's streams, by id, and the sweep that reclaims those which have gone.
//
// Nothing says that a raw stream was destroyed. Instead, a state that nobody holds gives back its
// memory as its fences complete, and is dropped once it is empty. Thread-safe.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "allocators/stream_safe/streams/stream_state.h"

namespace strata::detail {

class StreamTable {
 public:
  StreamTable(StreamSafe& pool, StreamHeap& heap, std::shared_ptr<Context> context, bool tight)
      : pool_(pool), heap_(heap), context_(std::move(context)), tight_(tight) {}

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }

  /// `handle` is only remembered, for latest_timeline_of().
  StreamHold for_stream(std::uint64_t stream_id, StreamHandle handle);
  /// A state that no id leads to: a graph's, or a twin.
  StreamHold add_unnamed(const std::shared_ptr<Timeline>& timeline);

  /// A capturing stream has no id to ask for, so its earlier self is found by handle. May be null.
  std::shared_ptr<Timeline> latest_timeline_of(StreamHandle handle);

  /// Tries to drop the next `most` states.
  void sweep(std::size_t most = tuning::kStreamsPerSweep);
  /// Drains the caches of the next few states, held or not.
  void drain_some();

  std::vector<std::shared_ptr<StreamState>> all();

  /// The indexes match the entries, and no held state has been dropped.
  void check_invariants();

 private:
  /// It outlasts its state while other blocks wait for the timeline, because the stream's next call
  /// has to find that to fence it.
  struct Entry {
    std::uint64_t stream_id = 0;
    StreamHandle handle = nullptr;  // Null for an unnamed one.
    std::weak_ptr<Timeline> timeline;
    std::shared_ptr<StreamState> state{};
    std::weak_ptr<StreamState> hold{};
  };

  void sweep_for_new_state();
  StreamHold hold(Entry& entry);
  void add_state(Entry& entry, const std::shared_ptr<Timeline>& timeline);
  void learn_from_reuse_of(StreamHandle handle);
  [[nodiscard]] bool is_latest_of_its_handle(const Entry& entry) const;
  [[nodiscard]] bool is_needed(const Entry& entry) const;
  void forget(const Entry& entry);
  bool give_back_memory(StreamState& state);
  void try_drop(Entry& entry, const StreamState& state);

  StreamSafe& pool_;
  StreamHeap& heap_;
  const std::shared_ptr<Context> context_;
  const bool tight_;
  Mutex mutex_;
  std::deque<std::shared_ptr<Entry>> entries_;  // In the order that they are next swept.
  std::unordered_map<std::uint64_t, Entry*> by_id_;
  std::unordered_map<StreamHandle, Entry*> by_handle_;
  std::size_t next_to_drain_ = 0;
  std::int64_t frees_while_new_ = tuning::kLeastFreesWhileNew;
};

}  // namespace strata::detail
