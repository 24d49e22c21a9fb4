// cudaMallocAsync and cudaFreeAsync under injection.
#include <cstring>
#include <thread>

#include "preload/injected.h"
#include "strata/allocator.h"

namespace strata::detail {
namespace {

using namespace cuda_abi;

/// With a driver whose streams can be registered, and with one whose cannot.
void with_each_driver(const std::function<void()>& body) {
  injected({}, body, kKnownDriver);
  injected({}, body);
}

bool is_pooled(Address block) { return Allocator::global().find(pointer_to(block)).has_value(); }

void* default_pool(int device = 0) {
  void* pool = nullptr;
  EXPECT_OK(cuDeviceGetDefaultMemPool(&pool, device));
  return pool;
}

std::uint64_t attribute(int which) {
  std::uint64_t value = 0;
  EXPECT_OK(cuMemPoolGetAttribute(default_pool(), which, &value));
  return value;
}

void set_attribute(int which, std::uint64_t value) {
  EXPECT_OK(cuMemPoolSetAttribute(default_pool(), which, &value));
}

void end_capture(StreamHandle stream) {
  GraphHandle graph = nullptr;
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_OK(cuGraphDestroy(graph));
}

TEST(InjectedPool, AStreamHasItsFreedBlockAgainAndAnotherOnlyOnceItIsDone) {
  with_each_driver([] {
    for (StreamHandle stream : {new_stream(), legacy_stream(), per_thread_stream()}) {
      StreamHandle other = new_stream();
      const Address block = ordered_block(8 * kMiB, stream);
      const std::uint64_t hold = standInHold(stream);
      EXPECT_OK(cuMemsetD8Async(block, 1, 8 * kMiB, stream));
      EXPECT_OK(cuMemFreeAsync(block, stream));
      EXPECT_EQ(ordered_block(8 * kMiB, stream), block);
      EXPECT_OK(cuMemFreeAsync(block, stream));
      EXPECT_NE(ordered_block(8 * kMiB, other), block);
      standInRelease(hold);
      EXPECT_OK(cuStreamSynchronize(stream));
      EXPECT_EQ(ordered_block(8 * kMiB, other), block);
    }
  });
}

/// Passes `bytes` from one stream to another and back while the GPU stands still.
void hand_back_and_forth(std::size_t bytes, int rounds, bool tells_the_way_back) {
  const std::array streams{new_stream(), new_stream()};
  EventHandle event = nullptr;
  EXPECT_OK(cuEventCreate(&event, 0));
  const auto order = [&](StreamHandle first, StreamHandle second) {
    EXPECT_OK(cuEventRecord(event, first));
    EXPECT_OK(cuStreamWaitEvent(second, event, 0));
  };
  const std::uint64_t hold = standInHold(streams[0]);
  for (int round = 0; round < rounds; ++round) {
    const Address block = ordered_block(bytes, streams[0]);
    EXPECT_OK(cuMemsetD8Async(block, 1, 4096, streams[0]));
    order(streams[0], streams[1]);
    EXPECT_OK(cuMemsetD8Async(block, 2, 4096, streams[1]));
    EXPECT_OK(cuMemFreeAsync(block, streams[1]));
    if (tells_the_way_back) order(streams[1], streams[0]);
  }
  standInRelease(hold);
}

TEST(InjectedPool, AStreamThatHasWaitedForAFreeGetsItsBlock) {
  with_each_driver([] {
    hand_back_and_forth(64 * kMiB, 50, true);
    EXPECT_EQ(standInDeviceBytes(0), 64 * kMiB);
  });
}

TEST(InjectedPool, FollowingAnEventNeverWaitsForWhatCameAfterIt) {
  with_each_driver([] {
    StreamHandle first = new_stream();
    StreamHandle second = new_stream();
    EventHandle event = nullptr;
    EXPECT_OK(cuEventCreate(&event, 0));
    std::vector<Address> blocks(30);
    for (Address& block : blocks) block = ordered_block(4 * kMiB, first);
    const Address large = ordered_block(64 * kMiB, first);
    ordered_block(512, second);
    const auto free_and_record = [&](Address block) {
      EXPECT_OK(cuMemFreeAsync(block, first));
      EXPECT_OK(cuEventRecord(event, first));
    };
    // So far behind that its newest fence has to be recorded again.
    const std::uint64_t earlier = standInHold(first);
    for (std::size_t index = 2; index < blocks.size(); index += 2) free_and_record(blocks[index]);
    free_and_record(large);
    EXPECT_OK(cuStreamWaitEvent(second, event, 0));
    const std::uint64_t later = standInHold(first);
    free_and_record(blocks[0]);
    ordered_block(64 * kMiB, second);
    standInRelease(earlier);
    EXPECT_OK(cuStreamQuery(second));
    standInRelease(later);
  });
}

TEST(InjectedPool, WhatRunningAheadTookGoesBackAtTheNextWait) {
  with_each_driver([] {
    hand_back_and_forth(64 * kMiB, 50, false);
    EXPECT_GE(standInDeviceBytes(0), 50 * 64 * kMiB);
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_LE(standInDeviceBytes(0), 3 * 64 * kMiB);
  });
}

TEST(InjectedPool, APlainFreeOfItsBlockDoesNotWaitAndTheBlockDoes) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    const Address block = ordered_block(8 * kMiB, stream);
    const std::uint64_t hold = standInHold(stream);  // A wait for it is a violation.
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_NE(ordered_block(8 * kMiB, new_stream()), block);
    standInRelease(hold);
    EXPECT_EQ(ordered_block(8 * kMiB, new_stream()), block);
  });
}

