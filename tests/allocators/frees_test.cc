// What a freed block waits for, and where it waits.
#include <algorithm>
#include <deque>

#include "allocators/fixture.h"
#include "allocators/stream_safe/frees/reuse_rules.h"

namespace strata::detail::unit {
namespace {

using Timelines = std::vector<std::shared_ptr<Timeline>>;

/// An owner that only notes which blocks come back, and to where.
class NotingOwner final : public BlockOwner {
 public:
  void put_back(Block* block, StreamFreeList* user) override {
    EXPECT_TRUE(returned.emplace(block, user).second);
  }

  std::map<const Block*, StreamFreeList*> returned;

 private:
  BiasedLock& lock() override { return lock_; }
  Block* block_at(Address /*address*/) override { return nullptr; }
  BlockTable& table() override { return table_; }

  BiasedLock lock_;
  BlockTable table_;
};

class DeferredFreesTest : public OnSimulator {
 protected:
  Block& new_block() {
    Block& block = blocks.emplace_back();
    block.bytes = kUnit;
    block.set(BlockState::kDeferred);
    return block;
  }
  Block* defer_behind(const std::shared_ptr<Timeline>& stream,
                      const std::shared_ptr<BlockOwner>& its_owner) {
    Block& block = new_block();
    deferred.add_behind(stream, its_owner, &block, this_thread());
    return &block;
  }
  Block* defer(const Timelines& timelines, bool fence_now = false,
               std::shared_ptr<StreamFreeList> home = nullptr) {
    Block& block = new_block();
    DeferredFrees::Entry entry{.owner = owner, .block = &block, .home = std::move(home)};
    for (const auto& timeline : timelines) entry.waits.push_back(Wait::until_now(timeline));
    deferred.add(std::move(entry), fence_now);
    return &block;
  }
  std::shared_ptr<Timeline> registered(StreamHandle handle) {
    std::shared_ptr<Timeline> timeline = new_timeline();
    timeline->register_handle(handle);
    return timeline;
  }
  bool is_back(const Block* block) { return owner->returned.contains(block); }

