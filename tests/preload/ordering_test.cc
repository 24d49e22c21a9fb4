// Injected programs with queued work, captures, several devices, resets, forks and exits.
#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

#include "preload/injected.h"
#include "strata/allocator.h"
#include "support/host_memory.h"

namespace strata::detail {
namespace {

constexpr std::size_t kBytes = 4 * kMiB;

/// A stream with a write of 1s to `block` that has not run yet.
class SlowWrite {
 public:
  explicit SlowWrite(Address block, StreamHandle stream = new_stream())
      : stream_(stream), hold_(standInHold(stream)) {
    EXPECT_OK(cuMemsetD8Async(block, 1, kBytes, stream_));
  }

  [[nodiscard]] StreamHandle stream() const { return stream_; }

  void finish() const {
    standInRelease(hold_);
    EXPECT_OK(cuStreamSynchronize(stream_));
  }

  /// `call` must not return before the write has run.
  void expect_awaited_by(const std::function<Status()>& call) const {
    const std::jthread releaser([this] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      standInRelease(hold_);
    });
    EXPECT_OK(call());
    EXPECT_OK(cuStreamQuery(stream_));
  }

 private:
  StreamHandle stream_;
  std::uint64_t hold_;
};

/// Allocates until `freed` comes back, for which the pool must not need to grow without end.
void expect_reuse_of(Address freed) {
  bool reused = false;
  for (int attempt = 0; attempt < 3 && !reused; ++attempt) reused = device_block(kBytes) == freed;
  EXPECT_TRUE(reused);
}

void end_valid_capture(StreamHandle stream) {
  GraphHandle graph = nullptr;
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_OK(cuGraphDestroy(graph));
}

void expect_free_to_wait() {
  const Address block = device_block(kBytes);
  SlowWrite(block).expect_awaited_by([&] { return cuMemFree_v2(block); });
}

TEST(InjectedOrdering, FreesWaitForNonBlockingStreams) {
  injected({}, [] {
    expect_free_to_wait();
    void* host = pinned_block(kBytes);
    SlowWrite(device_block(kBytes)).expect_awaited_by([&] { return cuMemFreeHost(host); });
  });
}

TEST(InjectedOrdering, ADeferredFreeReturnsAtOnceAndItsBlockWaits) {
  injected({"--defer_free"}, [] {
    const Address block = device_block(kBytes);
    void* host = pinned_block(kBytes);
    const SlowWrite write(block);
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_OK(cuMemFreeHost(host));
    EXPECT_EQ(cuStreamQuery(write.stream()), Status::kNotReady);
    EXPECT_NE(device_block(kBytes), block);
    EXPECT_NE(pinned_block(kBytes), host);
    write.finish();
    EXPECT_EQ(device_block(kBytes), block);
    EXPECT_EQ(pinned_block(kBytes), host);
  });
  injected({"--defer_free"}, expect_free_to_wait, OldDriver(12000).variables());
}

TEST(InjectedOrdering, AnAsyncFreeOfAPooledBlockFollowsItsStream) {
  const auto on = [](StreamHandle queue, StreamHandle named, auto* free_async) {
    const Address block = device_block(kBytes);
    const SlowWrite write(block, queue);
    EXPECT_OK(free_async(block, named));
    EXPECT_NE(device_block(kBytes), block);
    write.finish();
    expect_reuse_of(block);
  };
  injected({}, [&] {
    StreamHandle stream = new_stream();
    on(stream, stream, cuMemFreeAsync);
    on(legacy_stream(), nullptr, cuMemFreeAsync);
    on(per_thread_stream(), nullptr, cuMemFreeAsync_ptsz);
  });
}

TEST(InjectedOrdering, TheFillDoesNotLandOnTheProgramsFirstWrite) {
  injected({"--alloc_fill_value=255"}, [] {
    const SlowWrite busy(device_block(kBytes), legacy_stream());
    StreamHandle stream = new_stream();
    const Address block = device_block(kBytes);
    EXPECT_OK(cuMemsetD8Async(block, 7, kBytes, stream));
    void* host = std::memset(pinned_block(kBytes), 7, kBytes);
    busy.finish();
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_TRUE(is_filled_with(block, kBytes, 7));
    EXPECT_TRUE(is_filled_with(address_of(host), kBytes, 7));
  });
}

TEST(InjectedOrdering, FreesAreParkedWhileACaptureIsOpen) {
  const auto body = [] {
    StreamHandle stream = new_stream();
    EXPECT_OK(cuStreamBeginCapture_v2(stream, CaptureMode::kRelaxed));
    const Address block = device_block(kBytes);  // Strata's first call.
    const SlowWrite write(block);
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_OK(cuMemFreeHost(pinned_block(100)));
    EXPECT_NE(device_block(kBytes), block);
    end_valid_capture(stream);
    write.finish();
    EXPECT_OK(cuMemFree_v2(device_block(100)));
    expect_reuse_of(block);
  };
  injected({}, body);
  injected({"--defer_free"}, body);
  injected({"--alloc_fill_value=255", "--sync_after_alloc"}, body);
}

TEST(InjectedOrdering, AThreadsOwnStrictCaptureRefusesAllocationsAsTheDriverDoes) {
  injected({}, [] {
    EXPECT_OK(cuMemFree_v2(device_block(100)));
    EXPECT_OK(cuMemFreeHost(pinned_block(100)));
    StreamHandle stream = new_stream();
    for (const CaptureMode mode : {CaptureMode::kGlobal, CaptureMode::kThreadLocal}) {
      EXPECT_OK(cuStreamBeginCapture_v2(stream, mode));
      CaptureMode own = CaptureMode::kRelaxed;
      EXPECT_OK(cuThreadExchangeStreamCaptureMode(&own));
      device_block(100);
      EXPECT_OK(cuThreadExchangeStreamCaptureMode(&own));
      Address block = 0;
      void* host = nullptr;
      GraphHandle graph = nullptr;
      EXPECT_EQ(cuMemAlloc_v2(&block, 100), Status::kCaptureUnsupported);
      EXPECT_NE(cuMemHostAlloc(&host, 100, 0), Status::kSuccess);
      EXPECT_EQ(cuStreamEndCapture(stream, &graph), Status::kCaptureInvalidated);
    }
  });
}

TEST(InjectedOrdering, OutgrownSegmentsGoWithoutMakingAnAllocationWait) {
  injected({}, [] {
    const Address busy = device_block(kBytes);
    EXPECT_OK(cuMemFree_v2(device_block(64 * kMiB)));
    EXPECT_OK(cuMemFreeHost(pinned_block(64 * kMiB)));
    const SlowWrite write(busy);
    const Address larger = device_block(128 * kMiB);
    void* host = pinned_block(128 * kMiB);
    EXPECT_EQ(cuStreamQuery(write.stream()), Status::kNotReady);
    write.finish();
    EXPECT_OK(cuMemFree_v2(larger));
    EXPECT_OK(cuMemFreeHost(host));
    device_block(256 * kMiB);
    EXPECT_OK(cuMemFreeHost(pinned_block(256 * kMiB)));  // They go at a free that waits anyway.
    EXPECT_EQ(standInPinnedBytes(), 256 * kMiB);
    EXPECT_OK(cuMemFree_v2(busy));
    EXPECT_LE(standInDeviceBytes(0), kBytes + 256 * kMiB);
  });
}

TEST(InjectedOrdering, FreesWaitAgainHoweverTheCaptureEnded) {
  injected({}, [] {
    GraphHandle graph = nullptr;
    EXPECT_OK(cuStreamBeginCapture_v2_ptsz(nullptr, CaptureMode::kRelaxed));
    EXPECT_OK(cuMemFree_v2(device_block(100)));
    EXPECT_OK(cuStreamEndCapture(per_thread_stream(), &graph));
    expect_free_to_wait();

    EXPECT_NE(cuStreamBeginCapture_v2(nullptr, CaptureMode::kGlobal), Status::kSuccess);
    expect_free_to_wait();

    StreamHandle stream = new_stream();
    EXPECT_OK(cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal));
    EXPECT_EQ(cuCtxSynchronize(), Status::kCaptureUnsupported);
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), Status::kCaptureInvalidated);
    expect_free_to_wait();
  });
}

