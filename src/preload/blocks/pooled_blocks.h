// The live blocks that the intercepts have handed out, as the program knows them.
//
// A program that also links libstrata may free one unseen, so an entry can be stale. Only the heap
// can say for certain what is live. Thread-safe, and no call leaves this class under its lock.
#pragma once

#include <optional>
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

  /// A block that cannot be added only goes unchecked. Returns whether it was added.
  bool add(const PooledBlock& block, ThreadRecord& me = this_thread()) noexcept {
    if (!BlockIndex::can_hold(block.range.address)) return false;
    try {
      const BiasedLock::Guard guard(lock_, me);
      index_.insert(block.range.address, pack(block));
      mark_pages(block.range);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  /// Call it before the block goes back to the heap, which may give the address out again.
  PooledBlock remove(Address start, ThreadRecord& me = this_thread()) {
    if (!may_have_held(start)) return {};
    const BiasedLock::Guard guard(lock_, me);
    return unpack(index_.erase(start));
  }

  PooledBlock around(Address address) {
    if (!may_have_held(address)) return {};
    const PooledBlock block = at_or_below(address);
    return block.range.contains(address) ? block : PooledBlock{};
  }

  std::vector<PooledBlock> all() {
    std::vector<PooledBlock> blocks;
    for (Address top = UINTPTR_MAX; const PooledBlock block = at_or_below(top);) {
      blocks.push_back(block);
      top = block.range.address - 1;
    }
    return blocks;
  }

  /// False means that no block, live or freed, has had `address`.
  [[nodiscard]] bool may_have_held(Address address) const {
    const Address page = address >> kPageBits;
    return (pages_[page / 64 % kPageWords].load(std::memory_order_relaxed) >> page % 64 & 1U) != 0;
  }

 private:
  static constexpr int kPageBits = 21;
  static constexpr std::size_t kPageWords = 16384;  // Addresses 2 TiB apart share a bit.

  static std::uint64_t pack(const PooledBlock& block) {
    return block.range.bytes << 16U | static_cast<unsigned>(block.kind) << 8U |
           static_cast<unsigned>(block.device);
  }
  static PooledBlock unpack(BlockIndex::Entry entry) {
    return {{entry.start, entry.value >> 16U},
            static_cast<CallKind>(entry.value >> 8U & 0xFFU),
            static_cast<int>(entry.value & 0xFFU)};
  }

  PooledBlock at_or_below(Address address) {
    const BiasedLock::Guard guard(lock_);
    return unpack(index_.at_or_below(address));
  }

  /// It marks the byte after the block too, where an overrun would start.
  void mark_pages(Range range) {
    const Address first = range.address >> kPageBits;
    const Address last = range.end() >> kPageBits;
    for (Address word = first / 64; word <= last / 64; ++word) {
      std::uint64_t bits = ~std::uint64_t{0};
      if (word == first / 64) bits <<= first % 64;
      if (word == last / 64) bits &= ~std::uint64_t{0} >> (63 - last % 64);
      std::atomic<std::uint64_t>& marks = pages_[word % kPageWords];
      const std::uint64_t before = marks.load(std::memory_order_relaxed);
      if ((before & bits) != bits) marks.store(before | bits, std::memory_order_relaxed);
    }
  }

  BiasedLock lock_;
  BlockIndex index_;
  std::array<std::atomic<std::uint64_t>, kPageWords> pages_{};  // Written under the lock.
};

inline PooledBlocks& pooled_blocks() { return per_process<PooledBlocks>(); }

}  // namespace strata::detail::preload
