// A sleep or a wake that fails loses nothing, and can be tried again.
#include "sleep/sleep_fixture.h"

namespace checks_test {
namespace {

class SleepFaults : public SleepTest {
 protected:
  /// Two tags, with small, large and stitched blocks.
  void fill_tags() {
    Lane& lane = new_lane();
    std::vector<Written> pieces;
    while (pieces.size() < 4) pieces.push_back(written_in("first", 2 * kMiB, lane));
    blocks = {pieces[1], pieces[3]};
    for (const int index : {0, 2}) deallocate(pieces[index].pointer, lane);
    allocator().set_limit(kGpu, stats().reserved_bytes);
    blocks.push_back(written_in("first", 4 * kMiB, lane));
    allocator().set_limit(kGpu, SIZE_MAX);
    blocks.push_back(written_in("first", 100, lane));
    blocks.push_back(written_in("second", 3 * kMiB, lane));
  }
  void expect_awake_and_whole() {
    EXPECT_EQ(stats().sleeping_bytes, 0U);
    EXPECT_EQ(stats().reserved_bytes, sim().device_bytes_in_use(0));
    for (const Written& block : blocks) EXPECT_TRUE(is_intact(block)) << block.bytes;
    for (const char* tag : {"first", "second"}) {
      const TagScope scope(tag);
      deallocate(allocate(1));
    }
  }

  /// Fails each driver call of `move` in turn. `check` is told whether the move threw.
  void fail_each_call(const std::function<void()>& set_up, const std::function<void()>& move,
                      const std::function<void(bool)>& check) {
    // If the driver will not take these back, they can only leak.
    const CallSet calls_to_fail =
        CallSet::all() - CallSet{Call::kFreePinned, Call::kUnregisterHost, Call::kDestroyEvent,
                                 Call::kPopContext, Call::kExchangeCaptureMode};
    for (const Status status : {Status::kUnknown, Status::kOutOfMemory}) {
      int refusals = 0;
      for (std::uint64_t ordinal = 1;; ++ordinal) {
        SCOPED_TRACE("call " + std::to_string(ordinal));
        fill_tags();
        set_up();
        const std::uint64_t before = calls().failures_injected();
        calls().fail_nth(calls_to_fail, ordinal, status);
        const bool threw = error_of(move) != "(no error)";
        calls().stop_failing();
        refusals += threw ? 1 : 0;
        check(threw);
        start_over();
        ASSERT_FALSE(HasFailure());
        if (calls().failures_injected() == before) break;
      }
      EXPECT_GT(refusals, status == Status::kUnknown ? 3 : 0);  // A shortage gets another try.
    }
  }

  std::vector<Written> blocks;
};
STRATA_ON_SIM(SleepFaults, one_variant());

TEST_P(SleepFaults, EachDriverCallOfASleepMayFail) {
  options.gpu_memory_limit_mb = 64;
  fail_each_call([] {}, [&] { allocator().sleep(); },
                 [&](bool threw) {
                   if (threw) {
                     EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 0U);
                     expect_awake_and_whole();
                     allocator().sleep();
                     EXPECT_EQ(sim().device_bytes_in_use(0), 0U);
                   }
                   allocator().wake();
                   expect_awake_and_whole();
                 });
}

TEST_P(SleepFaults, ADropThatFailsHasDroppedNothing) {
  options.gpu_memory_limit_mb = 64;
  fail_each_call([] {}, [&] { allocator().sleep(std::nullopt, SleepBytes::kDrop); },
                 [&](bool threw) {
                   if (threw) expect_awake_and_whole();
                 });
}

TEST_P(SleepFaults, EachDriverCallOfAWakeMayFail) {
  options.gpu_memory_limit_mb = 64;
  std::size_t leaked = 0;
  const auto set_up = [&] {
    leaked = sim().pinned_bytes_in_use();
    allocator().sleep();
  };
  fail_each_call(
      set_up, [&] { allocator().wake(); },
      [&](bool threw) {
        if (threw) {
          EXPECT_EQ(sim().device_bytes_in_use(0) + stats().reserved_bytes, 0U);
          allocator().wake();
        }
        expect_awake_and_whole();
        // A call that fails after the wake itself can only leak the copy.
        EXPECT_TRUE(!threw || sim().pinned_bytes_in_use() == leaked);
        EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 0U);
      });
}

