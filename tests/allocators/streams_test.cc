// What a pool knows of its streams: how far each has got, which exist, and which are capturing.
#include <deque>

#include "allocators/fixture.h"

namespace strata::detail::unit {
namespace {

class TimelineTest : public OnSimulator {
 protected:
  /// Returns the epoch that the fence closes.
  Epoch fence() {
    const Epoch epoch = timeline.now();
    timeline.fence(stream);
    return epoch;
  }

  StreamHandle stream = new_stream();
  Timeline timeline{Timeline::Kind::kStream, context};
};

TEST_F(TimelineTest, TheHostIsAlwaysFinishedAndAGraphOnlyWhenTold) {
  EXPECT_TRUE(Wait::until_now(std::make_shared<Timeline>(Timeline::Kind::kHost)).over());

  const Wait graph = Wait::until_now(new_graph_timeline());
  graph.timeline->fence(stream);
  EXPECT_FALSE(graph.timeline->cover(graph.epoch));
  EXPECT_TRUE(graph.timeline->is_live_graph());
  graph.timeline->finish(graph.epoch);
  EXPECT_TRUE(graph.over());
}

TEST_F(TimelineTest, AnEpochFinishesOnlyOnceItIsFencedAndItsWorkIsDone) {
  EXPECT_LT(timeline.poll(), timeline.now());
  const auto held = hold(stream);
  const Epoch epoch = fence();
  EXPECT_GT(timeline.now(), epoch);
  EXPECT_LT(timeline.poll(), epoch);
  release(held);
  EXPECT_EQ(timeline.poll(), epoch);
  EXPECT_FALSE(timeline.has_pending_fence());
}

TEST_F(TimelineTest, AStreamThatIsFarBehindHasFewEventsAndStillShowsProgress) {
  const auto early = hold(stream);
  const Epoch first = fence();
  const auto late = hold(stream);
  for (unsigned count = 0; count < 3 * tuning::kMostPendingFences; ++count) fence();
  EXPECT_EQ(calls().count(Call::kCreateEvent), tuning::kMostPendingFences);
  release(early);
  EXPECT_EQ(timeline.poll(), first);
  release(late);
  calls().reset_counts();
  EXPECT_EQ(timeline.poll(), timeline.fenced());
  EXPECT_EQ(calls().count(Call::kQueryEvent), 1U);
}

TEST_F(TimelineTest, WorkThatFinishedWhileNobodyPolledIsNotHiddenByLaterWork) {
  Epoch done = 0;
  for (unsigned count = 0; count < 3 * tuning::kMostPendingFences; ++count) done = fence();
  const auto held = hold(stream);
  fence();
  EXPECT_EQ(timeline.poll(), done);
  release(held);
}

TEST_F(TimelineTest, NeverRunsAheadOfTheStreamEvenIfFencesFail) {
  Dice dice(7);
  calls().fail_at_random({Call::kCreateEvent, Call::kRecordEvent}, 0.2, 7);
  std::deque<std::pair<std::uint64_t, Epoch>> holds;  // Each with the epoch of its work.
  Epoch recorded = 0;
  for (int step = 0; step < 2000; ++step) {
    if (dice.one_in(2)) {
      const std::uint64_t failures = calls().failures_injected();
      const Epoch epoch = fence();
      if (calls().failures_injected() == failures) recorded = epoch;
    } else if (dice.below(4) < holds.size()) {
      release(holds.front().first);
      holds.pop_front();
    } else if (dice.one_in(2)) {
      holds.emplace_back(hold(stream), timeline.now());
    }
    ASSERT_EQ(timeline.fenced(), recorded);
    if (holds.empty()) {
      ASSERT_EQ(timeline.poll(), recorded);
    } else {
      ASSERT_LT(timeline.poll(), holds.front().second);
    }
    ASSERT_EQ(complaint(timeline), "");
  }
}

TEST_F(TimelineTest, ARawStreamIsAskedForAFenceAndARegisteredOneIsGivenOne) {
  EXPECT_FALSE(timeline.cover(timeline.now()));
  EXPECT_TRUE(timeline.fence_wanted());
  EXPECT_TRUE(timeline.cover(fence()));
  EXPECT_FALSE(timeline.fence_wanted());

  timeline.register_handle(stream);
  EXPECT_TRUE(timeline.cover(timeline.now()));
  const Epoch last = timeline.now();
  timeline.unregister();
  EXPECT_EQ(timeline.fenced(), last);
  EXPECT_FALSE(timeline.cover(timeline.now()));
}

TEST_F(TimelineTest, ACaptureSuspendsFencesOnDemandWhetherDeclaredOrNot) {
  timeline.register_handle(stream);
  const Epoch before = timeline.now();
  timeline.begin_capture();
  EXPECT_EQ(timeline.epoch_before_capture(), before);
  EXPECT_TRUE(timeline.cover(before));
  EXPECT_FALSE(timeline.cover(timeline.now()));
  timeline.end_capture();

  begin_capture(stream);
  EXPECT_FALSE(timeline.cover(timeline.now()));
  ok(sim->destroy_graph(end_capture(stream)));
  EXPECT_TRUE(timeline.cover(timeline.now()));
}

TEST_F(TimelineTest, AnotherStreamWaitsForTheEpochAndForNothingLater) {
  StreamHandle waiter = new_stream();
  fence();
  const auto held = hold(stream);
  const Epoch epoch = fence();
  hold(stream);
  fence();
  timeline.order_before(waiter, epoch);
  EXPECT_EQ(sim->query_stream(waiter), Status::kNotReady);
  release(held);
  EXPECT_EQ(sim->query_stream(waiter), Status::kSuccess);
}

TEST_F(TimelineTest, AFailedDeviceIsAnErrorAndADestroyedContextHasFinished) {
  hold(stream);
  const Epoch epoch = fence();
  calls().fail_nth(Call::kQueryEvent, 1, Status::kIllegalAddress);
  EXPECT_THROW(timeline.poll(), Error);
  EXPECT_LT(timeline.finished(), epoch);

  const auto gone = std::make_shared<Context>(sim, context->handle());
  Timeline orphan(Timeline::Kind::kStream, gone);
  gone->note_destroyed();
  const Epoch open = orphan.now();
  EXPECT_TRUE(orphan.cover(open));
  EXPECT_EQ(orphan.finished(), open);
}

TEST_F(TimelineTest, AllOfAContextsWorkHasOneTimeline) {
  const Wait all = Wait::until_now(Timeline::of_all_work(context));
  EXPECT_EQ(Timeline::of_all_work(context), all.timeline);
  const auto held = hold(stream);
  all.timeline->fence(nullptr);
  EXPECT_LT(all.timeline->poll(), all.epoch);
  release(held);
  EXPECT_EQ(all.timeline->poll(), all.epoch);
}

TEST_F(TimelineTest, TheCheckFindsAnEpochThatFinishedWhileOpen) {
  timeline.finish(timeline.close());
  EXPECT_EQ(complaint(timeline), "");
  timeline.finish(timeline.now());
  EXPECT_TRUE(has(complaint(timeline), "known < now()"));
}

class StreamTableTest : public WithPool {
 protected:
  std::size_t states_after_sweep() {
    streams.sweep(SIZE_MAX);
    EXPECT_EQ(complaint(*device_pool), "");
    return streams.all().size();
  }

