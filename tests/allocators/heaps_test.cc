// The heap that streams share, each stream's cache, and the pacing of their fences.
#include <deque>

#include "allocators/fixture.h"
#include "allocators/stream_safe/heaps/heap_search.h"

namespace strata::detail::unit {
namespace {

class SharedHeapFixture : public OnSimulator {
 protected:
  struct Lane {
    Lane(StreamHandle stream, std::shared_ptr<Timeline> timeline)
        : handle(stream), list(std::move(timeline)) {}
    void fence() const { list.timeline->fence(handle); }

    StreamHandle handle;
    StreamFreeList list;
  };

  Lane& new_lane() {
    Lane& lane = lanes.emplace_back(new_stream(), new_timeline());
    heap.add_list(lane.list);
    return lane;
  }
  Address grow(std::size_t bytes, Lane& lane) {
    return HeapSearch(heap, {bytes, kUnit, &lane.list}).grow({}).range.address;
  }
  Address hit(std::size_t bytes, Lane& lane) {
    return address_of(heap.try_allocate(bytes, &lane.list, this_thread()));
  }
  std::size_t free_on(Lane& lane, Address block) {
    return heap.try_free(block, &lane.list, this_thread());
  }
  /// Leaves a whole segment on the lane's list.
  Address leave_freed(std::size_t bytes, Lane& lane) {
    const Address block = grow(bytes, lane);
    EXPECT_EQ(free_on(lane, block), bytes);
    return block;
  }

