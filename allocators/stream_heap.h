// One heap for all the streams of a device.
//
// A freed block lies on its stream's shelf, stamped with an epoch. That stream may take it at once.
// Another gets it after the epoch finishes and the block moves to the idle shelf, or by waiting for
// the epoch on the GPU. One lock guards the heap and all its shelves.
//
// All that a stream touches is lost to the others until the GPU catches up. So once streams are
// seen to overlap there, each makes the most of its own shelf before it touches anything else.
// Otherwise they would spread over each other's leavings, and need more than a pool for each would.
#pragma once

#include <deque>
#include <map>
#include <unordered_set>

#include "allocators/best_fit.h"
#include "allocators/block_owner.h"

namespace strata::detail {

class StreamHeap final : public BlockOwner {
 public:
  struct Policy {
    bool tight = false;
    /// An idle segment above this size is kept whole, rather than cut for a request of under a
    /// quarter of its size, so that it can still be released.
    std::size_t guard_segments_above = SIZE_MAX;
    /// What new segments are expected to have. Padding a request for it could cost a whole granule.
    std::size_t segment_alignment = kMinAlignment;
  };

  struct Need {
    std::size_t bytes = 0;
    std::size_t alignment = kMinAlignment;
    StreamShelf* own = nullptr;
    /// If set, the block becomes a chunk of this owner's rather than the user's.
    std::shared_ptr<BlockOwner> borrower;
  };

  struct Taken {
    Range range;
    Epoch epoch = 0;  ///< The taker's epoch in which the memory may still be in use.
    explicit operator bool() const { return !range.empty(); }
  };

  StreamHeap(std::unique_ptr<Backing> backing, Policy policy);

  /// The fast paths. They return null and 0 for whatever they cannot do at once.
  void* try_allocate(std::size_t bytes, StreamShelf& own, ThreadRecord& me) {
    const std::size_t rounded = round_up(bytes, kMinAlignment);
    const BiasedLock::Guard guard(lock_, me);
    Block* block = heap_.best_fit(rounded, own, streams_overlap());
    if (block == nullptr || guarded(*block, rounded) || prefers_own(*block, rounded, own))
      return nullptr;
    if (block->before->shelf != nullptr) return allocate_in_gap(block, bytes, own);
    note_taker(own);
    heap_.take(block, rounded)->set(BlockState::kLive, bytes);
    heap_.table().insert(block);
    return pointer_to(block->address);
  }

  std::size_t try_free(Address address, StreamShelf& own, ThreadRecord& me) {
    const BiasedLock::Guard guard(lock_, me);
    Block*& link = heap_.table().find(address);
    Block* block = link;
    if (block == nullptr || block->state() != BlockState::kLive) return 0;
    const std::size_t requested = block->requested();
    heap_.table().erase(link);
    put_back(block, own, own.timeline->now());
    return requested;
  }

  enum class Search : std::uint8_t {
    kBeforeCollecting,  ///< Gives up where collecting or make_do() would find a better place.
    kNormal,
    kAnywhere,  ///< With no bound on the search and no guard on segments.
  };

  /// From the taker's own and the idle blocks, joining neighbours if it must.
  Taken take(const Need& need, Search search);

  /// From other streams' blocks too, making `stream` wait on the GPU for their fences. With
  /// `whole_device` it waits for all the context's work instead, which needs no fences but
  /// invalidates any open capture.
  Taken borrow(const Need& need, StreamHandle stream, bool whole_device);

  /// From scattered own and idle pages. `target` is for Stitching::kToSave.
  Taken stitch(const Need& need, Stitching which, std::size_t target = 0);

  /// Whether much of the heap has lately been out of a stream's reach, in others' unfinished work.
  [[nodiscard]] bool streams_overlap() const { return overlap_.load(std::memory_order_relaxed); }
  /// Joins or stitches the taker's own blocks, without disturbing another stream's.
  Taken make_do(const Need& need);

  /// `growth.bytes` and `growth.own` are filled in from `need`.
  Taken grow(const Need& need, Growth growth);

  /// The held bytes that would be `slack_divisor`-th above the peak, once `bytes` more are taken.
  std::size_t target_for(std::size_t bytes, std::size_t slack_divisor);
  std::size_t held_bytes();
  bool lends_chunks();

