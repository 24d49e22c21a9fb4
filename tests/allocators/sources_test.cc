// The bottom layer, and the lock that all the layers use.
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "allocators/fixture.h"

namespace strata::detail::unit {
namespace {

template <typename Body>
void on_threads(int count, const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) threads.emplace_back(body);
}

/// Gives a thread that wrongly does not wait the chance to show it.
void let_run(const std::atomic<bool>& started) {
  while (!started) std::this_thread::yield();
  for (int turn = 0; turn < 20; ++turn) std::this_thread::yield();
}

void earn_bias(BiasedLock& lock) {
  for (std::uint32_t take = 0; take <= tuning::kFirstStreakForBias; ++take) {
    const BiasedLock::Guard guard(lock);
  }
}

bool enters_by_bias(BiasedLock& lock) {
  const BiasedLock::Guard guard(lock);
  return this_thread().holding == &lock;
}

TEST(BiasedLockTest, FavoursAStreakUntilAnotherThreadComesAndThenAsksForALongerOne) {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    GTEST_SKIP() << "There is no bias without membarrier(2)";
  }
  BiasedLock lock;
  EXPECT_FALSE(enters_by_bias(lock));
  earn_bias(lock);
  EXPECT_TRUE(enters_by_bias(lock));

  on_threads(1, [&] { EXPECT_FALSE(enters_by_bias(lock)); });
  earn_bias(lock);
  EXPECT_FALSE(enters_by_bias(lock));
  earn_bias(lock);
  EXPECT_TRUE(enters_by_bias(lock));
}

TEST(BiasedLockTest, ANewcomerWaitsForTheFavouriteEvenAfterItHasTakenAnInnerLock) {
  BiasedLock outer;
  BiasedLock inner;
  earn_bias(outer);
  earn_bias(inner);
  bool finished = false;
  std::atomic<bool> started = false;
  std::jthread newcomer;
  const BiasedLock::Guard guard(outer);
  EXPECT_FALSE(enters_by_bias(inner));
  newcomer = std::jthread([&] {
    started = true;
    const BiasedLock::Guard theirs(outer);
    EXPECT_TRUE(finished);
  });
  let_run(started);
  finished = true;
}

TEST(BiasedLockTest, LosesNoUpdateWhileThreadsTakeAndDropIt) {
  BiasedLock lock;
  int count = 0;
  on_threads(3, [&] {
    for (int round = 0; round < 5000; ++round) {
      BiasedLock::Guard guard(lock);
      if (round % 100 == 0) const BiasedLock::Unlocked unlocked(guard);
      const int before = count;
      if (round % 500 == 0) std::this_thread::yield();
      count = before + 1;
    }
  });
  EXPECT_EQ(count, 15000);
}

TEST(AccountTest, ChargesUpToTheLimitAndNoFurther) {
  Account account(Place::cpu(), 100);
  EXPECT_TRUE(account.charge(60));
  EXPECT_FALSE(account.charge(41));
  EXPECT_FALSE(account.charge(SIZE_MAX));
  EXPECT_TRUE(account.charge(40));
  account.refund(30);
  EXPECT_EQ(account.reserved(), 70U);
  EXPECT_EQ(account.room(), 30U);
}

TEST(AccountTest, TheLimitMayFallBelowWhatIsHeldButNotRiseAboveTheCeiling) {
  Account account(Place::cpu(), 100);
  ASSERT_TRUE(account.charge(60));
  account.set_limit(50);
  EXPECT_EQ(account.room(), 0U);
  EXPECT_FALSE(account.charge(1));
  account.set_limit(1000);
  EXPECT_EQ(account.limit(), 100U);
}

TEST(AccountTest, OnlyDeliveredMemoryShowsInThePeak) {
  Account account(Place::cpu());
  ASSERT_TRUE(account.charge(500));
  account.refund(500);
  ASSERT_TRUE(account.charge(70));
  account.count_growth();
  account.refund(50);
  EXPECT_EQ(account.stats().peak_reserved_bytes, 70U);
  account.reset_peaks();
  EXPECT_EQ(account.stats().peak_reserved_bytes, 20U);
}

