#include "tensors/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace strata::detail {
namespace {

constexpr Arena::Kind kArenaKind{1, false};

TEST(Arena, TakesTheBestFitOfItsOwnKind) {
  Arena arena;
  arena.add_segment(1000, {500, kArenaKind});
  arena.add_segment(2000, {200, kArenaKind});
  arena.add_segment(3000, {900, {1, true}});
  arena.add_segment(4000, {900, {2, false}});
  EXPECT_EQ(arena.take(100, kArenaKind).address, 2000U);
  EXPECT_EQ(arena.take(101, kArenaKind).address, 1000U);
  EXPECT_TRUE(arena.take(400, kArenaKind).empty());
  EXPECT_EQ(arena.take(101, kArenaKind, /*whole_gap=*/true).bytes, 399U);
}

TEST(Arena, AmongEqualGapsTheOldestSegmentWins) {
  Arena arena;
  arena.add_segment(5000, {.bytes = 100, .kind = kArenaKind, .serial = 0});
  arena.add_segment(1000, {.bytes = 100, .kind = kArenaKind, .serial = 1});
  EXPECT_EQ(arena.take(100, kArenaKind).address, 5000U);
}

TEST(Arena, TakesOnlyFreeRangesByAddress) {
  Arena arena;
  arena.add_segment(1000, {300, kArenaKind});
  EXPECT_FALSE(arena.take_at({1100, 100}, {2, false}));
  ASSERT_TRUE(arena.take_at({1100, 100}, kArenaKind));
  for (const Address taken : {900, 1050, 1100, 1150, 1250}) {
    EXPECT_FALSE(arena.take_at({taken, 100}, kArenaKind)) << taken;
  }
  EXPECT_EQ(arena.take(100, kArenaKind).address, 1000U);
  EXPECT_EQ(arena.take(100, kArenaKind).address, 1200U);
  EXPECT_TRUE(arena.remove_idle_segments().empty());
}

TEST(Arena, BlocksSpanSegmentsThatContinueAndUseTheTailLast) {
  Arena arena;
  for (const Address start : {1000, 1100, 1200}) arena.add_segment(start, {100, kArenaKind, true});
  const Range first = arena.take(150, kArenaKind);
  EXPECT_EQ(first.address, 1000U);
  EXPECT_EQ(arena.take(100, kArenaKind).address, 1150U);
  EXPECT_EQ(arena.tail(kArenaKind).address, 1250U);
  arena.give_back(first);
  EXPECT_EQ(arena.take(10, kArenaKind).address, 1000U) << "the tail is the tighter fit";
  arena.give_back({1000, 10});
  EXPECT_EQ(arena.remove_idle_segments().size(), 1U);
  EXPECT_EQ(arena.take(50, kArenaKind).address, 1100U);
}

TEST(Arena, BlocksNeverOverlapOrSpanSeparateSegmentsAndAllCoalesce) {
  Arena arena;
  for (const Address start : {1000, 2000, 3000}) arena.add_segment(start, {1000, kArenaKind});
  std::mt19937 random(1);
  std::map<Address, std::size_t> live;
  for (int step = 0; step < 5000; ++step) {
    const std::size_t bytes = 1 + random() % 300;
    if (const Address address = arena.take(bytes, kArenaKind).address) {
      ASSERT_EQ(address / 1000, (address + bytes - 1) / 1000);
      const auto after = live.lower_bound(address);
      ASSERT_TRUE(after == live.end() || address + bytes <= after->first);
      ASSERT_TRUE(after == live.begin() ||
                  std::prev(after)->first + std::prev(after)->second <= address);
      live[address] = bytes;
    } else {
      const auto victim = std::next(live.begin(), static_cast<long>(random() % live.size()));
      arena.give_back({victim->first, victim->second});
      live.erase(victim);
    }
  }
  for (const auto& [address, bytes] : live) arena.give_back({address, bytes});
  EXPECT_EQ(arena.remove_idle_segments().size(), 3U);
  EXPECT_TRUE(arena.take(1, kArenaKind).empty());
}

}  // namespace
}  // namespace strata::detail