  std::deque<Lane> lanes;
  StreamHeap heap{BestFit::over_segments(make_device_source(context), account, {kPage}), {}};
  Lane& one = new_lane();
  Lane& two = new_lane();
};

using StreamHeapTest = SharedHeapFixture;

TEST_F(StreamHeapTest, TheFreerHasABlockAtOnceAndOthersOnlyAfterItsEpoch) {
  const auto held = hold(one.handle);
  const Address block = leave_freed(kPage, one);
  calls().reset_counts();
  EXPECT_EQ(hit(kPage, one), block);
  free_on(one, block);
  EXPECT_EQ(calls().count(), 0U);

  one.fence();
  heap.collect_all();
  EXPECT_EQ(hit(kPage, two), 0U);
  EXPECT_FALSE(heap.try_empty(one.list));
  release(held);
  EXPECT_TRUE(heap.try_empty(one.list));
  EXPECT_EQ(hit(kPage, two), block);
}

TEST_F(StreamHeapTest, AnUnfencedListIsAskedForAFenceAndWatchedAgainOnceItHasOne) {
  const Address block = leave_freed(kPage, one);
  const auto miss = [&] {
    const Need need{kPage, kUnit, &two.list};
    HeapSearch search(heap, need);
    search.collect_some();
    return search.take().range.address;
  };
  EXPECT_EQ(miss(), 0U);
  EXPECT_TRUE(one.list.timeline->fence_wanted());
  EXPECT_TRUE(one.list.awaits_fence);
  one.fence();
  heap.note_fence(one.list);
  EXPECT_EQ(miss(), block);
}

TEST_F(StreamHeapTest, ALaterFreeDoesNotPutOffABlockThatSomeoneWaitsFor) {
  const Address early = grow(kMiB, one);
  const Address late = hit(kMiB, one);
  const auto held = hold(one.handle);
  free_on(one, early);
  one.fence();
  heap.collect_all();
  free_on(one, late);
  release(held);
  heap.collect_all();
  EXPECT_EQ(hit(kMiB, two), early);
  EXPECT_EQ(hit(kMiB, two), 0U);
}

TEST_F(StreamHeapTest, AnotherStreamTakesAFencedBlockByWaitingOnTheGpu) {
  hold(one.handle);
  const Address block = leave_freed(kPage, one);
  const Need need{kPage, kUnit, &two.list};
  EXPECT_FALSE(HeapSearch(heap, need).take_after_streams(two.handle));
  one.fence();
  EXPECT_EQ(HeapSearch(heap, need).take_after_streams(two.handle).range.address, block);
  EXPECT_EQ(sim->query_stream(two.handle), Status::kNotReady);
}

TEST_F(StreamHeapTest, AnotherStreamTakesAnUnfencedBlockByWaitingForTheDevice) {
  hold(one.handle);
  const Address block = leave_freed(kPage, one);
  const Need need{kPage, kUnit, &two.list};
  EXPECT_EQ(HeapSearch(heap, need).take_after_device(two.handle).range.address, block);
  EXPECT_EQ(sim->query_stream(two.handle), Status::kNotReady);
}

TEST_F(StreamHeapTest, AMarkedBlockIsFreedOnlyByTheSlowPathAndOnlyOnce) {
  const Address block = grow(1000, one);
  EXPECT_FALSE(heap.find(block + 1000));
  ASSERT_TRUE(heap.mark_for_slow_free(block + 999));
  EXPECT_EQ(free_on(one, block), 0U);
  const BlockOwner::TakenBack taken = heap.take_back(block);
  EXPECT_TRUE(taken.was_marked);
  EXPECT_EQ(taken.requested, 1000U);
  EXPECT_TRUE(has(error_of([&] { heap.take_back(block); }), "double free"));
  heap.put_back(taken.block, nullptr);
  EXPECT_EQ(heap.shrink({}), kPage);
}

TEST_F(StreamHeapTest, StreamsThatRunInAnyOrderNeverRaceOnABlock) {
  sim->set_lazy(9);
  new_lane();
  Dice dice(9);
  std::array<LiveRanges, 3> live;
  int after_waits = 0;
  for (int step = 0; step < 1200; ++step) {
    const std::size_t index = dice.below(lanes.size());
    Lane& lane = lanes[index];
    if (dice.one_in(6)) lane.fence();
    if (dice.one_in(3)) sim->step();
    if (live.at(index).should_free(dice, 12)) {
      const Range range = live.at(index).take_any(dice);
      write_on(lane.handle, range);
      ASSERT_EQ(free_on(lane, range.address), range.bytes);
    } else {
      const Need need{1 + dice.below(3 * kMiB), kUnit, &lane.list};
      Address block = hit(need.bytes, lane);
      if (block == 0) {
        HeapSearch search(heap, need);
        if (dice.one_in(2)) search.collect_some();
        Taken taken = search.take();
        if (!taken && (taken = search.take_after_streams(lane.handle))) ++after_waits;
        block = (taken ? taken : search.grow({})).range.address;
      }
      ASSERT_TRUE(live.at(index).add({block, need.bytes}));
      write_on(lane.handle, {block, need.bytes});
    }
    ASSERT_EQ(complaint(heap), "") << "at step " << step;
    ASSERT_EQ(heap.live_bytes(), live[0].bytes() + live[1].bytes() + live[2].bytes());
  }
  finish_all_work();
  EXPECT_EQ(sim->take_violations(), std::vector<std::string>());
  EXPECT_GT(after_waits, 10);
}

TEST_F(StreamHeapTest, TheCheckFindsAFreeBlockThatNobodyWouldCollect) {
  Block* block = heap.take_back(grow(kPage, one)).block;
  EXPECT_TRUE(has(complaint_if_set(heap, block, BlockState::kChunk), "chunks_.size()"));
  heap.put_back(block, &one.list);
  EXPECT_TRUE(has(complaint_if_set(heap, block, BlockState::kFree, 99), "epoch() <= now"));
  EXPECT_TRUE(has(complaint_if(heap, one.list.watched, false), "list->watched =="));

  one.list.remove(block);
  two.list.insert(block);
  EXPECT_TRUE(has(complaint(heap), "awaits_fence"));
  two.list.remove(block);
  FreeList unknown;
  unknown.insert(block);
  EXPECT_TRUE(has(complaint(heap), "total == census.bytes"));
}

class StreamCacheTest : public SharedHeapFixture {
 protected:
  void make_tight() {
    cache = std::make_shared<StreamCache>(*one.list.timeline, heap, &one.list, true);
  }

  Address allocate(std::size_t bytes, std::size_t alignment = kUnit) {
    if (void* pointer = cache->allocate(bytes, alignment)) return address_of(pointer);
    const Need need{cache->chunk_bytes_for(bytes, alignment), kUnit, &one.list, cache};
    Taken chunk = HeapSearch(heap, need).take();
    if (!chunk) chunk = HeapSearch(heap, need).grow({});
    return address_of(cache->allocate_from(chunk, bytes, alignment));
  }
  std::size_t give_back(Address block) { return cache->try_free(block, this_thread()); }
  std::size_t chunks() { return heap.check_invariants().blocks(BlockState::kChunk); }

