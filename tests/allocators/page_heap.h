// A fragmented heap of pages, for the tests of its parts.
#pragma once

#include "allocators/best_fit/pages/page_space.h"
#include "allocators/fixture.h"

namespace strata::detail::unit {

class PageHeap : public OnSimulator {
 protected:
  static constexpr Growth kNoGrowth{.target = 0};

  Address allocate(std::size_t pages) {
    return address_of(heap->allocate(pages * kPage, kUnit, true));
  }
  /// A new heap with 18 pages in its large zone. Those from 0, 6 and 12 are idle, three in a row.
  void fragment() {
    heap.emplace(BestFit::over_pages({context, account}));
    start = allocate(3);
    for (int block = 1; block < 6; ++block) allocate(3);
    for (std::size_t index = 0; index < 18; ++index) word_at(page(index)) = index;
    for (const std::size_t index : {0, 6, 12}) heap->deallocate(page(index));
    calls().reset_counts();
  }
  void SetUp() override { fragment(); }

  [[nodiscard]] Address page(std::size_t index) const { return start + index * kPage; }
  Block* grow(std::size_t bytes, const Growth& growth, std::size_t alignment = kUnit) {
    BestFit::Guard guard(heap->lock());
    return kept(heap->grow(guard, {round_up(bytes, kUnit), alignment, heap->idle()}, growth));
  }
  Block* stitch(StitchKind kind, std::size_t bytes, const FreeList* own = nullptr) {
    BestFit::Guard guard(heap->lock());
    const Placement placement{round_up(bytes, kUnit), kUnit, own != nullptr ? *own : heap->idle()};
    return kept(heap->take_stitched(guard, placement, kind));
  }
  /// Frees a block from grow() or stitch(), be it stitched or not.
  void unstitch(Block* block, LastUse last_use = {}) {
    const BestFit::Guard guard(heap->lock());
    std::vector<Block*> pieces = heap->unstitch(block, last_use);
    if (pieces.empty()) pieces.push_back(block);
    for (Block* piece : pieces) heap->put_back(piece, heap->idle(), 0);
  }
  /// Puts a live block on the large zone's pages, however small it is.
  Address squeeze_in(std::size_t bytes) {
    const BestFit::Guard guard(heap->lock());
    const Placement placement{.bytes = bytes, .own = heap->idle(), .last_resort = true};
    return kept(heap->take(detail::Run{heap->find_further(placement)}, placement))->address;
  }
  void move_to(FreeList& own, std::size_t index) {
    heap->put_back(heap->take(heap->block_at(page(index)), 3 * kPage), own, 1);
  }
  void expect_sound() {
    EXPECT_EQ(complaint(*heap), "");
    EXPECT_EQ(heap->check_invariants().blocks(BlockState::kSetAside), 0U);
    EXPECT_EQ(heap->backing().held_bytes(), account.reserved());
    EXPECT_EQ(sim->device_bytes_in_use(0), account.reserved());
    for (const std::size_t live : {3, 5, 9, 11, 15, 17}) EXPECT_EQ(word_at(page(live)), live);
  }

  std::optional<BestFit> heap;
  Address start = 0;

 private:
  static Block* kept(Block* taken) {
    if (taken != nullptr) taken->set(BlockState::kDeferred);
    return taken;
  }
};

}  // namespace strata::detail::unit
