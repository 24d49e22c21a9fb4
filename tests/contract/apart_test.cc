// Blocks that have page handles of their own: growable ones, and huge ones.
#include "facade/facade.h"
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

class Growable : public AllocatorTest {
 protected:
  detail::Facade& facade() { return detail::Access::facade(allocator()); }
  void* grow(std::size_t bytes, const void* after = nullptr) {
    return facade().allocate_growable(kGpu, bytes, after);
  }
};
STRATA_ON_SIM_AND_GPU(Growable, both_stream_kinds());

TEST_P(Growable, HundredsOfArenasKeepTheirRoomAmongOrdinaryBlocks) {
  const Lane& lane = new_lane();
  std::vector<void*> arenas(300);
  for (void*& arena : arenas) {
    arena = grow(2 * kMiB);
    allocate(5 * kMiB, lane);
  }
  for (void* arena : arenas) {
    void* end = advance(arena, 2 * kMiB);
    ASSERT_EQ(grow(40 * kMiB, end), end);
    deallocate(end);
    allocate(kMiB, lane);
  }
  facade().check_invariants();
}

TEST_P(Growable, AnArenaIsOneRangeAndCostsExactlyItsBytes) {
  const Lane& lane = new_lane();
  deallocate(allocate(100 * kMiB, lane), lane);
  void* start = grow(6 * kMiB);
  void* last = advance(start, 6 * kMiB);
  ASSERT_EQ(grow(50 * kMiB, last), last);
  rig().write(lane, start, 56 * kMiB, 1);
  rig().verify(lane, start, 56 * kMiB, 1);
  allocator().trim();
  EXPECT_EQ(stats().reserved_bytes, 56 * kMiB);
  EXPECT_EQ(stats().live_bytes, 56 * kMiB);
  const std::vector<detail::HeldRange> held = facade().held_ranges(kGpu);
  ASSERT_EQ(held.size(), 1U);
  EXPECT_EQ(held[0].range.address, address_of(start));
  EXPECT_FALSE(held[0].is_segment);

  EXPECT_EQ(grow(2 * kMiB, last), nullptr);
  deallocate(last);
  EXPECT_EQ(grow(2 * kMiB, last), last);
  EXPECT_EQ(stats().reserved_bytes, 8 * kMiB);
}

TEST_P(Growable, IdlePagesAreTradedForItAndBusyOnesAreNotWaitedFor) {
  const Lane& lane = new_lane();
  deallocate(allocate(400 * kMiB, lane));
  void* end = grow(100 * kMiB);
  for (int step = 0; step < 3; ++step) end = grow(100 * kMiB, advance(end, 100 * kMiB));
  EXPECT_LE(stats().peak_reserved_bytes, 410 * kMiB);

  free_while_busy(200 * kMiB, lane);
  EXPECT_NE(grow(200 * kMiB, advance(end, 100 * kMiB)), nullptr);
  EXPECT_FALSE(rig().is_idle(lane));
}

TEST_P(Growable, ItLeavesACaptureValidWhateverChecksAreOn) {
  for (const bool checks : {false, true}) {
    options.check = checks;
    options.alloc_fill_value = checks ? 255 : -1;
    Lane& lane = new_lane();
    deallocate(allocate(64 * kMiB, lane));
    begin_capture(lane);
    void* start = grow(64 * kMiB);
    void* end = advance(start, 64 * kMiB);
    ASSERT_EQ(grow(2 * kMiB, end), end);
    rig().write(lane, start, 66 * kMiB, 1);
    EXPECT_NE(end_capture(lane), 0U);
    EXPECT_EQ(allocator().find(end).value_or(BlockInfo{}).bytes, 2 * kMiB);
    for (void* block : {start, end}) deallocate(block);
    start_over();
  }
}

TEST_P(Growable, WithNoVirtualMemoryItIsASegmentThatCannotGrow) {
  options.use_virtual_memory = false;
  void* start = grow(8 * kMiB);
  EXPECT_EQ(grow(2 * kMiB, advance(start, 8 * kMiB)), nullptr);
  EXPECT_TRUE(facade().held_ranges(kGpu).at(0).is_segment);
}

TEST_P(Growable, RefusalsNameTheirCause) {
  options.gpu_memory_limit_mb = 64;
  void* start = grow(60 * kMiB);
  EXPECT_EQ(grow(8 * kMiB, advance(start, 60 * kMiB)), nullptr);
  EXPECT_THROW(grow(8 * kMiB), OutOfMemory);
  EXPECT_MENTIONS(error_of([&] { grow(kMiB); }), "multiples of 2");
}

class Huge : public AllocatorTest {
 protected:
  static constexpr std::size_t kCache = 119 * kGiB;
  /// The most that the documented handles let a block keep from others.
  static constexpr std::size_t kMostStranded = 64 * kMiB;

  Huge() {
    sim_config.device_bytes = 140 * kGiB;
    sim_config.host_touches_pages = false;
  }

  /// Leaves weights and a few results live.
  void profile(const Lane& lane) {
    for (int layer = 0; layer < 32; ++layer) {
      allocate(100 * kMiB + 512, lane);
      void* activations = allocate(kGiB + layer * kMiB, lane);
      allocate(5 * kMiB, lane);
      deallocate(activations, lane);
    }
    allocator().trim();
  }
};
STRATA_ON_SIM(Huge, both_stream_kinds());

