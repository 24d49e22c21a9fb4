// A stack that a user composes: its hooks, and callbacks that come back into it.
#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <stdexcept>
#include <thread>

#include "support/layer_fixture.h"

namespace strata::test {
namespace {

using detail::Address;

/// Refuses to hold two blocks at once.
class OneBlock final : public Resource {
 public:
  explicit OneBlock(Layer upstream) : upstream_(std::move(upstream)) {}

 private:
  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    if (std::exchange(taken_, true)) throw OutOfMemory("one block at a time");
    return upstream_->allocate(bytes, stream, alignment);
  }
  void do_deallocate(void* pointer, StreamRef stream) override {
    upstream_->deallocate(pointer, stream);
    taken_ = false;
  }

  Layer upstream_;
  bool taken_ = false;
};

/// CPU memory that runs something in the middle of each call.
class Watched final : public Resource {
 public:
  Watched(std::function<void()> on_allocate, std::function<void()> on_deallocate)
      : on_allocate_(std::move(on_allocate)), on_deallocate_(std::move(on_deallocate)) {}

 private:
  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    on_allocate_();
    return upstream_->allocate(bytes, stream, alignment);
  }
  void do_deallocate(void* pointer, StreamRef stream) override {
    on_deallocate_();
    upstream_->deallocate(pointer, stream);
  }

  Layer upstream_ = cpu_memory();
  std::function<void()> on_allocate_;
  std::function<void()> on_deallocate_;
};

/// Its blocks are aligned to 256 bytes and never further. It keeps `live` up to date.
class BarelyAligned final : public Resource {
 public:
  BarelyAligned(Layer upstream, std::map<Address, std::size_t>& live)
      : upstream_(std::move(upstream)), live_(live) {}

 private:
  static constexpr std::size_t kAlignment = 256;

  void* do_allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) override {
    if (alignment > kAlignment) throw std::invalid_argument("cannot align that far");
    void* block = advance(upstream_->allocate(kAlignment + bytes, stream), kAlignment);
    live_[address_of(block)] = bytes;
    return block;
  }
  void do_deallocate(void* pointer, StreamRef stream) override {
    ASSERT_EQ(live_.erase(address_of(pointer)), 1U);
    upstream_->deallocate(detail::pointer_to(address_of(pointer) - kAlignment), stream);
  }

  Layer upstream_;
  std::map<Address, std::size_t>& live_;
};

/// Fails the test if two threads are ever inside it.
Layer one_thread_at_a_time(std::chrono::microseconds each_call) {
  const auto visit = [each_call, inside = std::make_shared<std::atomic<int>>(0)] {
    EXPECT_EQ(++*inside, 1);
    std::this_thread::sleep_for(each_call);
    --*inside;
  };
  return std::make_unique<Watched>(visit, visit);
}

using OwnStack = LayerTest;
STRATA_ON_SIM_AND_GPU(OwnStack, one_variant());

TEST_P(OwnStack, PoolsKeepToAnUpstreamThatAlignsTo256AndAlignFurtherIfAsked) {
  std::map<Address, std::size_t> segments;
  const auto under = [&](Layer memory) {
    return std::make_unique<BarelyAligned>(std::move(memory), segments);
  };
  for (const std::size_t first_alignment : {256, 4096}) {
    for (const Layer& pool :
         {best_fit(under(cpu_memory())), best_fit(under(cpu_memory()), 2 * kMiB),
          stream_safe(under(device_memory(0)), 0), pinned_pool(under(pinned_memory()), kGiB)}) {
      std::map<Address, std::size_t> blocks;
      for (const std::size_t bytes : {2 * kMiB, std::size_t{1}, std::size_t{512}, 3 * kMiB + 1}) {
        for (const std::size_t alignment : {first_alignment, std::size_t{512}, std::size_t{256}}) {
          const Address block = address_of(pool->allocate(bytes, {}, alignment));
          blocks[block] = bytes;
          EXPECT_EQ(block % alignment, 0U);
          ASSERT_NE(segments.upper_bound(block), segments.begin());
          const auto [start, size] = *std::prev(segments.upper_bound(block));
          EXPECT_LE(block + bytes, start + size);
        }
      }
      Address end = 0;
      for (const auto& [block, bytes] : blocks) {
        EXPECT_GE(block, std::exchange(end, block + bytes));
        pool->deallocate(detail::pointer_to(block));
      }
      pool->trim();
      EXPECT_TRUE(segments.empty());
    }
  }
}

