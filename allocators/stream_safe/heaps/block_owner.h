// What the shared heap and the streams' caches have in common: the uncommon operations on a block
// that the user holds. Each takes the owner's lock.
#pragma once

#include <optional>
#include <vector>

#include "allocators/stream_safe/heaps/stream_free_list.h"

namespace strata::detail {

/// What a pool's freed memory is doing.
struct PoolUsage {
  std::size_t largest_free = 0;
  std::size_t waiting_on_streams = 0;
  std::size_t held_by_graphs = 0;
  std::size_t releasable = 0;  ///< Idle memory that a trim could return at once.
  // What serves no block, and cannot be released because live blocks lie beside it.
  std::size_t stranded_in_segments = 0;
  std::size_t stranded_in_handles = 0;
  std::size_t stranded_pages = 0;  ///< The part of the last that is whole pages.
};

class BlockOwner {
 public:
  /// A block that is no longer the user's, and not yet free.
  struct TakenBack {
    Block* block = nullptr;
    std::size_t requested = 0;
    bool was_marked = false;  ///< By mark_for_slow_free(), or as a stitched block.
  };

  BlockOwner() = default;
  BlockOwner(const BlockOwner&) = delete;
  BlockOwner& operator=(const BlockOwner&) = delete;
  virtual ~BlockOwner() = default;

  /// Throws Error, and changes nothing, unless a live block starts at `address`.
  TakenBack take_back(Address address);
  /// The same for a block that is not marked. For anything else, the result's block is null.
  TakenBack try_take_back(Address address, ThreadRecord& me);

  /// Frees a block that was taken back. `user` is the stream that may still be using it, or null.
  virtual void put_back(Block* block, StreamFreeList* user) = 0;

  /// The start and requested size of the live block that holds `address`.
  std::optional<Range> find(Address address);

  /// As find(), and keeps the block's free off the fast path.
  std::optional<Range> mark_for_slow_free(Address address);

  /// The requested bytes of all live blocks.
  std::size_t live_bytes();
  /// Their starts and requested sizes.
  void add_live_blocks(std::vector<Range>& blocks);

 protected:
  virtual BiasedLock& lock() = 0;
  // Called with the lock held.
  virtual Block* block_at(Address address) = 0;
  virtual BlockTable& table() = 0;

 private:
  TakenBack take_from_table(Block*& link);
  Block* live_block_at(Address address);
};

}  // namespace strata::detail
