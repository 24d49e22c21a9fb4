// A pool's lanes, by stream id, and the reclaiming of those whose streams have gone.
//
// Nothing says that a raw stream was destroyed. Instead, a lane that nobody holds gives back its
// memory as its fences complete, and is dropped once it is empty. Its mutex comes before the
// caches' and the heap's locks.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "allocators/lane.h"

namespace strata::detail {

class LaneTable {
 public:
  LaneTable(StreamSafe& pool, HeapPair& heaps, bool tight)
      : pool_(pool), heaps_(heaps), tight_(tight) {}

  /// `handle` is only remembered, for latest_timeline_of().
  std::shared_ptr<Lane> for_stream(std::uint64_t stream_id, StreamHandle handle,
                                   const std::shared_ptr<Context>& context);
  std::shared_ptr<Lane> add_graph_lane(const std::shared_ptr<Timeline>& graph);

  /// A capturing stream has no id to ask for, so its earlier self is found by handle. May be null.
  std::shared_ptr<Timeline> latest_timeline_of(StreamHandle handle);

  /// Tries to drop a few lanes, or all that can be.
  void sweep(bool all);

  std::vector<std::shared_ptr<Lane>> all();

 private:
  struct Entry {
    std::shared_ptr<Lane> lane;
    std::uint64_t stream_id = 0;
    StreamHandle handle = nullptr;  // Null for a graph's lane.
  };

  std::shared_ptr<Lane> add(const std::shared_ptr<Timeline>& timeline, std::uint64_t stream_id,
                            StreamHandle handle);
  void sweep_locked(std::size_t visits);
  [[nodiscard]] bool is_latest_of_its_handle(const Entry& entry) const;
  [[nodiscard]] bool may_call_again(const Entry& entry) const;
  bool try_drop(const Entry& entry);

  StreamSafe& pool_;
  HeapPair& heaps_;
  const bool tight_;
  std::mutex mutex_;
  std::deque<Entry> entries_;  // In the order that they are next swept.
  std::unordered_map<std::uint64_t, Lane*> by_id_;
  std::unordered_map<StreamHandle, Lane*> by_handle_;
  std::int64_t frees_while_new_ = Lane::kLeastFreesWhileNew;
};

}  // namespace strata::detail
