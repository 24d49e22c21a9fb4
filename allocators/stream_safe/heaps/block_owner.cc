#include "allocators/stream_safe/heaps/block_owner.h"

namespace strata::detail {

BlockOwner::TakenBack BlockOwner::take_back(Address address) {
  const BiasedLock::Guard guard(lock());
  Block*& link = table().find(address);
  if (link == nullptr || !link->is_users()) fail_bad_free(address, block_at(address));
  return take_from_table(link);
}

BlockOwner::TakenBack BlockOwner::try_take_back(Address address, ThreadRecord& me) {
  const BiasedLock::Guard guard(lock(), me);
  Block*& link = table().find(address);
  if (link == nullptr || link->state() != BlockState::kLive) return {};
  return take_from_table(link);
}

BlockOwner::TakenBack BlockOwner::take_from_table(Block*& link) {
  Block* block = link;
  const TakenBack taken{block, block->requested(), block->state() == BlockState::kLiveSlowFree};
  table().erase(link);
  block->set(BlockState::kDeferred);
  return taken;
}

Block* BlockOwner::live_block_at(Address address) {
  Block* block = block_at(address);
  const bool live = block != nullptr && block->is_users() &&
                    Range{block->address, block->requested()}.contains(address);
  return live ? block : nullptr;
}

std::optional<Range> BlockOwner::find(Address address) {
  const BiasedLock::Guard guard(lock());
  const Block* block = live_block_at(address);
  if (block == nullptr) return std::nullopt;
  return Range{block->address, block->requested()};
}

std::optional<Range> BlockOwner::mark_for_slow_free(Address address) {
  const BiasedLock::Guard guard(lock());
  Block* block = live_block_at(address);
  if (block == nullptr) return std::nullopt;
  block->set(BlockState::kLiveSlowFree, block->requested());
  return Range{block->address, block->requested()};
}

std::size_t BlockOwner::live_bytes() {
  const BiasedLock::Guard guard(lock());
  std::size_t total = 0;
  table().for_each([&](const Block& block) { total += block.is_users() ? block.requested() : 0; });
  return total;
}

void BlockOwner::add_live_blocks(std::vector<Range>& blocks) {
  const BiasedLock::Guard guard(lock());
  table().for_each([&](const Block& block) {
    if (block.is_users()) blocks.push_back({block.address, block.requested()});
  });
}

}  // namespace strata::detail
