// The best-fit layer: splits, coalesces and grows on demand.
//
// Free blocks lie on shelves. The idle shelf serves everyone, and a caller may bring one of its own
// for memory that only it can use yet. Taking and freeing cost the same whatever the number of
// blocks. Not thread-safe: the owner's lock covers everything but backing().release().
#pragma once

#include <memory>
#include <optional>

#include "allocators/backing.h"
#include "allocators/block_table.h"
#include "allocators/waypoints.h"

namespace strata::detail {

/// Adjacent free blocks, possibly on different shelves.
struct Run {
  Block* first = nullptr;
  std::size_t bytes = SIZE_MAX;
};

class BestFit {
 public:
  BestFit(std::unique_ptr<Backing> backing, Shelf& idle)
      : idle_(idle), backing_(std::move(backing)) {}

  /// The free block on either shelf that fits `bytes` most tightly, or null. With `own_first`, the
  /// idle shelf is only for what `own` cannot hold.
  [[nodiscard]] Block* best_fit(std::size_t bytes, const Shelf& own, bool own_first = false) const {
    Block* mine = own.best_fit(bytes, kSearchDepth);
    if (idle_.empty() || &own == &idle_ || (own_first && mine != nullptr)) return mine;
    Block* shared = idle_.best_fit(bytes, kSearchDepth);
    return mine == nullptr || (shared != nullptr && shared->bytes < mine->bytes) ? shared : mine;
  }

  /// Takes the start of a free block. The result keeps the block's epoch.
  Block* take(Block* block, std::size_t bytes) {
    blocks_.carve(block, bytes);
    count_taken(bytes);
    return block;
  }

  /// Takes `bytes` at `alignment` from a run that has room for both. The result has the latest
  /// epoch of the blocks that it overlaps.
  Block* take(Run run, std::size_t bytes, std::size_t alignment);

  /// Takes scattered free pages as one block: see Backing::stitch(). Null if that is not possible.
  Block* take_stitched(const Growth& growth, Stitching which);
  /// The pieces of a stitched block, each to be put back. Empty for any other block.
  std::vector<Block*> unstitch(Block* block) { return backing_->unstitch({blocks_, idle_}, block); }

  /// Frees a block that came from take(). Returns it merged with its neighbours.
  Block* put_back(Block* block, Shelf& shelf, std::uint64_t epoch) {
    taken_bytes_ -= block->bytes;
    return blocks_.shelve(block, shelf, epoch);
  }

  /// Moves a free block to the idle shelf.
  void make_idle(Block* block) {
    block->shelf->remove(block);
    blocks_.shelve(block, idle_, 0);
  }

  /// The whole run of blocks around `seed` that satisfy `usable`.
  template <typename Usable>
  static Run run_around(Block* seed, Usable usable) {
    Run run{seed, 0};
    while (run.first->before->shelf != nullptr && usable(*run.first->before)) {
      run.first = run.first->before;
    }
    for (Block* block = run.first; block->shelf != nullptr && usable(*block);
         block = block->after) {
      run.bytes += block->bytes;
    }
    return run;
  }

  /// A run on `growth.own` and the idle shelf with room for `growth.bytes`, made by adding memory.
  std::optional<Run> grow(const Growth& growth);

  std::size_t shrink(Shrinkage shrinkage, std::vector<Range>& detached) {
    // After a full trim, an old peak says nothing about what the heap should grow to.
    if (shrinkage.bytes == SIZE_MAX) peak_taken_bytes_ = taken_bytes_;
    return backing_->shrink({blocks_, idle_}, shrinkage, detached);
  }

  /// The block that holds `address`, or null.
  Block* block_at(Address address);

  /// The user's blocks, which the owner enters and removes.
  BlockTable& table() { return table_; }
  [[nodiscard]] Backing& backing() const { return *backing_; }
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }
  [[nodiscard]] std::size_t peak_taken_bytes() const { return peak_taken_bytes_; }

 private:
  static constexpr unsigned kSearchDepth = 8;

  void count_taken(std::size_t bytes) {
    taken_bytes_ += bytes;
    peak_taken_bytes_ = std::max(peak_taken_bytes_, taken_bytes_);
  }

  Shelf& idle_;
  std::size_t taken_bytes_ = 0;
  std::size_t peak_taken_bytes_ = 0;
  BlockTable table_;
  BlockList blocks_;
  Waypoints waypoints_;
  std::unique_ptr<Backing> backing_;
};

/// Throws the Error for a free of `address`, which lies in `holder` (or in no block, if that is
/// null) and does not start a live block.
[[noreturn]] void fail_bad_free(Address address, const Block* holder);

}  // namespace strata::detail