TEST_P(OwnStack, AnArenaThatAlignsTo256IsAskedOnceAndCanBeUsedWhole) {
  std::map<Address, std::size_t> segments;
  const Layer pool =
      retry(best_fit(std::make_unique<BarelyAligned>(cpu_memory(), segments), 2 * kMiB), {});
  void* whole = pool->allocate(2 * kMiB);
  EXPECT_EQ(segments, (std::map<Address, std::size_t>{{address_of(whole), 2 * kMiB}}));
  pool->deallocate(whole);

  const Layer bare = retry(std::make_unique<BarelyAligned>(cpu_memory(), segments), {});
  EXPECT_NO_THROW(bare->deallocate(bare->allocate(1)));
}

TEST_P(OwnStack, GetsTheFillOnNewAndReusedBlocks) {
  StreamHandle stream = rig().create_stream();
  const Layer device = with_hooks(stream_safe(device_memory(0), 0), kGpu, filling_with(255));
  const Layer pinned =
      with_hooks(pinned_pool(pinned_memory(), kGiB), Place::pinned(), filling_with(255));
  for (Resource* stack : {device.get(), pinned.get()}) {
    for (const StreamRef on : {StreamRef(stream), StreamRef(stream), StreamRef()}) {
      void* block = stack->allocate(1001, on);
      rig().sync(stream);
      EXPECT_TRUE(rig().is_filled(block, 1001, 255));
      rig().write(stream, block, 1001, 1);
      stack->deallocate(block, on);
      rig().drain();
    }
  }
}

TEST_P(OwnStack, GetsTheSyncExceptInACapture) {
  Options options = filling_with(7);
  options.sync_after_alloc = true;
  const Layer stack = with_hooks(stream_safe(virtual_memory(0), 0), kGpu, options);
  StreamHandle stream = rig().create_stream();
  StreamHandle busy = rig().create_stream();
  stack->deallocate(stack->allocate(kKiB, stream), stream);

  rig().release_soon(rig().hold(busy));
  void* block = stack->allocate(kKiB, stream);
  EXPECT_TRUE(rig().is_idle(busy));
  stack->deallocate(block, stream);

  rig().begin_capture(stream, CaptureMode::kGlobal);
  block = stack->allocate(kKiB, stream);
  const GraphId graph = rig().end_capture(stream);
  ASSERT_NE(graph, 0U);
  rig().write(stream, block, kKiB, 1);
  rig().launch(graph, stream);
  rig().sync(stream);
  EXPECT_TRUE(rig().is_filled(block, kKiB, 7));
  stack->deallocate(block, stream);
  rig().destroy_graphs();
}

TEST_P(OwnStack, RunsHooksAfterTheFillAndFreesTheBlockIfOneThrows) {
  std::vector<Allocation> seen;
  const Hook look = [&](const Allocation& made) {
    const auto* bytes = static_cast<const std::uint8_t*>(made.block.address);
    EXPECT_EQ(std::count(bytes, bytes + made.block.bytes, 9), made.block.bytes);
    seen.push_back(made);
  };
  const Hook refuse_large = [](const Allocation& made) {
    if (made.block.bytes > kKiB) throw std::domain_error("refused");
  };
  const Layer stack = with_hooks(std::make_unique<OneBlock>(cpu_memory()), Place::cpu(),
                                 filling_with(9), {look, refuse_large});
  EXPECT_THROW((void)stack->allocate(2 * kKiB), std::domain_error);
  void* block = stack->allocate(100);
  ASSERT_EQ(seen.size(), 2U);
  EXPECT_EQ(seen[1].block.address, block);
  EXPECT_EQ(seen[1].block.bytes, 100U);
  EXPECT_EQ(seen[1].block.place, Place::cpu());
  stack->deallocate(block);
}

TEST_P(OwnStack, BestFitOverPagesGivesALargeBlockWhatSmallOnesHaveFreed) {
  const auto stack = best_fit(virtual_memory(0));
  std::vector<void*> blocks(8);
  for (void*& block : blocks) block = stack->allocate(2 * kMiB);
  for (void* block : blocks) stack->deallocate(block);
  EXPECT_EQ(stack->allocate(16 * kMiB), blocks[0]);
}

TEST_P(OwnStack, WithHooksNamesABadArgument) {
  EXPECT_MENTIONS(error_of([] { with_hooks(nullptr, Place::cpu()); }), "upstream is null");
  EXPECT_MENTIONS(error_of([] { with_hooks(cpu_memory(), Place::cpu(), {}, {Hook()}); }), "empty");
  EXPECT_MENTIONS(error_of([] { with_hooks(cpu_memory(), Place::cpu(), filling_with(256)); }),
                  "alloc_fill_value");
  EXPECT_THROW(with_hooks(cpu_memory(), Place::gpu(99)), Error);
}

