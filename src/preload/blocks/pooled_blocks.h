// The live blocks that the intercepts have handed out, as the program knows them.
//
// A program that also links libstrata may free one unseen, so an entry can be stale. Only the heap
// can say for certain what is live. Thread-safe, and no call leaves this class under its lock.
#pragma once

#include <vector>

#include "allocators/biased_lock.h"
#include "platform/per_process.h"
#include "preload/blocks/block_index.h"
#include "tally/tally.h"

namespace strata::detail::preload {

struct PooledBlock {
  Range range;  ///< Empty for none.
  CallKind kind = CallKind::kDevice;
  int device = 0;  ///< Only that of a stream-ordered block is known.

  explicit operator bool() const { return !range.empty(); }
};

class PooledBlocks {
 public:
  static constexpr int kMostDevices = 256;

  /// Returns the stale block that it replaces, if any. If it cannot be added, it goes unchecked,
  /// and is returned itself.
  PooledBlock add(const PooledBlock& block, ThreadRecord& me = this_thread()) noexcept {
    if (block.range.address % BlockIndex::kGranule != 0) return block;
    const auto tag =
        static_cast<std::uint16_t>(static_cast<int>(block.kind) * kMostDevices + block.device);
    try {
      const BiasedLock::Guard guard(lock_, me);
      return block_of(index_.insert(BlockIndex::Entry::of(block.range, tag)));
    } catch (const std::bad_alloc&) {
      return block;
    }
  }

  /// Call it before the block goes back to the heap, which may give the address out again.
  PooledBlock remove(Address start, ThreadRecord& me = this_thread()) {
    const BiasedLock::Guard guard(lock_, me);
    return block_of(index_.erase(start));
  }

  PooledBlock around(Address address) {
    const BiasedLock::Guard guard(lock_);
    return block_of(index_.around(address));
  }

  std::vector<PooledBlock> all() {
    std::vector<PooledBlock> blocks;
    const BiasedLock::Guard guard(lock_);
    for (const BlockIndex::Entry entry : index_.all()) blocks.push_back(block_of(entry));
    return blocks;
  }

  /// False means that no block, live or freed, has had `address`. It takes no lock.
  [[nodiscard]] bool may_have_held(Address address) const { return index_.may_have_held(address); }

 private:
  static PooledBlock block_of(BlockIndex::Entry entry) {
    return {entry.range(), static_cast<CallKind>(entry.tag() / kMostDevices),
            entry.tag() % kMostDevices};
  }

  BiasedLock lock_;
  BlockIndex index_;
};

inline PooledBlocks& pooled_blocks() { return per_process<PooledBlocks>(); }

}  // namespace strata::detail::preload