  std::deque<Block> blocks;
  const std::shared_ptr<NotingOwner> owner = std::make_shared<NotingOwner>();
  DeferredFrees deferred;
};

TEST_F(DeferredFreesTest, ABlockGoesHomeOnlyWhenAllItsWaitsAreOver) {
  StreamHandle stream = new_stream();
  const auto held = hold(stream);
  const auto graph = new_graph_timeline();
  const auto home = std::make_shared<StreamFreeList>(graph);
  const Block* block = defer({graph, registered(stream)}, false, home);
  EXPECT_FALSE(deferred.collect());
  release(held);
  EXPECT_TRUE(deferred.collect());
  EXPECT_FALSE(is_back(block));

  graph->finish(graph->now());
  EXPECT_TRUE(deferred.collect());
  EXPECT_EQ(owner->returned.at(block), home.get());
  EXPECT_TRUE(deferred.empty());
}

TEST_F(DeferredFreesTest, FencesInBatchesUnlessToldToOrThereAreSeveralWaits) {
  const auto timeline = registered(new_stream());
  constexpr std::size_t kBatch = tuning::kDeferredBatchBytes / tuning::kLeastDeferredWeight;
  for (std::size_t count = 1; count < kBatch; ++count) defer({timeline});
  EXPECT_EQ(calls().count(Call::kRecordEvent), 0U);
  defer({timeline});
  EXPECT_EQ(calls().count(Call::kRecordEvent), 1U);
  defer({timeline}, true);
  EXPECT_EQ(calls().count(Call::kRecordEvent), 2U);
  defer({timeline, registered(new_stream())});
  EXPECT_EQ(calls().count(Call::kRecordEvent), 4U);
}

TEST_F(DeferredFreesTest, ARunOfBlocksIsCountedFencedAndPutBackAsItsBlocksWouldBe) {
  StreamHandle stream = new_stream();
  const auto held = hold(stream);
  const auto timeline = registered(stream);
  constexpr std::size_t kBatch = tuning::kDeferredBatchBytes / tuning::kLeastDeferredWeight;
  for (std::size_t count = 0; count < 2 * kBatch + 1; ++count) defer_behind(timeline, owner);
  EXPECT_EQ(calls().count(Call::kRecordEvent), 2U);
  PoolUsage usage;
  deferred.add_usage(usage);
  EXPECT_EQ(usage.waiting_on_streams, blocks.size() * kUnit);
  EXPECT_FALSE(deferred.collect());
  release(held);
  EXPECT_TRUE(deferred.collect());
  EXPECT_EQ(owner->returned.size(), blocks.size());
}

TEST_F(DeferredFreesTest, ABlockFollowsNoneThatGoesElsewhere) {
  const auto timeline = new_timeline();
  const auto other_owner = std::make_shared<NotingOwner>();
  defer({timeline}, false, std::make_shared<StreamFreeList>(new_graph_timeline()));
  const Block* homeless = defer_behind(timeline, owner);
  const Block* others = defer_behind(timeline, other_owner);
  timeline->finish(timeline->close());
  deferred.collect();
  EXPECT_EQ(owner->returned.at(homeless), nullptr);
  EXPECT_TRUE(other_owner->returned.contains(others));
}

TEST_F(DeferredFreesTest, QueuesThatCannotMoveDoNotHideOneThatCan) {
  for (std::size_t count = 0; count < 4 * tuning::kStreamsPerMiss; ++count) {
    defer({new_graph_timeline()});
  }
  const Block* block = defer({registered(new_stream())});
  EXPECT_TRUE(deferred.collect());
  EXPECT_TRUE(is_back(block));
}

TEST_F(DeferredFreesTest, AsksNoMoreBusyStreamsThanItIsTold) {
  StreamHandle stream = new_stream();
  hold(stream);
  for (int count = 0; count < 10; ++count) defer({registered(stream)}, true);
  EXPECT_FALSE(deferred.collect(3));
  EXPECT_EQ(calls().count(Call::kQueryEvent), 3U);
}

TEST_F(DeferredFreesTest, AFailedPollLosesNoBlock) {
  const Block* first = defer({registered(new_stream())});
  const Block* second = defer({registered(new_stream())});
  calls().fail_nth(Call::kQueryEvent, 2);
  EXPECT_THROW(deferred.collect(), Error);
  EXPECT_TRUE(is_back(first));
  EXPECT_EQ(deferred.check_invariants(), 1U);
  deferred.collect();
  EXPECT_TRUE(is_back(second));
}

TEST_F(DeferredFreesTest, AnEntryWithNoBlockKeepsItsObjectAliveUntilItsWaitIsOver) {
  const Wait wait = Wait::until_now(new_graph_timeline());
  const auto object = std::make_shared<int>();
  deferred.add({.waits = {wait}, .kept_alive = object}, false);
  deferred.collect();
  EXPECT_EQ(object.use_count(), 2);
  wait.timeline->finish(wait.epoch);
  deferred.collect();
  EXPECT_EQ(object.use_count(), 1);
}

TEST_F(DeferredFreesTest, ReportsEveryWaitAndWhetherAGraphIsAmongThem) {
  const auto stream = new_timeline();
  defer({stream});
  defer({stream});
  defer({new_graph_timeline(), stream});
  PoolUsage usage;
  deferred.add_usage(usage);
  EXPECT_EQ(usage.waiting_on_streams, 2 * kUnit);
  EXPECT_EQ(usage.held_by_graphs, kUnit);
  std::vector<Wait> waits;
  deferred.add_waits(waits);
  EXPECT_EQ(waits.size(), 2U);
}

TEST_F(DeferredFreesTest, RandomWaitsBringEachBlockBackOnceAndNeverEarly) {
  Dice dice(11);
  const Timelines timelines{new_timeline(), new_timeline(), new_timeline(), new_timeline()};
  std::map<const Block*, std::vector<Wait>> waiting;
  for (int step = 0; step < 1500; ++step) {
    Timeline& any = *timelines[dice.below(timelines.size())];
    if (dice.one_in(5)) {
      any.finish(any.close());
    } else if (dice.one_in(3)) {
      deferred.collect(1 + dice.below(3));
    } else if (dice.one_in(2)) {
      const auto& stream = timelines[dice.below(timelines.size())];
      waiting[defer_behind(stream, owner)] = {Wait::until_now(stream)};
    } else {
      Timelines chosen(1 + dice.below(3));
      for (auto& timeline : chosen) timeline = timelines[dice.below(timelines.size())];
      std::vector<Wait>& waits = waiting[defer(chosen)];
      for (const auto& timeline : chosen) waits.push_back(Wait::until_now(timeline));
    }
    for (const auto& [block, home] : std::exchange(owner->returned, {})) {
      ASSERT_TRUE(std::ranges::all_of(waiting.at(block), &Wait::over));
      waiting.erase(block);
    }
    ASSERT_EQ(deferred.check_invariants(), waiting.size());
  }
  for (const auto& timeline : timelines) timeline->finish(timeline->close());
  deferred.collect(SIZE_MAX);
  EXPECT_EQ(owner->returned.size(), waiting.size());
}

TEST_F(DeferredFreesTest, TheCheckFindsABlockThatIsNotDeferred) {
  Block* block = defer({new_timeline()});
  EXPECT_TRUE(has(complaint_if_set(deferred, block, BlockState::kLive), "kDeferred"));
}

class FreeOnAnotherStreamTest : public WithPool {
 protected:
  bool free_on_consumer(Address block) {
    return device_pool->try_free(block, *consumer.stream, this_thread());
  }

