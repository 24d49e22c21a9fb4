// The sharing budget of a heap over segments.
#include "allocators/fixture.h"

namespace strata::detail::unit {
namespace {

using Sizes = std::vector<std::size_t>;

class SharingTest : public testing::Test {
 protected:
  static constexpr std::size_t kCapacity = 10'000 * kMiB;
  static constexpr std::size_t kBudget = 300 * kMiB;

  void TearDown() override {
    EXPECT_EQ(complaint(*heap), "");
    heap.reset();
    EXPECT_EQ(account.sharing(), 0U);
  }

  Address allocate(std::size_t bytes) { return address_of(heap->allocate(bytes, kUnit, true)); }
  Address leave_idle(std::size_t bytes) {
    const Address segment = allocate(bytes);
    heap->deallocate(segment);
    return segment;
  }

  FakeMemory memory;
  Account account{Place::gpu(0)};
  std::optional<BestFit> heap{BestFit::over_segments(
      memory.source(), account, {.granularity = kPage, .capacity = kCapacity})};
};

TEST_F(SharingTest, ASegmentOfTheSameFootprintCostsNothing) {
  const Address segment = leave_idle(100 * kMiB);
  EXPECT_EQ(allocate(99 * kMiB), segment);
  EXPECT_EQ(account.sharing(), 0U);
}

TEST_F(SharingTest, ALargerSegmentIsLentWholeAndChargedForTheExcess) {
  const Address segment = leave_idle(100 * kMiB);
  EXPECT_EQ(allocate(60 * kMiB), segment);
  EXPECT_EQ(account.sharing(), 40 * kMiB);
  allocate(40 * kMiB);
  EXPECT_EQ(memory.requests, (Sizes{100 * kMiB, 40 * kMiB}));
}

TEST_F(SharingTest, AModestSegmentIsCutAndChargedInFull) {
  const Address segment = leave_idle(32 * kMiB);
  EXPECT_EQ(allocate(4 * kMiB), segment);
  EXPECT_EQ(allocate(4 * kMiB), segment + 4 * kMiB);
  EXPECT_EQ(account.sharing(), 32 * kMiB);
}

TEST_F(SharingTest, ALoanPastTheBudgetIsRefusedUntilAnEarlierOneHasEnded) {
  const Address first = allocate(600 * kMiB);
  const Address second = leave_idle(500 * kMiB);
  heap->deallocate(first);
  ASSERT_EQ(allocate(300 * kMiB), second);
  EXPECT_EQ(heap->find_further({.bytes = 520 * kMiB, .own = heap->idle()}), nullptr);
  heap->deallocate(second);
  EXPECT_EQ(allocate(520 * kMiB), first);
  EXPECT_EQ(account.sharing(), 80 * kMiB);
}

TEST_F(SharingTest, SmallBlocksShareSegmentsWithinTheBudgetAndThenHaveTheirOwn) {
  for (std::size_t count = 0; count < kBudget / kMiB; ++count) allocate(kMiB);
  EXPECT_EQ(memory.requests, Sizes(kBudget / kPage, kPage));
  const Address own = leave_idle(4 * kUnit);
  EXPECT_EQ(memory.requests.back(), 4 * kUnit);
  EXPECT_EQ(allocate(4 * kUnit), own);
  EXPECT_EQ(account.sharing(), kBudget);
}

TEST_F(SharingTest, AWholeSegmentIsReleasedWhenItIsInTheWay) {
  leave_idle(1000 * kMiB);
  account.set_limit(1000 * kMiB);
  EXPECT_NE(allocate(10 * kMiB), 0U);
  EXPECT_EQ(account.reserved(), 10 * kMiB);
}

TEST_F(SharingTest, AFreeAfterAGrowthReleasesWhatIsAboveThePeak) {
  for (std::size_t bytes = 100 * kMiB; bytes <= 1000 * kMiB; bytes += 100 * kMiB) leave_idle(bytes);
  EXPECT_EQ(account.reserved(), 1000 * kMiB);
}

TEST_F(SharingTest, TheSlackGrowsOnlyByTheSizesThatComeBack) {
  leave_idle(100 * kMiB);
  const std::size_t slack = heap->backing().slack_above(kGiB);
  heap->shrink({.bytes = 1, .is_surplus = true});
  allocate(200 * kMiB);
  EXPECT_EQ(heap->backing().slack_above(kGiB), slack);
  allocate(100 * kMiB);
  EXPECT_EQ(heap->backing().slack_above(kGiB), slack + 100 * kMiB);
}

TEST_F(SharingTest, TheCheckFindsALoanThatIsNotCharged) {
  Block* block = heap->block_at(allocate(100 * kMiB));
  EXPECT_TRUE(has(complaint_if_set(*heap, block, BlockState::kLive, kMiB), "segment.charge"));
}

}  // namespace
}  // namespace strata::detail::unit
