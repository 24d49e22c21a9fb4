// The best-fit heap over pages: the page table, holes, zones and releases.
#include <thread>

#include "allocators/page_heap.h"

namespace strata::detail::unit {
namespace {

using Span = std::pair<std::size_t, std::size_t>;

Range page_range(std::size_t first, std::size_t count) {
  return {kBase + first * kPage, count * kPage};
}
/// The inverse of page_range().
Span span_of(Range range) { return {(range.address - kBase) / kPage, range.bytes / kPage}; }

TEST(PageTableTest, DealsOnlyInWholeHandles) {
  PageTable table;
  PageTable::Mappings mappings{{kBase, {1, 2 * kPage}},
                               {kBase + 2 * kPage, {2, kPage}},
                               {kBase + 3 * kPage, {3, 4 * kPage}}};
  table.insert(mappings);
  EXPECT_EQ(span_of(table.whole_handles(page_range(0, 7))), Span(0, 7));
  EXPECT_EQ(span_of(table.whole_handles(page_range(1, 5))), Span(2, 1));
  EXPECT_EQ(span_of(table.covering({kBase + kPage, kPage + 1})), Span(0, 3));
  EXPECT_EQ(span_of(table.whole_handles(page_range(4, 3))), Span(7, 0));
  EXPECT_EQ(table.whole_handles(page_range(4, 2)).address, 0U);
  EXPECT_EQ(table.count_handles(page_range(2, 5)), 2U);

  PageSource::Handles handles;
  table.append_handles(page_range(2, 1), handles);
  ASSERT_EQ(handles.size(), 1U);
  EXPECT_EQ(handles[0].pages, 2U);

  EXPECT_EQ(table.extract(page_range(0, 3)).size(), 2U);
  EXPECT_EQ(table.mappings().size(), 1U);
  EXPECT_TRUE(table.mappings().contains(kBase + 3 * kPage));
}

class HolesTest : public testing::Test {
 public:
  Census check_invariants() const {  // NOLINT(modernize-use-nodiscard)
    Census census;
    blocks.check_segment(first, page_range(0, 32), census);
    holes.check_invariants(census);
    return census;
  }

 protected:
  HolesTest() { holes.add(blocks, first); }

  Block* fill(std::size_t start, std::size_t count) {
    return holes.take_first(blocks, page_range(start, count));
  }

