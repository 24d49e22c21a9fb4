// Splitting and coalescing: the blocks of a heap in address order, and the pool of their records.
//
// Of two blocks that merge, and of the two halves of a split, the lower keeps its record. A
// segment's first record therefore lasts as long as the segment. The owner provides the lock.
#pragma once

#include <algorithm>
#include <vector>

#include "allocators/best_fit/free_list.h"

namespace strata::detail {

class Census;

class BlockList {
 public:
  BlockList() = default;
  BlockList(const BlockList&) = delete;
  BlockList& operator=(const BlockList&) = delete;

  /// Makes sure that the next two splits cannot throw. Call it before changing anything.
  void reserve() {
    if (unused_ == nullptr || unused_->next == nullptr) [[unlikely]] {
      add_records();
    }
  }

  /// One block that covers `range` and has no neighbours.
  Block* add_segment(Range range, Zone zone = Zone::kSmall);
  void remove_segment(Block* whole) {
    STRATA_ASSERT(whole->fills_segment() && !whole->is_free());
    recycle(whole);
  }

  /// Cuts `block`, which is on no free list, after `bytes`. Returns the upper part, in the same
  /// state.
  Block* split(Block* block, std::size_t bytes) {
    STRATA_ASSERT(!block->is_free() && bytes > 0 && bytes < block->bytes && unused_ != nullptr);
    Block* upper = unused_;
    unused_ = upper->next;
    // Copying the whole record would stall on the narrower stores that it has just had.
    upper->address = block->address + bytes;
    upper->bytes = block->bytes - bytes;
    upper->before = block;
    upper->after = block->after;
    upper->free_list = nullptr;
    upper->set_as(*block);
    upper->after->before = upper;
    block->after = upper;
    block->bytes = bytes;
    return upper;
  }

  /// Neither block is on a free list.
  void absorb_next(Block* block) {
    Block* upper = block->after;
    STRATA_ASSERT(!block->is_free() && !upper->is_free());
    STRATA_ASSERT(upper->address == block->range().end());
    block->bytes += upper->bytes;
    block->after = upper->after;
    block->after->before = block;
    recycle(upper);
  }

  /// Takes the first `bytes` of a free block. The rest stays where it was.
  Block* carve(Block* block, std::size_t bytes) {
    STRATA_ASSERT(block->is_free() && bytes <= block->bytes);
    reserve();
    FreeList& list = *block->free_list;
    list.remove(block);
    if (block->bytes != bytes) list.insert(split(block, bytes));
    return block;
  }

  /// Takes `range` out of the free block that holds it.
  Block* carve(Block* block, Range range);

  /// Takes `range` out of adjacent free blocks, at or after `first`. The result has the latest of
  /// their epochs.
  Block* carve_across(Block* first, Range range);

  /// Frees `block` onto `list`, merging it with its neighbours there. Returns the result.
  Block* add_free(Block* block, FreeList& list, std::uint64_t epoch) {
    if (Block* upper = block->after; merges(upper, list)) {
      epoch = std::max(epoch, upper->epoch());
      list.remove(upper);
      absorb_next(block);
    }
    if (Block* lower = block->before; merges(lower, list)) {
      epoch = std::max(epoch, lower->epoch());
      list.remove(lower);
      absorb_next(lower);
      block = lower;
    }
    block->set(BlockState::kFree, epoch);
    list.insert(block);
    return block;
  }

  /// The block at or after `first` that holds `address`, or else the edge of the segment.
  static Block* walk_to(Block* first, Address address) {
    while (first->state() != BlockState::kEdge && !first->range().contains(address))
      first = first->after;
    return first;
  }

  /// The blocks from `first` tile `segment`. Adds them to `census`.
  void check_segment(const Block* first, Range segment, Census& census) const;
  /// Every record is either unused or in `census`.
  void check_records(const Census& census) const;

 private:
  static bool merges(const Block* neighbour, const FreeList& list) {
    return neighbour->free_list == &list && neighbour->epoch() >= list.merge_from;
  }

  void recycle(Block* block) {
    block->bytes = 0;  // Tells BlockFinder that the record is out of use.
    block->next = unused_;
    unused_ = block;
  }

  void add_records();

  Block* unused_ = nullptr;
  std::vector<std::vector<Block>> records_;
  Block edge_;  // Its links are written freely and never read.
};

/// The bytes to look for so that `bytes` fit at `alignment` wherever the block starts.
constexpr std::size_t padded(std::size_t bytes, std::size_t alignment) {
  return round_up(bytes, kMinAlignment) + alignment - kMinAlignment;
}

}  // namespace strata::detail