  const Caller producer = caller_on(new_stream());
  const Caller consumer = caller_on(new_stream());
};

TEST_F(FreeOnAnotherStreamTest, TakesTheFastPathAndNobodyHasTheBlockUntilThatStreamIsDone) {
  const Caller third = caller_on(new_stream());
  const Address neighbour = allocate_in(*device_pool, kKiB, producer);
  const std::set<Address> freed{allocate_in(*device_pool, kKiB, producer),
                                allocate_in(*device_pool, kKiB, producer),
                                allocate_in(*device_pool, kKiB, third)};
  const auto held = hold(consumer.handle);
  calls().reset_counts();
  for (const Address block : freed) EXPECT_TRUE(free_on_consumer(block));
  EXPECT_EQ(calls().count(), 0U);
  EXPECT_EQ(account.stats().live_bytes, kKiB);

  device_pool->collect(consumer);
  for (const Caller* caller : {&producer, &consumer, &third}) {
    const Address block = allocate_in(*device_pool, kKiB, *caller);
    EXPECT_FALSE(freed.contains(block));
    device_pool->deallocate(block, *caller);
  }
  EXPECT_EQ(complaint(*device_pool), "");
  release(held);
  device_pool->collect(consumer);
  EXPECT_EQ(allocate_in(*device_pool, kKiB, producer), neighbour + kKiB);
}

TEST_F(FreeOnAnotherStreamTest, LeavesBadPointersAndRecordedBlocksToTheGeneralPath) {
  const Address freed = allocate_in(*device_pool, kKiB, producer);
  const Address recorded = allocate_in(*device_pool, kKiB, producer);
  const Address live = allocate_in(*device_pool, kKiB, producer);
  ASSERT_TRUE(device_pool->record_use(recorded, new_timeline()));
  ASSERT_TRUE(free_on_consumer(freed));
  for (const Address address : {freed, recorded, live + kUnit, kBase}) {
    EXPECT_FALSE(free_on_consumer(address));
  }
  EXPECT_TRUE(has(error_of([&] { device_pool->deallocate(freed, consumer); }), "double free"));
  EXPECT_EQ(device_pool->live_bytes(), 2 * kKiB);
}

class RecordedUsesTest : public OnSimulator {
 protected:
  RecordedUses uses;
};

TEST_F(RecordedUsesTest, ListsEachStreamOnceForEachBlockUntilItIsTaken) {
  const Timelines timelines{new_timeline(), new_timeline()};
  const auto graph = new_graph_timeline();
  for (const std::size_t index : {0, 1, 0}) uses.add_use(kBase, timelines[index]);
  uses.add_birth(kBase, {.graph = graph});
  EXPECT_TRUE(uses.has(kBase));
  EXPECT_TRUE(uses.take(kBase + kUnit).streams.empty());

  const Uses taken = uses.take(kBase);
  EXPECT_EQ(taken.streams, timelines);
  EXPECT_EQ(taken.birth.graph, graph);
  EXPECT_FALSE(uses.has(kBase));
}

TEST_F(RecordedUsesTest, ForgetsGraphsThatHaveDied) {
  const Timelines graphs{new_graph_timeline(), new_graph_timeline(), new_graph_timeline()};
  uses.add_use(kBase, graphs[0]);
  uses.add_use(kBase, graphs[1]);
  graphs[0]->finish(graphs[0]->now());
  uses.add_use(kBase, graphs[2]);
  EXPECT_EQ(uses.take(kBase).streams, (Timelines{graphs[1], graphs[2]}));
}

TEST_F(RecordedUsesTest, AllOfTheContextsWorkStandsInForTooManyRawStreams) {
  const auto kept = new_timeline();
  kept->register_handle(new_stream());
  uses.add_use(kBase, kept);
  for (std::ptrdiff_t count = 0; count <= tuning::kMostRecordedStreams; ++count) {
    uses.add_use(kBase, new_timeline());
  }
  EXPECT_EQ(uses.take(kBase).streams, (Timelines{kept, Timeline::of_all_work(context)}));
}

class ReuseRulesTest : public WithPool {
 protected:
  static Timelines awaited(const ReuseRules& rules) {
    Timelines timelines;
    for (const Wait& wait : rules.waits) {
      EXPECT_EQ(wait.epoch, wait.timeline->now());
      timelines.push_back(wait.timeline);
    }
    return timelines;
  }
  /// A stream of a new graph in the given graph pool.
  Caller capture_in(const std::shared_ptr<Timeline>& life) {
    return {.stream = streams.add_unnamed(life),
            .earlier_work = Wait::until_now(earlier),
            .graph = new_graph_timeline()};
  }
  static Uses born_in(const Caller& caller) { return {{caller.graph, caller.stream, true}}; }