TEST(InjectedOrdering, AnotherThreadsFreesNeverInvalidateACapture) {
  const auto body = [] {
    std::atomic<int> frees{0};
    const std::jthread freer([&](const std::stop_token& stop) {
      stand_in::open_device();
      for (; !stop.stop_requested(); ++frees) EXPECT_OK(cuMemFree_v2(device_block(512)));
    });
    StreamHandle stream = new_stream();
    for (int round = 0; round < 3000 || frees < 3000; ++round) {
      EXPECT_OK(cuStreamBeginCapture_v2(stream, static_cast<CaptureMode>(round % 3)));
      if (round % 100 == 0) std::this_thread::yield();
      end_valid_capture(stream);
    }
  };
  injected({}, body);
  injected({"--defer_free"}, body);
}

TEST(InjectedOrdering, ACaptureThatSpreadsToAnotherDeviceIsWatchedThere) {
  injected({}, [] {
    StreamHandle origin = new_stream();
    EventHandle fork = nullptr;
    EXPECT_OK(cuEventCreate(&fork, cuda_abi::kEventDisableTiming));
    stand_in::open_device(1);
    StreamHandle other = new_stream();
    EventHandle join = nullptr;
    EXPECT_OK(cuEventCreate(&join, cuda_abi::kEventDisableTiming));
    const Address block = device_block(100);

    EXPECT_OK(cuStreamBeginCapture_v2(origin, CaptureMode::kRelaxed));
    EXPECT_OK(cuEventRecord(fork, origin));
    EXPECT_OK(cuStreamWaitEvent(other, fork, 0));
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_OK(cuEventRecord(join, other));
    EXPECT_OK(cuStreamWaitEvent(origin, join, 0));
    end_valid_capture(origin);
    expect_free_to_wait();
  });
}

