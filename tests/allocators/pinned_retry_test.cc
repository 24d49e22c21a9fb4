// The two layers on top of a pool: pinned memory, and the retry ladder.
#include "allocators/fixture.h"
#include "allocators/pinned/pinned_host.h"
#include "allocators/retry/retry.h"

namespace strata::detail::unit {
namespace {

class PinnedHostTest : public WithPool {
 protected:
  void TearDown() override {
    EXPECT_EQ(complaint(pinned), "");
    WithPool::TearDown();
  }

  void expect_reuse_only_after_the_fence(std::size_t bytes) {
    const Address block = allocate_in(pinned, bytes, caller);
    const auto held = hold(caller.handle);
    pinned.deallocate(block, caller);
    pinned.collect(caller);
    EXPECT_NE(allocate_in(pinned, bytes, caller), block);
    EXPECT_NE(allocate_in(pinned, bytes, {}), block);
    release(held);
    pinned.collect({});
    EXPECT_EQ(allocate_in(pinned, bytes, caller), block);
  }

  Account host_account{Place::pinned()};
  PinnedHost pinned{
      BestFit::over_segments(make_pinned_source(context, 0), host_account, {kPage}), context, {}};
  const Caller caller = caller_on(new_stream());
};

TEST_F(PinnedHostTest, NotEvenItsOwnStreamHasASmallBlockBeforeTheFence) {
  expect_reuse_only_after_the_fence(kKiB);
}

TEST_F(PinnedHostTest, NotEvenItsOwnStreamHasALargeBlockBeforeTheFence) {
  expect_reuse_only_after_the_fence(kPage);
}

TEST_F(PinnedHostTest, FencesEachFreeOfARegisteredStream) {
  caller.stream->timeline()->register_handle(caller.handle);
  for (int count = 0; count < 3; ++count) {
    pinned.deallocate(allocate_in(pinned, kKiB, caller), caller);
  }
  EXPECT_EQ(calls().count(Call::kRecordEvent), 3U);
}

TEST_F(PinnedHostTest, AFreeWithNoStreamWaitsOnlyForRecordedUses) {
  const Address block = allocate_in(pinned, kPage, {});
  pinned.deallocate(block, {});
  ASSERT_EQ(allocate_in(pinned, kPage, {}), block);

  hold(caller.handle);
  ASSERT_TRUE(pinned.record_use(block + 1, caller));
  pinned.deallocate(block, {});
  pinned.collect(caller);
  EXPECT_NE(allocate_in(pinned, kPage, {}), block);
}

TEST_F(PinnedHostTest, ReplacesTheSegmentsThatItHasOutgrown) {
  for (std::size_t pages = 1; pages <= 4; ++pages) {
    pinned.deallocate(allocate_in(pinned, pages * kPage, {}),
                      {.idle_context = pinned.context().get()});
  }
  EXPECT_EQ(sim->pinned_bytes_in_use(), 4 * kPage);
}

TEST_F(PinnedHostTest, NeverHandsOutMemoryThatQueuedWorkStillUses) {
  sim->set_lazy(12);
  Dice dice(12);
  const std::array callers{caller, caller_on(new_stream())};
  LiveRanges live;
  std::size_t total = 0;
  for (int step = 0; step < 800; ++step) {
    Caller user = callers.at(dice.below(callers.size()));
    user.raw = true;
    if (dice.one_in(3)) sim->step();
    if (live.should_free(dice, 20)) {
      const Range range = live.take_any(dice);
      write_on(user.handle, range);
      pinned.deallocate(range.address, user);
    } else {
      const std::size_t bytes = dice.size(22);
      const Range range{allocate_in(pinned, bytes, user), bytes};
      ASSERT_TRUE(live.add(range));
      ASSERT_FALSE(sim->is_in_use(range)) << "at step " << step;
      total += bytes;
    }
    ASSERT_EQ(complaint(pinned), "");
    ASSERT_EQ(pinned.live_bytes(), live.bytes());
  }
  EXPECT_LT(host_account.stats().peak_reserved_bytes, total / 2);
}

using Steps = std::vector<std::string>;

/// A pool that notes each way it is asked in, and refuses until it is told otherwise.
class RefusingPool final : public Pool {
 public:
  RefusingPool(Account& account, Steps& steps)
      : Pool(BestFit::over_segments(make_cpu_source(), account), nullptr, {}), steps_(steps) {}

