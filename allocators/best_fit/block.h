// The host-side record of one stretch of memory. Nothing is ever stored in the memory itself.
#pragma once

#include <cstdint>

#include "base/assert.h"
#include "base/bytes.h"
#include "base/thread_record.h"

namespace strata::detail {

class FreeList;

enum class BlockState : std::uint8_t {
  kEdge,          ///< The sentinel beyond both ends of every segment.
  kFree,          ///< On a free list.
  kLive,          ///< The user's.
  kLiveSlowFree,  ///< The user's, with recorded uses or a stitch that its free must look up.
  kBinned,        ///< Freed, and waiting whole in a stream's cache.
  kDeferred,      ///< Freed, and waiting for other streams or a graph.
  kChunk,         ///< Given to a stream's cache, which cuts it up.
  kStitched,      ///< Its pages are in use at a stitch's address.
  kSetAside,      ///< Kept for a thread that is calling the source with no lock held.
  kHole,          ///< Addresses with no pages behind them.
};

/// A heap keeps small blocks, which may outlive their neighbours, apart from large ones. Blocks of
/// different zones are never adjacent. Each Backing says what its zones mean. Only a heap of pages
/// has the third, for blocks that share no handle with another.
enum class Zone : std::uint8_t { kSmall, kLarge, kApart };

struct alignas(kCacheLine) Block {
  Address address = 0;
  std::size_t bytes = 0;  ///< A multiple of kMinAlignment.

  /// Neighbours by address. They tile the segment.
  Block* before = nullptr;
  Block* after = nullptr;

  /// In a free block's size class, in a bin, in a run of deferred frees or among the unused
  /// records.
  Block* next = nullptr;
  union {
    Block** listed_at = nullptr;  ///< For a free block: the head or the `next` that points here.
    Block* link;                  ///< Otherwise: chains a BlockTable's bucket.
  };

  FreeList* free_list = nullptr;  ///< Null unless the block is free.

  [[nodiscard]] BlockState state() const { return static_cast<BlockState>(tag_ & kStateMask); }
  /// For a block that is the user's.
  [[nodiscard]] std::size_t requested() const { return tag_ >> kStateBits; }
  /// For a free block: the epoch in which its stream last used it.
  [[nodiscard]] std::uint64_t epoch() const { return tag_ >> kStateBits; }
  void set(BlockState state, std::uint64_t requested_or_epoch = 0) {
    tag_ =
        requested_or_epoch << kStateBits | (tag_ & kZoneMask) | static_cast<std::uint64_t>(state);
  }

  /// Takes on the state, the zone and all else that is not a field above.
  void set_as(const Block& other) { tag_ = other.tag_; }

  [[nodiscard]] Zone zone() const { return static_cast<Zone>((tag_ & kZoneMask) >> kZoneShift); }
  /// For a block that is on no free list.
  void set_zone(Zone zone) {
    tag_ = (tag_ & ~kZoneMask) | static_cast<std::uint64_t>(zone) << kZoneShift;
  }
  /// The mark lasts until the block is next used.
  void mark_aged() { tag_ |= kAged; }
  [[nodiscard]] bool is_aged() const { return (tag_ & kAged) != 0; }

  [[nodiscard]] Range range() const { return {address, bytes}; }
  [[nodiscard]] bool is_users() const {
    return state() == BlockState::kLive || state() == BlockState::kLiveSlowFree;
  }
  [[nodiscard]] bool is_free() const { return free_list != nullptr; }
  [[nodiscard]] bool fills_segment() const {
    return before->state() == BlockState::kEdge && after->state() == BlockState::kEdge;
  }

 private:
  static constexpr unsigned kStateBits = 8;  // The state, the zone and a flag.
  static constexpr std::uint64_t kStateMask = 0x0F;
  static constexpr unsigned kZoneShift = 4;
  static constexpr std::uint64_t kZoneMask = 0x30;
  static constexpr std::uint64_t kAged = 0x40;
  std::uint64_t tag_ = 0;
};

static_assert(sizeof(Block) == kCacheLine);

}  // namespace strata::detail
