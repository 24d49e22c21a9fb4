// The best-fit layer.
//
// Adds: splitting, merging and growth on demand, over a Source or a PageSource. It knows nothing of
// streams. The idle list serves everyone, and a caller may bring a free list of its own for memory
// that only it can use yet.
// Guarantees: no two blocks overlap, a live block never moves, and taking or freeing one that is
// not stitched costs the same whatever their number.
// Locks: one, for the whole heap. It is dropped around each call to the source. Growths take turns.
#pragma once

#include <memory>

#include "allocators/best_fit/backing.h"
#include "allocators/best_fit/block_table.h"
#include "allocators/best_fit/census.h"

namespace strata::detail {

/// Adjacent free blocks, possibly on different lists.
struct Run {
  Block* first = nullptr;
  std::size_t bytes = SIZE_MAX;

  /// The whole run of free blocks around `seed` that satisfy `usable`.
  template <typename Usable>
  static Run around(Block* seed, Usable usable) {
    Run run{seed, 0};
    while (run.first->before->is_free() && usable(*run.first->before)) {
      run.first = run.first->before;
    }
    for (Block* block = run.first; block->is_free() && usable(*block); block = block->after) {
      run.bytes += block->bytes;
    }
    return run;
  }
};

class BestFit {
 public:
  using Guard = BiasedLock::Guard;

  /// The two kinds of heap. Blocks never merge across segments, while pages grow in place.
  static std::unique_ptr<Backing> over_segments(std::unique_ptr<Source> source, Account& account,
                                                SegmentSizes sizes = {});
  static std::unique_ptr<Backing> over_pages(PageSource source, PageSizes sizes = {});

  explicit BestFit(std::unique_ptr<Backing> backing)
      : zoning_(backing->zoning()), backing_(std::move(backing)) {}

  // Whole calls, which take the lock.

  /// Null if memory is out. Without `reuse`, the block is new memory of its own size.
  void* allocate(std::size_t bytes, std::size_t alignment, bool reuse);
  /// The block is idle at once. Throws Error for a bad pointer.
  void deallocate(Address address);
  /// Gives idle memory back to the source, and returns its size.
  std::size_t shrink(Shrinkage shrinkage = {});
  void share_with(int peer);

  // Steps for a layer that keeps free lists of its own. It holds lock() across them. Those that
  // take its Guard drop the lock for a while.

  BiasedLock& lock() { return lock_; }

  /// A thread's turn to grow this heap. Making one may drop the lock, to wait for another's turn.
  class [[nodiscard]] GrowthTurn {
   public:
    GrowthTurn(BestFit& heap, Guard& guard);
    /// If so, the heap has changed, and may now have room.
    [[nodiscard]] bool waited() const { return waited_; }

   private:
    GrowthQueue::Ticket ticket_;
    bool waited_;
  };

  /// The free block on `own` or the idle list that fits `bytes` most tightly, in the first zone
  /// that the zoning gives it. With `own_first`, the idle list is only for what `own` cannot hold.
  [[nodiscard]] Block* find(std::size_t bytes, const FreeList& own, bool own_first = false) const {
    if (bytes > zoning_.largest_small) {
      Block* block = find_in(Zone::kLarge, bytes, own, own_first);
      if (block != nullptr &&
          (zoning_.whole_unit == 0 ||
           (block->bytes == round_up(bytes, zoning_.whole_unit) && block->fills_segment()))) {
        return block;
      }
    }
    return find_in(Zone::kSmall, bytes, own, own_first);
  }
  /// A block that find() passes over and the backing admits, or null.
  Block* find_further(const Placement& placement);
  [[nodiscard]] bool admits(const Block& free, const Placement& placement) const {
    return free.zone() == Zone::kSmall || backing_->admits(free, placement);
  }
  /// Whether the backing would add memory for a chunk.
  bool can_grow_for_chunk() {
    return backing_->can_grow_for_chunk() ||
           (backing_->recount() && backing_->can_grow_for_chunk());
  }