TEST(InjectedOrdering, AFreeWaitsForItsOwnDeviceAndLeavesTheCurrentOneAlone) {
  injected({}, [] {
    stand_in::open_device(1);
    const Address block = device_block(kBytes);
    EXPECT_EQ(standInDeviceBytes(1), kBytes);
    const SlowWrite write(block);
    ContextHandle zero = stand_in::open_device(0);
    write.expect_awaited_by([&] { return cuMemFree_v2(block); });
    ContextHandle current = nullptr;
    EXPECT_OK(cuCtxGetCurrent(&current));
    EXPECT_EQ(current, zero);
    EXPECT_EQ(standInDeviceBytes(0), 0U);
  });
}

TEST(InjectedOrdering, PeersReachOldAndNewBlocksAndAFreeWaitsForThem) {
  const auto body = [] {
    ContextHandle owner = stand_in::open_device(0);
    const Address before = device_block(kBytes);
    EXPECT_FALSE(standInCanReach(1, before));
    ContextHandle user = stand_in::open_device(1);
    EXPECT_OK(cuCtxEnablePeerAccess(owner, 0));
    EXPECT_OK(cuCtxSetCurrent(owner));
    const Address after = device_block(kGiB);
    EXPECT_TRUE(standInCanReach(1, before) && standInCanReach(1, after + kGiB - 1));
    EXPECT_OK(cuCtxSetCurrent(user));
    const SlowWrite write(before);
    EXPECT_OK(cuCtxSetCurrent(owner));
    write.expect_awaited_by([&] { return cuMemFree_v2(before); });
  };
  injected({}, body);
  injected({"--malloc_uses_virtual_memory"}, body);
}