TEST(AccountTest, ThreadsTogetherGetExactlyTheLimit) {
  Account account(Place::cpu(), 10000);
  std::atomic<int> granted = 0;
  on_threads(3, [&] {
    for (int round = 0; round < 5000; ++round) granted += account.charge(1) ? 1 : 0;
  });
  EXPECT_EQ(granted, 10000);
}

TEST(LiveCounterTest, IsExactForOneThread) {
  LiveCounter counter;
  counter.add(100, this_thread());
  counter.add(30, this_thread());
  counter.subtract(100, this_thread());
  const LiveCounter::Totals totals = counter.totals();
  EXPECT_EQ(totals.live_bytes, 30U);
  EXPECT_EQ(totals.peak_bytes, 130U);
  EXPECT_EQ(totals.allocations, 2U);
  EXPECT_EQ(totals.frees, 1U);
  counter.reset_peak();
  EXPECT_EQ(counter.totals().peak_bytes, 30U);
}

TEST(LiveCounterTest, FindsALowerPeakAfterAReset) {
  LiveCounter counter;
  for (const std::size_t bytes : {1000, 10, 11}) {
    counter.add(bytes, this_thread());
    counter.subtract(bytes, this_thread());
    EXPECT_EQ(counter.totals().peak_bytes, bytes);
    if (bytes == 1000) counter.reset_peak();
  }
}

TEST(LiveCounterTest, CountsWhatAThreadDidBelowThePeakOnceAnotherComes) {
  std::array<ThreadRecord, 2> threads;
  auto& [first, second] = threads;
  second.index = 1;
  LiveCounter counter;
  counter.add(100 * kMiB, first);
  counter.subtract(100 * kMiB, first);
  counter.add(70 * kMiB, first);
  counter.add(40 * kMiB, second);
  counter.subtract(40 * kMiB, second);
  EXPECT_EQ(counter.totals().peak_bytes, 110 * kMiB);

  counter.add(40 * kMiB, second);
  counter.add(20 * kMiB, first);
  counter.subtract(90 * kMiB, first);
  EXPECT_EQ(counter.totals().peak_bytes, 130 * kMiB);
}

TEST(LiveCounterTest, ThePeakStaysCloseWhileThreadsTakeLongTurns) {
  std::array<ThreadRecord, 3> threads;
  for (std::size_t index = 0; index < threads.size(); ++index) threads.at(index).index = index;
  LiveCounter counter;
  Dice dice(2);
  std::vector<std::size_t> blocks;
  std::size_t live = 0;
  std::size_t peak = 0;
  std::size_t turn = 0;
  for (int step = 0; step < 20000; ++step) {
    if (dice.one_in(40)) turn = dice.below(threads.size());
    if (dice.one_in(200)) {
      counter.reset_peak();
      peak = live;
    }
    if (dice.below(40) < blocks.size()) {
      counter.subtract(blocks.back(), threads.at(turn));
      live -= blocks.back();
      blocks.pop_back();
    } else {
      counter.add(blocks.emplace_back(dice.size(28)), threads.at(turn));
      peak = std::max(peak, live += blocks.back());
    }
    ASSERT_NEAR(counter.totals().peak_bytes, peak, threads.size() * tuning::kUnreportedBytes);
  }
}

TEST(LiveCounterTest, WithSeveralThreadsOnlyThePeakIsOffAndByABoundedAmount) {
  // Records stand in for threads, so the seed decides how they interleave.
  std::array<ThreadRecord, 3> threads;
  for (std::size_t index = 0; index < threads.size(); ++index) threads.at(index).index = index;
  LiveCounter counter;
  Dice dice(1);
  std::vector<std::size_t> blocks;
  std::size_t live = 0;
  std::size_t peak = 0;
  for (int step = 0; step < 4000; ++step) {
    ThreadRecord& thread = threads.at(dice.below(threads.size()));
    if (!blocks.empty() && dice.below(4000) < static_cast<std::size_t>(step)) {
      counter.subtract(blocks.back(), thread);
      live -= blocks.back();
      blocks.pop_back();
    } else {
      counter.add(blocks.emplace_back(dice.size(20)), thread);
      peak = std::max(peak, live += blocks.back());
    }
    const LiveCounter::Totals totals = counter.totals();
    ASSERT_EQ(totals.live_bytes, live);
    ASSERT_EQ(totals.allocations - totals.frees, blocks.size());
    ASSERT_NEAR(totals.peak_bytes, peak, threads.size() * tuning::kUnreportedBytes);
  }
}

