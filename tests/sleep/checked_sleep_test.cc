// Sleep under the checks, the watch and a trace.
#include "sleep/sleep_fixture.h"
#include "watch/watch_fixture.h"

namespace watch_test {
namespace {

class CheckedSleep : public SleepTest {
 protected:
  CheckedSleep() { options.check = true; }
};
STRATA_ON_SIM_AND_GPU(CheckedSleep, one_variant());
class SimulatedCheckedSleep : public CheckedSleep {};
STRATA_ON_SIM(SimulatedCheckedSleep, one_variant());

TEST_P(CheckedSleep, ACorrectProgramHasNoFindings) {
  options.guard_pages = 1;
  Lane& lane = new_lane();
  for (const SleepBytes bytes : {SleepBytes::kKeep, SleepBytes::kDrop}) {
    deallocate(written_in("cache", 3000, lane).pointer, lane);
    const Written freed_asleep = written_in("cache", 100, lane);
    const Written kept = written_in("cache", 3 * kMiB, lane);
    allocator().sleep("cache", bytes);
    EXPECT_EQ(of("cache").live_bytes, 100 + 3 * kMiB);
    EXPECT_EQ(stats().reserved_bytes, 0U);
    deallocate(freed_asleep.pointer, lane);
    EXPECT_EQ(allocator().check(), 0U);
    allocator().wake();
    EXPECT_EQ(allocator().check(), 0U);
    deallocate(kept.pointer, lane);
  }
}

TEST_P(CheckedSleep, FreesMayRaceWithADropAndItsWake) {
  options.alloc_fill_value = 255;
  options.free_idle_chunk = true;
  options.gpu_memory_limit_mb = 16;
  options.spill_to_host_mb = 64;
  for (const bool checks : {true, false}) {
    options.check = checks;
    start_over();
    for (int round = 0; round < 15; ++round) {
      std::vector<void*> blocks;
      for (const TagScope scope("cache"); blocks.size() < 12;) blocks.push_back(allocate(2 * kMiB));
      std::atomic<bool> is_over{false};
      run_on_threads(2, [&](int index) {
        rig().use_device(0);
        while (index == 0 && !is_over) {
          allocator().sleep("cache", SleepBytes::kDrop);
          allocator().wake();
        }
        if (index == 0) return;
        for (void* block : blocks) deallocate(block);
        is_over = true;
      });
      EXPECT_TRUE(!checks || allocator().check() == 0);
    }
    EXPECT_MENTIONS(take_reports(), "has spilled");
  }
}

TEST_P(CheckedSleep, AnOverflowIsFoundBeforeItsRedZoneIsDropped) {
  Lane& lane = new_lane();
  void* block = written_in("cache", 100, lane).pointer;
  stray_write(lane, block, 100, 1);
  allocator().sleep("cache", SleepBytes::kDrop);
  EXPECT_MENTIONS(take_reports(), "buffer overflow: a write to byte 100");
  deallocate(block);
}

TEST_P(SimulatedCheckedSleep, AFaultNamesTheSleepingTagAndItsBlocks) {
  Lane& lane = new_lane();
  written_in("awake", 512, lane);
  const TagScope scope("weights");
  const auto [block, allocated] = std::pair(allocate(512), HERE);
  allocator().sleep("weights");
  sim().launch(lane, {.reads = {range_of(block, 1)}});

  EXPECT_EQ(allocator().check(), 1U);
  const std::string report = take_reports();
  EXPECT_MENTIONS(report, "The address may be in the tag \"weights\", which is asleep");
  EXPECT_SILENT_ON(report, "\"awake\"");
  EXPECT_MENTIONS(line_with(report, "512 B in 1 block"), allocated);
  recover_from_fault(lane);
}

TEST_P(SimulatedCheckedSleep, ATraceHasEachTagsBytesAndItsMoves) {
  const TempFile file("");
  options.check = false;
  options.trace_file = file.path();
  const TagScope scope("=kv, cache");
  void* block = allocate(1024);
  allocator().sleep();
  allocator().sleep();
  allocator().wake();
  allocator().sleep(std::nullopt, SleepBytes::kDrop);
  deallocate(block);
  const std::string trace = read_file(file.path());
  std::size_t at = 0;
  for (const char* row :
       {"Stack,Tag,Resident,Sleeping,Version\n", ",tag:%3Dkv%2C%20cache,2097152,0,2\n",
        ",sleep,(nil),1024,0,gpu:0,0,,,tag:%3Dkv%2C%20cache,0,2097152,2\n",
        ",wake,(nil),1024,0,gpu:0,2097152,,,tag:%3Dkv%2C%20cache,2097152,0,2\n",
        ",sleep,(nil),0,0,gpu:0,0,,,tag:%3Dkv%2C%20cache,0,2097152,2\n",
        ",1024,0,gpu:0,0,,,tag:%3Dkv%2C%20cache,0,2097152,2\n"}) {
    ASSERT_NE(at = trace.find(row, at), std::string::npos) << row << trace;
  }
  EXPECT_EQ(std::ranges::count(trace, '\n'), 6);
}

using WatchedSleep = WatchTest;
STRATA_ON_SIM(WatchedSleep, one_variant());

TEST_P(WatchedSleep, FindsTheReaderOfDroppedBytesAndOfNoOthers) {
  const TagScope scope("cache");
  const auto [block, allocated] = std::pair(allocate(400), HERE);
  launch().fill(block, 400);
  allocator().sleep();
  allocator().wake();
  launch().read_all(block, 400);
  EXPECT_EQ(reports(), "");

  allocator().sleep("cache", SleepBytes::kDrop);
  allocator().wake();
  launch().fill(block, 200);
  launch("stale").read_all(block, 400);
  const std::string report = reports();
  EXPECT_MENTIONS(report, "uninitialized read: a read of 4 bytes at byte 200");
  EXPECT_MENTIONS(report, "in kernel stale");
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
  deallocate(block);
}

}  // namespace
}  // namespace watch_test