TEST(InjectedPool, WhatItReservesIsNotCountedAsFreeToo) {
  injected({}, [] {
    set_attribute(kPoolReleaseThreshold, UINT64_MAX);
    EXPECT_OK(cuMemFreeAsync(ordered_block(3 * kGiB, nullptr), nullptr));
    EXPECT_OK(cuCtxSynchronize());
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_OK(cuMemGetInfo_v2(&free, &total));
    EXPECT_EQ(free + attribute(kPoolReserved), total);
  });
}

TEST(InjectedPool, AWarmPairAsksTheDriverNothingUnlessTheDriverIsUnknown) {
  const auto questions = [] {
    StreamHandle stream = new_stream();
    EXPECT_OK(cuMemFreeAsync(ordered_block(4096, stream), stream));
    const std::uint64_t before = standInStreamQuestions();
    for (int pair = 0; pair < 10; ++pair)
      EXPECT_OK(cuMemFreeAsync(ordered_block(4096, stream), stream));
    return standInStreamQuestions() - before;
  };
  injected(
      {}, [&] { EXPECT_EQ(questions(), 0U); }, kKnownDriver);
  injected({}, [&] { EXPECT_GE(questions(), 40U); });
}

TEST(InjectedPool, AHandleThatComesBackIsANewStream) {
  with_each_driver([] {
    StreamHandle first = new_stream();
    const Address block = ordered_block(8 * kMiB, first);
    const std::uint64_t hold = standInHold(first);
    EXPECT_OK(cuMemsetD8Async(block, 1, 8 * kMiB, first));
    EXPECT_OK(cuMemFreeAsync(block, first));
    std::thread([&] { EXPECT_OK(cuStreamDestroy_v2(first)); }).join();
    ASSERT_EQ(new_stream(), first);
    EXPECT_NE(ordered_block(8 * kMiB, first), block);
    standInRelease(hold);
  });
}

TEST(InjectedPool, ACapturesBlocksStayWithTheDriverAndNoFenceLandsInIt) {
  with_each_driver([] {
    StreamHandle origin = new_stream();
    StreamHandle joiner = new_stream();
    StreamHandle outsider = new_stream();
    EventHandle event = nullptr;
    EXPECT_OK(cuEventCreate(&event, 0));
    for (const bool again : {false, true}) {
      for (StreamHandle stream : {origin, joiner}) {
        EXPECT_OK(cuMemFreeAsync(ordered_block(8 * kMiB, stream), stream));
      }
      EXPECT_OK(again ? cuStreamBeginRecaptureToGraph(origin, CaptureMode::kGlobal, nullptr,
                                                      nullptr, nullptr)
                      : cuStreamBeginCapture_v2(origin, CaptureMode::kGlobal));
      EXPECT_OK(cuEventRecord(event, origin));
      EXPECT_OK(cuStreamWaitEvent(joiner, event, 0));
      EXPECT_FALSE(is_pooled(ordered_block(8 * kMiB, origin)));
      EXPECT_FALSE(is_pooled(ordered_block(8 * kMiB, joiner)));
      const Address outside = ordered_block(64 * kMiB, outsider);
      EXPECT_TRUE(is_pooled(outside));
      EXPECT_OK(cuMemFree_v2(outside));  // It may not wait for the device now.
      EXPECT_OK(cuEventRecord(event, joiner));
      EXPECT_OK(cuStreamWaitEvent(origin, event, 0));
      end_capture(origin);
      EXPECT_TRUE(is_pooled(ordered_block(8 * kMiB, joiner)));
    }
  });
}