TEST(GrowthQueueTest, NobodyWaitsForALaterTicketOrForTheirOwn) {
  GrowthQueue queue;
  const GrowthQueue::Ticket first(queue);
  std::optional<GrowthQueue::Ticket> other_threads;
  on_threads(1, [&] { other_threads.emplace(queue); });
  const GrowthQueue::Ticket nested(queue);
  EXPECT_EQ(first.wait_for_turn(), GrowthQueue::Turn::kAtOnce);
  EXPECT_EQ(nested.wait_for_turn(), GrowthQueue::Turn::kAtOnce);
}

TEST(GrowthQueueTest, ATicketWaitsUntilTheEarlierOneIsGone) {
  GrowthQueue queue(std::chrono::hours(1));
  std::atomic<bool> started = false;
  bool finished = false;
  std::jthread later;
  const GrowthQueue::Ticket first(queue);
  later = std::jthread([&] {
    const GrowthQueue::Ticket second(queue);
    started = true;
    second.wait_for_turn();
    EXPECT_TRUE(finished);
  });
  let_run(started);
  finished = true;
}

using Purpose = GrowthQueue::Purpose;

/// Whether another thread's ticket for `heap` could go while there is an `earlier` one for `queue`.
bool may_pass(GrowthQueue& queue, Purpose earlier, Purpose later, const void* heap) {
  const GrowthQueue::Ticket first(queue, earlier, &queue);
  bool passes = false;
  on_threads(1, [&] { passes = GrowthQueue::Ticket(queue, later, heap).has_turn(); });
  return passes;
}

TEST(GrowthQueueTest, OnlyTicketsThatWouldGetInEachOthersWayTakeTurns) {
  using enum GrowthQueue::Purpose;
  GrowthQueue queue(std::chrono::hours(1));
  EXPECT_FALSE(may_pass(queue, kGrowth, kGrowth, &queue));
  EXPECT_TRUE(may_pass(queue, kGrowth, kGrowth, nullptr));
  EXPECT_TRUE(may_pass(queue, kRelease, kGrowth, &queue));
  EXPECT_TRUE(may_pass(queue, kGrowth, kMove, &queue));
  for (const Purpose purpose : {kGrowth, kRelease, kMove, kAlone}) {
    EXPECT_FALSE(may_pass(queue, purpose, kAlone, nullptr));
    EXPECT_FALSE(may_pass(queue, kAlone, purpose, nullptr));
  }
  queue.expect_users_code();
  EXPECT_FALSE(may_pass(queue, kRelease, kGrowth, nullptr));
  EXPECT_TRUE(may_pass(queue, kGrowth, kMove, &queue));
}

TEST(GrowthQueueTest, AStalledThreadIsPassedUnlessItGrowsTheSameHeapFromStratasOwnSource) {
  using enum GrowthQueue::Purpose;
  GrowthQueue queue(std::chrono::seconds(0));
  const auto expect_behind = [&](Purpose earlier, Purpose later, GrowthQueue::Turn turn) {
    const GrowthQueue::Ticket stalled(queue, earlier);
    on_threads(1, [&] { EXPECT_EQ(GrowthQueue::Ticket(queue, later).wait_for_turn(), turn); });
  };
  for (const Purpose purpose : {kGrowth, kRelease, kMove, kAlone}) {
    expect_behind(purpose, kAlone, GrowthQueue::Turn::kPastStall);
    expect_behind(kAlone, purpose, GrowthQueue::Turn::kPastStall);
  }
  EXPECT_FALSE(may_pass(queue, kGrowth, kGrowth, &queue));
  queue.expect_users_code();
  expect_behind(kGrowth, kGrowth, GrowthQueue::Turn::kPastStall);
}