  std::size_t refusals = SIZE_MAX;

 private:
  void* do_allocate(const Request& request) override {
    constexpr std::array kNames{"usual",        "growable", "any",          "after streams",
                                "after device", "exact",    "large handle", "last"};
    steps_.emplace_back(kNames.at(static_cast<std::size_t>(request.way)));
    return refusals-- == 0 ? this : nullptr;
  }
  void do_deallocate(Address /*address*/, const Caller& /*caller*/) override {}

  Steps& steps_;
};

class RetryFixture : public WithPool, public Surroundings {
 protected:
  Pools pools_of(std::optional<Place> /*place*/) override { return pools; }
  void release_quarantine(Place /*place*/, Waiting waiting) override {
    constexpr std::array kNames{"NO WAIT", "FENCES", "DEVICE"};
    steps.emplace_back(kNames.at(static_cast<std::size_t>(waiting)));
    if (waiting == Waiting::kForFences && on_wait_for_fences) on_wait_for_fences();
  }
  Persistence persistence_for(Place /*place*/, std::size_t /*bytes*/) override {
    return persistence;
  }

  void join_place(Pool& pool) { pools.emplace_back(std::shared_ptr<void>(), &pool); }

  Pools pools;
  Persistence persistence;
  std::function<void()> on_wait_for_fences;
  /// The ways that were tried, and in capitals how long the quarantine was allowed to wait.
  Steps steps;
};

class LadderTest : public RetryFixture {
 protected:
  LadderTest() { join_place(pool); }

  void* allocate(std::size_t bytes, const Caller& caller = {}) {
    steps.clear();
    return retry.allocate({bytes, kUnit, caller});
  }

  // clang-format off
  const Steps whole_ladder{
      "usual",
      "NO WAIT", "any", "exact",
      "any", "after streams",
      "any", "after streams", "exact",
      "FENCES",
      "DEVICE", "any", "after streams", "exact", "after device",
      "last"};
  // clang-format on
  Account limited{Place::cpu(), kMiB};
  Retry retry{std::make_unique<RefusingPool>(limited, steps), this};
  RefusingPool& pool = static_cast<RefusingPool&>(retry.pool());
};

TEST_F(LadderTest, TriesEverDearerWaysAndThenSaysWhatWasAskedFor) {
  EXPECT_TRUE(has(error_of([&] { allocate(1234); }), "1234 bytes"));
  EXPECT_EQ(steps, whole_ladder);
}

TEST_F(LadderTest, StopsAtTheFirstWayThatWorks) {
  std::size_t refusals = 0;
  for (auto step = whole_ladder.begin(); step != whole_ladder.end(); ++step) {
    if (step->front() < 'a') continue;
    pool.refusals = refusals++;
    EXPECT_EQ(allocate(kKiB), &pool);
    EXPECT_EQ(steps, Steps(whole_ladder.begin(), step + 1));
  }
}

TEST_F(LadderTest, ARequestAboveTheCapacityIsNotTriedAtAll) {
  persistence.on_out_of_memory = [&] { return steps.emplace_back("callback").empty(); };
  EXPECT_THROW(allocate(kMiB + 1), OutOfMemory);
  EXPECT_EQ(steps, Steps());
}

TEST_F(LadderTest, ClimbsAgainEachTimeThatTheCallbackHasFreedSomething) {
  int callbacks = 0;
  persistence.on_out_of_memory = [&] {
    EXPECT_EQ(steps.back(), whole_ladder.back());
    return ++callbacks < 3;
  };
  EXPECT_THROW(allocate(kKiB), OutOfMemory);
  EXPECT_EQ(callbacks, 3);
  EXPECT_EQ(steps.size(), 1 + 3 * (whole_ladder.size() - 1));
}

TEST_F(LadderTest, WithNoSurroundingsItTakesOnlyTheStepsThatDoNotWait) {
  Retry alone(std::make_unique<RefusingPool>(limited, steps), nullptr);
  EXPECT_THROW(alone.allocate({kKiB, kUnit, {}}), OutOfMemory);
  EXPECT_EQ(steps, (Steps{"usual", "any", "after streams", "exact", "last"}));
}

TEST(PersistTest, AsksTheCallbackFirstAndThenKeepsTryingWithoutIt) {
  std::string events;
  const auto attempt = [&]() -> void* { return (events += 'a').size() > 6 ? &events : nullptr; };
  const auto callback = [&] { return (events += 'c').size() < 4; };
  EXPECT_EQ(Retry::persist(attempt, {callback, std::chrono::hours(1)}), &events);
  EXPECT_EQ(events, "acacaaa");
}

TEST(PersistTest, GivesUpWhenItsPatienceEnds) {
  int attempts = 0;
  const auto attempt = [&]() -> void* {
    ++attempts;
    return nullptr;
  };
  EXPECT_EQ(Retry::persist(attempt, {}), nullptr);
  EXPECT_EQ(attempts, 1);
  EXPECT_EQ(Retry::persist(attempt, {nullptr, std::chrono::milliseconds(1)}), nullptr);
}

/// A real pool, in a place that has room for four pages.
class RetryOverPoolTest : public RetryFixture {
 protected:
  RetryOverPoolTest() {
    account.set_limit(4 * kPage);
    join_place(retry.pool());
    join_place(*device_pool);
  }