  StreamHandle stream = new_stream();
};

TEST_F(StreamTableTest, GoesByIdAndRemembersEachHandlesLatestStream) {
  EXPECT_EQ(streams.latest_timeline_of(stream), nullptr);
  const StreamHold earlier = streams.for_stream(1, stream);
  const StreamHold later = streams.for_stream(2, stream);
  EXPECT_NE(earlier, later);
  EXPECT_EQ(streams.for_stream(1, stream), earlier);
  EXPECT_EQ(streams.latest_timeline_of(stream), later->timeline());

  const StreamHold per_thread = streams.for_stream(3, per_thread_stream());
  EXPECT_EQ(streams.latest_timeline_of(per_thread_stream()), nullptr);
  EXPECT_EQ(states_after_sweep(), 3U);
}

TEST_F(StreamTableTest, DropsAStateOnceNobodyHoldsItAndItsMemoryIsBack) {
  const auto held = hold(stream);
  {
    const Caller caller = caller_on(stream);
    device_pool->deallocate(allocate_in(*device_pool, kKiB, caller), caller);
    caller.stream->fence(stream);
  }
  EXPECT_EQ(states_after_sweep(), 1U);
  release(held);
  EXPECT_EQ(states_after_sweep(), 0U);
  device_pool->release_idle();
  EXPECT_EQ(account.reserved(), 0U);
}

TEST_F(StreamTableTest, AStreamThatComesBackFindsTheTimelineThatOthersWaitFor) {
  const std::shared_ptr<Timeline> awaited = streams.for_stream(1, stream)->timeline();
  EXPECT_EQ(states_after_sweep(), 0U);
  EXPECT_EQ(states_after_sweep(), 0U);
  EXPECT_EQ(streams.for_stream(1, stream)->timeline(), awaited);
}

TEST_F(StreamTableTest, FencesNewStreamsForLongerOnceOneHasEndedWithFreesUnfenced) {
  const auto fenced_frees = [](const StreamHold& state) {
    std::int64_t fenced = 0;
    for (int count = 0; count < 1000; ++count) fenced += state->pace.note_free() ? 1 : 0;
    return fenced;
  };
  const StreamHold ended = streams.for_stream(1, stream);
  EXPECT_EQ(fenced_frees(ended), tuning::kLeastFreesWhileNew);
  EXPECT_EQ(fenced_frees(streams.for_stream(2, stream)), 1000);
}

TEST_F(StreamTableTest, TheSweepOutrunsStreamsThatComeAndGo) {
  Dice dice(8);
  const std::array handles{stream, new_stream(), new_stream()};
  for (std::uint64_t id = 1; id < 150; ++id) {
    StreamHandle handle = handles.at(dice.below(handles.size()));
    const Caller caller{.stream = streams.for_stream(id, handle), .handle = handle, .raw = true};
    const Address block = allocate_in(*device_pool, dice.size(22), caller);
    device_pool->deallocate(block, caller);
    caller.stream->cache.drain();
    caller.stream->fence(handle);
    ASSERT_EQ(complaint(*device_pool), "");
    ASSERT_LE(streams.all().size(), tuning::kStreamsPerSweep);
  }
}

class CaptureTableTest : public WithPool {
 protected:
  Caller capturing(StreamHandle handle) { return captures.caller_for(*sim, handle, streams); }

