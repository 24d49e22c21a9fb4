// One best-fit heap for all the streams of a pool.
//
// A freed block lies on its stream's free list, stamped with an epoch. That stream may take it at
// once. Another gets it after the epoch finishes and the block is collected to the idle list, or by
// waiting for the epoch on the GPU. BestFit's lock protects the heap and all its lists.
//
// All that a stream touches is lost to the others until the GPU catches up. So once streams are
// seen to overlap there, each makes the most of its own list before it touches anything else.
// Otherwise they would spread over each other's leavings, and need more than a pool for each would.
//
// This class has the hits and the frees. HeapSearch has the misses.
#pragma once

#include <map>

#include "allocators/stream_safe/fence_pacing.h"
#include "allocators/stream_safe/heaps/block_owner.h"
#include "allocators/stream_safe/heaps/cache_seats.h"
#include "allocators/stream_safe/heaps/collector.h"

namespace strata::detail {

/// What a miss asks of a heap.
struct Need {
  std::size_t bytes = 0;
  std::size_t alignment = kMinAlignment;
  StreamFreeList* own = nullptr;
  /// If set, the block becomes a chunk of this cache's rather than the user's.
  std::shared_ptr<BlockOwner> cache{};
  bool last_resort = false;  ///< See Placement, for this and the next.
  Apart apart = Apart::kNothing;
};

struct Taken {
  Range range;
  Epoch epoch = 0;  ///< The caller's epoch in which the memory may still be in use.
  explicit operator bool() const { return !range.empty(); }
};

struct HeapPolicy {
  bool tight = false;
  /// What new segments are expected to have. Padding a request for it could cost a whole granule.
  std::size_t segment_alignment = kMinAlignment;
};

class StreamHeap final : public BlockOwner {
 public:
  StreamHeap(std::unique_ptr<Backing> backing, HeapPolicy policy)
      : policy_(policy), pace_(policy.tight), heap_(std::move(backing)) {}

  /// The fast paths. They return null and 0 for whatever they cannot do at once.
  void* try_allocate(std::size_t bytes, StreamFreeList* own, ThreadRecord& me) {
    const std::size_t rounded = round_up(bytes, kMinAlignment);
    const BiasedLock::Guard guard(heap_.lock(), me);
    check_now_and_then();
    Block* block = heap_.find(rounded, list_of(own), streams_overlap_);
    if (block == nullptr || prefers_own(*block, rounded, own)) return nullptr;
    if (block->before->is_free()) return allocate_in_run(block, bytes, own);
    pace_.note_served(list_of(own));
    heap_.take(block, rounded)->set(BlockState::kLive, bytes);
    heap_.table().insert(block);
    return pointer_to(block->address);
  }

  std::size_t try_free(Address address, StreamFreeList* own, ThreadRecord& me) {
    const BiasedLock::Guard guard(heap_.lock(), me);
    check_now_and_then();
    Block*& link = heap_.table().find(address);
    Block* block = link;
    if (block == nullptr || block->state() != BlockState::kLive) return 0;
    const std::size_t requested = block->requested();
    heap_.table().erase(link);
    add_free(block, own, now(own));
    return requested;
  }

  void put_back(Block* block, StreamFreeList* user) override;
  void return_chunk(Address chunk, StreamFreeList* own, Epoch last_use);

  /// Whoever has the block at `address`: a chunk's cache, this heap, or nobody.
  std::shared_ptr<BlockOwner> owner_of(Address address);
  bool holds(Address address);

  // The streams' lists.
  void add_list(StreamFreeList& list);
  /// Collects the list, and returns whether it can now be removed. If nobody frees to it, that
  /// stays true.
  bool try_empty(StreamFreeList& list);
  bool can_remove(const StreamFreeList& list);
  void remove_list(StreamFreeList& list);
  /// Tells the heap that a stream which it could not fence now has a fence.
  void note_fence(StreamFreeList& list);
  void collect_all();
  void add_waits(std::vector<Wait>& waits);

  /// Returns idle memory to the source.
  std::size_t shrink(Shrinkage shrinkage);
  /// Releases idle segments: see BestFit::surplus_bytes().
  void release_surplus(std::size_t coming, std::size_t free_bytes);
  /// Releases about `bytes` of idle segments for another pool, but not those that this one has had
  /// to add again.
  std::size_t give_way(std::size_t bytes);
  bool can_grow_for_chunk();
  CacheSeats& seats() { return seats_; }
  void share_with(int peer) { heap_.share_with(peer); }
  void add_usage(PoolUsage& usage);
  void add_held_ranges(std::vector<HeldRange>& ranges);
  void add_free_ranges(std::vector<Range>& ranges);
  /// Whether some memory could be released once every stream has finished.
  bool has_releasable_run();
  [[nodiscard]] const Backing& backing() const { return heap_.backing(); }

  /// BestFit's, the Collector's, and that the chunks match the states.
  Census check_invariants();

 private:
  friend class HeapSearch;

  struct Chunk {
    Block* block;
    std::shared_ptr<BlockOwner> cache;
  };

  FreeList& list_of(StreamFreeList* own) { return own != nullptr ? *own : heap_.idle(); }
  static Epoch now(const StreamFreeList* own) { return own != nullptr ? own->timeline->now() : 0; }

  /// Whether a stitch of the caller's own pages might spare this idle block.
  [[nodiscard]] bool prefers_own(const Block& block, std::size_t bytes,
                                 const StreamFreeList* own) const {
    return streams_overlap_ && block.free_list != own && may_stitch_own(bytes, own);
  }
  [[nodiscard]] bool may_stitch_own(std::size_t bytes, const StreamFreeList* own) const;

  void add_free(Block* block, StreamFreeList* own, Epoch epoch) {
    const Block* merged = heap_.put_back(block, list_of(own), epoch);
    if (pace_.is_shared() || (own != nullptr && !own->watched)) note_free(own, *merged);
  }
  void note_free(StreamFreeList* own, const Block& merged);

  void* allocate_in_run(Block* block, std::size_t bytes, StreamFreeList* own);
  Run run_around(Block* block, StreamFreeList* own);
  bool should_collect_first(const Block& block, Run run);
  Placement placement_of(const Need& need) {
    return {round_up(need.bytes, kMinAlignment),
            need.alignment,
            list_of(need.own),
            need.cache != nullptr,
            need.last_resort,
            need.bytes,
            need.apart};
  }
  /// `block` has been taken from the heap, or is null.
  Taken hand_out(const Need& need, Block* block);
  /// The peak use, once `bytes` more are taken.
  [[nodiscard]] std::size_t peak_with(std::size_t bytes) const {
    return std::max(heap_.peak_taken_bytes(), heap_.taken_bytes() + bytes);
  }

  std::size_t check_locked(Census& census) const;
  void check_now_and_then() {
    periodic_check_.tick([this] {
      Census census;
      return check_locked(census);
    });
  }

  BiasedLock& lock() override { return heap_.lock(); }
  Block* block_at(Address address) override { return heap_.block_at(address); }
  BlockTable& table() override { return heap_.table(); }

  const HeapPolicy policy_;
  SharingPace pace_;
  /// Much of the heap has lately been out of a stream's reach, in others' unfinished work.
  bool streams_overlap_ = false;
  /// The most that has been taken or out of the caller's reach at a miss, since the last full trim.
  std::size_t peak_needed_ = 0;
  BestFit heap_;
  Collector collector_{heap_};
  std::map<Address, Chunk> chunks_;
  CacheSeats seats_;
  [[no_unique_address]] PeriodicCheck periodic_check_;
};

}  // namespace strata::detail
