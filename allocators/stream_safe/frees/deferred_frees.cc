#include "allocators/stream_safe/frees/deferred_frees.h"

#include <algorithm>
#include <utility>

namespace strata::detail {

std::size_t DeferredFrees::Entry::bytes() const {
  std::size_t total = block != nullptr ? block->bytes : 0;
  for (const Block* each = followers; each != nullptr; each = each->next) total += each->bytes;
  return total;
}

// Moves from `entry`.
DeferredFrees::Queue& DeferredFrees::enqueue(Entry& entry) {
  const Wait& wait = entry.waits.back();
  auto known = queues_.find(wait.timeline.get());
  if (known == queues_.end()) {
    Queues fresh(1);
    fresh.front().timeline = wait.timeline;
    known = queues_.emplace(wait.timeline.get(), fresh.begin()).first;
    moving_.splice(moving_.end(), fresh);
  }
  Queue& queue = *known->second;
  note_arrival(known->second, entry.bytes());
  queue.newest = std::max(queue.newest, wait.epoch);
  queue.entries.push_back(std::move(entry));
  empty_.store(false, std::memory_order_relaxed);
  return queue;
}

void DeferredFrees::note_arrival(Queues::iterator queue, std::size_t bytes) {
  if (queue->parked) send_to_back(queue, false);
  queue->unfenced_bytes += std::max(bytes, tuning::kLeastDeferredWeight);
}

bool DeferredFrees::completes_batch(Queue& queue) {
  if (queue.unfenced_bytes < tuning::kDeferredBatchBytes) return false;
  queue.unfenced_bytes = 0;
  return true;
}

void DeferredFrees::send_to_back(Queues::iterator queue, bool parked) {
  Queues& to = parked ? parked_ : moving_;
  to.splice(to.end(), std::exchange(queue->parked, parked) ? parked_ : moving_, queue);
}

void DeferredFrees::add(Entry entry, bool fence_now) {
  if (fence_now || entry.waits.size() > 1) {
    for (const Wait& wait : entry.waits) wait.timeline->cover(wait.epoch);
  }
  Wait batch;
  {
    const BiasedLock::Guard guard(lock_);
    Queue& queue = enqueue(entry);
    if (!completes_batch(queue)) return;
    batch = {queue.timeline, queue.newest};
  }
  batch.timeline->cover(batch.epoch);
}

void DeferredFrees::add_behind(const std::shared_ptr<Timeline>& stream,
                               const std::shared_ptr<BlockOwner>& owner, Block* block,
                               ThreadRecord& me) {
  const Epoch epoch = stream->now();
  const auto can_lead = [&](const Entry& entry) {
    return entry.owner == owner && entry.home == nullptr && entry.waits.size() == 1 &&
           entry.waits.front().epoch == epoch;
  };
  bool follows = false;
  {
    const BiasedLock::Guard guard(lock_, me);
    const auto known = queues_.find(stream.get());
    follows = known != queues_.end() && can_lead(known->second->entries.back());
    if (follows) {
      block->next = std::exchange(known->second->entries.back().followers, block);
      note_arrival(known->second, block->bytes);
      if (!completes_batch(*known->second)) return;
    }
  }
  if (follows) {
    stream->cover(epoch);
  } else {
    add({.owner = owner, .block = block, .waits = {{stream, epoch}}}, false);
  }
}

// Returns whether the queue is left among the moving ones.
bool DeferredFrees::visit_next(Queues& from, std::vector<Entry>& finished) {
  Wait newest;
  {
    const BiasedLock::Guard guard(lock_);
    if (from.empty()) return false;
    Queue& queue = from.front();
    send_to_back(from.begin(), queue.parked);  // So that one whose poll throws is not always first.
    queue.unfenced_bytes = 0;
    newest = {queue.timeline, queue.newest};
  }
  newest.timeline->cover(newest.epoch);
  newest.timeline->poll();

  const BiasedLock::Guard guard(lock_);
  const auto known = queues_.find(newest.timeline.get());
  if (known == queues_.end()) return false;  // Another thread has emptied it.
  const Queues::iterator queue = known->second;
  for (auto& entries = queue->entries; !entries.empty() && entries.front().waits.back().over();
       entries.pop_front()) {
    finished.push_back(std::move(entries.front()));
  }
  if (queue->entries.empty()) {
    queues_.erase(known);
    (queue->parked ? parked_ : moving_).erase(queue);
    empty_.store(queues_.empty(), std::memory_order_relaxed);
    return false;
  }
  send_to_back(queue, !queue->timeline->has_pending_fence());
  return !queue->parked;
}

void DeferredFrees::visit(std::size_t most, std::vector<Entry>& finished) {
  std::size_t moving = 0;
  std::size_t parked = 0;
  {
    const BiasedLock::Guard guard(lock_);
    moving = moving_.size();
    parked = std::min(parked_.size(), most);
  }
  // A queue leaves the moving ones at most once for each entry, so only those that stay are
  // counted.
  for (std::size_t stayed = 0; moving > 0 && stayed < most; --moving) {
    if (visit_next(moving_, finished)) ++stayed;
  }
  for (; parked > 0; --parked) visit_next(parked_, finished);
  // Their other streams may have finished too. Finding that out only at the next miss would make
  // this one grow the heap.
  for (const Entry& entry : finished) {
    for (const Wait& wait : entry.waits) {
      if (!wait.over()) wait.timeline->poll();
    }
  }
}

// Each entry goes to the queue of its next wait, or back to its owner.
void DeferredFrees::settle(std::vector<Entry>& finished) {
  for (Entry& entry : finished) {
    std::erase_if(entry.waits, [](const Wait& wait) { return wait.over(); });
    if (!entry.waits.empty()) {
      const BiasedLock::Guard guard(lock_);
      enqueue(entry);
    } else if (entry.block != nullptr) {
      entry.owner->put_back(entry.block, entry.home.get());
      while (Block* follower = entry.followers) {
        entry.followers = follower->next;
        entry.owner->put_back(follower, nullptr);
      }
    }
  }
}

bool DeferredFrees::collect(std::size_t most) {
  if (empty()) return false;
  std::vector<Entry> finished;
  try {
    visit(most, finished);
  } catch (const Error&) {
    settle(finished);  // A failed poll must not lose the blocks already taken out.
    throw;
  }
  settle(finished);
  return !finished.empty();
}

void DeferredFrees::add_waits(std::vector<Wait>& waits) {
  const BiasedLock::Guard guard(lock_);
  for (const auto& [timeline, queue] : queues_) {
    waits.push_back({queue->timeline, queue->newest});
    for (const Entry& entry : queue->entries) {
      waits.insert(waits.end(), entry.waits.begin(), entry.waits.end() - 1);
    }
  }
}

void DeferredFrees::add_usage(PoolUsage& usage) {
  const auto is_graphs = [](const Wait& wait) {
    return wait.timeline->kind() == Timeline::Kind::kGraph && !wait.over();
  };
  const BiasedLock::Guard guard(lock_);
  for (const auto& [timeline, queue] : queues_) {
    for (const Entry& entry : queue->entries) {
      const bool graphs = std::any_of(entry.waits.begin(), entry.waits.end(), is_graphs);
      (graphs ? usage.held_by_graphs : usage.waiting_on_streams) += entry.bytes();
    }
  }
}

}  // namespace strata::detail
