// --spill_to_host_mb.
#include "sleep/sleep_fixture.h"

namespace checks_test {
namespace {

class Spilling : public SleepTest {
 protected:
  Spilling() {
    options.gpu_memory_limit_mb = 64;
    options.spill_to_host_mb = 100;
  }
  void TearDown() override {
    const std::string warnings = take_reports();
    EXPECT_EQ(warnings.find("has spilled"), warnings.rfind("has spilled"));
    SleepTest::TearDown();
  }
};
STRATA_ON_SIM_AND_GPU(Spilling, all_variants());
class SimulatedSpilling : public Spilling {};
STRATA_ON_SIM(SimulatedSpilling, one_variant());

TEST_P(Spilling, PutsOnlyWhatDoesNotFitOnTheHostAndWarnsOnce) {
  Lane& lane = new_lane();
  allocate(40 * kMiB, lane);
  free_while_busy(10 * kMiB, lane);
  rig().drain();
  EXPECT_EQ(take_reports(), "");
  const auto [block, asked] = std::pair(allocate(30 * kMiB, lane), HERE);
  const std::string warning = take_reports();
  EXPECT_MENTIONS(warning, "gpu:0 is full, so a block of 30.00 MiB has spilled 6.00 MiB");
  EXPECT_MENTIONS(line_with(warning, "requested at"), asked);
  EXPECT_EQ(stats().spilled_bytes, 6 * kMiB);
  EXPECT_EQ(stats().reserved_bytes, 64 * kMiB);
  rig().write(lane, block, 30 * kMiB, 1);
  rig().verify(lane, block, 30 * kMiB, 1);

  for (std::uint32_t seed = 0; seed < 100; ++seed) {
    rig().verify(lane, allocate_written(1000, lane, seed), 1000, seed);
  }
  EXPECT_EQ(stats().spilled_bytes, 8 * kMiB);
  EXPECT_EQ(stats().spills, 101U);
  EXPECT_EQ(take_reports(), "");
}

TEST_P(Spilling, HostPagesAreNotUsedAgainWhileTheDeviceWouldDo) {
  Lane& lane = new_lane();
  void* filler = allocate(64 * kMiB, lane);
  for (const std::size_t bytes : kSmallAndLarge) {
    allocate(bytes, lane);
    deallocate(allocate_written(bytes, lane, 1), lane);
  }
  deallocate(filler, lane);
  for (const std::size_t bytes : kSmallAndLarge) allocate(bytes, lane);
  rig().sync(lane);
  EXPECT_EQ(stats().spills, 4U);
  EXPECT_EQ(stats().spilled_bytes, 6 * kMiB);
}

TEST_P(Spilling, ServesARequestAboveTheLimitAndFailsAboveBoth) {
  void* block = allocate(150 * kMiB);
  EXPECT_EQ(stats().spilled_bytes, 86 * kMiB);
  EXPECT_MENTIONS(error_of([&] { allocate(16 * kMiB); }),
                  "spilled: 86.00 MiB of the 100.00 MiB that --spill_to_host_mb allows");
  EXPECT_THROW(allocate(SIZE_MAX), OutOfMemory);
  const auto unpooled = [&] {
    std::ignore = allocator().allocate(kGpu, 2 * kMiB, {}, {.unpooled = true});
  };
  EXPECT_MENTIONS(error_of(unpooled), "live: 64.00 MiB\n  spilled: 86.00 MiB\n");
  deallocate(block);
  EXPECT_EQ(stats().spilled_bytes + stats().reserved_bytes, 0U);
  EXPECT_EQ(stats().peak_spilled_bytes, 86 * kMiB);
}

TEST_P(Spilling, WorksInACapture) {
  Lane& lane = new_lane();
  allocate(60 * kMiB, lane);
  begin_capture(lane);
  void* block = allocate_written(20 * kMiB, lane, 5);
  const GraphId graph = end_capture(lane);
  ASSERT_NE(graph, 0U);
  rig().launch(graph, lane);
  rig().verify(lane, block, 20 * kMiB, 5);
  EXPECT_EQ(stats().spilled_bytes, 16 * kMiB);
}

TEST_P(Spilling, ATagsSpilledBlockSleepsToo) {
  options.check = true;
  const Written block = written_in("weights", 80 * kMiB, new_lane());
  allocator().sleep();
  EXPECT_EQ(stats().reserved_bytes, 0U);
  EXPECT_EQ(of("weights").host_bytes, 64 * kMiB);
  allocator().wake();
  EXPECT_TRUE(is_intact(block));
  deallocate(block.pointer);
  EXPECT_EQ(allocator().check(), 0U);
}

TEST_P(SimulatedSpilling, KeepsItsHostPagesForTheNextSpikeUntilATrim) {
  allocate(64 * kMiB);
  deallocate(allocate(100 * kMiB));
  calls().reset_counts();
  for (const std::size_t megabytes : {100, 36, 68}) deallocate(allocate(megabytes * kMiB));
  EXPECT_EQ(calls().count(Call::kCreateHostPages), 0U);
  deallocate(allocate(90 * kMiB));
  EXPECT_LE(sim().pinned_bytes_in_use(), 100 * kMiB);
  allocator().trim();
  EXPECT_EQ(sim().pinned_bytes_in_use(), 0U);
}

TEST_P(SimulatedSpilling, ComesAfterTheCallback) {
  void* spare = allocate(60 * kMiB);
  allocator().set_out_of_memory_callback([&](Place, std::size_t) {
    deallocate(std::exchange(spare, nullptr));
    return true;
  });
  allocate(60 * kMiB);
  EXPECT_EQ(stats().spills, 0U);
}

TEST_P(SimulatedSpilling, LeavesCudaSomeOfTheDeviceUntilTheHostPagesRunOut) {
  options.gpu_memory_limit_mb = 0;
  sim_config.device_bytes = 128 * kMiB;
  Lane& lane = new_lane();
  for (const StreamRef stream : {StreamRef(), StreamRef(lane)}) {
    std::vector<void*> blocks;
    while (blocks.size() < 100) blocks.push_back(allocate(2 * kMiB, stream));
    EXPECT_EQ(rig().free_bytes(), 4 * kMiB);
    while (blocks.size() < 114) blocks.push_back(allocate(2 * kMiB, stream));
    EXPECT_EQ(rig().free_bytes(), 0U);
    for (void* block : blocks) deallocate(block);
  }
}

TEST_P(SimulatedSpilling, ADriverWithoutHostPagesGivesTheUsualError) {
  calls().fail_at_random(Call::kCreateHostPages, 1, 1, Status::kNotSupported);
  EXPECT_THROW(allocate(70 * kMiB), OutOfMemory);
  EXPECT_MENTIONS(error_of([&] { allocate(70 * kMiB); }), "The host gave no more");
  EXPECT_EQ(sim().device_bytes_in_use(0) + stats().reserved_bytes + stats().spilled_bytes, 0U);
}

TEST_P(SimulatedSpilling, ASpilledBlockIsOpenToPeers) {
  sim_config.device_count = 2;
  EXPECT_TRUE(sim().can_reach(1, range_of(allocate(70 * kMiB), 70 * kMiB)));
}

}  // namespace
}  // namespace checks_test
