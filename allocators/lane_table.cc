#include "allocators/lane_table.h"

#include <algorithm>
#include <utility>

namespace strata::detail {
namespace {

// More than one for each new lane, so the sweep outruns a program that keeps making streams.
constexpr std::size_t kLanesPerSweep = 4;
constexpr std::int64_t kMostFreesWhileNew = 8192;
constexpr long kShelvesPerLane = 2;

}  // namespace

std::shared_ptr<Lane> LaneTable::for_stream(std::uint64_t stream_id, StreamHandle handle,
                                            const std::shared_ptr<Context>& context) {
  const std::lock_guard lock(mutex_);
  if (const auto known = by_id_.find(stream_id); known != by_id_.end()) {
    return known->second->shared_from_this();
  }
  auto lane = add(std::make_shared<Timeline>(Timeline::Kind::kStream, context), stream_id, handle);
  // A handle that comes back shows how long its last stream lived. If that one went with frees
  // unfenced, new streams are fenced for longer than that.
  if (const auto last = by_handle_.find(handle);
      last != by_handle_.end() && last->second->may_strand()) {
    frees_while_new_ =
        std::clamp(2 * last->second->raw_frees(), frees_while_new_, kMostFreesWhileNew);
  }
  lane->frees_while_new = frees_while_new_;
  by_id_[stream_id] = lane.get();
  by_handle_[handle] = lane.get();
  return lane;
}

std::shared_ptr<Lane> LaneTable::add_graph_lane(const std::shared_ptr<Timeline>& graph) {
  const std::lock_guard lock(mutex_);
  return add(graph, 0, nullptr);
}

std::shared_ptr<Lane> LaneTable::add(const std::shared_ptr<Timeline>& timeline,
                                     std::uint64_t stream_id, StreamHandle handle) {
  try {
    sweep_locked(kLanesPerSweep);
  } catch (const Error&) {
    // A failed device must not stop frees. The next allocation that polls reports it.
  }
  auto lane = std::make_shared<Lane>(pool_, heaps_, timeline, tight_);
  entries_.push_back({lane, stream_id, handle});
  heaps_.main.add_shelf(lane->shelf);
  heaps_.chunks.add_shelf(lane->chunk_shelf);
  return lane;
}

std::shared_ptr<Timeline> LaneTable::latest_timeline_of(StreamHandle handle) {
  if (is_default_stream(handle)) return nullptr;  // That handle means a stream for each thread.
  const std::lock_guard lock(mutex_);
  const auto known = by_handle_.find(handle);
  return known == by_handle_.end() ? nullptr : known->second->shelf.timeline;
}

void LaneTable::sweep(bool all) {
  const std::lock_guard lock(mutex_);
  sweep_locked(all ? entries_.size() : kLanesPerSweep);
}

void LaneTable::sweep_locked(std::size_t visits) {
  for (visits = std::min(visits, entries_.size()); visits > 0; --visits) {
    if (!try_drop(entries_.front())) entries_.push_back(entries_.front());
    entries_.pop_front();
  }
}

bool LaneTable::is_latest_of_its_handle(const Entry& entry) const {
  const auto latest = by_handle_.find(entry.handle);
  return latest != by_handle_.end() && latest->second == entry.lane.get();
}

// A stream is surely gone once its handle has come back with another id. A default stream's handle
// is shared, so that proves nothing.
bool LaneTable::may_call_again(const Entry& entry) const {
  if (entry.handle == nullptr) return false;
  return is_default_stream(entry.handle) || is_latest_of_its_handle(entry);
}

// A lane's references are the table's, its chunks', and those of whoever is using it. New ones come
// only from this table, under the mutex, or from an existing one.
bool LaneTable::try_drop(const Entry& entry) {
  Lane& lane = *entry.lane;
  const Timeline& timeline = lane.timeline();
  if (lane.captures() && timeline.finished() < timeline.now()) return false;
  const bool in_use = entry.lane.use_count() > 1 + lane.cache.references();
  if (in_use && !lane.captures()) return false;
  if (!lane.cache.drain() || entry.lane.use_count() > 1) return false;
  // Blocks that wait for this timeline need the stream's next call, if any, to find it.
  if (lane.shelf.timeline.use_count() > kShelvesPerLane && may_call_again(entry)) return false;
  if (!heaps_.main.try_empty(lane.shelf) || !heaps_.chunks.try_empty(lane.chunk_shelf))
    return false;
  heaps_.main.remove_shelf(lane.shelf);
  heaps_.chunks.remove_shelf(lane.chunk_shelf);
  if (entry.handle != nullptr) {
    by_id_.erase(entry.stream_id);
    if (is_latest_of_its_handle(entry)) by_handle_.erase(entry.handle);
  }
  return true;
}

std::vector<std::shared_ptr<Lane>> LaneTable::all() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Lane>> lanes;
  lanes.reserve(entries_.size());
  for (const Entry& entry : entries_) lanes.push_back(entry.lane);
  return lanes;
}

}  // namespace strata::detail
