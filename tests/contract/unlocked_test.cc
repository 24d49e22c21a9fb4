// No lock is held across a call upstream, so a thread that is in the driver holds up no other
// thread's hits and frees. Growths take turns, so that together they need no more than in a row.
#include <future>
#include <thread>

#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

constexpr CallSet kGrowing = {Call::kAllocateDevice, Call::kAllocatePinned, Call::kCreatePages};
constexpr CallSet kReleasing = {Call::kFreeDevice, Call::kFreePinned, Call::kUnmapPages};

class Unlocked : public AllocatorTest {
 protected:
  /// Stops `slow` in the first of `driver_calls`, and expects `other` to finish meanwhile.
  void expect_no_stall(CallSet driver_calls, const std::function<void()>& slow,
                       const std::function<void()>& other) {
    calls().pause_next(driver_calls);
    const std::jthread stopped([&] { run_on_new_thread(slow); });
    EXPECT_TRUE(calls().wait_until_paused());
    auto finished = std::async(std::launch::async, [&] { run_on_new_thread(other); });
    EXPECT_EQ(finished.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    calls().resume();
  }

  /// Stops `first` in one of `driver_calls` until `second` has had time to meet it.
  void overlap_with(CallSet driver_calls, const std::function<void()>& first,
                    const std::function<void()>& second,
                    std::chrono::milliseconds pause = std::chrono::milliseconds(20)) {
    calls().pause_next(driver_calls);
    const std::jthread stopped([&] { run_on_new_thread(first); });
    EXPECT_TRUE(calls().wait_until_paused());
    const std::jthread meeting([&] { run_on_new_thread(second); });
    std::this_thread::sleep_for(pause);
    calls().resume();
  }

  /// Expects `body` to finish on a device of 256 MiB, of which 96 are in a release that has
  /// stalled. Half is live, until `body` calls its second argument.
  void beside_a_stalled_release(
      const std::function<void(const Lane&, const std::function<void()>&)>& body) {
    sim_config.device_bytes = 256 * kMiB;
    const Lane& freeing = new_lane();
    const Lane& other = new_lane();
    void* kept = allocate(128 * kMiB, freeing);
    deallocate(allocate(96 * kMiB, other), other);
    expect_no_stall(
        kReleasing, [&] { allocator().trim(); },
        [&] { body(other, [&] { deallocate(kept, freeing); }); });
  }

  /// With both sizes of block, twice.
  void work(Place place, const Lane& lane) {
    for (const std::size_t bytes : {4 * kKiB, 4 * kMiB, 4 * kKiB, 4 * kMiB}) {
      void* block = allocator().allocate(place, bytes, lane);
      EXPECT_TRUE(allocator().find(block));
      deallocate(block, lane);
    }
    EXPECT_GT(stats(place).reserved_bytes, 0U);
  }
};
STRATA_ON_SIM(Unlocked, all_variants());

TEST_P(Unlocked, AGrowthStallsNoHitOrFree) {
  const Lane& growing = new_lane();
  const Lane& other = new_lane();
  for (const Place place : {kGpu, Place::pinned()}) {
    void* early = allocator().allocate(place, 4 * kMiB, other);
    deallocate(allocator().allocate(place, 16 * kMiB, other), other);
    (void)allocator().allocate(place, 4 * kKiB, other);
    void* large = nullptr;
    expect_no_stall(
        kGrowing, [&] { large = allocator().allocate(place, 256 * kMiB, growing); },
        [&] {
          deallocate(early, other);
          work(place, other);
        });
    deallocate(large, growing);
  }
}

TEST_P(Unlocked, ATrimStallsNoOtherThread) {
  const Lane& lane = new_lane();
  for (const Place place : {kGpu, Place::pinned()}) {
    deallocate(allocator().allocate(place, 256 * kMiB, lane), lane);
    expect_no_stall(
        kReleasing, [&] { allocator().trim(place); }, [&] { work(place, lane); });
  }
}

TEST_P(Unlocked, AFenceStallsNoOtherThread) {
  const Lane& fencing = new_lane();
  const Lane& other = new_lane();
  void* block = allocate_pinned(4 * kMiB, fencing);
  expect_no_stall(
      Call::kRecordEvent,
      [&] {
        deallocate(block, fencing);
        allocator().trim();
      },
      [&] { work(Place::pinned(), other); });
}

// While one thread grows, its memory is in nobody's reach. That must not fail another's request.
TEST_P(Unlocked, RequestsThatFitTogetherSucceedOnAFullDevice) {
  constexpr int kThreads = 4;
  constexpr std::size_t kShare = 32 * kMiB;
  sim_config.device_bytes = kThreads * kShare;
  std::vector<const Lane*> lanes(kThreads);
  for (const Lane*& lane : lanes) lane = &new_lane();
  run_on_threads(kThreads, [&](int index) {
    const Lane& lane = *lanes[static_cast<std::size_t>(index)];
    for (int round = 0; round < 60; ++round) {
      deallocate(allocate(kShare, lane), lane);
      if (round % kThreads == index) allocator().trim();
    }
  });
  EXPECT_EQ(stats().allocations, kThreads * 60U);
}

TEST_P(Unlocked, ThreadsThatMissTogetherShareOneGrowth) {
  options.auto_growth_chunk_size_in_mb = 256;
  const Lane& first = new_lane();
  const Lane& second = new_lane();
  overlap_with(
      kGrowing, [&] { allocate(4 * kMiB, first); }, [&] { allocate(4 * kMiB, second); });
  EXPECT_EQ(stats().reserved_bytes, 256 * kMiB);
}

TEST_P(Unlocked, ARequestWaitsForMemoryThatIsBeingReleased) {
  sim_config.device_bytes = 256 * kMiB;
  const Lane& lane = new_lane();
  deallocate(allocate(200 * kMiB, lane), lane);
  overlap_with(
      kReleasing, [&] { allocator().trim(); }, [&] { allocate(100 * kMiB); });
  EXPECT_EQ(stats().live_bytes, 100 * kMiB);
}

TEST_P(Unlocked, ARequestOutlastsAReleaseThatStalls) {
  sim_config.device_bytes = 256 * kMiB;
  const Lane& lane = new_lane();
  deallocate(allocate(200 * kMiB, lane), lane);
  overlap_with(
      kReleasing, [&] { allocator().trim(); }, [&] { allocate(100 * kMiB); }, kPastAStall);
  EXPECT_EQ(stats().live_bytes, 100 * kMiB);
}

TEST_P(Unlocked, ARequestThatTheDriverStillRefusesFailsOnceTheStallHasEnded) {
  const Lane& lane = new_lane();
  deallocate(allocate(64 * kMiB, lane), lane);
  calls().fail_at_random(kGrowing, 1, 0, Status::kOutOfMemory);
  overlap_with(
      kReleasing, [&] { allocator().trim(); },
      [&] { EXPECT_THROW(allocate(100 * kMiB), OutOfMemory); }, kPastAStall);
}

// A release may be waiting for a kernel, and the kernel for the thread that is short of memory.
TEST_P(Unlocked, AShortageIsSettledWithoutAReleaseThatStalls) {
  beside_a_stalled_release([&](const Lane& lane, const std::function<void()>& free_half) {
    EXPECT_THROW(allocate(200 * kMiB, lane), OutOfMemory);
    free_half();
    EXPECT_NO_THROW(allocate(128 * kMiB, lane));
  });
}

TEST_P(Unlocked, ARequestBehindAStalledReleaseTakesWhatAnotherThreadFrees) {
  beside_a_stalled_release([&](const Lane& lane, const std::function<void()>& free_half) {
    const std::jthread late([&] {
      std::this_thread::sleep_for(kPastAStall);
      run_on_new_thread(free_half);
    });
    EXPECT_NO_THROW(allocate(100 * kMiB, lane));
  });
}

// Each of its attempts takes the idle pages up, fails to add the rest, and puts them back.
TEST_P(Unlocked, ARequestThatCannotFitFailsNoOther) {
  sim_config.device_bytes = kGiB;
  const Lane& lane = new_lane();
  allocate(200 * kMiB, lane);
  for (int round = 0; round < 5; ++round) {
    deallocate(allocate(600 * kMiB, lane));
    std::atomic<bool> done = false;
    overlap_with(
        kGrowing,
        [&] {
          while (!done) EXPECT_THROW(allocate(900 * kMiB, lane), OutOfMemory);
        },
        [&] {
          EXPECT_NO_THROW(deallocate(allocate(400 * kMiB)));
          done = true;
        });
  }
}

}  // namespace
}  // namespace strata::test
