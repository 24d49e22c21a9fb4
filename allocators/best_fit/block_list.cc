#include "allocators/best_fit/block_list.h"

namespace strata::detail {

Block* BlockList::add_segment(Range range, Zone zone) {
  reserve();
  Block* block = unused_;
  unused_ = block->next;
  *block = Block{};
  block->address = range.address;
  block->bytes = range.bytes;
  block->set(BlockState::kFree);
  block->set_zone(zone);
  block->before = &edge_;
  block->after = &edge_;
  return block;
}

Block* BlockList::carve(Block* block, Range range) {
  STRATA_ASSERT(block->is_free() && block->range().contains(range.address));
  STRATA_ASSERT(range.end() <= block->range().end());
  reserve();
  FreeList& list = *block->free_list;
  list.remove(block);
  if (block->address != range.address) {
    Block* lower = block;
    block = split(lower, range.address - lower->address);
    list.insert(lower);
  }
  if (block->bytes != range.bytes) list.insert(split(block, range.bytes));
  return block;
}

// Only the two end blocks are split, and what is cut off stays on its own list with its own epoch.
// A neighbour's wait is therefore never lost or widened.
Block* BlockList::carve_across(Block* first, Range range) {
  const auto carve_overlap = [&](Block* block) {
    return carve(block, overlap_of(block->range(), range));
  };
  Block* taken = carve_overlap(walk_to(first, range.address));
  std::uint64_t epoch = taken->epoch();
  while (taken->bytes < range.bytes) {
    epoch = std::max(epoch, carve_overlap(taken->after)->epoch());
    absorb_next(taken);
  }
  taken->set(BlockState::kFree, epoch);
  return taken;
}

void BlockList::add_records() {
  const std::size_t doublings = std::min(records_.size(), tuning::kRecordBatchDoublings);
  auto& batch = records_.emplace_back(tuning::kFirstRecordBatch << doublings);
  for (auto record = batch.rbegin(); record != batch.rend(); ++record) recycle(&*record);
}

}  // namespace strata::detail