  /// This is how a capture forks to another stream, and joins it again.
  void order(StreamHandle earlier, StreamHandle later) {
    EventHandle event = nullptr;
    ok(sim->create_event(&event));
    ok(sim->record_event(event, earlier));
    ok(sim->wait_for_event(later, event));
    ok(sim->destroy_event(event));
  }

  CaptureTable captures;
  StreamHandle stream = new_stream();
};

TEST_F(CaptureTableTest, RefusesAStreamThatIsNotCapturing) {
  EXPECT_TRUE(has(error_of([&] { capturing(stream); }), "not capturing"));
  EXPECT_TRUE(has(error_of([&] { captures.share(*sim, stream, 1); }), "not capturing"));
}

TEST_F(CaptureTableTest, EachStreamOfACaptureHasItsOwnStateOnOneTimeline) {
  StreamHandle branch = new_stream();
  begin_capture(stream);
  ok(sim->launch(stream, {}));
  const Caller main = capturing(stream);
  order(stream, branch);
  const Caller forked = capturing(branch);
  ok(sim->launch(stream, {}));
  EXPECT_TRUE(main.captures());
  EXPECT_EQ(capturing(stream).stream, main.stream);
  EXPECT_NE(forked.stream, main.stream);
  EXPECT_EQ(forked.stream->timeline(), main.stream->timeline());
  order(branch, stream);
  ok(sim->destroy_graph(end_capture(stream)));
}

TEST_F(CaptureTableTest, AHandleThatIsRecycledOnAParallelBranchGetsAnotherState) {
  StreamHandle root = new_stream();
  StreamHandle branch = nullptr;
  const auto state_of_new_branch = [&] {
    ok(sim->create_stream(&branch));
    order(root, branch);
    ok(sim->launch(branch, {}));
    StreamHold state = capturing(branch).stream;
    order(branch, stream);
    ok(sim->destroy_stream(branch));
    return state;
  };
  begin_capture(stream);
  order(stream, root);
  const StreamHold first = state_of_new_branch();
  StreamHandle first_handle = branch;
  EXPECT_NE(state_of_new_branch(), first);
  EXPECT_EQ(branch, first_handle);
  ok(sim->destroy_graph(end_capture(stream)));
}

TEST_F(CaptureTableTest, EarlierWorkIsTheStreamsOwnIfItIsKnownAndOtherwiseTheContexts) {
  begin_capture(stream);
  EXPECT_EQ(capturing(stream).earlier_work.timeline, Timeline::of_all_work(context));
  ok(sim->destroy_graph(end_capture(stream)));

  const Caller before = caller_on(stream);
  begin_capture(stream);
  const Wait earlier = capturing(stream).earlier_work;
  EXPECT_EQ(earlier.timeline, before.stream->timeline());
  EXPECT_EQ(earlier.epoch, before.stream->timeline()->now());
  ok(sim->destroy_graph(end_capture(stream)));
}

TEST_F(CaptureTableTest, AGraphPoolHandsItsStatesOnAndLastsAsLongAsAnyOfItsGraphs) {
  struct Captured {
    StreamHold state;
    std::shared_ptr<Timeline> life;
    GraphHandle graph;
  };
  const auto capture_in = [&](std::uint64_t pool_name) {
    begin_capture(stream);
    captures.share(*sim, stream, pool_name);
    const Caller caller = capturing(stream);
    return Captured{caller.stream, caller.graph, end_capture(stream)};
  };
  const Captured first = capture_in(1);
  const Captured second = capture_in(1);
  const Captured apart = capture_in(2);
  EXPECT_EQ(first.state, second.state);
  EXPECT_NE(first.state, apart.state);

  ok(sim->destroy_graph(first.graph));
  EXPECT_FALSE(first.life->is_live_graph());
  EXPECT_TRUE(first.state->timeline()->is_live_graph());
  ok(sim->destroy_graph(second.graph));
  EXPECT_FALSE(first.state->timeline()->is_live_graph());
  EXPECT_TRUE(apart.state->timeline()->is_live_graph());
  ok(sim->destroy_graph(apart.graph));
}

TEST_F(CaptureTableTest, ACaptureThatHasAGraphPoolCannotShareAnother) {
  begin_capture(stream);
  capturing(stream);
  EXPECT_TRUE(has(error_of([&] { captures.share(*sim, stream, 1); }), "already has a pool"));
  ok(sim->destroy_graph(end_capture(stream)));
}

}  // namespace
}  // namespace strata::detail::unit
