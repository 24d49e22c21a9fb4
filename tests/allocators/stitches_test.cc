// Stitches: making, reusing, extending, cutting and evicting them.
#include "allocators/page_heap.h"

namespace strata::detail::unit {
namespace {

using enum StitchKind;
using Words = std::vector<std::uint64_t>;

class StitchesTest : public PageHeap {
 protected:
  static Words first_words(const Block& block) {
    Words seen;
    for (std::size_t at = 0; at < block.bytes; at += kPage) {
      seen.push_back(word_at(block.address + at));
    }
    return seen;
  }

  /// Leaves `count` more unused stitches. Those from grow() are never reused, and are too short
  /// for this size to extend them.
  void add_unused(std::size_t count, const LastUse& last_use = {}) {
    for (; count > 0; --count) unstitch(grow(4 * kPage, kNoGrowth), last_use);
  }
};

struct FakeWork final : Progress {
  bool has_finished(std::uint64_t epoch) override { return epoch <= finished; }
  std::uint64_t finished = 0;
};

TEST_F(StitchesTest, ShowsScatteredPagesSideBySideAndKeepsThemFromOthers) {
  const Block* block = grow(9 * kPage, kNoGrowth);
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(first_words(*block), (Words{0, 1, 2, 6, 7, 8, 12, 13, 14}));
  EXPECT_EQ(calls().count({Call::kCreatePages, Call::kUnmapPages}), 0U);
  EXPECT_EQ(heap->block_at(block->range().end() - 1), block);
  EXPECT_EQ(heap->shrink(), 0U);
  EXPECT_EQ(allocate(3), page(18));
  expect_sound();
}

TEST_F(StitchesTest, IsMadeOnlyPastTheTargetAndAddsFreshPagesForTheRest) {
  EXPECT_EQ(stitch(kKnown, 9 * kPage), nullptr);
  EXPECT_EQ(grow(4 * kPage, {.target = 22 * kPage})->address, page(18));
  EXPECT_EQ(calls().count(Call::kReserveAddresses), 0U);
  EXPECT_NE(grow(11 * kPage, {.target = 22 * kPage}), nullptr);
  EXPECT_EQ(account.reserved(), 24 * kPage);
  expect_sound();
}

TEST_F(StitchesTest, UsesThePartlyTakenPagesAtItsEnds) {
  unstitch(grow(9 * kPage, kNoGrowth));  // The longest so far would have had no such ends.
  ASSERT_EQ(squeeze_in(kPage / 4), page(0));
  const Block* block = grow(9 * kPage - kPage / 4, kNoGrowth);
  EXPECT_EQ(block->address % kPage, kPage / 4);
  EXPECT_EQ(account.reserved(), 18 * kPage);
  expect_sound();
}

TEST_F(StitchesTest, OneThatStartsInsideAPageIsNotExtendedWhenThatPageIsNeeded) {
  unstitch(grow(9 * kPage, kNoGrowth));
  Block* front = heap->block_at(squeeze_in(kPage / 4));
  unstitch(grow(5 * kPage, kNoGrowth));
  unstitch(front);
  account.set_limit(18 * kPage);
  EXPECT_NE(grow(9 * kPage, {.exact = true, .target = 0}), nullptr);
  expect_sound();
}

TEST_F(StitchesTest, HasAnyAlignment) {
  for (const std::size_t alignment : {4 * kKiB, kGiB}) {
    Block* block = grow(9 * kPage, kNoGrowth, alignment);
    EXPECT_EQ(block->address % alignment, 0U);
    unstitch(block);
  }
  EXPECT_EQ(account.reserved(), 18 * kPage);
}

TEST_F(StitchesTest, ServesAgainWithNoDriverCallWhileItsLeadingPiecesAreFree) {
  Block* block = grow(9 * kPage, kNoGrowth);
  const Address alias = block->address;
  unstitch(block);
  FreeList others;
  move_to(others, 12);
  calls().reset_counts();
  EXPECT_EQ(stitch(kKnown, 7 * kPage), nullptr);
  block = stitch(kKnown, 6 * kPage);
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(block->address, alias);
  EXPECT_EQ(calls().count(), 0U);
  expect_sound();
}

TEST_F(StitchesTest, IsExtendedByOnlyWhatIsMissing) {
  Block* block = grow(5 * kPage, kNoGrowth);
  const Address alias = block->address;
  unstitch(block);
  calls().reset_counts();
  block = grow(7 * kPage, kNoGrowth);
  EXPECT_EQ(block->address, alias);
  EXPECT_EQ(first_words(*block), (Words{0, 1, 2, 6, 7, 8, 12}));
  EXPECT_EQ(calls().count(Call::kMapPages), 2U);
  expect_sound();
}

TEST_F(StitchesTest, IsCutShortOfPagesThatGoBackToTheDriver) {
  unstitch(grow(9 * kPage, kNoGrowth));
  Block* prefix = stitch(kKnown, 4 * kPage);
  EXPECT_EQ(heap->shrink(), 5 * kPage);
  EXPECT_TRUE(sim->can_reach(0, prefix->range()));
  EXPECT_FALSE(sim->can_reach(0, {prefix->range().end(), kPage}));
  unstitch(prefix);
  EXPECT_EQ(stitch(kKnown, 5 * kPage), nullptr);
  EXPECT_NE(stitch(kKnown, 4 * kPage), nullptr);
  expect_sound();
}

TEST_F(StitchesTest, TheLongestUnusedIsEvictedButNeverBeforeItsWorkIsOver) {
  const auto work = std::make_shared<FakeWork>();
  add_unused(tuning::kMostUnusedStitches + 100, {work, 1});
  EXPECT_EQ(calls().count({Call::kUnmapPages, Call::kFreeAddresses}), 0U);

  work->finished = 1;
  add_unused(200);
  EXPECT_LE(calls().count(Call::kReserveAddresses) - calls().count(Call::kFreeAddresses),
            tuning::kMostUnusedStitches + 1);
  expect_sound();
}

TEST_F(StitchesTest, OneOfOwnPagesTakesThoseFirstAndNeverGrows) {
  FreeList own;
  EXPECT_EQ(stitch(kOwnPages, 4 * kPage, &own), nullptr);
  move_to(own, 12);
  EXPECT_EQ(stitch(kOwnPages, 10 * kPage, &own), nullptr);
  const Block* block = stitch(kOwnPages, 4 * kPage, &own);
  ASSERT_NE(block, nullptr);
  EXPECT_EQ(word_at(block->address), 12U);
  expect_sound();
}

TEST_F(StitchesTest, AFailureAtAnyCallLeavesThePiecesFree) {
  const CallSet steps{Call::kReserveAddresses, Call::kCreatePages, Call::kMapPages,
                      Call::kGrantAccess};
  ASSERT_NE(grow(10 * kPage, kNoGrowth), nullptr);
  for (std::uint64_t nth = calls().count(steps); nth > 0; --nth) {
    SCOPED_TRACE(nth);
    fragment();
    calls().fail_nth(steps, nth);
    EXPECT_THROW(grow(10 * kPage, kNoGrowth), Error);
    EXPECT_EQ(heap->idle().bytes(), account.reserved() - 9 * kPage);
    EXPECT_NE(grow(10 * kPage, kNoGrowth), nullptr);
    EXPECT_EQ(account.reserved(), 19 * kPage);
    expect_sound();
  }
}

TEST_F(StitchesTest, WithNoAddressesForOneThePagesAreReleasedAndMappedAnew) {
  calls().fail_at_random(Call::kReserveAddresses, 1, 0, Status::kOutOfMemory);
  EXPECT_EQ(grow(9 * kPage, kNoGrowth)->address, page(18));
  EXPECT_EQ(account.reserved(), 18 * kPage);
  expect_sound();
}

TEST_F(StitchesTest, TheCheckFindsPiecesThatDoNotAddUpToTheBlock) {
  Block* block = grow(9 * kPage, kNoGrowth);
  Block* piece = heap->block_at(page(6));
  EXPECT_TRUE(has(complaint_if(*heap, block->bytes, 5 * kPage), "segment.end()"));
  EXPECT_TRUE(has(complaint_if_set(*heap, piece, BlockState::kDeferred), "piece->state()"));
  EXPECT_TRUE(has(complaint_if_set(*heap, piece->after, BlockState::kStitched), "stitched =="));
}

TEST_F(StitchesTest, StaysSoundWhileBlocksAreStitchedAndPagesReleasedAtRandom) {
  Dice dice(6);
  LiveRanges live;
  int stitches = 0;
  for (int step = 0; step < 1000; ++step) {
    const std::size_t bytes = 1 + dice.below(7 * kPage);
    if (dice.one_in(20)) {
      heap->shrink({.bytes = bytes});
    } else if (live.should_free(dice, 14)) {
      const Range range = live.take_any(dice);
      // A page with two users would have the other's mark.
      for (Address at = range.address; at < range.end(); at = round_up(at + 1, kPage)) {
        ASSERT_EQ(word_at(at), at);
      }
      Block* block = heap->block_at(range.address);
      block->is_users() ? heap->deallocate(range.address) : unstitch(block);
    } else {
      const Block* block = stitch(kKnown, bytes);
      if (block == nullptr && dice.one_in(2)) block = grow(bytes, kNoGrowth);
      if (block == nullptr) block = heap->block_at(address_of(heap->allocate(bytes, kUnit, true)));
      ASSERT_TRUE(block != nullptr && live.add(block->range()));
      stitches += heap->backing().surely_holds(block->address) ? 0 : 1;
      for (Address at = block->address; at < block->range().end(); at = round_up(at + 1, kPage)) {
        word_at(at) = at;
      }
    }
    ASSERT_EQ(complaint(*heap), "") << "at step " << step;
    ASSERT_EQ(heap->taken_bytes(), live.bytes() + 9 * kPage);
  }
  EXPECT_GT(stitches, 100);
  expect_sound();
}

}  // namespace
}  // namespace strata::detail::unit
