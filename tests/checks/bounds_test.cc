// Red zones and guard pages.
#include "checks_fixture.h"

namespace checks_test {
namespace {

class RedZones : public ChecksTest {
 protected:
  RedZones() { options.red_zone_bytes = 64; }
};
STRATA_ON_SIM_AND_GPU(RedZones, both_stream_kinds());

TEST_P(RedZones, OneByteOutOnEitherSideIsReportedAtTheFreeWithBothLines) {
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{256}, 3 * kMiB + 5}) {
    Lane& lane = new_lane();
    for (const std::ptrdiff_t offset : {std::ptrdiff_t{-1}, static_cast<std::ptrdiff_t>(bytes)}) {
      const auto [block, allocated] = std::pair(allocate(bytes), HERE);
      stray_write(lane, block, offset, 1);
      const std::string freed = (deallocate(block), HERE);

      const std::string report = take_reports();
      EXPECT_MENTIONS(report, (offset < 0 ? "buffer underflow" : "buffer overflow") +
                                  (": a write to byte " + std::to_string(offset)) +
                                  " of a block of " + std::to_string(bytes) + " bytes");
      EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
      EXPECT_MENTIONS(line_with(report, "freed at"), freed);
    }
    start_over();  // A site is reported once.
  }
}

TEST_P(RedZones, AStreamOrderedFreeIsVerifiedWhenTheStreamGetsThere) {
  Lane& lane = new_lane();
  void* block = allocate(100, lane);
  const HoldId hold = rig().hold(lane);
  stray_write(lane, block, 96, 12);
  deallocate(block, lane);
  EXPECT_EQ(take_reports(), "");

  rig().release(hold);
  rig().sync(lane);
  deallocate(allocate(100, lane), lane);
  EXPECT_MENTIONS(take_reports(), "bytes 100 to 107 of a block of 100 bytes");
}

TEST_P(RedZones, CheckFindsLiveBlocksInEveryPlaceAndReportsEachOnce) {
  Lane& lane = new_lane();
  void* device = allocate(10, lane);
  auto* pinned = static_cast<char*>(allocate_pinned(20));
  auto* cpu = static_cast<char*>(allocator().allocate(Place::cpu(), 30));
  EXPECT_EQ(allocator().check(), 0U);

  stray_write(lane, device, 73, 1);
  pinned[20] = 0;
  cpu[-64] = 0;
  EXPECT_EQ(allocator().check(), 3U);
  const std::string report = take_reports();
  EXPECT_MENTIONS(line_with(report, "byte 73 "), "(gpu:0)");
  EXPECT_MENTIONS(line_with(report, "byte 20 "), "(pinned)");
  EXPECT_MENTIONS(line_with(report, "byte -64 "), "(cpu)");
  EXPECT_EQ(allocator().check(), 3U);
}

TEST_P(RedZones, TheUserSeesOnlyTheBlockThatWasAskedFor) {
  options.alloc_fill_value = 1;
  Lane& lane = new_lane();
  for (const std::size_t alignment : {256, 512, 8192}) {
    void* block = allocator().allocate(kGpu, 1001, lane, {.alignment = alignment});
    EXPECT_EQ(address_of(block) % alignment, 0U);
    rig().write(lane, block, 1001, 1);
    const auto found = allocator().find(advance(block, 1000));
    ASSERT_TRUE(found);
    EXPECT_EQ(found->address, block);
    EXPECT_EQ(found->bytes, 1001U);
    EXPECT_FALSE(allocator().find(advance(block, 1001)));
    EXPECT_EQ(stats().live_bytes, 1001U);
    deallocate(block, lane);
  }
  EXPECT_EQ(stats().peak_live_bytes, 1001U);
  EXPECT_EQ(stats().frees, 3U);
  EXPECT_THROW(static_cast<void>(allocate(SIZE_MAX - 10, lane)), OutOfMemory);
  EXPECT_TRUE(trims_to_nothing());
}

class GuardPages : public ChecksTest {
 protected:
  GuardPages() { options.guard_pages = 1; }
};
STRATA_ON_SIM_AND_GPU(GuardPages, one_variant());

TEST_P(GuardPages, ABlockEndsWithItsPageAndGivesItBack) {
  options.check = true;
  Lane& lane = new_lane();
  for (const std::size_t bytes : {std::size_t{1}, std::size_t{4096}, 2 * kMiB + 1}) {
    for (const std::size_t alignment : {512, 1024}) {
      void* block = allocator().allocate(kGpu, bytes, lane, {.alignment = alignment});
      EXPECT_EQ((address_of(block) + detail::round_up(bytes, alignment)) % (2 * kMiB), 0U);
      rig().write(lane, block, bytes, 1);
      rig().verify(lane, block, bytes, 1);
      deallocate(block, lane);
    }
  }
  EXPECT_GE(stats().peak_reserved_bytes, 4 * kMiB);
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(GuardPages, TheSlackBeforeThePageIsARedZone) {
  options.red_zone_bytes = 1;
  void* block = allocate(100);
  stray_write(new_lane(), block, 255, 1);
  deallocate(block);
  EXPECT_MENTIONS(take_reports(), "buffer overflow: a write to byte 255");
}

TEST_P(GuardPages, ASampleIsAboutItsShare) {
  options.guard_pages = 8;
  constexpr int kBlocks = 400;
  int guarded = 0;
  for (int i = 0; i < kBlocks; ++i) {
    void* block = allocate(kMinAlignment);
    guarded += (address_of(block) + kMinAlignment) % (2 * kMiB) == 0 ? 1 : 0;
    deallocate(block);
  }
  EXPECT_NEAR(guarded, kBlocks / 8.0, 20);
}

class SimulatedGuardPages : public GuardPages {};
STRATA_ON_SIM(SimulatedGuardPages, one_variant());

TEST_P(SimulatedGuardPages, AReadPastTheEndFaultsAndTheReportNamesTheBlock) {
  Lane& lane = new_lane();
  const auto [block, allocated] = std::pair(allocate(512), HERE);
  EXPECT_TRUE(sim().can_reach(0, range_of(block, 512)));
  sim().launch(lane, {.reads = {range_of(advance(block, 512), 1)}});

  EXPECT_EQ(allocator().check(), 1U);
  const std::string report = take_reports();
  EXPECT_MENTIONS(report, "illegal address");
  EXPECT_MENTIONS(line_with(report, "512 B in 1 block"), allocated);
  recover_from_fault(lane);
}

TEST_P(SimulatedGuardPages, AMappingThatFailsAtAnyStepLeavesNothing) {
  deallocate(allocate(1));
  for (const Call call :
       {Call::kReserveAddresses, Call::kCreatePages, Call::kMapPages, Call::kGrantAccess}) {
    calls().fail_nth({call}, 1, Status::kUnknown);
    EXPECT_MENTIONS(error_of([&] { allocate(1); }), "Mapping a guarded block");
    EXPECT_EQ(stats().reserved_bytes, 0U);
  }
}

}  // namespace
}  // namespace checks_test
