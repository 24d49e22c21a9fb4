// Finds a block by its address: a hash table chained through the blocks themselves.
#pragma once

#include <vector>

#include "allocators/best_fit/block.h"
#include "allocators/tuning.h"
#include "strata/types.h"

namespace strata::detail {

/// The heap that owns the blocks provides the lock.
class BlockTable {
 public:
  /// The link that points at the block starting at `address`. It holds null if there is none.
  Block*& find(Address address) {
    Block** link = &bucket(address);
    while (*link != nullptr && (*link)->address != address) link = &(*link)->link;
    return *link;
  }

  void insert(Block* block) noexcept {
    STRATA_ASSERT(!block->is_free() && find(block->address) == nullptr);
    chain(block);
    if (++count_ > capacity_) [[unlikely]] {
      grow();
    }
  }

  /// `link` comes from find(), and is not null.
  void erase(Block*& link) {
    STRATA_ASSERT(link != nullptr && count_ > 0);
    link = link->link;
    --count_;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Block* block : buckets_) {
      for (; block != nullptr; block = block->link) visit(*block);
    }
  }

  [[nodiscard]] std::size_t size() const { return count_; }

  /// Each block is in its address's bucket, and is the user's or binned.
  void check_invariants() const;

 private:
  static constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

  [[nodiscard]] std::size_t index_of(Address address) const {
    return (address / kMinAlignment * kGoldenRatio) >> shift_;
  }
  Block*& bucket(Address address) { return buckets_[index_of(address)]; }

  void chain(Block* block) {
    Block*& head = bucket(block->address);
    block->link = head;
    head = block;
  }

  [[gnu::noinline]] void grow() noexcept {
    capacity_ *= 2;
    std::vector<Block*> old;
    try {
      old.resize(buckets_.size() * 2);
    } catch (const std::bad_alloc&) {
      return;  // Longer chains still work.
    }
    old.swap(buckets_);
    --shift_;
    for (Block* block : old) {
      while (block != nullptr) {
        Block* rest = block->link;
        chain(block);
        block = rest;
      }
    }
  }

  std::vector<Block*> buckets_ = std::vector<Block*>(std::size_t{1} << tuning::kFirstTableBits);
  unsigned shift_ = 64 - tuning::kFirstTableBits;
  std::size_t count_ = 0;
  std::size_t capacity_ = buckets_.size() / tuning::kBucketsPerBlock;
};

}  // namespace strata::detail