  void run_random_program() {
    Dice dice(10);
    LiveRanges live;
    for (int step = 0; step < 1000; ++step) {
      if (dice.one_in(100)) {
        ASSERT_EQ(cache->drain(), live.empty());
      } else if (live.should_free(dice, 80)) {
        const Range range = live.take_any(dice);
        ASSERT_EQ(give_back(range.address), range.bytes);
      } else {
        const std::size_t bytes = dice.size(20);
        const std::size_t alignment = kUnit << (dice.one_in(4) ? dice.below(6) : 0);
        const Address block = allocate(bytes, alignment);
        ASSERT_EQ(block % alignment, 0U);
        ASSERT_TRUE(live.add({block, bytes}));
        ASSERT_EQ(heap.owner_of(block + bytes - 1), cache);
      }
      ASSERT_EQ(cache->check_invariants().bytes(),
                heap.check_invariants().bytes(BlockState::kChunk));
      ASSERT_EQ(cache->live_bytes(), live.bytes());
    }
    while (!live.empty()) give_back(live.take_any(dice).address);
    EXPECT_TRUE(cache->drain());
    EXPECT_EQ(chunks(), 0U);
  }

  std::shared_ptr<StreamCache> cache =
      std::make_shared<StreamCache>(*one.list.timeline, heap, &one.list, false);
};

TEST_F(StreamCacheTest, ABinnedBlockServesItsWholeClassAndCannotBeFreedAgain) {
  const Address block = allocate(16 * kKiB + 1);
  EXPECT_EQ(give_back(block), 16 * kKiB + 1);
  EXPECT_EQ(give_back(block), 0U);
  EXPECT_EQ(cache->check_invariants().bytes(BlockState::kBinned), 18 * kKiB);
  EXPECT_NE(allocate(16 * kKiB), block);
  EXPECT_EQ(allocate(18 * kKiB), block);
}

TEST_F(StreamCacheTest, TheBinsAreBoundedInBytes) {
  std::vector<Address> blocks(2 * tuning::kLeastBinLimit / (64 * kKiB));
  for (Address& block : blocks) block = allocate(64 * kKiB);
  for (const Address block : blocks) give_back(block);
  EXPECT_EQ(cache->check_invariants().bytes(BlockState::kBinned), tuning::kLeastBinLimit);
}

TEST_F(StreamCacheTest, ASizeThatHasGoneOutOfUseLeavesTheBins) {
  const Address stale = allocate(tuning::kLargestBinned);
  std::vector<Address> blocks(2 * tuning::kLeastBinLimit / (64 * kKiB));
  for (Address& block : blocks) block = allocate(64 * kKiB);
  give_back(stale);
  for (const Address block : blocks) give_back(block);
  const Census census = cache->check_invariants();
  EXPECT_EQ(census.bytes(BlockState::kBinned), census.blocks(BlockState::kBinned) * 64 * kKiB);
}

TEST_F(StreamCacheTest, EmptiesItsBinsBeforeItAsksForAChunk) {
  std::vector<Address> blocks(tuning::kSmallestChunk / kKiB);
  for (Address& block : blocks) block = allocate(kKiB);
  for (const Address block : blocks) give_back(block);
  EXPECT_EQ(cache->try_allocate(tuning::kSmallestChunk, this_thread()), nullptr);
  EXPECT_EQ(address_of(cache->allocate(tuning::kSmallestChunk, kUnit)), blocks[0]);
}

TEST_F(StreamCacheTest, KeepsOneSpareChunk) {
  std::vector<Address> blocks(6);
  for (Address& block : blocks) block = allocate(kMiB);
  EXPECT_EQ(chunks(), 3U);
  for (const Address block : blocks) give_back(block);
  EXPECT_EQ(chunks(), 1U);
}

TEST_F(StreamCacheTest, WhenTightKeepsNothing) {
  make_tight();
  give_back(allocate(kKiB));
  EXPECT_EQ(chunks(), 0U);
}

TEST_F(StreamCacheTest, AChunkGoesBackWithTheEpochOfItsLastFree) {
  const Address block = allocate(kMiB);
  one.fence();
  give_back(block);
  EXPECT_TRUE(cache->drain());
  EXPECT_FALSE(heap.try_empty(one.list));

  give_back(allocate(kMiB));
  one.fence();
  one.list.timeline->poll();
  EXPECT_TRUE(cache->drain());
  EXPECT_EQ(hit(kPage, two), block);
}

TEST_F(StreamCacheTest, AFreeOnTheSlowPathCountsAsAUseOfTheChunk) {
  cache->put_back(cache->take_back(allocate(kKiB)).block, &one.list);
  EXPECT_TRUE(cache->drain());
  EXPECT_EQ(one.list.bytes(), tuning::kSmallestChunk);
}

TEST_F(StreamCacheTest, AChunkKeepsTheEpochThatItCameWith) {
  leave_freed(kPage, one);
  cache->put_back(cache->take_back(allocate(kMiB)).block, nullptr);
  EXPECT_TRUE(cache->drain());
  EXPECT_EQ(one.list.bytes(), kPage);
}

TEST_F(StreamCacheTest, RandomProgram) { run_random_program(); }

TEST_F(StreamCacheTest, RandomProgramWhenTight) {
  make_tight();
  run_random_program();
}

TEST_F(StreamCacheTest, TheCheckFindsBinsATableOrBlocksThatDoNotMatch) {
  give_back(allocate(kKiB));
  Block* block = cache->take_back(allocate(2 * kKiB)).block;
  Block* binned = block->before;
  EXPECT_TRUE(has(complaint_if(*cache, block->bytes, kKiB), "address == next"));
  EXPECT_TRUE(has(complaint_if_set(*cache, block, BlockState::kLive, 1), "table_.size()"));
  EXPECT_TRUE(has(complaint_if_set(*cache, binned, BlockState::kLive, 1), "bin_of"));
  EXPECT_TRUE(has(complaint_if(*cache, binned->next, binned), "<= binned_bytes_"));

  allocate(4 * kKiB);
  EXPECT_TRUE(has(complaint_if_set(*cache, block->after, BlockState::kBinned), "binned =="));
}

class SharingPaceTest : public OnSimulator {
 protected:
  bool wants_fence_after(SharingPace& pace, std::size_t bytes, std::size_t heap_bytes = 0) {
    Block freed;
    freed.bytes = bytes;
    freed.set(BlockState::kFree, list.timeline->now());
    pace.note_free(&list, freed, heap_bytes);
    return list.timeline->fence_wanted();
  }