TEST(InjectedPool, OtherPoolsAndOtherRulesOfReuseStayWithTheDriver) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    const auto pools = [&] {
      const Address block = ordered_block(4096, stream);
      const bool pooled = is_pooled(block);
      EXPECT_OK(cuMemFreeAsync(block, stream));
      return pooled;
    };
    const auto pools_from = [&](void* pool) {
      Address block = 0;
      EXPECT_OK(cuMemAllocFromPoolAsync(&block, 4096, pool, stream));
      return is_pooled(block);
    };
    void* own = nullptr;
    EXPECT_OK(cuMemPoolCreate(&own, nullptr));
    EXPECT_TRUE(pools());
    EXPECT_TRUE(pools_from(default_pool()));
    EXPECT_FALSE(pools_from(own));
    EXPECT_FALSE(pools_from(default_pool(1)));

    const Address earlier = ordered_block(4096, stream);
    EXPECT_OK(cuDeviceSetMemPool(0, own));
    EXPECT_FALSE(pools());
    EXPECT_OK(cuMemFreeAsync(earlier, stream));
    EXPECT_OK(cuMemPoolDestroy(own));
    EXPECT_TRUE(pools());

    set_attribute(kPoolReusesFinished, 0);
    EXPECT_FALSE(pools());
    set_attribute(kPoolReusesFinished, 1);
    EXPECT_TRUE(pools());
  });
}

TEST(InjectedPool, AFlagOrAHeapOfSegmentsLeavesItToTheDriver) {
  for (const char* flag : {"--leave_async_to_driver", "--use_virtual_memory=false"}) {
    injected({flag}, [] {
      const Address block = ordered_block(4096, nullptr);
      EXPECT_FALSE(is_pooled(block));
      EXPECT_OK(cuMemFreeAsync(block, nullptr));
    });
  }
}

TEST(InjectedPool, ItsFiguresFollowTheBlocks) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    const Address kept = ordered_block(1000, stream);
    EXPECT_OK(cuMemFreeAsync(ordered_block(100 * kMiB, stream), stream));
    EXPECT_OK(cuMemFree_v2(device_block(200 * kMiB)));
    EXPECT_EQ(attribute(kPoolUsed), 1000U);
    EXPECT_EQ(attribute(kPoolUsedHigh), 100 * kMiB + 1000);
    EXPECT_EQ(attribute(kPoolReserved), 102 * kMiB);

    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(attribute(kPoolReserved), 2 * kMiB);
    EXPECT_EQ(attribute(kPoolReservedHigh), 102 * kMiB);
    set_attribute(kPoolUsedHigh, 0);
    set_attribute(kPoolReservedHigh, 0);
    EXPECT_EQ(attribute(kPoolUsedHigh), 1000U);
    EXPECT_EQ(attribute(kPoolReservedHigh), 2 * kMiB);

    void* pool = nullptr;
    EXPECT_OK(cuPointerGetAttribute(&pool, 17, kept + 8));
    EXPECT_EQ(pool, default_pool());
    EXPECT_EQ(cuMemFreeAsync(kept + 512, stream), Status::kInvalidValue);
    EXPECT_OK(cuMemFree_v2(kept));
    EXPECT_EQ(cuMemFreeAsync(kept, stream), Status::kInvalidValue);
    EXPECT_EQ(attribute(kPoolUsed), 0U);
  });
}

TEST(InjectedPool, BlocksThatStratasOwnCallFreesDoNotPileUpInItsFigures) {
  injected({}, [] {
    for (int round = 0; round < 10; ++round) {
      Allocator::global().deallocate(pointer_to(ordered_block(64 * kMiB, nullptr)),
                                     legacy_stream());
    }
    EXPECT_LE(attribute(kPoolUsed), 64 * kMiB);
  });
}

TEST(InjectedPool, ItsBlocksHaveOneIdAndTakeWhatMpiSets) {
  injected({}, [] {
    const Address block = ordered_block(64 * kMiB, nullptr);
    std::array<std::uint64_t, 2> ids{};
    EXPECT_OK(cuPointerGetAttribute(ids.data(), 7, block));
    EXPECT_OK(cuPointerGetAttribute(&ids[1], 7, block + 64 * kMiB - 1));
    EXPECT_EQ(ids[0], ids[1]);
    unsigned flags = 1;
    EXPECT_OK(cuPointerSetAttribute(&flags, 6, block));
    EXPECT_OK(cuCtxGetFlags(&flags));
    EXPECT_EQ(flags, 0x80U);
  });
}