  BlockList blocks;
  FreeList idle;
  Holes holes{kPage};
  const Range all = page_range(0, 32);
  Block* const first = blocks.add_segment(all);
};

TEST_F(HolesTest, GivesTheLowestUnmappedStretchAndMergesWhatComesBack) {
  Block* middle = fill(4, 2);
  Block* low = fill(2, 8);
  Block* high = fill(2, 8);
  EXPECT_EQ(span_of(low->range()), Span(2, 2));
  EXPECT_EQ(span_of(high->range()), Span(6, 4));
  EXPECT_EQ(fill(2, 8), nullptr);
  EXPECT_EQ(span_of(holes.first_in(all)->range()), Span(0, 2));

  holes.add(blocks, middle);
  EXPECT_EQ(check_invariants().blocks(BlockState::kHole), 3U);
  holes.add(blocks, low);
  holes.add(blocks, high);
  EXPECT_EQ(check_invariants().blocks(), 1U);
}

TEST_F(HolesTest, TheCheapestWindowRunsThroughIdleAndOwnBlocksOnly) {
  FreeList own;
  blocks.add_free(fill(0, 2), idle, 0);
  blocks.add_free(fill(3, 3), own, 1);
  fill(6, 1);

  const Window with_own = holes.cheapest_window(6 * kPage, all, {own, idle});
  EXPECT_EQ(span_of(with_own.range), Span(0, 6));
  EXPECT_EQ(with_own.unmapped_bytes, kPage);
  const Window without = holes.cheapest_window(6 * kPage, all, {idle, idle});
  EXPECT_EQ(span_of(without.range), Span(7, 6));
  EXPECT_EQ(without.unmapped_bytes, 6 * kPage);
  EXPECT_TRUE(holes.cheapest_window(26 * kPage, all, {own, idle}).range.empty());
}

TEST_F(HolesTest, AWindowWidensNoFurtherThanItsHole) {
  fill(8, 24);
  const Window window = holes.cheapest_window(kUnit, all, {idle, idle});
  EXPECT_EQ(span_of(holes.widened(window, 0).range), Span(0, 1));
  EXPECT_EQ(span_of(holes.widened(window, 4 * kPage + 1).range), Span(0, 4));
  EXPECT_EQ(holes.widened(window, 20 * kPage).unmapped_bytes, 8 * kPage);
}

TEST_F(HolesTest, TheCheckFindsAnUnlistedHoleAndOneOfPartPages) {
  EXPECT_TRUE(has(complaint_if_set(*this, fill(4, 2), BlockState::kHole), "holes_.size()"));
  holes.take_first(blocks, {kBase, kUnit});
  EXPECT_TRUE(has(complaint(*this), "page_bytes_"));
}

using PageSpaceTest = PageHeap;

TEST_F(PageSpaceTest, GrowsInPlaceByOnlyWhatIsMissing) {
  heap->deallocate(allocate(4));
  EXPECT_EQ(allocate(5), page(18));
  EXPECT_EQ(account.reserved(), 23 * kPage);
  expect_sound();
}

TEST_F(PageSpaceTest, ASmallBlockHasTheLargeZonesMemoryOnlyByWayOfTheDriver) {
  const Placement small{.bytes = kPage, .own = heap->idle()};
  EXPECT_EQ(heap->find(kPage, heap->idle()), nullptr);
  EXPECT_EQ(heap->find_further(small), nullptr);
  EXPECT_NE(heap->find_further({.bytes = kPage, .own = heap->idle(), .last_resort = true}),
            nullptr);

  const Block* block = grow(kPage, {.target = 18 * kPage});
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(block->zone(), Zone::kSmall);
  EXPECT_EQ(account.reserved(), 18 * kPage);
  EXPECT_EQ(heap->block_at(page(14))->state(), BlockState::kHole);
  expect_sound();
}

TEST_F(PageSpaceTest, AGrowthThatMustMeetItsTargetFailsWithoutACall) {
  EXPECT_EQ(grow(10 * kPage, {.target = 18 * kPage, .must_meet_target = true}), nullptr);
  EXPECT_EQ(calls().count({Call::kCreatePages, Call::kMapPages, Call::kUnmapPages}), 0U);
}

TEST_F(PageSpaceTest, ShrinksByWholeIdlePagesAndLeavesAnOwnListAlone) {
  FreeList own;
  move_to(own, 12);
  ASSERT_EQ(squeeze_in(kUnit), page(0));
  EXPECT_EQ(heap->shrink(), 5 * kPage);
  EXPECT_TRUE(sim->can_reach(0, {page(0), kPage}));
  EXPECT_TRUE(sim->can_reach(0, {page(12), 3 * kPage}));
  expect_sound();
}

TEST_F(PageSpaceTest, AFailureAtAnyCallOfATradeLosesNoPage) {
  const CallSet steps{Call::kUnmapPages, Call::kCreatePages, Call::kMapPages, Call::kGrantAccess};
  const auto prepare = [&] {
    fragment();
    unstitch(grow(9 * kPage, kNoGrowth));  // So that there is an alias to unmap too.
    calls().reset_counts();
  };
  prepare();
  ASSERT_NE(grow(2 * kPage, kNoGrowth), nullptr);
  ASSERT_EQ(calls().count(Call::kUnmapPages), 2U);
  for (std::uint64_t nth = calls().count(steps); nth > 0; --nth) {
    SCOPED_TRACE(nth);
    prepare();
    calls().fail_nth(steps, nth);
    EXPECT_THROW(grow(2 * kPage, kNoGrowth), Error);
    expect_sound();
    EXPECT_NE(grow(2 * kPage, kNoGrowth), nullptr);
    expect_sound();
  }
}

TEST_F(PageSpaceTest, NobodyElseGetsTheWindowWhileItIsBeingMapped) {
  heap->deallocate(allocate(4));
  calls().pause_next(Call::kMapPages);
  std::jthread grower([&] { EXPECT_EQ(allocate(5), page(18)); });
  ASSERT_TRUE(calls().wait_until_paused());
  EXPECT_EQ(heap->check_invariants().bytes(BlockState::kSetAside), 5 * kPage);
  {
    const BestFit::Guard guard(heap->lock());
    EXPECT_EQ(heap->find(4 * kPage, heap->idle()), nullptr);
  }
  EXPECT_EQ(heap->shrink(), 9 * kPage);
  calls().resume();
  grower.join();
  expect_sound();
}

TEST_F(PageSpaceTest, APeerReachesPresentAndFuturePagesAndStitches) {
  const Block* stitched = grow(9 * kPage, kNoGrowth);
  EXPECT_FALSE(sim->can_reach(1, {start, kPage}));
  heap->share_with(1);
  allocate(4);
  EXPECT_TRUE(sim->can_reach(1, {start, 22 * kPage}));
  EXPECT_TRUE(sim->can_reach(1, stitched->range()));
}

TEST_F(PageSpaceTest, SettlesForFewerAddresses) {
  heap.emplace(BestFit::over_pages({context, account}));
  calls().fail_nth(Call::kReserveAddresses, 1, Status::kOutOfMemory);
  EXPECT_NE(allocate(kDeviceBytes / kPage), 0U);
}

TEST_F(PageSpaceTest, TheCheckFindsPagesThatDoNotMatchTheBlocksOrTheAccount) {
  Block* hole = heap->block_at(page(18));
  EXPECT_TRUE(has(complaint_if_set(*heap, hole, BlockState::kDeferred), "holes_.size()"));

  account.refund(kPage);
  EXPECT_TRUE(has(complaint(*heap), "account().reserved_or_away()"));
  EXPECT_TRUE(account.charge(kPage));

  hole->address += kPage;
  hole->bytes -= kPage;
  hole->before->bytes += kPage;
  EXPECT_TRUE(has(complaint(*heap), "hole->address == address"));
}

}  // namespace
}  // namespace strata::detail::unit