  StreamFreeList list{new_timeline()};
};

TEST_F(SharingPaceTest, AStreamThatIsAloneSoonStopsSharing) {
  SharingPace pace(false);
  pace.note_served(list);
  unsigned frees = 0;
  for (; pace.is_shared() && frees <= tuning::kFreesWhileShared; ++frees) {
    pace.note_served(list);
    wants_fence_after(pace, kUnit);
  }
  EXPECT_EQ(frees, tuning::kFreesWhileShared);
  pace.note_served(FreeList());
  EXPECT_TRUE(pace.is_shared());
}

TEST_F(SharingPaceTest, AsksForAFenceOnceAnEpochsFreesPassAShareOfTheHeap) {
  SharingPace pace(false);
  pace.note_served(list);
  EXPECT_FALSE(wants_fence_after(pace, tuning::kLeastUnfencedLimit));
  EXPECT_TRUE(wants_fence_after(pace, kUnit));
  list.timeline->fence(new_stream());
  EXPECT_FALSE(wants_fence_after(pace, kGiB, kGiB * tuning::kUnfencedDivisor));
  EXPECT_TRUE(wants_fence_after(pace, kUnit, kGiB * tuning::kUnfencedDivisor));
}

TEST_F(SharingPaceTest, TightMemoryAsksAtEveryFree) {
  SharingPace pace(true);
  pace.note_served(list);
  EXPECT_TRUE(wants_fence_after(pace, kUnit));
}

TEST(LastCallPaceTest, FencesANewStreamAndTheEndOfATaskButNotALoop) {
  LastCallPace pace(2);
  const auto fences_in_task_of = [&](std::int64_t blocks) {
    int fences = 0;
    for (std::int64_t block = 0; block < blocks; ++block) pace.note_allocation();
    for (std::int64_t block = 0; block < blocks; ++block) fences += pace.note_free() ? 1 : 0;
    return fences;
  };
  EXPECT_EQ(fences_in_task_of(3), 2);
  EXPECT_EQ(fences_in_task_of(tuning::kFreesPerTask - 1), 0);
  EXPECT_EQ(fences_in_task_of(tuning::kFreesPerTask - 1), 0);
  EXPECT_EQ(fences_in_task_of(tuning::kFreesPerTask), 1);
  EXPECT_TRUE(pace.has_unfenced_frees());
  pace.note_fence();
  EXPECT_FALSE(pace.has_unfenced_frees());
}

}  // namespace
}  // namespace strata::detail::unit