TEST(InjectedPool, ItRefusesAnEarlierBlockInACaptureAndManagedMemoryAsCudaDoes) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    const Address block = ordered_block(kMiB, stream);
    const Address managed = managed_block(kMiB);
    EXPECT_OK(cuStreamBeginCapture_v2(stream, CaptureMode::kGlobal));
    EXPECT_EQ(cuMemFreeAsync(block, stream), Status::kInvalidValue);
    end_capture(stream);
    EXPECT_OK(cuMemFreeAsync(block, stream));
    EXPECT_EQ(cuMemFreeAsync(managed, stream), Status::kNotSupported);
    EXPECT_OK(cuMemFree_v2(managed));
  });
}

TEST(InjectedPool, WithNoThresholdSetItsMemoryIsCachedButCountsAsFree) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    EXPECT_OK(cuMemFreeAsync(ordered_block(kGiB, stream), stream));
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_EQ(standInDeviceBytes(0), kGiB);
    std::size_t free = 0;
    std::size_t total = 0;
    EXPECT_OK(cuMemGetInfo_v2(&free, &total));
    EXPECT_EQ(free, total);
  });
}

TEST(InjectedPool, AThresholdAndATrimGiveMemoryToTheDriverButNeverWait) {
  with_each_driver([] {
    StreamHandle stream = new_stream();
    set_attribute(kPoolReleaseThreshold, UINT64_MAX);
    const Address block = ordered_block(kGiB, stream);
    const std::uint64_t hold = standInHold(stream);
    EXPECT_OK(cuMemsetD8Async(block, 1, 4096, stream));
    EXPECT_OK(cuMemFreeAsync(block, stream));
    EXPECT_OK(cuMemPoolTrimTo(default_pool(), 0));
    EXPECT_EQ(standInDeviceBytes(0), kGiB);
    standInRelease(hold);
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(standInDeviceBytes(0), kGiB);
    EXPECT_OK(cuMemPoolTrimTo(default_pool(), 0));
    EXPECT_EQ(standInDeviceBytes(0), 0U);
    EXPECT_EQ(attribute(kPoolReserved), 0U);

    set_attribute(kPoolReleaseThreshold, 256 * kMiB);
    EXPECT_OK(cuMemFreeAsync(ordered_block(kGiB, stream), stream));
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_LE(standInDeviceBytes(0), 256 * kMiB);
    EXPECT_EQ(attribute(kPoolReserved), 256 * kMiB);

    set_attribute(kPoolReleaseThreshold, 0);
    EXPECT_OK(cuMemFreeAsync(ordered_block(4096, nullptr), nullptr));
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_EQ(standInDeviceBytes(0), 0U);
  });
}

TEST(InjectedPool, AccessForAPeerCoversEarlierAndLaterBlocks) {
  const auto grant = [] {
    const AccessDescription access{.location = {.id = 1}};
    EXPECT_OK(cuMemPoolSetAccess(default_pool(), &access, 1));
  };
  injected({}, [&] {
    const Address earlier = ordered_block(kMiB, nullptr);
    EXPECT_FALSE(standInCanReach(1, earlier));
    grant();
    EXPECT_TRUE(standInCanReach(1, earlier));
    EXPECT_TRUE(standInCanReach(1, ordered_block(kGiB, nullptr) + kGiB - 1));
  });
  injected({}, [&] {
    grant();
    EXPECT_TRUE(standInCanReach(1, ordered_block(kMiB, nullptr)));
  });
}

TEST(InjectedPool, ItsBlocksOutliveAResetAndTheCacheDoesNot) {
  const auto body = [] {
    StreamHandle stream = new_stream();
    const Address first = ordered_block(4 * kMiB, stream);
    const Address second = ordered_block(4096, stream);
    EXPECT_OK(cuMemFreeAsync(ordered_block(kGiB, stream), stream));
    EXPECT_OK(cuMemsetD8Async(first, 5, 4 * kMiB, stream));
    EXPECT_OK(cuDevicePrimaryCtxReset_v2(0));
    stand_in::open_device();
    EXPECT_LE(standInDeviceBytes(0), 64 * kMiB);
    EXPECT_TRUE(is_filled_with(first, 4 * kMiB, 5));

    stream = new_stream();
    EXPECT_OK(cuMemsetD8Async(second, 6, 4096, stream));
    EXPECT_OK(cuMemFreeAsync(first, stream));
    EXPECT_TRUE(standInCanReach(0, second));
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_OK(cuMemFree_v2(second));
    EXPECT_EQ(standInDeviceBytes(0), 0U);
    EXPECT_EQ(attribute(kPoolUsed), 0U);
    const Address later = ordered_block(4096, stream);
    EXPECT_TRUE(is_pooled(later));
    EXPECT_OK(cuMemFreeAsync(later, stream));
  };
  with_each_driver(body);
  injected({"--check"}, body, kKnownDriver);
}

