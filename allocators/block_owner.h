// What the shared heap and the streams' caches have in common: the uncommon operations on a block
// that the user holds. Each takes the owner's lock.
#pragma once

#include <memory>
#include <optional>

#include "allocators/block_table.h"
#include "allocators/shelf.h"
#include "base/biased_lock.h"
#include "platform/timeline.h"

namespace strata::detail {

/// The free blocks that one stream may still be using, and that only it may take at once. The
/// shared heap's lock guards it.
struct StreamShelf : Shelf {
  explicit StreamShelf(std::shared_ptr<Timeline> stream) : timeline(std::move(stream)) {}

  const std::shared_ptr<Timeline> timeline;
  std::size_t unfenced_bytes = 0;  ///< Freed in unfenced_epoch.
  Epoch unfenced_epoch = 0;
  std::size_t unstitchable_bytes = 0;  ///< What it held at the last vain try to stitch it.
  bool listed = false;                 ///< Other streams look here for finished blocks.
  /// They gave up for want of a fence. Read without the lock.
  std::atomic<bool> unlisted_with_blocks{false};
};

/// What a pool's freed memory is doing.
struct PoolUsage {
  std::size_t largest_free = 0;
  std::size_t waiting_on_streams = 0;
  std::size_t held_by_graphs = 0;
  std::size_t releasable = 0;  ///< Idle memory that a trim could return at once.
};

class BlockOwner {
 public:
  /// A block that is no longer the user's, and not yet free.
  struct Retired {
    Block* block = nullptr;
    std::size_t requested = 0;
    bool tracked = false;
  };

  BlockOwner() = default;
  BlockOwner(const BlockOwner&) = delete;
  BlockOwner& operator=(const BlockOwner&) = delete;
  virtual ~BlockOwner() = default;

  /// Throws Error, and changes nothing, unless a live block starts at `address`.
  Retired retire(Address address);

  /// Frees a retired block. `pending` is the stream that may still be using it, or null.
  virtual void release(Block* block, StreamShelf* pending) = 0;

  /// The start and requested size of the live block that holds `address`.
  std::optional<Range> find(Address address);

  /// As find(), and diverts the block's free from the fast path.
  std::optional<Range> track(Address address);

  /// The requested bytes of all live blocks.
  std::size_t live_bytes();

 protected:
  // Called with the lock held.
  virtual Block* block_at(Address address) = 0;
  virtual BlockTable& table() = 0;

  BiasedLock lock_;

 private:
  Block* live_block_at(Address address);
};

}  // namespace strata::detail