TEST(InjectedOrdering, ADeviceResetLeavesNothingStaleOrLeaked) {
  const auto body = [] {
    for (int round = 0; round < 3; ++round) {
      const Address block = device_block(kBytes);
      EXPECT_TRUE(standInCanReach(0, block));
      std::memset(pinned_block(kBytes), 1, kBytes);
      EXPECT_OK(cuMemFree_v2(device_block(100)));
      EXPECT_OK(round == 0 ? cuDevicePrimaryCtxReset_v2(0) : cuDevicePrimaryCtxReset(0));
      EXPECT_EQ(standInDeviceBytes(0) + standInPinnedBytes(), 0U);
      Address none = 0;
      EXPECT_EQ(cuMemAlloc_v2(&none, 100), Status::kContextDestroyed);
      stand_in::open_device();
    }
    EXPECT_EQ(standInContextsCreated(0), 4);
    EXPECT_EQ(Allocator::global().stats(Place::gpu(0)).live_bytes, 0U);
  };
  injected({}, body);
  injected({"--malloc_uses_virtual_memory"}, body);
}

TEST(InjectedOrdering, ADestroyedContextIsNeverNamedAgain) {
  injected({}, [] {
    const Address block = device_block(kBytes);
    ContextHandle context = nullptr;
    EXPECT_OK(cuCtxPopCurrent_v2(&context));
    EXPECT_EQ(cuCtxDestroy_v2(context), Status::kInvalidContext);
    EXPECT_TRUE(Allocator::global().find(pointer_to(block)).has_value());
    EXPECT_OK(cuCtxPushCurrent_v2(context));
    EXPECT_OK(cuCtxDestroy_v2(context));
    Allocator::global().trim();
    EXPECT_EQ(Allocator::global().stats(Place::gpu(0)).live_bytes, 0U);
    stand_in::open_device();
    EXPECT_TRUE(standInCanReach(0, device_block(kBytes)));
  });
}

TEST(InjectedOrdering, AResetEndsTheCapturesThatWereOpen) {
  injected({}, [] {
    EXPECT_OK(cuStreamBeginCapture_v2(new_stream(), CaptureMode::kThreadLocal));
    EXPECT_OK(cuDevicePrimaryCtxReset(0));
    stand_in::open_device();
    EXPECT_TRUE(Allocator::global().find(pointer_to(device_block(100))).has_value());
    expect_free_to_wait();
  });
}

TEST(InjectedOrdering, AForkedChildFailsCleanlyAndItsParentGoesOn) {
  const std::string summary = injected({"--stats"}, [] {
    const Address block = device_block(kBytes);
    std::jthread busy([](const std::stop_token& stop) {
      stand_in::open_device();
      while (!stop.stop_requested()) EXPECT_OK(cuMemFree_v2(device_block(512)));
    });
    if (!test::can_fork_while_others_allocate()) busy = {};
    const auto child = [&] {
      Address fresh = 0;
      cuMemFree_v2(block);
      return cuMemAlloc_v2(&fresh, 100) == Status::kNotInitialized ? 0 : 1;
    };
    for (int round = 0; round < 20; ++round) ASSERT_EQ(failure_in_fork(child), "");
    EXPECT_OK(cuMemFree_v2(block));
  });
  EXPECT_FALSE(has(summary, "processes"));
}

TEST(InjectedOrdering, FreesDuringExitAreQuietAndCounted) {
  const auto body = [] {
    struct Holder {
      Address block = device_block(100);
      ~Holder() {
        if (cuMemFree_v2(block) != Status::kSuccess) _exit(1);
      }
    };
    static const Holder global;
    thread_local const Holder own;
    static void* const host = pinned_block(100);
    std::atexit([] { cuMemFreeHost(host); });
  };
  EXPECT_EQ(injected({}, body), "");
  EXPECT_TRUE(has(injected({"--stats"}, body), "3 to allocate, 3 to free"));
}

}  // namespace
}  // namespace strata::detail
