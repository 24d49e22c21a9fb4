#include "allocators/stream_safe/streams/stream_table.h"

#include <algorithm>
#include <utility>

namespace strata::detail {

StreamHold StreamTable::for_stream(std::uint64_t stream_id, StreamHandle handle) {
  {
    const std::lock_guard lock(mutex_);
    const auto known = by_id_.find(stream_id);
    if (known != by_id_.end() && known->second->state != nullptr) return hold(*known->second);
  }
  sweep_for_new_state();

  std::shared_ptr<Timeline> timeline;  // If this throws, it goes after the lock.
  const std::lock_guard lock(mutex_);
  if (!by_id_.contains(stream_id)) {
    learn_from_reuse_of(handle);
    Entry* fresh = entries_.emplace_back(new Entry{stream_id, handle, {}}).get();
    by_id_[stream_id] = fresh;
    by_handle_[handle] = fresh;
  }
  Entry& entry = *by_id_.at(stream_id);
  if (entry.state == nullptr) {
    timeline = entry.timeline.lock();
    if (timeline == nullptr)
      timeline = std::make_shared<Timeline>(Timeline::Kind::kStream, context_);
    add_state(entry, timeline);
  }
  return hold(entry);
}

StreamHold StreamTable::add_unnamed(const std::shared_ptr<Timeline>& timeline) {
  sweep_for_new_state();
  const std::lock_guard lock(mutex_);
  Entry& entry = *entries_.emplace_back(std::make_shared<Entry>());
  add_state(entry, timeline);
  return hold(entry);
}

void StreamTable::sweep_for_new_state() {
  try {
    sweep();
  } catch (const Error&) {
    // A failed device must not stop frees. The next allocation that polls reports it.
  }
}

// Holds have a count of their own, so that the entry can tell when the last has gone.
StreamHold StreamTable::hold(Entry& entry) {
  StreamHold held = entry.hold.lock();
  if (held == nullptr) {
    held = {std::make_shared<std::shared_ptr<StreamState>>(entry.state), entry.state.get()};
    entry.hold = held;
  }
  return held;
}

void StreamTable::add_state(Entry& entry, const std::shared_ptr<Timeline>& timeline) {
  entry.state = std::make_shared<StreamState>(pool_, heap_, timeline, tight_, frees_while_new_);
  entry.timeline = timeline;
  heap_.add_list(entry.state->free_list);
}

// A handle that comes back shows how long its last stream lived. If that one went with frees
// unfenced, new streams are fenced for longer than that.
void StreamTable::learn_from_reuse_of(StreamHandle handle) {
  const auto last = by_handle_.find(handle);
  const StreamState* state = last != by_handle_.end() ? last->second->state.get() : nullptr;
  if (state == nullptr || !state->pace.has_unfenced_frees()) return;
  frees_while_new_ =
      std::clamp(2 * state->pace.frees(), frees_while_new_, tuning::kMostFreesWhileNew);
}

std::shared_ptr<Timeline> StreamTable::latest_timeline_of(StreamHandle handle) {
  if (is_default_stream(handle)) return nullptr;  // That handle means a stream for each thread.
  const std::lock_guard lock(mutex_);
  const auto known = by_handle_.find(handle);
  return known == by_handle_.end() ? nullptr : known->second->timeline.lock();
}

void StreamTable::sweep(std::size_t most) {
  std::vector<std::pair<std::shared_ptr<Entry>, std::shared_ptr<StreamState>>> candidates;
  {
    const std::lock_guard lock(mutex_);
    for (most = std::min(most, entries_.size()); most > 0; --most, entries_.pop_front()) {
      const std::shared_ptr<Entry>& entry = entries_.front();
      if (!is_needed(*entry)) {
        forget(*entry);
        continue;
      }
      // A dead graph's state is held by its live blocks, but has no more use for its other memory.
      const StreamState* state = entry->state.get();
      if (state != nullptr &&
          (state->captures() ? !state->timeline()->is_live_graph() : entry->hold.expired())) {
        candidates.emplace_back(entry, entry->state);
      }
      entries_.push_back(entry);
    }
  }
  for (const auto& [entry, state] : candidates) {
    if (give_back_memory(*state)) try_drop(*entry, *state);
  }
}

void StreamTable::drain_some() {
  std::vector<std::shared_ptr<StreamState>> states;
  {
    const std::lock_guard lock(mutex_);
    for (std::size_t left = std::min(tuning::kStreamsPerMiss, entries_.size()); left > 0; --left) {
      const Entry& entry = *entries_[next_to_drain_++ % entries_.size()];
      if (entry.state != nullptr) states.push_back(entry.state);
    }
  }
  for (const auto& state : states) state->cache.drain();
}

bool StreamTable::is_latest_of_its_handle(const Entry& entry) const {
  const auto latest = by_handle_.find(entry.handle);
  return latest != by_handle_.end() && latest->second == &entry;
}

// A stream is surely gone once its handle has come back with another id. A default stream's handle
// is shared, so that proves nothing.
bool StreamTable::is_needed(const Entry& entry) const {
  if (entry.state != nullptr) return true;
  if (entry.handle == nullptr || entry.timeline.expired()) return false;
  return is_default_stream(entry.handle) || is_latest_of_its_handle(entry);
}

void StreamTable::forget(const Entry& entry) {
  if (entry.handle == nullptr) return;
  by_id_.erase(entry.stream_id);
  if (is_latest_of_its_handle(entry)) by_handle_.erase(entry.handle);
}

// Returns whether that was all of it.
bool StreamTable::give_back_memory(StreamState& state) {
  return state.cache.drain() && heap_.try_empty(state.free_list);
}

// The stream may have called since it was emptied. With the mutex held and no hold, it cannot
// again.
void StreamTable::try_drop(Entry& entry, const StreamState& state) {
  const std::lock_guard lock(mutex_);
  if (entry.state.get() != &state || !entry.hold.expired()) return;
  StreamState& unheld = *entry.state;
  if (!unheld.cache.drain() || !heap_.can_remove(unheld.free_list)) return;
  heap_.remove_list(unheld.free_list);
  entry.state = nullptr;  // The caller has another pointer, which goes after the lock.
}

std::vector<std::shared_ptr<StreamState>> StreamTable::all() {
  std::vector<std::shared_ptr<StreamState>> states;
  const std::lock_guard lock(mutex_);
  states.reserve(entries_.size());
  for (const auto& entry : entries_) {
    if (entry->state != nullptr) states.push_back(entry->state);
  }
  return states;
}

}  // namespace strata::detail