TEST(InjectedPool, ASurvivorsMemoryGoesBackOnceItsStreamIsDone) {
  with_each_driver([] {
    const Address large = ordered_block(3 * kGiB, nullptr);
    ordered_block(4096, nullptr);
    EXPECT_OK(cuDevicePrimaryCtxRelease(0));
    stand_in::open_device();
    StreamHandle stream = new_stream();
    const std::uint64_t hold = standInHold(stream);
    EXPECT_OK(cuMemsetD8Async(large, 1, 4096, stream));
    EXPECT_OK(cuMemFreeAsync(large, stream));
    EXPECT_TRUE(standInCanReach(0, large));
    standInRelease(hold);
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_LE(standInDeviceBytes(0), 64 * kMiB);
    EXPECT_EQ(Allocator::global().stats(Place::gpu(0)).live_bytes, 0U);
  });
}

TEST(InjectedPool, AResetKeepsWhatAnotherDevicesStreamHasYetToFree) {
  with_each_driver([] {
    const Address block = ordered_block(2 * kMiB, nullptr);
    stand_in::open_device(1);
    StreamHandle stream = new_stream();
    const std::uint64_t hold = standInHold(stream);
    EXPECT_OK(cuMemcpyAsync(device_block(4096), block, 4096, stream));
    EXPECT_OK(cuMemFreeAsync(block, stream));
    EXPECT_OK(cuDevicePrimaryCtxReset_v2(0));
    EXPECT_TRUE(standInCanReach(0, block));
    standInRelease(hold);
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(standInDeviceBytes(0), 0U);
  });
}

TEST(InjectedPool, ItsBlocksGetRedZonesAndTheQuarantine) {
  const ProgramResult result = run_injected(
      {"--check"},
      [] {
        StreamHandle stream = new_stream();
        const Address block = ordered_block(4000, stream);
        std::memset(pointer_to(block), 1, 4004);
        EXPECT_OK(cuMemFreeAsync(block, stream));
        EXPECT_OK(cuStreamSynchronize(stream));
        std::memset(pointer_to(block), 1, 4);
      },
      kKnownDriver);
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.err, "buffer overflow"));
  EXPECT_TRUE(has(result.err, "use after free"));
}

// The simulator reports any two pieces of work that race on a block.
TEST(InjectedPool, ThreadsComeAndGoWithTheirStreamsWhileAnotherCaptures) {
  with_each_driver([] {
    std::atomic<int> working{3};
    const auto work = [&](std::size_t seed) {
      stand_in::open_device();
      CaptureMode mode = CaptureMode::kRelaxed;
      EXPECT_OK(cuThreadExchangeStreamCaptureMode(&mode));
      for (std::size_t round = 0; round < 40; ++round) {
        StreamHandle stream = new_stream();
        for (std::size_t step = 0; step < 8; ++step) {
          const std::size_t bytes = 1 + (seed + round * 8 + step) * 7919 * 131 % (3 * kMiB);
          const Address block = ordered_block(bytes, stream);
          EXPECT_OK(cuMemsetD8Async(block + bytes - 1, 1, 1, stream));
          EXPECT_OK(cuMemFreeAsync(block, stream));
        }
        if (round % 2 == 0) {
          EXPECT_OK(cuStreamSynchronize(stream));
        }
        EXPECT_OK(cuStreamDestroy_v2(stream));
      }
      --working;
    };
    const std::array<std::jthread, 3> threads{std::jthread(work, 1), std::jthread(work, 1000),
                                              std::jthread(work, 5000)};
    for (StreamHandle stream = new_stream(); working > 0; std::this_thread::yield()) {
      EXPECT_OK(cuMemFreeAsync(ordered_block(2 * kMiB, stream), stream));
      EXPECT_OK(cuStreamBeginCapture_v2(stream, CaptureMode::kThreadLocal));
      end_capture(stream);
    }
    EXPECT_EQ(attribute(kPoolUsed), 0U);
  });
}

}  // namespace
}  // namespace strata::detail