  /// Takes the start of a block from find(), or all of a whole segment. It keeps the block's epoch.
  Block* take(Block* block, std::size_t bytes) {
    if (zoning_.whole_unit != 0 && block->zone() == Zone::kLarge) bytes = block->bytes;
    blocks_.carve(block, bytes);
    count_taken(bytes);
    return block;
  }
  /// Takes `placement` from a run that has room for it. The result has the latest epoch of the
  /// blocks that it overlaps. Null if the run is empty, or the backing does not admit it after all.
  Block* take(Run run, const Placement& placement);
  /// Takes scattered free pages as one block. Null if that is not possible.
  Block* take_stitched(Guard& guard, const Placement& placement, StitchKind kind);
  /// The pieces of a stitched block, each to be put back. Empty for any other block. `last_use` is
  /// swapped for an earlier one, which the caller lets go of after the lock.
  std::vector<Block*> unstitch(Block* block, LastUse& last_use) {
    return backing_->unstitch(blocks_, block, last_use);
  }

  /// Frees a block that came from take(). Returns it merged with its neighbours.
  Block* put_back(Block* block, FreeList& list, std::uint64_t epoch) {
    STRATA_ASSERT(block->bytes <= taken_bytes_);
    taken_bytes_ -= block->bytes;
    return blocks_.add_free(block, list, epoch);
  }
  /// Moves a free block to the idle list.
  void make_idle(Block* block) {
    block->free_list->remove(block);
    blocks_.add_free(block, idle_, 0);
  }

  /// Adds memory and takes `placement` from it. Null if memory is out. It takes a GrowthTurn if the
  /// caller has none.
  Block* grow(Guard& guard, const Placement& placement, const Growth& growth);

  /// How far the heap would pass its peak use by more than its slack, once `coming` bytes more are
  /// added and taken. The slack is never more than it leaves to others of `free_bytes`, which is
  /// what the system has left.
  [[nodiscard]] std::size_t surplus_bytes(std::size_t coming,
                                          std::size_t free_bytes = SIZE_MAX) const;

  /// The block that holds `address`, or null.
  Block* block_at(Address address);

  /// The user's blocks, which the caller enters and removes.
  BlockTable& table() { return table_; }
  FreeList& idle() { return idle_; }
  [[nodiscard]] const Backing& backing() const { return *backing_; }
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }
  [[nodiscard]] std::size_t peak_taken_bytes() const { return peak_taken_bytes_; }

  /// Blocks tile their segments, the table matches the states, and the totals add up.
  Census check_invariants() const;  // NOLINT(modernize-use-nodiscard)

 private:
  [[nodiscard]] Block* find_in(Zone zone, std::size_t bytes, const FreeList& own, bool own_first,
                               unsigned depth = tuning::kHeapSearchDepth) const {
    Block* mine = own.best_fit(bytes, depth, zone);
    if (!idle_.may_fit(bytes, zone) || &own == &idle_ || (own_first && mine != nullptr))
      return mine;
    Block* shared = idle_.best_fit(bytes, depth, zone);
    return mine == nullptr || (shared != nullptr && shared->bytes < mine->bytes) ? shared : mine;
  }
  [[nodiscard]] Block* find_apart(const Placement& placement) const;
  Block* take_idle(const Placement& placement);
  Run grow_run(Guard& guard, std::size_t bytes, const Placement& placement, const Growth& growth);
  HeapParts parts(Guard& guard) { return {blocks_, idle_, finder_, guard}; }

  void count_taken(std::size_t bytes) {
    taken_bytes_ += bytes;
    peak_taken_bytes_ = std::max(peak_taken_bytes_, taken_bytes_);
  }
  void check_now_and_then() {
    periodic_check_.tick(
        [this] { return check_invariants().blocks() + tuning::kStepsPerListCheck; });
  }

  BiasedLock lock_;
  const Zoning zoning_;
  std::size_t taken_bytes_ = 0;
  std::size_t peak_taken_bytes_ = 0;
  BlockTable table_;
  FreeList idle_;
  BlockList blocks_;
  BlockFinder finder_;
  std::unique_ptr<Backing> backing_;
  bool has_grown_ = false;  // In allocate(), since deallocate() last looked for surplus.
  [[no_unique_address]] PeriodicCheck periodic_check_;
};

/// Throws the Error for a free of `address`, which lies in `holder` (or in no block, if that is
/// null) and does not start a live block.
[[noreturn]] void fail_bad_free(Address address, const Block* holder);

}  // namespace strata::detail