  Address allocate(std::size_t pages, const Caller& caller = {}) {
    return address_of(retry.allocate({pages * kPage, kUnit, caller}));
  }
  /// Leaves `pages` freed in the place's other pool, behind work of the stream's.
  void leave_busy(std::size_t pages) {
    const Address block = allocate_in(*device_pool, pages * kPage, busy);
    write_on(busy.handle, {block, pages * kPage});
    device_pool->deallocate(block, busy);
  }

  Retry retry{new_pool(), this};
  const Caller busy = caller_on(new_stream());
};

TEST_F(RetryOverPoolTest, TakesAnotherPoolsIdleMemoryWithoutWaiting) {
  device_pool->deallocate(allocate_in(*device_pool, 4 * kPage, {}), {});
  EXPECT_NE(allocate(4), 0U);
  EXPECT_EQ(steps, Steps{"NO WAIT"});
}

TEST_F(RetryOverPoolTest, WaitsForAFenceRatherThanForTheDevice) {
  on_wait_for_fences = [this, held = hold(busy.handle)] { release(held); };
  leave_busy(4);
  busy.stream->fence(busy.handle);
  EXPECT_NE(allocate(4), 0U);
  EXPECT_EQ(steps, (Steps{"NO WAIT", "FENCES"}));
  EXPECT_EQ(calls().count(Call::kSynchronizeContext), 0U);
}

TEST_F(RetryOverPoolTest, WaitsForTheDeviceIfThereIsNoFence) {
  sim->set_lazy(14);
  leave_busy(4);
  EXPECT_NE(allocate(4), 0U);
  EXPECT_EQ(calls().count(Call::kSynchronizeContext), 1U);
}

TEST_F(RetryOverPoolTest, DoesNotWaitForARequestThatCouldNotFitBesideTheLiveBlocks) {
  allocate(2);
  hold(busy.handle);
  leave_busy(2);
  busy.stream->fence(busy.handle);
  EXPECT_THROW(allocate(3), OutOfMemory);
  // A wait would have outlasted the hold.
  EXPECT_EQ(sim->query_stream(busy.handle), Status::kNotReady);
  EXPECT_EQ(calls().count(Call::kSynchronizeContext), 0U);
}

TEST_F(RetryOverPoolTest, DoesNotWaitForTheDeviceDuringACapture) {
  leave_busy(4);
  StreamHandle stream = new_stream();
  CaptureTable captures;
  begin_capture(stream);
  StreamTable& own = static_cast<StreamSafe&>(retry.pool()).streams();
  EXPECT_THROW(allocate(4, captures.caller_for(*sim, stream, own)), OutOfMemory);
  EXPECT_EQ(steps, (Steps{"NO WAIT", "FENCES", "FENCES"}));
  EXPECT_EQ(calls().count({Call::kSynchronizeContext, Call::kRecordContextEvent}), 0U);
  ok(sim->destroy_graph(end_capture(stream)));
}

}  // namespace
}  // namespace strata::detail::unit