TEST_P(Huge, ACacheTakesFewHandlesInOnePieceOrByLayer) {
  for (const bool profiles : {false, true}) {
    for (const std::size_t layers : {1, 32, 61, 64}) {
      const Lane& lane = new_lane();
      if (profiles) profile(lane);
      calls().reset_counts();
      for (std::size_t layer = 0; layer < layers; ++layer) allocate(kCache / layers, lane);
      EXPECT_LE(calls().count(Call::kCreatePages), kCache / (256 * kMiB)) << layers;
      EXPECT_LE(stats().reserved_bytes, stats().live_bytes + kCache / 200);
      start_over();
    }
  }
}

TEST_P(Huge, IdlePagesDoNotSlowACacheDown) {
  const Lane& lane = new_lane();
  std::vector<void*> blocks(40);
  for (void*& block : blocks) block = allocate(256 * kMiB, lane);
  for (void* block : blocks) deallocate(block);
  calls().reset_counts();
  allocate(kCache, lane);
  EXPECT_EQ(calls().count(Call::kCreatePages), kCache / kGiB);
  EXPECT_LE(stats().peak_reserved_bytes, kCache + kCache / 50);
}

TEST_P(Huge, SurvivorsInItsMemoryKeepNoMoreThanOrdinaryHandles) {
  const Lane& lane = new_lane();
  void* cache = allocate(kCache, lane);
  const HoldId hold = rig().hold(lane);
  deallocate(cache, lane);
  rig().release_soon(hold);
  std::vector<void*> between(100);
  for (void*& block : between) {
    allocate(5 * kMiB, lane);
    block = allocate(kGiB, lane);
  }
  for (void* block : between) deallocate(block, lane);
  EXPECT_EQ(stats().peak_reserved_bytes, kCache);
  EXPECT_NO_THROW(allocate(sim_config.device_bytes - between.size() * kMostStranded, lane));
}

TEST_P(Huge, ALoopSoonMakesNoDriverCall) {
  for (const bool has_other_work : {false, true}) {
    const Lane& lane = new_lane();
    for (int step = 0; step < 6; ++step) {
      if (step == (has_other_work ? 2 : 1)) calls().reset_counts();
      deallocate(allocate(8 * kGiB + 512, lane), lane);
      if (has_other_work) deallocate(allocate(300 * kMiB, lane), lane);
    }
    EXPECT_EQ(calls().count(Call::kMapPages), 0U);
    EXPECT_LE(stats().peak_reserved_bytes, 8 * kGiB + kMostStranded);
    start_over();
  }
}

TEST_P(Huge, AStreamThatWaitsForTheHostStillGetsItsOwnMemory) {
  const Lane& lane = new_lane();
  void* cache = allocate(kCache, lane);
  rig().hold(lane);
  deallocate(cache, lane);
  for (int block = 0; block < 130; ++block) allocate(kGiB - 100 * kMiB, lane);
  EXPECT_FALSE(rig().is_idle(lane));
  detail::Access::facade(allocator()).check_invariants();
}

TEST_P(Huge, AnotherStreamGetsTheMemoryOfOneThatWaitsForTheHost) {
  const Lane& lane = new_lane();
  void* cache = allocate(kCache, lane);
  rig().hold(lane);
  deallocate(cache, lane);
  allocate(100 * kGiB + 6 * kMiB, new_lane());
  EXPECT_FALSE(rig().is_idle(lane));
}

TEST_P(Huge, CuttingOneDoesNotLetSurvivorsIntoTheNextThatIsFreed) {
  const Lane& lane = new_lane();
  void* first = allocate(30 * kGiB, lane);
  allocate(8 * kGiB, lane);
  void* second = allocate(100 * kGiB, lane);
  const HoldId hold = rig().hold(lane);
  deallocate(first, lane);
  allocate(30 * kGiB - 100 * kMiB, lane);
  rig().release(hold);

  deallocate(second, lane);
  std::vector<void*> between(90);
  for (void*& block : between) {
    allocate(200 * kMiB, lane);
    block = allocate(824 * kMiB, lane);
  }
  for (void* block : between) deallocate(block, lane);
  const std::size_t kept = stats().live_bytes + between.size() * kMostStranded;
  EXPECT_NO_THROW(allocate(sim_config.device_bytes - kept, lane));
  detail::Access::facade(allocator()).check_invariants();
}

TEST_P(Huge, AfterACutAndATrimACacheTakesFewHandlesAgain) {
  const Lane& lane = new_lane();
  allocate(16 * kGiB, lane);
  void* cache = allocate(kCache, lane);
  const HoldId hold = rig().hold(lane);
  deallocate(cache, lane);
  allocate(6 * kGiB + 100 * kMiB, lane);
  rig().release(hold);
  allocator().trim();
  calls().reset_counts();
  allocate(300 * kMiB, lane);  // The rest of the cut handle.
  allocate(100 * kGiB, lane);
  EXPECT_EQ(calls().count(Call::kCreatePages), 100U);
  detail::Access::facade(allocator()).check_invariants();
}

TEST_P(Huge, ACaptureCutsUpWhatItFrees) {
  Lane& lane = new_lane();
  begin_capture(lane);
  deallocate(allocate(8 * kGiB, lane), lane);
  for (int block = 0; block < 32; ++block) allocate(256 * kMiB, lane);
  end_capture(lane);
  EXPECT_EQ(stats().peak_reserved_bytes, 8 * kGiB);
}

}  // namespace
}  // namespace strata::test
