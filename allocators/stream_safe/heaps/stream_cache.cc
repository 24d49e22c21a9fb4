#include "allocators/stream_safe/heaps/stream_cache.h"

#include <utility>

namespace strata::detail {

StreamCache::StreamCache(const Timeline& stream, StreamHeap& heap, StreamFreeList* list, bool tight)
    : largest_binned_(tight ? 0 : tuning::kLargestBinned),
      timeline_(stream),
      heap_(heap),
      list_(list),
      tight_(tight) {
  set_chunk_bytes(0);
}

std::size_t StreamCache::block_bytes_for(std::size_t bytes) const {
  const unsigned shift = bytes <= largest_binned_ ? Scale::shift((bytes - 1) / kMinAlignment) : 0;
  return round_up(bytes, kMinAlignment << shift);
}

void* StreamCache::hand_out(Block* block, std::size_t bytes) {
  block->set(BlockState::kLive, bytes);
  table_.insert(block);
  return pointer_to(block->address);
}

void* StreamCache::cut(std::size_t bytes) {
  const std::size_t rounded = block_bytes_for(bytes);
  Block* free = free_.best_fit(rounded, tuning::kCacheSearchDepth);
  return free == nullptr ? nullptr : hand_out(blocks_.carve(free, rounded), bytes);
}

void* StreamCache::cut_aligned(Block* free, std::size_t bytes, std::size_t alignment) {
  const Range range{round_up(free->address, alignment), block_bytes_for(bytes)};
  return hand_out(blocks_.carve(free, range), bytes);
}

void* StreamCache::allocate(std::size_t bytes, std::size_t alignment) {
  if (void* pointer = try_allocate(bytes, this_thread())) {
    if (address_of(pointer) % alignment == 0) return pointer;
    put_back(take_back(address_of(pointer)).block, nullptr);
  }
  const std::size_t wanted = padded(block_bytes_for(bytes), alignment);
  const BiasedLock::Guard guard(lock_);
  Block* free = free_.best_fit(wanted, tuning::kCacheSearchDepth);
  if (free == nullptr && binned_bytes_ >= wanted) {
    evict_down_to(0);
    free = free_.best_fit(wanted, tuning::kCacheSearchDepth);
  }
  return free == nullptr ? nullptr : cut_aligned(free, bytes, alignment);
}

std::size_t StreamCache::chunk_bytes_for(std::size_t bytes, std::size_t alignment) {
  const std::size_t least = padded(block_bytes_for(bytes), alignment);
  const BiasedLock::Guard guard(lock_);
  const std::size_t wish =
      std::max({tuning::kSmallestChunk, chunk_bytes_ / 2, least * tuning::kBlocksPerChunk});
  const std::size_t largest = tight_ ? tuning::kLargestTightChunk : tuning::kLargestChunk;
  const std::size_t chunk = std::max(least, std::min(std::bit_ceil(wish), largest));
  return !needs_seats() || heap_.seats().allow(chunk_bytes_, chunk_bytes_ + chunk) ? chunk : 0;
}

void* StreamCache::allocate_from(Taken chunk, std::size_t bytes, std::size_t alignment) {
  const BiasedLock::Guard guard(lock_);
  Block* block = blocks_.add_free(blocks_.add_segment(chunk.range), free_, 0);
  STRATA_ASSERT(!chunks_.contains(block->address));
  chunks_[block->address] = {block, block->bytes};
  chunk_hull_.include(chunk.range);
  set_chunk_bytes(chunk_bytes_ + block->bytes);
  last_use_ = std::max(last_use_, chunk.epoch);
  return cut_aligned(block, bytes, alignment);
}

void StreamCache::put_back(Block* block, StreamFreeList* user) {
  const BiasedLock::Guard guard(lock_);
  if (user != nullptr) last_use_ = timeline_.now();
  coalesce(block);
}

void StreamCache::coalesce(Block* block) {
  Block* merged = blocks_.add_free(block, free_, 0);
  if (merged->fills_segment()) [[unlikely]] {
    keep_or_return(merged);
  }
}

// Bins take turns, so that a size which has gone out of use cannot clog the cache.
void StreamCache::evict_down_to(std::size_t bytes) {
  while (binned_bytes_ > bytes) {
    Block* block = pop(next_victim_);
    if (block == nullptr || ++evictions_ % tuning::kEvictionsPerTurn == 0) {
      next_victim_ = (next_victim_ + 1) % kBins;
    }
    if (block == nullptr) continue;
    table_.erase(table_.find(block->address));
    coalesce(block);
  }
}

// One spare chunk keeps a stream that hovers at a chunk's edge away from the heap's lock.
void StreamCache::keep_or_return(Block* chunk) {
  if (tight_) {
    return_chunk(chunk);
    return;
  }
  Block* other = std::exchange(spare_, chunk);
  if (other == nullptr || other == chunk || !other->is_free() || !other->fills_segment()) {
    return;
  }
  if (other->bytes > chunk->bytes) std::swap(other, spare_);
  return_chunk(other);
}

void StreamCache::return_chunk(Block* chunk) {
  const Address address = chunk->address;
  if (spare_ == chunk) spare_ = nullptr;
  chunks_.erase(address);
  set_chunk_bytes(chunk_bytes_ - chunk->bytes);
  free_.remove(chunk);
  blocks_.remove_segment(chunk);
  heap_.return_chunk(address, list_, last_use_);
}

void StreamCache::set_chunk_bytes(std::size_t bytes) {
  if (needs_seats()) heap_.seats().note_change(chunk_bytes_, bytes);
  chunk_bytes_ = bytes;
  bin_limit_ = std::max(tuning::kLeastBinLimit, bytes / tuning::kBinDivisor);
}

bool StreamCache::drain() {
  const BiasedLock::Guard guard(lock_);
  evict_down_to(0);
  if (spare_ != nullptr && spare_->is_free() && spare_->fills_segment()) return_chunk(spare_);
  return chunks_.empty();
}

std::size_t StreamCache::free_bytes() {
  const BiasedLock::Guard guard(lock_);
  return free_.bytes() + binned_bytes_;
}

void StreamCache::add_free_ranges(std::vector<Range>& ranges) {
  const BiasedLock::Guard guard(lock_);
  free_.for_each([&](const Block* block) { ranges.push_back(block->range()); });
}

Block* StreamCache::block_at(Address address) {
  if (Block* block = table_.find(address)) return block;
  const auto above = chunks_.upper_bound(address);
  if (above == chunks_.begin()) return nullptr;
  return BlockList::walk_to(std::prev(above)->second.first, address);
}

}  // namespace strata::detail
