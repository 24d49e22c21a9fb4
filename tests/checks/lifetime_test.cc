// The quarantine, bad frees, leaks and injected failures.
#include <random>

#include "checks_fixture.h"
#include "facade/facade.h"

namespace checks_test {
namespace {

class Check : public ChecksTest {
 protected:
  Check() { options.check = true; }
};
STRATA_ON_SIM_AND_GPU(Check, both_stream_kinds());

TEST_P(Check, AWriteAfterFreeIsReportedWhenTheBlockLeavesQuarantine) {
  options.quarantine_mb = 12;
  Lane& lane = new_lane();
  const auto [block, allocated] = std::pair(allocate(9 * kMiB, lane), HERE);
  const std::string freed = (deallocate(block, lane), HERE);
  stray_write(lane, block, 5 * kMiB, 3);
  rig().sync(lane);
  deallocate(allocate(2 * kMiB));
  EXPECT_EQ(take_reports(), "");

  deallocate(allocate(2 * kMiB));
  const std::string report = take_reports();
  EXPECT_MENTIONS(report, "use after free: a write to bytes 5242880 to 5242882");
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
  EXPECT_MENTIONS(line_with(report, "freed at"), freed);
}

TEST_P(Check, HostMemoryIsQuarantinedToo) {
  for (const Place place : {Place::cpu(), Place::pinned()}) {
    auto* block = static_cast<unsigned char*>(allocator().allocate(place, 64));
    deallocate(block);
    EXPECT_EQ(block[63], 255);
    block[63] = 0;
    allocator().check();
    EXPECT_MENTIONS(take_reports(), "use after free: a write to byte 63");
    start_over();
  }
}

TEST_P(Check, ALateReadSeesTheFillUnlessItsStreamWasRecorded) {
  Lane& owner = new_lane();
  Lane& reader = new_lane();
  void* copy = allocate(kKiB);
  for (const bool recorded : {false, true}) {
    void* block = allocate_written(kKiB, owner, 5);
    rig().wait(reader, owner);
    const HoldId hold = rig().hold(reader);
    if (recorded) allocator().record_stream(block, reader);
    deallocate(block, owner);
    rig().sync(owner);
    deallocate(allocate(1, owner), owner);
    rig().copy(reader, copy, block, kKiB);
    rig().release(hold);
    rig().sync(reader);
    EXPECT_EQ(rig().has_pattern(copy, kKiB, 5), recorded);
    EXPECT_EQ(rig().is_filled(copy, kKiB, 255), !recorded);
  }
  deallocate(copy);
}

TEST_P(Check, APinnedBlockIsNotFilledUnderACopyThatIsStillQueued) {
  Lane& lane = new_lane();
  void* copy = allocate(kKiB);
  void* pinned = allocate_pinned(kKiB);
  rig().write(lane, pinned, kKiB, 9);
  rig().sync(lane);
  const HoldId hold = rig().hold(lane);
  rig().copy(lane, copy, pinned, kKiB);
  deallocate(pinned, lane);
  rig().release(hold);
  rig().sync(lane);
  EXPECT_TRUE(rig().has_pattern(copy, kKiB, 9));
  deallocate(copy);
}

TEST_P(Check, TheQuarantineIsBoundedAndGivesWayToARequest) {
  options.quarantine_mb = 40;
  options.gpu_memory_limit_mb = 64;
  Lane& lane = new_lane();
  for (int i = 0; i < 20; ++i) deallocate(allocate(7 * kMiB, lane), lane);
  const HoldId hold = rig().hold(lane);
  deallocate(allocate(7 * kMiB, lane), lane);
  rig().release_soon(hold);
  deallocate(allocate(60 * kMiB, lane), lane);
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(Check, EachKindOfBadFreeNamesItsLinesAndLeavesTheHeapIntact) {
  const auto [block, allocated] = std::pair(allocate(1000), HERE);
  EXPECT_MENTIONS(error_of([&, block = block] { deallocate(advance(block, 8)); }), "interior");
  std::string report = take_reports();
  EXPECT_MENTIONS(line_with(report, "interior free"), "8 bytes into a block of 1000 bytes");
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);

  const std::string freed = (deallocate(block), HERE);
  std::string again;
  try {
    again = HERE, deallocate(block);
    ADD_FAILURE() << "the second free succeeded";
  } catch (const Error& error) {
    EXPECT_MENTIONS(error.what(), "double free");
  }
  report = take_reports();
  EXPECT_MENTIONS(line_with(report, "the bad free is at"), again);
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
  EXPECT_MENTIONS(line_with(report, "freed at"), freed);
  EXPECT_FALSE(allocator().find(block));
  EXPECT_THROW(allocator().record_stream(block, new_lane()), Error);

  int local = 0;
  EXPECT_MENTIONS(error_of([&] { deallocate(&local); }), "foreign");
  EXPECT_MENTIONS(take_reports(), "foreign free");
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(Check, LeaksAreGroupedBySiteWithTheLargestFirst) {
  std::string small;
  const volatile int count = 3;  // An unrolled loop would be three sites.
  for (int i = 0; i < count; ++i) small = (allocate_pinned(100), HERE);
  const std::string large = (allocate(kMiB), HERE);
  deallocate(allocate(5));
  start_over();

  const std::string report = take_reports();
  const std::size_t second = report.find("leak: 300 B in 3 blocks (pinned)");
  ASSERT_NE(second, std::string::npos) << report;
  EXPECT_TRUE(report.starts_with("leak: 1.00 MiB in 1 block (gpu:0)")) << report;
  EXPECT_MENTIONS(line_with(report, "allocated at"), large);
  EXPECT_MENTIONS(line_with(report.substr(second), "allocated at"), small);
  EXPECT_SILENT_ON(report, "5 B");
}

TEST_P(Check, ACaptureStaysValidAndItsGraphMayUseWhatItFreed) {
  Lane& lane = new_lane();
  void* earlier = allocate_written(kKiB, lane, 1);
  deallocate(allocate(kKiB, lane), lane);
  Lane& other = new_lane();
  begin_capture(lane);
  void* temporary = allocate_written(kKiB, lane, 2);
  void* result = allocate_written(kKiB, lane, 3);
  rig().verify(lane, earlier, kKiB, 1);
  deallocate(temporary, lane);
  deallocate(earlier, lane);
  deallocate(allocate(kKiB, other), other);
  if (GetParam().registered) {  // Only a declared capture is known.
    EXPECT_EQ(allocator().check(), 0U);
  }
  const GraphId graph = end_capture(lane);
  ASSERT_NE(graph, 0U);

  deallocate(result, lane);
  rig().launch(graph, lane);
  rig().launch(graph, lane);
  EXPECT_EQ(allocator().check(), 0U);
}

TEST_P(Check, ACorrectProgramOnManyThreadsHasNoFinding) {
  options.quarantine_mb = 2;
  if (on_sim()) sim().set_lazy(7);
  const std::array lanes{&new_lane(), &new_lane(), &new_lane()};
  run_on_threads(lanes.size(), [&](int thread) {
    rig().use_device(0);
    const Lane& lane = *lanes.at(thread);
    std::mt19937 random(thread);
    for (std::uint32_t step = 0; step < 100; ++step) {
      const std::size_t bytes = 1 + random() % (64 * kKiB);
      void* block = allocate_written(bytes, lane, step);
      rig().verify(lane, block, bytes, step);
      deallocate(block, step % 10 == 0 ? StreamRef() : StreamRef(lane));
      if (step % 33 == 0) allocator().check();
    }
  });
  EXPECT_EQ(allocator().check(), 0U);
  EXPECT_EQ(stats().live_bytes, 0U);
}

class SimulatedCheck : public Check {};
STRATA_ON_SIM(SimulatedCheck, one_variant());

TEST_P(SimulatedCheck, CpuMemoryMakesNoDriverCallBesideAFullQuarantine) {
  options.quarantine_mb = 1;
  Lane& lane = new_lane();
  deallocate(allocate(900 * kKiB, lane), lane);
  const auto before = calls().count();
  for (int i = 0; i < 3; ++i) deallocate(allocator().allocate(Place::cpu(), 900 * kKiB));
  allocator().trim(Place::cpu());
  EXPECT_EQ(stats(Place::cpu()).reserved_bytes, 0U);
  EXPECT_EQ(calls().count(), before);
}

TEST_P(SimulatedCheck, AStreamThatWaitsForTheHostDoesNotHangIt) {
  options.check = false;
  options.red_zone_bytes = 1;
  Lane& lane = new_lane();
  const HoldId hold = rig().hold(lane);
  for (int i = 0; i < 5; ++i) deallocate(allocate(600 * kMiB, lane), lane);
  EXPECT_FALSE(rig().is_idle(lane));
  rig().release(hold);
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(SimulatedCheck, AnnotatedBlocksLieApartInSegments) {
  options.check = false;
  options.sanitizer_annotations = true;
  try {
    allocator();
  } catch (const Error& error) {
    EXPECT_MENTIONS(error.what(), "nvToolsExtMem.h");
    GTEST_SKIP() << error.what();
  }
  Lane& lane = new_lane();
  void* first = allocate(256, lane);
  EXPECT_FALSE(overlap(range_of(first, 257), range_of(allocate(256, lane), 257)));
  Range segment;
  std::optional<unsigned> host_flags;
  EXPECT_EQ(sim().find_allocation(address_of(first), &segment, &host_flags), Status::kSuccess);
}

TEST_P(SimulatedCheck, AResetTakesItsBlocksWithoutAFinding) {
  StreamHandle stream = rig().create_stream();
  static_cast<void>(allocate(100));
  deallocate(allocate_pinned(100));
  deallocate(allocate(100, stream), stream);
  rig().reset_device();
  rig().use_device(0);
  deallocate(allocate(100));
  EXPECT_EQ(stats().live_bytes, 0U);
  EXPECT_EQ(allocator().check(), 0U);
}

TEST_P(SimulatedCheck, TheDriversOwnBlocksAreFilledAndFollowed) {
  options.alloc_fill_value = 3;
  detail::Facade& facade = detail::Access::facade(allocator());
  detail::Address address = 0;
  expect_success(driver().allocate_device(512, &address), "allocating");
  void* first = detail::pointer_to(address);
  facade.debug().note_allocation(first, 256, new_lane(), false);
  const std::string leaked =
      (facade.debug().note_allocation(advance(first, 256), 256, {}, true), HERE);
  EXPECT_TRUE(rig().is_filled(first, 512, 3));
  facade.debug().note_free(first, {});
  facade.note_refused_free(first);
  EXPECT_MENTIONS(take_reports(), "double free");
  EXPECT_EQ(stats().live_bytes, 0U);

  start_over();
  const std::string report = take_reports();
  EXPECT_TRUE(report.starts_with("leak: 256 B in 1 block (managed)")) << report;
  EXPECT_MENTIONS(report, leaked);
  expect_success(driver().free_device(address), "freeing");
}

TEST_P(SimulatedCheck, EachPartCanBeSwitchedOffByItself) {
  for (const std::string off : {"red_zone_bytes", "quarantine_mb", "check_frees", "check_leaks"}) {
    options.set(off, "0");
    auto* block = static_cast<char*>(allocator().allocate(Place::cpu(), 10));
    static_cast<void>(allocator().allocate(Place::cpu(), 10));
    block[10] = 0;  // Within its padding.
    deallocate(block);
    block[0] = 0;  // The pool keeps the memory.
    EXPECT_THROW(deallocate(block), Error);
    start_over();
    const std::string report = take_reports();
    const auto has = [&](const char* kind) { return !line_with(report, kind).empty(); };
    EXPECT_EQ(has("buffer overflow"), off != "red_zone_bytes") << off;
    EXPECT_EQ(has("use after free"), off != "quarantine_mb") << off;
    EXPECT_EQ(has("double free"), off != "check_frees") << off;
    EXPECT_EQ(has("leak: "), off != "check_leaks") << off;
    options.set(off, "auto");
  }
}

TEST_P(SimulatedCheck, OnlyAnErrorThatEndsTheContextExcusesALeak) {
  for (const int error : {701, 719}) {
    static_cast<void>(allocate(10));
    calls().fail_nth({Call::kSynchronizeContext}, 1, static_cast<Status>(error));
    allocator().check();
    start_over();
    const std::string report = take_reports();
    EXPECT_MENTIONS(report, error == 719 ? "kernel fault: " : "the checks are incomplete");
    EXPECT_EQ(line_with(report, "leak: ").empty(), error == 719) << report;
  }
}

class Shortage : public ChecksTest {};
STRATA_ON_SIM(Shortage, one_variant());

TEST_P(Shortage, OnlyTheNthAllocationFails) {
  options.fail_allocation = 3;
  deallocate(allocate(1));
  deallocate(allocate_pinned(1));
  std::string line;
  EXPECT_THROW(static_cast<void>((line = HERE, allocate(1))), OutOfMemory);
  const std::string report = take_reports();
  EXPECT_MENTIONS(report, "injected by --fail_allocation=3");
  EXPECT_MENTIONS(line_with(report, "requested at"), line);
  deallocate(allocate(1));
  EXPECT_EQ(allocator().check(), 0U);
}

TEST_P(Shortage, TheCallbackCanRecoverFromAnInjectedFailure) {
  options.fail_allocation = 1;
  std::size_t asked = 0;
  allocator().set_out_of_memory_callback([&](Place /*place*/, std::size_t bytes) {
    asked = bytes;
    return true;
  });
  deallocate(allocate(77));
  EXPECT_EQ(asked, 77U);
  take_reports();
}

TEST_P(Shortage, TheErrorListsTheSitesThatHoldTheMost) {
  options.check_frees = true;
  options.gpu_memory_limit_mb = 32;
  const std::string small = (allocate(2 * kMiB), HERE);
  const std::string large = (allocate(8 * kMiB), allocate(8 * kMiB), HERE);
  static_cast<void>(allocate_pinned(9 * kMiB));
  const std::string message = error_of([&] { static_cast<void>(allocate(30 * kMiB)); });
  EXPECT_MENTIONS(line_with(message, "the most:\n    16.00 MiB in 2 blocks"), "the most:");
  EXPECT_MENTIONS(line_with(message, "16.00 MiB in 2 blocks"), large);
  EXPECT_MENTIONS(line_with(message, "2.00 MiB in 1 block"), small);
  EXPECT_SILENT_ON(message, "9.00 MiB");
}

TEST(CheckOptions, AnnotationsRefuseTheChecksThatTouchMemoryOutsideBlocks) {
  Options options;
  options.check = true;
  options.sanitizer_annotations = true;
  EXPECT_MENTIONS(error_of([&] { const Allocator allocator(options); }), "cannot be used with");
}

}  // namespace
}  // namespace checks_test
