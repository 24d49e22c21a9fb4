// What is true of each stream-safe structure whenever its lock is free.
#include "allocators/stream_safe/pool.h"

namespace strata::detail {

void Timeline::check_invariants() {
  const BiasedLock::Guard guard(lock_);
  Epoch latest = 0;
  for (const Fence& fence : fences_) {
    STRATA_INVARIANT(fence.epoch == 0 || fence.event != nullptr);
    latest = std::max(latest, fence.epoch);
  }
  STRATA_INVARIANT(latest == fenced());
  const Epoch known = std::max(fenced(), finished());
  STRATA_INVARIANT(kind_ == Kind::kStream ? known < now() : latest == 0);
  STRATA_INVARIANT(captures_ >= 0 && registrations_ >= 0);
}

std::size_t Collector::check_invariants(const Census& census) const {
  std::size_t total = heap_.idle().bytes();
  for (const Lists* lists : {&streams_, &graphs_, &unwatched_}) {
    for (const StreamFreeList* list : *lists) {
      list->check_invariants();
      STRATA_INVARIANT(*list->position == list && list->watched == (lists != &unwatched_));
      STRATA_INVARIANT(list->bytes() == census.bytes_on(*list));
      STRATA_INVARIANT(list->empty() || list->watched || list->awaits_fence);
      const Epoch now = list->timeline->now();
      list->for_each([&](const Block* block) { STRATA_INVARIANT(block->epoch() <= now); });
      total += list->bytes();
    }
  }
  STRATA_INVARIANT(total == census.bytes(BlockState::kFree));
  return streams_.size() + graphs_.size() + unwatched_.size();
}

// Returns a measure of the work that it was.
std::size_t StreamHeap::check_locked(Census& census) const {
  census = heap_.check_invariants();
  const std::size_t lists = 1 + collector_.check_invariants(census);
  STRATA_INVARIANT(chunks_.size() == census.blocks(BlockState::kChunk));
  for (const auto& [address, chunk] : chunks_) {
    STRATA_INVARIANT(chunk.block->address == address && chunk.cache != nullptr);
    STRATA_INVARIANT(chunk.block->state() == BlockState::kChunk);
  }
  return census.blocks() + lists * tuning::kStepsPerListCheck;
}

Census StreamHeap::check_invariants() {
  const BiasedLock::Guard guard(lock());
  Census census;
  check_locked(census);
  return census;
}

Census StreamCache::check_locked() const {
  Census census;
  for (const auto& [address, chunk] : chunks_) {
    const Range range{address, chunk.bytes};
    STRATA_INVARIANT(chunk_hull_.contains(range.address) && chunk_hull_.contains(range.end() - 1));
    blocks_.check_segment(chunk.first, range, census);
  }
  STRATA_INVARIANT(census.bytes() == chunk_bytes_);
  blocks_.check_records(census);
  free_.check_invariants();
  STRATA_INVARIANT(free_.bytes() == census.bytes(BlockState::kFree));
  table_.check_invariants();
  STRATA_INVARIANT(table_.size() == census.findable_blocks());

  std::size_t binned = 0;
  for (unsigned bin = 0; bin < kBins; ++bin) {
    for (const Block* block = bins_[bin]; block != nullptr; block = block->next) {
      STRATA_INVARIANT(block->state() == BlockState::kBinned && bin_of(block->bytes) == bin);
      STRATA_INVARIANT((binned += block->bytes) <= binned_bytes_);
    }
  }
  STRATA_INVARIANT(binned == binned_bytes_ && binned == census.bytes(BlockState::kBinned));
  STRATA_INVARIANT(last_use_ <= timeline_.now());
  STRATA_INVARIANT(spare_ == nullptr || chunks_.contains(spare_->address));
  return census;
}

Census StreamCache::check_invariants() {
  const BiasedLock::Guard guard(lock_);
  return check_locked();
}

std::size_t DeferredFrees::check_invariants() {
  const BiasedLock::Guard guard(lock_);
  STRATA_INVARIANT(queues_.size() == moving_.size() + parked_.size());
  STRATA_INVARIANT(queues_.empty() == empty());
  std::size_t blocks = 0;
  for (const Queues* queues : {&moving_, &parked_}) {
    for (const Queue& queue : *queues) {
      const auto indexed = queues_.find(queue.timeline.get());
      STRATA_INVARIANT(indexed != queues_.end() && &*indexed->second == &queue);
      STRATA_INVARIANT(queue.parked == (queues == &parked_) && !queue.entries.empty());
      for (const Entry& entry : queue.entries) {
        STRATA_INVARIANT(entry.waits.back().timeline == queue.timeline);
        STRATA_INVARIANT(entry.waits.back().epoch <= queue.newest);
        if (entry.block == nullptr) continue;
        STRATA_INVARIANT(entry.owner != nullptr && entry.block->state() == BlockState::kDeferred);
        ++blocks;
        for (const Block* each = entry.followers; each != nullptr; each = each->next, ++blocks) {
          STRATA_INVARIANT(each->state() == BlockState::kDeferred);
        }
      }
    }
  }
  return blocks;
}

void StreamTable::check_invariants() {
  const std::lock_guard lock(mutex_);
  std::size_t streams = 0;
  std::size_t latest = 0;
  for (const auto& entry : entries_) {
    STRATA_INVARIANT(entry->state != nullptr || entry->hold.expired());
    if (entry->handle == nullptr) continue;
    const auto indexed = by_id_.find(entry->stream_id);
    STRATA_INVARIANT(indexed != by_id_.end() && indexed->second == entry.get());
    ++streams;
    if (is_latest_of_its_handle(*entry)) ++latest;
  }
  STRATA_INVARIANT(streams == by_id_.size() && latest == by_handle_.size());
}

void Pool::check_invariants() {
  const Census of_heap = parts_.heap.check_invariants();
  STRATA_INVARIANT(of_heap.blocks(BlockState::kSetAside) == 0);
  std::size_t chunks_in_caches = 0;
  std::size_t deferred = of_heap.blocks(BlockState::kDeferred);
  const auto check_cache = [&](StreamCache& cache) {
    const Census census = cache.check_invariants();
    chunks_in_caches += census.bytes();
    deferred += census.blocks(BlockState::kDeferred);
  };
  check_cache(*parts_.idle_cache);
  if (parts_.streams != nullptr) parts_.streams->check_invariants();
  for (const auto& stream : parts_.all_streams()) {
    check_cache(stream->cache);
    stream->timeline()->check_invariants();
  }
  STRATA_INVARIANT(of_heap.bytes(BlockState::kChunk) == chunks_in_caches);
  STRATA_INVARIANT(deferred == parts_.deferred.check_invariants());
}

}  // namespace strata::detail