TEST_P(SleepFaults, EachDriverCallOfAWakeThatFillsMayFail) {
  options.gpu_memory_limit_mb = 64;
  options.alloc_fill_value = 0xAB;
  fail_each_call([&] { allocator().sleep(std::nullopt, SleepBytes::kDrop); },
                 [&] { allocator().wake(); },
                 [&](bool threw) {
                   if (threw) {
                     EXPECT_EQ(sim().device_bytes_in_use(0) + stats().reserved_bytes, 0U);
                     allocator().wake();
                   }
                   for (const Written& block : blocks) {
                     EXPECT_EQ(static_cast<std::uint8_t*>(block.pointer)[block.bytes - 1], 0xAB);
                   }
                 });
}

TEST_P(SleepFaults, NothingIsLostEvenIfTheUndoingFailsToo) {
  options.gpu_memory_limit_mb = 64;
  fill_tags();
  const CallSet steps{Call::kCreatePages,      Call::kReleasePages, Call::kMapPages,
                      Call::kUnmapPages,       Call::kGrantAccess,  Call::kCopyAsync,
                      Call::kSynchronizeStream};
  int stuck = 0;
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    calls().fail_at_random(steps, 0.1, seed);
    stuck += detail::has(error_of([&] { allocator().sleep(); }), "safe until a wake") ? 1 : 0;
    error_of([&] { allocator().wake(); });
    calls().stop_failing();
    allocator().wake();
    expect_awake_and_whole();
    ASSERT_FALSE(HasFailure()) << seed;
  }
  EXPECT_GT(stuck, 0);
}

class Shortage : public SleepTest {};
STRATA_ON_SIM_AND_GPU(Shortage, one_variant());

TEST_P(Shortage, OfHostMemoryLeavesEveryTagAwake) {
  Lane& lane = new_lane();
  const Written small = written_in("small", 2 * kMiB, lane);
  const Written large = written_in("large", 8 * kMiB, lane);
  deallocate(allocate_pinned(kMiB));
  allocator().set_limit(Place::pinned(), 6 * kMiB);
  EXPECT_EQ(error_of([&] { allocator().sleep(); }),
            "Cannot put \"small\", \"large\" to sleep. The copy needs 10.00 MiB (10485760 bytes) "
            "of pinned host memory. The limit of 6.00 MiB leaves 6.00 MiB.");
  EXPECT_TRUE(is_intact(small) && is_intact(large));
  allocator().set_limit(Place::pinned(), 10 * kMiB);
  allocator().sleep();
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_P(Shortage, OfHostMemoryIsFoundBeforehandThoughACopyWasKept) {
  Lane& lane = new_lane();
  const Written first = written_in("weights", 6 * kMiB, lane);
  allocator().sleep();
  allocator().wake(std::nullopt, HostCopy::kKeep);
  written_in("weights", 6 * kMiB, lane);
  allocator().set_limit(Place::pinned(), 10 * kMiB);
  EXPECT_MENTIONS(error_of([&] { allocator().sleep(); }), "The limit of 10.00 MiB leaves");
  EXPECT_TRUE(is_intact(first));
}

TEST_P(Shortage, OfDeviceMemoryLeavesEveryTagAsleep) {
  options.gpu_memory_limit_mb = 64;
  Lane& lane = new_lane();
  const Written small = written_in("small", 2 * kMiB, lane);
  const Written large = written_in("large", 40 * kMiB, lane);
  allocator().sleep();
  void* rival = allocate(50 * kMiB, lane);
  EXPECT_MENTIONS(error_of([&] { allocate(20 * kMiB, lane); }), "live: 50.00 MiB\n  asleep: 42.00");
  const std::string error = error_of([&] { allocator().wake(); });
  EXPECT_MENTIONS(error, "The wake needs 42.00 MiB (44040192 bytes) on gpu:0");
  EXPECT_MENTIONS(error, "The limit of 64.00 MiB leaves 14.00 MiB");
  EXPECT_EQ(of("small").resident_bytes, 0U);
  deallocate(rival, lane);
  allocator().wake();
  EXPECT_TRUE(is_intact(small) && is_intact(large));
}

}  // namespace
}  // namespace checks_test
