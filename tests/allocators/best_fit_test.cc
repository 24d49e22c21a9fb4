// The best-fit heap over segments, and what holds over any backing.
#include "allocators/fixture.h"

namespace strata::detail::unit {
namespace {

using Sizes = std::vector<std::size_t>;

class SegmentHeapTest : public testing::Test {
 protected:
  void TearDown() override {
    heap.reset();
    EXPECT_TRUE(memory.segments.empty());
    EXPECT_EQ(account.reserved(), 0U);
  }

  void use(SegmentSizes sizes) {
    heap.emplace(BestFit::over_segments(memory.source(), account, std::move(sizes)));
  }
  Address allocate(std::size_t bytes, bool reuse = true) {
    return address_of(heap->allocate(bytes, kUnit, reuse));
  }

  FakeMemory memory;
  Account account{Place::cpu()};
  std::optional<BestFit> heap{BestFit::over_segments(memory.source(), account, {4 * kKiB, kMiB})};
};

TEST_F(SegmentHeapTest, SplitsOneSegmentAndReusesTheTightestGap) {
  const Address large = allocate(8 * kUnit);
  EXPECT_EQ(allocate(1), large + 8 * kUnit);
  const Address small = allocate(2 * kUnit);
  allocate(1);
  heap->deallocate(small);
  heap->deallocate(large);
  EXPECT_EQ(allocate(kUnit + 1), small);
  EXPECT_EQ(allocate(kUnit + 1), large);
  EXPECT_EQ(memory.requests, Sizes{kMiB});
}

TEST_F(SegmentHeapTest, NeverMergesAcrossAdjacentSegments) {
  const Address low = allocate(kMiB);
  const Address high = allocate(kMiB);
  ASSERT_EQ(high, low + kMiB);
  heap->deallocate(low);
  heap->deallocate(high);
  EXPECT_EQ(allocate(2 * kMiB), high + kMiB);
}

TEST_F(SegmentHeapTest, SizesTheFirstSegmentApartAndRoundsTheOthers) {
  use({.granularity = 4 * kKiB, .least = kMiB, .first = [] { return 3 * kMiB; }});
  allocate(3 * kMiB - kKiB);
  allocate(8 * kKiB);
  allocate(kMiB + 1);
  EXPECT_EQ(memory.requests, (Sizes{3 * kMiB, kMiB, kMiB + 4 * kKiB}));
}

TEST_F(SegmentHeapTest, WithoutReuseTheSourceSeesTheExactRequest) {
  use({.least = kMiB});
  const Address freed = allocate(1000, false);
  heap->deallocate(freed);
  EXPECT_NE(allocate(1000, false), freed);
  EXPECT_EQ(memory.requests, (Sizes{1000, 1000}));
}

TEST_F(SegmentHeapTest, TakesLessWhenTheSourceOrTheLimitIsShort) {
  memory.largest = 64 * kKiB;
  EXPECT_NE(allocate(4 * kKiB), 0U);
  account.set_limit(20 * kKiB);
  EXPECT_NE(allocate(4 * kKiB), 0U);
  EXPECT_EQ(allocate(16 * kKiB), 0U);
  EXPECT_EQ(memory.requests, (Sizes{kMiB, 4 * kKiB, 16 * kKiB}));
}

TEST_F(SegmentHeapTest, ASourceThatRefusesOrThrowsCostsNothing) {
  memory.largest = 0;
  EXPECT_EQ(allocate(1), 0U);
  memory.on_acquire = [] { fail(Status::kUnknown, "The source failed"); };
  EXPECT_THROW(allocate(1), Error);
  EXPECT_EQ(account.stats().peak_reserved_bytes, 0U);
  EXPECT_EQ(heap->check_invariants().blocks(), 0U);
}

TEST_F(SegmentHeapTest, FindsABlockThatWasFreedWhileTheSourceRefused) {
  const Address held = allocate(kMiB);
  memory.largest = 0;
  memory.on_acquire = [&] { heap->deallocate(held); };
  EXPECT_EQ(allocate(kMiB), held);
}

// Another thread's release may end just after the refusal, and leave no ticket to wait for.
TEST_F(SegmentHeapTest, AsksASourceThatRefusedOnceMoreUnlessItIsAUsersLayer) {
  memory.on_acquire = [&] { memory.largest = memory.requests.size() == 2 ? kMiB : 0; };
  EXPECT_NE(allocate(kMiB), 0U);
  account.growths().expect_users_code();
  EXPECT_EQ(allocate(kMiB), 0U);
  EXPECT_EQ(memory.requests, (Sizes{kMiB, kMiB, kMiB}));
}

TEST_F(SegmentHeapTest, ShrinksByWholeIdleSegmentsAndTheLongestUnusedFirst) {
  allocate(1);
  for (const Address block : {allocate(2 * kMiB), allocate(3 * kMiB), allocate(8 * kMiB)}) {
    heap->deallocate(block);
  }
  EXPECT_EQ(heap->shrink({.bytes = 1}), 2 * kMiB);
  heap->deallocate(allocate(3 * kMiB));
  EXPECT_EQ(heap->shrink({.bytes = 1}), 8 * kMiB);
  EXPECT_EQ(heap->shrink(), 3 * kMiB);
  EXPECT_EQ(heap->shrink(), 0U);
  EXPECT_EQ(account.reserved(), kMiB);
  EXPECT_EQ(heap->peak_taken_bytes(), kUnit);
}

TEST_F(SegmentHeapTest, NamesEachKindOfBadFreeAndChangesNothing) {
  const Address live = allocate(1000);
  const Address freed = allocate(1000);
  heap->deallocate(freed);
  EXPECT_TRUE(has(error_of([&] { heap->deallocate(live + 8); }), "8 bytes into the block of 1000"));
  EXPECT_TRUE(has(error_of([&] { heap->deallocate(freed); }), "double free"));
  EXPECT_TRUE(has(error_of([&] { heap->deallocate(live + kMiB); }), "foreign"));
  EXPECT_EQ(heap->check_invariants().bytes(BlockState::kLive), 1024U);
}

TEST_F(SegmentHeapTest, FindsTheTighterOfTheOwnAndTheIdleListUnlessTheOwnComesFirst) {
  heap->deallocate(allocate(1));
  FreeList own;
  const BestFit::Guard guard(heap->lock());
  const Block* mine = heap->put_back(heap->take(heap->find(kUnit, own), 768 * kKiB), own, 1);
  EXPECT_EQ(heap->find(kUnit, own), mine->after);
  EXPECT_EQ(heap->find(kUnit, own, true), mine);
  EXPECT_EQ(heap->find(512 * kKiB, own), mine);
  EXPECT_EQ(heap->find(512 * kKiB, heap->idle()), nullptr);
}

TEST_F(SegmentHeapTest, TheCheckFindsATableThatDoesNotMatchTheStates) {
  Block* block = heap->block_at(allocate(kUnit));
  EXPECT_TRUE(has(complaint_if_set(*heap, block, BlockState::kDeferred), "is_users"));
  EXPECT_TRUE(has(complaint_if_set(*heap, block, BlockState::kBinned), "kBinned) == 0"));
  heap->table().erase(heap->table().find(block->address));
  EXPECT_TRUE(has(complaint(*heap), "table_.size()"));
}

TEST_F(SegmentHeapTest, TheCheckFindsBlocksThatDoNotTileAndTotalsThatDoNotAddUp) {
  Block* block = heap->block_at(allocate(kUnit));
  EXPECT_TRUE(has(complaint_if(*heap, block->bytes, 2 * kUnit), "address == next"));
  FreeList stray;
  Block* rest = block->after;
  heap->idle().remove(rest);
  stray.insert(rest);
  EXPECT_TRUE(has(complaint_if(*heap, rest->free_list, &heap->idle()), "idle_.bytes()"));

  Block* taken = heap->take(rest, kUnit);
  taken->set(BlockState::kDeferred);
  EXPECT_TRUE(has(complaint_if_set(*heap, taken, BlockState::kSetAside), "taken_bytes_ =="));

  account.refund(kUnit);
  EXPECT_TRUE(has(complaint(*heap), "account_.reserved_or_away()"));
  EXPECT_TRUE(account.charge(kUnit));
}

class AnyHeapTest : public OnSimulator {
 protected:
  /// The limit is low enough that memory runs out, and the driver refuses now and then.
  void run_random_program(std::unique_ptr<Backing> backing) {
    BestFit heap(std::move(backing));
    account.set_limit(48 * kMiB);
    calls().fail_at_random({Call::kAllocateDevice, Call::kCreatePages, Call::kMapPages}, 0.05, 5,
                           Status::kOutOfMemory);
    Dice dice(5);
    LiveRanges live;
    const auto free_one = [&] {
      const Range range = live.take_any(dice);
      EXPECT_EQ(word_at(range.address), range.address);
      EXPECT_EQ(word_at(range.end() - 8), range.bytes);
      heap.deallocate(range.address);
    };
    int refusals = 0;
    for (int step = 0; step < 1000; ++step) {
      const std::size_t alignment = kUnit << (dice.one_in(4) ? dice.below(10) : 0);
      const std::size_t bytes = dice.one_in(3) ? 1 + dice.below(12 * kMiB) : dice.size(20);
      if (dice.one_in(25)) {
        const std::size_t before = account.reserved();
        const std::size_t released = heap.shrink({.bytes = dice.size(26)});
        ASSERT_EQ(account.reserved(), before - released);
      } else if (live.should_free(dice, 50)) {
        free_one();
      } else if (void* pointer = heap.allocate(bytes, alignment, true)) {
        const Range range{address_of(pointer), round_up(bytes, kUnit)};
        ASSERT_EQ(range.address % alignment, 0U);
        ASSERT_TRUE(live.add(range));
        ASSERT_EQ(heap.block_at(range.end() - 1)->address, range.address);
        word_at(range.address) = range.address;
        word_at(range.end() - 8) = range.bytes;
      } else {
        ++refusals;
      }
      ASSERT_EQ(complaint(heap), "") << "at step " << step;
      ASSERT_EQ(heap.taken_bytes(), live.bytes());
      ASSERT_EQ(heap.backing().held_bytes(), account.reserved());
      ASSERT_EQ(sim->device_bytes_in_use(0), account.reserved());
    }
    EXPECT_GT(refusals, 0);
    while (!live.empty()) free_one();
    heap.shrink();
    EXPECT_EQ(sim->device_bytes_in_use(0), 0U);
  }
};

TEST_F(AnyHeapTest, RandomProgramOverSegments) {
  run_random_program(BestFit::over_segments(make_device_source(context), account, {kPage}));
}

TEST_F(AnyHeapTest, RandomProgramOverPages) {
  run_random_program(BestFit::over_pages({context, account}, {.least_growth = 16 * kMiB}));
}

TEST_F(AnyHeapTest, RandomProgramOverSinglePages) {
  run_random_program(BestFit::over_pages({context, account}, {.single_pages = true}));
}

}  // namespace
}  // namespace strata::detail::unit