TEST_P(OwnStack, ALayerUnderBestFitNeedsNoLockOfItsOwn) {
  const Layer stack = best_fit(one_thread_at_a_time(std::chrono::microseconds(200)));
  run_on_threads(4, [&](int /*index*/) {
    for (int round = 0; round < 20; ++round) {
      stack->deallocate(stack->allocate(4 * kMiB));
      stack->trim();
    }
  });
}

// The line and the trim each take over a second, and no single call does.
TEST_P(OwnStack, ALongLineOfShortCallsStillEntersALayerOneAtATime) {
  const Layer stack = best_fit(one_thread_at_a_time(std::chrono::milliseconds(100)));
  std::vector<void*> blocks(14);
  run_on_threads(
      14, [&](int index) { blocks[static_cast<std::size_t>(index)] = stack->allocate(4 * kMiB); });
  for (void* block : blocks) stack->deallocate(block);
  run_on_threads(2, [&](int index) {
    if (index == 0) {
      stack->trim();
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      stack->deallocate(stack->allocate(8 * kMiB));
    }
  });
}

TEST_P(OwnStack, ABlockThatIsFreedWhileAPoolMakesRoomSavesAGrowth) {
  Layer stack;
  void* large = nullptr;
  int growths = 0;
  const auto free_large = [&] {
    if (large != nullptr) stack->deallocate(std::exchange(large, nullptr));
  };
  stack = pinned_pool(std::make_unique<Watched>([&] { ++growths; }, free_large), kGiB);
  void* outgrown = stack->allocate(16 * kMiB);
  large = stack->allocate(64 * kMiB);
  void* const first_large = large;
  stack->deallocate(outgrown);
  EXPECT_EQ(stack->allocate(64 * kMiB), first_large);
  EXPECT_EQ(growths, 2);
  large = nullptr;
  stack.reset();
}

TEST_P(OwnStack, ALowerLayersCallbackMayFreeABlock) {
  Layer stack;
  void* cached = nullptr;
  const auto evicting = [&](Layer source) {
    return retry(std::make_unique<OneBlock>(std::move(source)), {}, [&](std::size_t) {
      if (cached != nullptr) stack->deallocate(std::exchange(cached, nullptr));
      return false;
    });
  };
  const std::vector<std::function<Layer()>> stacks = {
      [&] { return best_fit(evicting(cpu_memory())); },
      [&] { return stream_safe(evicting(device_memory(0)), 0); },
      [&] { return pinned_pool(evicting(pinned_memory()), kGiB); },
  };
  for (const auto& make : stacks) {
    stack = make();
    void* const first = cached = stack->allocate(40 * kMiB);
    EXPECT_EQ(stack->allocate(40 * kMiB), first);
    EXPECT_EQ(cached, nullptr);
    stack->deallocate(first);
  }
}

using StalledOwnStack = LayerTest;
STRATA_ON_SIM(StalledOwnStack, one_variant());

TEST_P(StalledOwnStack, ARequestSharesAGrowthHoweverSlowItIs) {
  const Layer pool = best_fit(device_memory(0), 256 * kMiB);
  calls().pause_next(Call::kAllocateDevice);
  const std::jthread growing([&] { (void)pool->allocate(2 * kMiB); });
  EXPECT_TRUE(calls().wait_until_paused());
  auto second = std::async(std::launch::async, [&] { (void)pool->allocate(2 * kMiB); });
  EXPECT_EQ(second.wait_for(kPastAStall), std::future_status::timeout);
  calls().resume();
  EXPECT_NO_THROW(second.get());
}

// A source that waited would hide the failure from the layers above, which may have other memory.
TEST_P(StalledOwnStack, ARefusalIsReportedWhileAReleaseStalls) {
  for (const Layer& pool : {best_fit(device_memory(0)), stream_safe(device_memory(0), 0)}) {
    pool->deallocate(pool->allocate(200 * kMiB));
    calls().pause_next(Call::kFreeDevice);
    const std::jthread trimming([&] { pool->trim(); });
    EXPECT_TRUE(calls().wait_until_paused());
    calls().fail_at_random(Call::kAllocateDevice, 1, 0, Status::kOutOfMemory);
    auto refused = std::async(std::launch::async,
                              [&] { EXPECT_THROW((void)pool->allocate(kMiB), OutOfMemory); });
    EXPECT_EQ(refused.wait_for(std::chrono::seconds(20)), std::future_status::ready);
    calls().stop_failing();
    calls().resume();
  }
}

}  // namespace
}  // namespace strata::test
