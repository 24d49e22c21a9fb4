// The ways in which a heap can meet one need after a miss. MissPath chooses their order.
//
// It holds the heap's lock for as long as it lives, so a run of searches takes the lock once. The
// lock is dropped around each driver call.
#pragma once

#include "allocators/stream_safe/heaps/stream_heap.h"
#include "base/scoped_count.h"

namespace strata::detail {

class HeapSearch {
 public:
  HeapSearch(StreamHeap& heap, const Need& need);

  // From the caller's own and the idle blocks, joining neighbours if it must.
  Taken take() { return take(Reach::kUsual); }
  /// Gives up where collecting or take_own_first() would find a better place.
  Taken take_unless_collecting_helps() { return take(Reach::kUnlessBetterMayCome); }
  /// With no bound on the search.
  Taken take_anywhere() { return take(Reach::kAnywhere); }
  /// Whatever the block then keeps from release.
  Taken take_as_last_resort();
  /// For when streams overlap: joins or stitches the caller's own blocks, and disturbs no other's.
  Taken take_own_first();

  // From scattered own and idle pages.
  Taken take_known_stitch() { return stitch(StitchKind::kKnown); }

  // From other streams' blocks too. The caller has a stream.
  /// Makes `stream` wait on the GPU for their fences.
  Taken take_after_streams(StreamHandle stream);
  /// The same, but it waits for nothing after these fences.
  Taken take_after_fences(StreamHandle stream, const std::vector<Wait>& fences);
  /// Makes it wait for all the context's work, which needs no fences but invalidates any capture.
  Taken take_after_device(StreamHandle stream);

  BestFit::GrowthTurn take_turn() { return {heap_.heap_, guard_}; }
  /// Past its target, this stitches rather than adds memory.
  Taken grow(Growth growth);

  /// Collects a few other streams' finished blocks.
  void collect_some();
  void collect_own() { heap_.collector_.collect(guard_, *need_.own); }
  /// Whether the caller's own list has pages that the need may have only once they are idle, by way
  /// of the driver.
  [[nodiscard]] bool has_own_pages_to_trade() const;
  /// The same for the zone apart: the latest epoch of the own blocks there that have `least_bytes`,
  /// or 0.
  [[nodiscard]] Epoch own_epoch_apart(std::size_t least_bytes = 0) const;

  [[nodiscard]] bool streams_overlap() const { return heap_.streams_overlap_; }
  [[nodiscard]] bool has_chunks() const { return !heap_.chunks_.empty(); }
  /// What the heap would hold after growing by the whole need.
  [[nodiscard]] std::size_t grown_bytes() const {
    return heap_.backing().held_bytes() + need_.bytes;
  }
  /// The most that the heap should hold once the need is met.
  std::size_t target();

  BiasedLock::Unlocked unlock() { return BiasedLock::Unlocked(guard_); }

 private:
  enum class Reach : std::uint8_t { kUnlessBetterMayCome, kUsual, kAnywhere };

  Taken take(Reach reach);
  Taken take_from(Run run) { return heap_.hand_out(need_, heap_.heap_.take(run, placement_)); }
  Taken stitch(StitchKind kind);
  /// The timeline that a free block waits for, or null if the caller can have it now.
  [[nodiscard]] const std::shared_ptr<Timeline>* awaited_by(const Block& block) const;
  template <typename CanOrder>
  Address choose_run_to_wait_for(CanOrder can_order);
  Taken take_after_waits(Address start);

  StreamHeap& heap_;
  const Need& need_;
  const std::size_t padded_;
  FreeList& own_;
  Placement placement_;
  std::vector<Wait> waits_;  // Before the guard, so that its timelines go after the lock.
  BiasedLock::Guard guard_;
  std::optional<ScopedCount<unsigned>> visiting_own_;
};

}  // namespace strata::detail
