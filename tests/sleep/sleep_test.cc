// Tags, and what a sleep and a wake do to their memory.
#include "sleep/sleep_fixture.h"

namespace checks_test {
namespace {

class Sleep : public SleepTest {};
STRATA_ON_SIM_AND_GPU(Sleep, all_variants());
class OneSleep : public SleepTest {};
STRATA_ON_SIM_AND_GPU(OneSleep, one_variant());
class SimulatedSleep : public SleepTest {};
STRATA_ON_SIM(SimulatedSleep, one_variant());

TEST_P(Sleep, GivesBackEveryPageAndKeepsEveryByte) {
  Lane& lane = new_lane();
  void* untagged = allocate_written(100, lane, 99);
  const Written other = written_in("other", 100, lane);
  const std::size_t without = stats().reserved_bytes;
  std::vector<Written> blocks;
  for (const std::size_t bytes : {std::size_t{1}, 5 * kKiB, kMiB, 3 * kMiB + 1, 40 * kMiB}) {
    blocks.push_back(written_in("weights", bytes, lane));
    deallocate(written_in("weights", bytes, lane).pointer, lane);
  }
  rig().sync(lane);
  const std::size_t free_before = rig().free_bytes();

  allocator().sleep("weights");
  const TagStats asleep = of("weights");
  EXPECT_EQ(asleep.resident_bytes, 0U);
  EXPECT_GE(asleep.sleeping_bytes, asleep.live_bytes);
  EXPECT_GE(asleep.host_bytes, asleep.live_bytes);
  EXPECT_LE(asleep.host_bytes, asleep.live_bytes + blocks.size() * kMinAlignment);
  EXPECT_EQ(stats().reserved_bytes, without);
  EXPECT_EQ(stats().sleeping_bytes, asleep.sleeping_bytes);
  EXPECT_EQ(stats(Place::pinned()).reserved_bytes, asleep.host_bytes);
  EXPECT_GE(rig().free_bytes() + 4 * kMiB, free_before + asleep.sleeping_bytes);
  EXPECT_TRUE(is_intact(other) && rig().has_pattern(untagged, 100, 99));

  allocator().wake("weights");
  for (const Written& block : blocks) EXPECT_TRUE(is_intact(block)) << block.bytes;
  EXPECT_EQ(of("weights").resident_bytes, asleep.sleeping_bytes);
  EXPECT_EQ(of("weights").host_bytes + of("weights").sleeping_bytes, 0U);
  EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 0U);
}

TEST_P(Sleep, WaitsForWorkOnAnyStream) {
  Lane& lane = new_lane();
  Lane& late = new_lane();
  Written block = written_in("weights", 4 * kMiB, lane);
  rig().wait(late, lane);
  rig().release_soon(rig().hold(late));
  rig().write(late, block.pointer, block.bytes, block.seed = 77);
  allocator().sleep();
  allocator().wake();
  EXPECT_TRUE(is_intact(block));
}

TEST_P(Sleep, AStreamReusesWhatItHasFreedInATagAtOnce) {
  Lane& lane = new_lane();
  Lane& other = new_lane();
  const TagScope scope("step");
  for (const std::size_t bytes : kSmallAndLarge) {
    const Range freed = free_while_busy(bytes, lane);
    EXPECT_FALSE(overlap(range_of(allocate(bytes, other), bytes), freed));
    EXPECT_EQ(address_of(allocate(bytes, lane)), freed.address);
    rig().drain();
  }
}

TEST_P(Sleep, AGraphRunsAfterAWakeAndStillHasAnInputThatWasFreed) {
  Lane& lane = new_lane();
  const Written input = written_in("graph", 3 * kMiB, lane);
  rig().sync(lane);
  begin_capture(lane);
  const Written temporary = written_in("graph", 8 * kMiB, lane);
  rig().verify(lane, temporary.pointer, temporary.bytes, temporary.seed);
  rig().verify(lane, input.pointer, input.bytes, input.seed);
  deallocate(temporary.pointer, lane);
  deallocate(input.pointer, lane);
  const GraphId graph = end_capture(lane);

  allocator().sleep("graph");
  EXPECT_EQ(of("graph").resident_bytes, 0U);
  EXPECT_EQ(of("graph").host_bytes, input.bytes);
  allocator().wake("graph");
  rig().launch(graph, lane);
  rig().sync(lane);
  EXPECT_EQ(rig().take_mismatches(), 0U);
}

TEST_P(OneSleep, IsRefusedInADeclaredCaptureWhichSurvives) {
  Lane& lane = new_lane();
  lane.registration.emplace(lane.handle, allocator());
  const Written awake = written_in("awake", kMiB, lane);
  written_in("asleep", kMiB, lane);
  written_in("with a copy", kMiB, lane);
  for (const char* tag : {"asleep", "with a copy"}) allocator().sleep(tag);
  allocator().wake("with a copy", HostCopy::kKeep);
  begin_capture(lane);
  rig().verify(lane, awake.pointer, awake.bytes, awake.seed);
  EXPECT_EQ(error_of([&] { allocator().sleep("awake"); }),
            "Cannot put \"awake\" to sleep. A CUDA graph is being captured.");
  EXPECT_EQ(error_of([&] { allocator().wake(); }),
            "Cannot wake \"asleep\". A CUDA graph is being captured.");
  EXPECT_MENTIONS(error_of([&] { allocator().wake("with a copy"); }), "being captured");
  allocator().wake("awake");
  rig().launch(end_capture(lane), lane);
}

TEST_P(OneSleep, ACopyOfManyPiecesIsKeptOnRequestAndShrinksWithItsBlocks) {
  sim_config.device_bytes = 80 * kGiB;
  Lane& lane = new_lane();
  std::vector<Written> blocks;
  while (blocks.size() < 3) blocks.push_back(written_in("big", 256 * kMiB, lane));
  blocks.push_back(written_in("big", 40 * kMiB, lane));
  allocator().sleep();
  allocator().wake("big", HostCopy::kKeep);
  EXPECT_EQ(of("big").host_bytes, 808 * kMiB);
  allocator().trim();
  rig().write(lane, blocks[1].pointer, blocks[1].bytes, blocks[1].seed = 50);

  const std::uint64_t pinning_calls = stats(Place::pinned()).driver_calls;
  allocator().sleep();
  EXPECT_EQ(stats(Place::pinned()).driver_calls, pinning_calls);
  deallocate(blocks[0].pointer, lane);
  allocator().trim();
  EXPECT_EQ(of("big").host_bytes, 552 * kMiB);
  allocator().wake("big", HostCopy::kKeep);
  for (const Written& block : std::span(blocks).subspan(1)) EXPECT_TRUE(is_intact(block));
  allocator().wake();
  EXPECT_EQ(of("big").host_bytes, 0U);
}

TEST_P(OneSleep, DroppedBytesTakeNoHostMemoryAndComeBackFilled) {
  options.alloc_fill_value = 0xFF;
  options.alloc_fill_min_bytes = kKiB;
  Lane& lane = new_lane();
  const Written cache = written_in("cache", 5 * kMiB, lane);
  const Written kept = written_in("kept", 4 * kKiB, lane);
  allocator().sleep("cache", SleepBytes::kDrop);
  allocator().sleep();
  allocator().sleep("kept", SleepBytes::kDrop);  // It is asleep already.
  EXPECT_EQ(of("cache").host_bytes, 0U);
  allocator().wake();
  allocator().wake();
  EXPECT_TRUE(rig().is_filled(cache.pointer, cache.bytes, 0xFF));
  EXPECT_TRUE(is_intact(kept));
}

TEST_P(OneSleep, BlocksMayBeFreedButNotAllocatedMeanwhile) {
  Lane& lane = new_lane();
  const Written kept = written_in("weights", 100, lane);
  const Written freed = written_in("weights", 64 * kMiB, lane);
  allocator().sleep();
  EXPECT_EQ(error_of([&] { written_in("weights", 1, lane); }),
            "Cannot allocate in the tag \"weights\": it is asleep. Wake it first.");
  EXPECT_EQ(allocator().find(freed.pointer).value_or(BlockInfo{}).bytes, freed.bytes);
  deallocate(freed.pointer, lane);
  allocator().wake();
  EXPECT_LE(of("weights").resident_bytes, 2 * kMiB);
  EXPECT_TRUE(is_intact(kept));
}

TEST_P(OneSleep, ThreadsAllocateAndFreeWhileAnotherSleepsAndWakes) {
  const Written kept = written_in("shared", 3 * kMiB, new_lane());
  std::atomic<bool> is_over{false};
  std::atomic<int> allocated{0};
  run_on_threads(3, [&](int index) {
    rig().use_device(0);
    for (int round = 0; index == 0 && round < 20; ++round) {
      const int before = allocated;
      EXPECT_TRUE(eventually([&] { return allocated > before; }));
      allocator().sleep();
      allocator().wake();
    }
    if (index == 0) is_over = true;
    StreamHandle stream = rig().create_stream();
    const TagScope scope("shared");
    for (std::size_t count = 0; !is_over; ++count) {
      const std::string error = error_of([&] {
        deallocate(allocate((1 + count % 7) * 700 * kKiB, stream), stream);
        ++allocated;
      });
      EXPECT_TRUE(error == "(no error)" || detail::has(error, "it is asleep")) << error;
      std::this_thread::yield();
    }
  });
  EXPECT_TRUE(is_intact(kept));
}

TEST_P(SimulatedSleep, AScopeTagsOnlyItsOwnThreadsPooledDeviceMemory) {
  std::ignore = allocator();
  const TagScope outer("outer");
  allocate(1);
  {
    const TagScope inner("inner");
    allocate(20);
    const TagScope none;
    allocate(300);
  }
  allocate(4000, new_lane());
  allocate_pinned(50'000);
  std::ignore = allocator().allocate(kGpu, 2 * kMiB, {}, {.unpooled = true});
  run_on_new_thread([&] { allocate(600'000); });
  const std::vector<TagStats> tags = allocator().tag_stats();
  ASSERT_EQ(tags.size(), 2U);
  EXPECT_EQ(std::pair(tags[0].name, tags[0].live_bytes), std::pair(std::string("outer"), 4001UL));
  EXPECT_EQ(std::pair(tags[1].name, tags[1].live_bytes), std::pair(std::string("inner"), 20UL));
}

TEST_P(SimulatedSleep, ABadOrUnknownNameIsAnError) {
  allocator().sleep();
  EXPECT_MENTIONS(error_of([&] { allocator().sleep("x"); }), "It has no tags yet.");
  written_in("weights", 1, new_lane());
  EXPECT_EQ(error_of([&] { allocator().wake("wieghts"); }),
            "Strata has allocated nothing in a tag \"wieghts\". Its tags are \"weights\".");
  for (const std::string& name : {std::string(), std::string(256, 'x'), std::string("a\0b", 3)}) {
    EXPECT_MENTIONS(error_of([&] { const TagScope scope(name); }), "from 1 to 255 bytes");
  }
}

TEST_P(SimulatedSleep, ATagNeedsVirtualMemory) {
  sim_config.page_bytes = 0;
  EXPECT_MENTIONS(error_of([&] { written_in("weights", 1, new_lane()); }), "needs virtual memory");
  allocator().sleep();
  allocator().wake();
}

TEST_P(SimulatedSleep, ATagThatGetsNoAddressesSaysSo) {
  Lane& lane = new_lane();
  written_in("first", 1, lane);
  calls().fail_at_random({Call::kReserveAddresses}, 1, 1, Status::kOutOfMemory);
  EXPECT_MENTIONS(error_of([&] { written_in("second", 1, lane); }), "Use fewer tags");
  calls().stop_failing();
  EXPECT_TRUE(is_intact(written_in("second", 1, lane)));
}

TEST_P(SimulatedSleep, ATagSpansDevicesAndKeepsItsPeers) {
  sim_config.device_count = 3;
  const TagScope scope("weights");
  allocator().enable_peer_access(0, 1);
  const Range block = range_of(allocate(3 * kMiB, new_lane()), 3 * kMiB);
  EXPECT_FALSE(sim().can_reach(2, block));
  std::ignore = allocator().allocate(Place::gpu(1), kMiB);
  allocator().sleep();
  EXPECT_EQ(sim().device_bytes_in_use(0) + sim().device_bytes_in_use(1), 0U);
  allocator().enable_peer_access(0, 2);
  allocator().wake();
  for (const int device : {0, 1, 2}) EXPECT_TRUE(sim().can_reach(device, block)) << device;
}

TEST_P(SimulatedSleep, ABlockThatWouldHaveBeenASegmentIsOpenToPeers) {
  sim_config.device_count = 2;
  const TagScope scope("weights");
  for (const bool has_stream : {false, true}) {
    options.use_virtual_memory = !has_stream;
    start_over();
    const Range block = range_of(has_stream ? allocate(kMiB, new_lane()) : allocate(kMiB), kMiB);
    allocator().sleep();
    allocator().wake();
    EXPECT_TRUE(sim().can_reach(1, block)) << has_stream;
  }
}

TEST_P(SimulatedSleep, AResetEndsASleepingTagsBlocks) {
  const TagScope scope("weights");
  allocate(3 * kMiB);
  allocator().sleep();
  rig().reset_device();
  rig().use_device(0);
  EXPECT_EQ(of("weights").live_bytes + of("weights").host_bytes + stats().sleeping_bytes, 0U);
  allocator().wake();
  EXPECT_NE(allocate(kMiB), nullptr);
}

TEST_P(SimulatedSleep, TheOutOfMemoryCallbackMayPutAnotherTagToSleep) {
  options.gpu_memory_limit_mb = 64;
  Lane& lane = new_lane();
  written_in("idle", 40 * kMiB, lane);
  allocator().set_out_of_memory_callback([&](Place, std::size_t) {
    EXPECT_MENTIONS(error_of([&] { allocator().sleep("busy"); }), "An allocation in the tag is");
    allocator().sleep("idle");
    return true;
  });
  written_in("busy", 40 * kMiB, lane);
  EXPECT_EQ(of("idle").resident_bytes, 0U);
}

}  // namespace
}  // namespace checks_test