  void release(Block* block, StreamShelf* pending) override;
  void return_chunk(Address chunk, StreamShelf& own, Epoch last_use);

  /// Moves finished blocks to the idle shelf: a few other streams' or, with collect_all(), all.
  void collect_some(const StreamShelf& asker);
  void collect_all();

  /// Returns idle memory to the system.
  std::size_t shrink(Shrinkage shrinkage);

  void add_shelf(StreamShelf& shelf);
  /// Collects the shelf. If that empties it, it can be removed.
  bool try_empty(StreamShelf& shelf);
  void remove_shelf(StreamShelf& shelf);
  /// Tells the heap that a stream which it could not fence now has a fence.
  void note_fence(StreamShelf& shelf);
  StreamShelf& idle_shelf() { return idle_; }

  /// Whoever has the block at `address`: a chunk's borrower, this heap, or nobody.
  std::shared_ptr<BlockOwner> owner_of(Address address);
  bool holds(Address address);

  /// What the shelves' blocks wait for.
  void add_waits(std::vector<Wait>& waits);
  void add_usage(PoolUsage& usage);
  void share_with(int peer);
  [[nodiscard]] bool grows_in_place() const { return heap_.backing().grows_in_place(); }

 private:
  using ShelfList = std::deque<StreamShelf*>;  // In the order that they are next visited.

  struct Chunk {
    Block* block;
    std::shared_ptr<BlockOwner> borrower;
  };

  // A raw stream can be fenced only while it calls, so it has to fence ahead of need. It does so
  // for this many frees after any change of taker, and a stream that is alone soon stops.
  static constexpr unsigned kFreesWhileShared = 4096;
  static constexpr std::size_t kGuardRatio = 4;

  [[nodiscard]] bool guarded(const Block& block, std::size_t bytes) const {
    return block.bytes > policy_.guard_segments_above && block.bytes / kGuardRatio > bytes &&
           block.fills_segment();
  }

  /// Whether a stitch of the taker's own pages might spare this idle block.
  [[nodiscard]] bool prefers_own(const Block& block, std::size_t bytes,
                                 const StreamShelf& own) const {
    return streams_overlap() && block.shelf != &own && may_stitch_own(bytes, own);
  }
  [[nodiscard]] bool may_stitch_own(std::size_t bytes, const StreamShelf& own) const;

  void note_taker(const StreamShelf& own) {
    if (last_taker_ != &own) {
      last_taker_ = &own;
      frees_while_shared_ = kFreesWhileShared;
    }
  }

  void put_back(Block* block, StreamShelf& own, Epoch epoch) {
    const Block* merged = heap_.put_back(block, own, epoch);
    if (frees_while_shared_ > 0 || !own.listed) pace_fences(own, *merged);
  }

  void* allocate_in_gap(Block* block, std::size_t bytes, StreamShelf& own);
  Run gap_around(Block* block, const StreamShelf& own);
  [[nodiscard]] bool should_collect_first(const Block& block, Run gap) const;
  void pace_fences(StreamShelf& own, const Block& freed);
  void list(StreamShelf& shelf);
  ShelfList& list_for(const StreamShelf& shelf) {
    return shelf.timeline->kind() == Timeline::Kind::kGraph ? listed_graphs_ : listed_streams_;
  }
  bool collect(StreamShelf& shelf);
  std::size_t collect_next(ShelfList& shelves, const StreamShelf& asker);
  Taken hand_out(const Need& need, Run run);
  void order_behind_run(Run run, const Need& need, StreamHandle stream);

  Block* block_at(Address address) override { return heap_.block_at(address); }
  BlockTable& table() override { return heap_.table(); }

  const Policy policy_;
  const StreamShelf* last_taker_ = nullptr;
  unsigned frees_while_shared_ = 0;
  std::atomic<bool> overlap_{false};
  StreamShelf idle_;
  BestFit heap_;
  std::map<Address, Chunk> chunks_;
  std::unordered_set<StreamShelf*> shelves_;
  // A graph's shelf stays listed for as long as the graph lives, and must not hide a stream's.
  ShelfList listed_streams_;
  ShelfList listed_graphs_;
};

}  // namespace strata::detail