TEST(GrowthQueueTest, OnlyOtherThreadsEarlierTicketsCountAsBefore) {
  GrowthQueue queue;
  const auto others_see_one_before = [&](GrowthQueue::Number number) {
    bool seen = false;
    on_threads(1, [&] { seen = queue.has_ticket_before(number); });
    return seen;
  };
  std::optional<GrowthQueue::Ticket> earlier(std::in_place, queue);
  const GrowthQueue::Number number = queue.next_number();
  const GrowthQueue::Ticket later(queue);
  EXPECT_TRUE(others_see_one_before(number));
  EXPECT_FALSE(queue.has_ticket_before(number));
  earlier.reset();
  EXPECT_FALSE(others_see_one_before(number));
}

class PageSourceTest : public OnSimulator {
 protected:
  void TearDown() override {
    OnSimulator::TearDown();
    source.tear_down(mapped, {});
  }

  [[nodiscard]] Range pages(std::size_t first, std::size_t count) const {
    return {addresses->range().address + first * kPage, count * kPage};
  }
  bool map(Range range, std::size_t handle_bytes = kPage) {
    PageSource::Mappings added = source.map(range, handle_bytes, {0});
    const bool done = !added.empty();
    mapped.merge(added);
    return done;
  }

  const PageSource source{context, account};
  const std::shared_ptr<PageSource::Reservation> addresses = source.reserve(2 * kDeviceBytes);
  PageSource::Mappings mapped;
};

TEST_F(PageSourceTest, AddressesCostNoMemoryAndARefusalIsNoError) {
  EXPECT_EQ(addresses->range().bytes, 2 * kDeviceBytes);
  EXPECT_EQ(account.reserved(), 0U);
  calls().fail_nth(Call::kReserveAddresses, 1, Status::kOutOfMemory);
  EXPECT_EQ(source.reserve(kPage), nullptr);
}

TEST_F(PageSourceTest, ACallForPagesIsProgress) {
  GrowthQueue& queue = account.growths();
  const GrowthQueue::Ticket slow(queue, Purpose::kGrowth);
  std::this_thread::sleep_for(tuning::kStallTime);
  on_threads(1, [&] { EXPECT_TRUE(GrowthQueue::Ticket(queue).has_turn()); });
  ASSERT_TRUE(map(pages(0, 1)));
  on_threads(1, [&] { EXPECT_FALSE(GrowthQueue::Ticket(queue).has_turn()); });
}

TEST_F(PageSourceTest, CutsAGrowthIntoHandlesOfTheGivenSizeAndOneForTheRest) {
  ASSERT_TRUE(map(pages(0, 9), 4 * kPage));
  ASSERT_EQ(mapped.size(), 3U);
  EXPECT_EQ(mapped.rbegin()->second.bytes, kPage);
  EXPECT_EQ(account.reserved(), 9 * kPage);
  EXPECT_TRUE(sim->can_reach(0, pages(0, 9)));
}

TEST_F(PageSourceTest, PassesNeitherTheLimitNorTheDevice) {
  EXPECT_FALSE(map(pages(0, kDeviceBytes / kPage + 1)));
  EXPECT_EQ(account.reserved(), 0U);

  account.set_limit(kPage);
  calls().reset_counts();
  EXPECT_FALSE(map(pages(0, 2)));
  EXPECT_EQ(calls().count(Call::kCreatePages), 0U);
}

TEST_F(PageSourceTest, AFailureAtAnyCallChangesNothing) {
  const CallSet steps{Call::kCreatePages, Call::kMapPages, Call::kGrantAccess};
  for (std::uint64_t nth = 1; nth <= 7; ++nth) {  // Three handles, three mappings and a grant.
    SCOPED_TRACE(nth);
    calls().fail_nth(steps, nth, Status::kOutOfMemory);
    EXPECT_FALSE(map(pages(0, 3)));
    calls().fail_nth(steps, nth);
    EXPECT_THROW(map(pages(0, 3)), Error);
    EXPECT_EQ(account.reserved(), 0U);
    EXPECT_EQ(sim->device_bytes_in_use(0), 0U);
  }
  EXPECT_TRUE(map(pages(0, 3)));
}

}  // namespace
}  // namespace strata::detail::unit