  const Caller plain = caller_on(new_stream());
  const std::shared_ptr<Timeline> other = new_timeline();
  const std::shared_ptr<Timeline> earlier = new_timeline();
  const std::shared_ptr<Timeline> graph_pool = new_graph_timeline();
  const Caller capture = capture_in(graph_pool);
};

TEST_F(ReuseRulesTest, WaitsForRecordedUsesButNotForTheFreersOwnOrADeadGraphs) {
  const auto dead = new_graph_timeline();
  dead->finish(dead->now());
  const ReuseRules rules({.streams = {plain.stream->timeline(), other, dead, graph_pool}}, plain);
  EXPECT_EQ(awaited(rules), (Timelines{other, graph_pool}));
  EXPECT_EQ(rules.home, nullptr);
}

TEST_F(ReuseRulesTest, AWaitForTheContextCoversItsStreamsAndNothingElse) {
  const auto elsewhere = std::make_shared<Timeline>(
      Timeline::Kind::kStream, std::make_shared<Context>(sim, primary_context(*sim, 1)));
  const ReuseRules rules({.streams = {other, elsewhere, graph_pool}},
                         {.idle_context = context.get()});
  EXPECT_EQ(awaited(rules), (Timelines{elsewhere, graph_pool}));
}

TEST_F(ReuseRulesTest, ABlockFromBeforeACaptureWaitsForTheGraphPoolAndEarlierWork) {
  const ReuseRules rules({}, capture);
  EXPECT_EQ(awaited(rules), (Timelines{graph_pool, earlier}));
  EXPECT_EQ(rules.home, nullptr);
}

TEST_F(ReuseRulesTest, ACaptureReusesItsOwnBlockUnlessAUseWasRecordedInIt) {
  Uses uses = born_in(capture);
  const ReuseRules rules(uses, capture);
  EXPECT_TRUE(rules.waits.empty());
  EXPECT_FALSE(rules.leaves_graph_pool);
  EXPECT_FALSE(rules.prolongs_graph_pool);

  uses.streams = {graph_pool};
  EXPECT_EQ(awaited({uses, capture}), Timelines{graph_pool});
}

TEST_F(ReuseRulesTest, ALaterCaptureOfTheGraphPoolReusesABlockAndProlongsThePool) {
  const ReuseRules rules(born_in(capture), capture_in(graph_pool));
  EXPECT_TRUE(rules.waits.empty());
  EXPECT_FALSE(rules.leaves_graph_pool);
  EXPECT_TRUE(rules.prolongs_graph_pool);
}

TEST_F(ReuseRulesTest, ACapturesBlockFreedOutsideWaitsForItsGraphAndGoesBackToItsList) {
  Uses uses = born_in(capture);
  const ReuseRules rules(uses, plain);
  EXPECT_EQ(awaited(rules), Timelines{capture.graph});
  EXPECT_EQ(rules.home.get(), &capture.stream->free_list);
  EXPECT_TRUE(rules.leaves_graph_pool);

  uses.birth.from_own_memory = false;
  EXPECT_EQ(ReuseRules(uses, plain).home, nullptr);
}

}  // namespace
}  // namespace strata::detail::unit
