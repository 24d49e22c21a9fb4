#include "allocators/stream_safe/heaps/stream_heap.h"

#include <utility>

namespace strata::detail {

// A run may be several blocks on different lists. A block that goes in the middle of one splits it
// for as long as it lives, so every block goes at the start.
Run StreamHeap::run_around(Block* block, StreamFreeList* own) {
  const FreeList* mine = &list_of(own);
  const FreeList* shared = streams_overlap_ && block->free_list == mine ? mine : &heap_.idle();
  return Run::around(block, [&](const Block& other) {
    return other.free_list == mine || other.free_list == shared;
  });
}

// The run may really start lower, in what another stream has freed. Collecting seals that stream's
// blocks if they are not finished, so each is looked at only once.
bool StreamHeap::should_collect_first(const Block& block, Run run) {
  const Block& lower = *run.first->before;
  const FreeList* idle = &heap_.idle();
  if (block.free_list != idle || !lower.is_free() || lower.free_list == idle) return false;
  const auto& list = static_cast<const StreamFreeList&>(*lower.free_list);
  return lower.epoch() >= list.merge_from && list.watched &&
         list.timeline->kind() == Timeline::Kind::kStream;
}

void* StreamHeap::allocate_in_run(Block* block, std::size_t bytes, StreamFreeList* own) {
  const Run run = run_around(block, own);
  if (should_collect_first(*block, run)) return nullptr;
  const Need need{bytes, kMinAlignment, own};
  return pointer_to(hand_out(need, heap_.take(run, placement_of(need))).range.address);
}

// An attempt reads all the free blocks, so after a vain one the list has to change first.
bool StreamHeap::may_stitch_own(std::size_t bytes, const StreamFreeList* own) const {
  if (own == nullptr || bytes < tuning::kLeastOwnStitch) return false;
  const std::size_t held = own->bytes();
  const std::size_t change =
      std::max(held, own->unstitchable_bytes) - std::min(held, own->unstitchable_bytes);
  return std::min(held, change) >= bytes / tuning::kOwnStitchShareDivisor &&
         backing().grows_in_place();
}

Taken StreamHeap::hand_out(const Need& need, Block* block) {
  if (block == nullptr) return {};
  pace_.note_served(list_of(need.own));
  const Taken taken{block->range(), block->epoch()};
  if (need.cache != nullptr) {
    block->set(BlockState::kChunk);
    chunks_[block->address] = {block, need.cache};
  } else {
    const bool is_slow =
        block->state() == BlockState::kLiveSlowFree || block->zone() == Zone::kApart;
    block->set(is_slow ? BlockState::kLiveSlowFree : BlockState::kLive, need.bytes);
    heap_.table().insert(block);
  }
  return taken;
}

void StreamHeap::note_free(StreamFreeList* own, const Block& merged) {
  if (own != nullptr) collector_.watch(*own);
  if (pace_.is_shared()) pace_.note_free(own, merged, heap_.peak_taken_bytes());
}

void StreamHeap::put_back(Block* block, StreamFreeList* user) {
  LastUse last_use;  // Before the guard, so that the one it is swapped for goes after the lock.
  const BiasedLock::Guard guard(lock());
  STRATA_ASSERT(block->state() == BlockState::kDeferred);
  const Epoch epoch = now(user);
  if (user != nullptr && !backing().surely_holds(block->address))
    last_use = {user->timeline, epoch};
  // Other blocks can have this memory only once it is idle.
  if (user != nullptr && block->zone() == Zone::kApart) user->timeline->want_fence();
  const std::vector<Block*> pieces = heap_.unstitch(block, last_use);
  if (pieces.empty()) add_free(block, user, epoch);
  for (Block* piece : pieces) add_free(piece, user, epoch);
}

// The cache calls this, so the reference to it that goes here is not the last.
void StreamHeap::return_chunk(Address chunk, StreamFreeList* own, Epoch last_use) {
  const BiasedLock::Guard guard(lock());
  STRATA_ASSERT(chunks_.contains(chunk));
  Block* block = chunks_.extract(chunk).mapped().block;
  if (own == nullptr || last_use <= own->timeline->finished()) {
    heap_.put_back(block, heap_.idle(), 0);
  } else {
    add_free(block, own, last_use);
  }
}

std::shared_ptr<BlockOwner> StreamHeap::owner_of(Address address) {
  if (!backing().may_hold(address)) return nullptr;
  const BiasedLock::Guard guard(lock());
  if (const auto above = chunks_.upper_bound(address); above != chunks_.begin()) {
    const Chunk& chunk = std::prev(above)->second;
    if (chunk.block->range().contains(address)) return chunk.cache;
  }
  if (!backing().holds(address)) return nullptr;
  return {std::shared_ptr<void>(), this};
}

bool StreamHeap::holds(Address address) {
  if (!backing().may_hold(address)) return false;
  if (backing().surely_holds(address)) return true;
  const BiasedLock::Guard guard(lock());
  return backing().holds(address);
}

void StreamHeap::add_list(StreamFreeList& list) {
  const BiasedLock::Guard guard(lock());
  collector_.add(list);
}

bool StreamHeap::try_empty(StreamFreeList& list) {
  BiasedLock::Guard guard(lock());
  collector_.collect(guard, list);
  return Collector::can_remove(list);
}

bool StreamHeap::can_remove(const StreamFreeList& list) {
  const BiasedLock::Guard guard(lock());
  return Collector::can_remove(list);
}

void StreamHeap::remove_list(StreamFreeList& list) {
  const BiasedLock::Guard guard(lock());
  collector_.remove(list);
  pace_.forget(list);
}

void StreamHeap::note_fence(StreamFreeList& list) {
  const BiasedLock::Guard guard(lock());
  collector_.watch(list);
}

void StreamHeap::collect_all() {
  BiasedLock::Guard guard(lock());
  collector_.collect_all(guard);
}

void StreamHeap::add_waits(std::vector<Wait>& waits) {
  const BiasedLock::Guard guard(lock());
  collector_.add_waits(waits);
}

std::size_t StreamHeap::shrink(Shrinkage shrinkage) {
  if (shrinkage.bytes == SIZE_MAX) {
    const BiasedLock::Guard guard(lock());
    streams_overlap_ = false;
    peak_needed_ = 0;
  }
  return heap_.shrink(shrinkage);
}

void StreamHeap::release_surplus(std::size_t coming, std::size_t free_bytes) {
  std::size_t surplus = 0;
  {
    const BiasedLock::Guard guard(lock());
    surplus = heap_.surplus_bytes(coming, free_bytes);
  }
  if (surplus > 0) heap_.shrink({.bytes = surplus, .is_surplus = true});
}

std::size_t StreamHeap::give_way(std::size_t bytes) {
  {
    const BiasedLock::Guard guard(lock());
    const std::size_t idle = heap_.idle().bytes();
    bytes = std::min(bytes, idle - std::min(idle, backing().slack_above(heap_.peak_taken_bytes())));
  }
  return bytes > 0 ? heap_.shrink({.bytes = bytes, .is_surplus = true}) : 0;
}

bool StreamHeap::can_grow_for_chunk() {
  const BiasedLock::Guard guard(lock());
  return heap_.can_grow_for_chunk();
}

void StreamHeap::add_held_ranges(std::vector<HeldRange>& ranges) {
  const BiasedLock::Guard guard(lock());
  backing().add_held_ranges(ranges);
}

void StreamHeap::add_free_ranges(std::vector<Range>& ranges) {
  const BiasedLock::Guard guard(lock());
  const auto add = [&](const Block* block) { ranges.push_back(block->range()); };
  heap_.idle().for_each(add);
  collector_.for_each([&](const StreamFreeList& list) { list.for_each(add); });
}

bool StreamHeap::has_releasable_run() {
  const BiasedLock::Guard guard(lock());
  bool found = false;
  const auto look_from = [&](const Block* first) {
    if (found || first->before->is_free()) return;
    Block run = *first;
    for (; run.after->is_free(); run.after = run.after->after) run.bytes += run.after->bytes;
    found = backing().releasable_part(run) > 0;
  };
  heap_.idle().for_each(look_from);
  collector_.for_each([&](const StreamFreeList& list) { list.for_each(look_from); });
  return found;
}

void StreamHeap::add_usage(PoolUsage& usage) {
  const BiasedLock::Guard guard(lock());
  const auto measure = [&](const Block* block) {
    usage.largest_free = std::max(usage.largest_free, block->bytes);
  };
  std::size_t& stranded =
      backing().grows_in_place() ? usage.stranded_in_handles : usage.stranded_in_segments;
  stranded += backing().lent_bytes();
  heap_.idle().for_each([&](const Block* block) {
    measure(block);
    const std::size_t releasable = backing().releasable_part(*block);
    usage.releasable += releasable;
    stranded += block->bytes - releasable;
    usage.stranded_pages += backing().stranded_pages(*block);
  });
  collector_.for_each([&](const StreamFreeList& list) {
    if (list.timeline->kind() == Timeline::Kind::kGraph) {
      usage.held_by_graphs += list.bytes();
    } else {
      usage.waiting_on_streams += list.bytes();
      list.for_each(measure);
    }
  });
}

}  // namespace strata::detail
