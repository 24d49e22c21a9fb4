// What an injected program's allocations and frees do.
#include <unistd.h>

#include <cstring>
#include <set>

#include "platform/cuda_driver.h"
#include "preload/injected.h"
#include "preload/ipc_handle.h"
#include "strata/allocator.h"

namespace strata::detail {
namespace {

std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_OK(cuMemGetInfo_v2(&free, &total));
  EXPECT_EQ(total, kDeviceBytes);
  return free;
}

Stats device_stats() { return Allocator::global().stats(Place::gpu(0)); }

TEST(InjectedMemory, AFreedBlockIsReusedAndCostsOnlyItsOwnSize) {
  injected({}, [] {
    for (int round = 0; round < 10; ++round) {
      const Address block = device_block(64 * kMiB);
      EXPECT_OK(cuMemFree_v2(block));
      EXPECT_EQ(standInDeviceBytes(0), 64 * kMiB);
      EXPECT_OK(cuMemFreeHost(pinned_block(8 * kMiB)));
      EXPECT_EQ(standInPinnedBytes(), 8 * kMiB);
    }
    EXPECT_EQ(device_stats().driver_calls, 1U);
  });
}

TEST(InjectedMemory, AShortageIsReportedOnceAndOnlyIfStrataHoldsTheMemory) {
  const std::string said = injected({}, [] {
    Address block = 0;
    device_block(kDeviceBytes / 2);
    EXPECT_EQ(cuMemAlloc_v2(&block, kDeviceBytes / 2 + 1), Status::kOutOfMemory);
    device_block(kKiB);
    for (int time = 0; time < 2; ++time) {
      EXPECT_EQ(cuMemAlloc_v2(&block, kDeviceBytes / 2 - 3 * kMiB / 2), Status::kOutOfMemory);
    }
    std::vector<Address> blocks(16);
    for (Address& each : blocks) each = device_block(kMiB / 2);
    for (std::size_t index = 0; index < blocks.size(); ++index) {
      if (index % 4 == 0) continue;
      EXPECT_OK(cuMemFree_v2(blocks[index]));
    }
    for (int time = 0; time < 2; ++time) {
      EXPECT_EQ(cuMemAlloc_v2(&block, kDeviceBytes / 2 - 4 * kMiB), Status::kOutOfMemory);
    }
  });
  EXPECT_EQ(said.find("Out of memory"), said.rfind("Out of memory"));
  EXPECT_TRUE(has(said, std::to_string(kDeviceBytes / 2 - 4 * kMiB)));
  EXPECT_TRUE(has(said, "shares segments"));
}

TEST(InjectedMemory, ALinkedProgramSharesTheHeapWithTheHooks) {
  injected({}, [] {
    Allocator& heap = Allocator::global();
    const Address intercepted = device_block(1000);
    EXPECT_EQ(heap.find(pointer_to(intercepted)).value_or(BlockInfo{}).bytes, 1000U);
    heap.deallocate(pointer_to(intercepted));
    EXPECT_OK(cuMemFree_v2(address_of(heap.allocate(Place::gpu(0), 1000))));
    // Strata's own segments would count too, were its driver calls intercepted.
    EXPECT_EQ(device_stats().allocations, 2U);
    EXPECT_EQ(device_stats().live_bytes, 0U);
  });
}

TEST(InjectedMemory, OddSizesAreAlignedAsTheDriversAreAndNeverOverlap) {
  const auto churn = [] {
    std::vector<Range> live;
    for (std::size_t step = 1; step < 1500; ++step) {
      const std::size_t bytes = 1 + step * 7919 % (step % 50 == 0 ? 3 * kMiB : 5000);
      live.push_back({device_block(bytes), bytes});
      ASSERT_EQ(live.back().address % (bytes > kMiB ? 64 * kKiB : 512), 0U);
      std::memset(pointer_to(live.back().address), static_cast<int>(bytes % 251), bytes);
      if (step % 3 != 0) continue;
      std::swap(live[step * 31 % live.size()], live.back());
      EXPECT_OK(cuMemFree_v2(live.back().address));
      live.pop_back();
    }
    for (const Range block : live) {
      EXPECT_TRUE(is_filled_with(block.address, block.bytes, static_cast<int>(block.bytes % 251)));
    }
    pinned_block(100);
    EXPECT_EQ(address_of(pinned_block(5000)) % 4096, 0U);
  };
  injected({}, churn);
  injected({"--malloc_uses_virtual_memory"}, churn);
  injected({"--use_system_allocator"}, churn);
}

TEST(InjectedMemory, PitchedRowsAreAlignedAndOverflowsFail) {
  injected({}, [] {
    Address block = 0;
    std::size_t pitch = 0;
    EXPECT_OK(cuMemAllocPitch_v2(&block, &pitch, 1000, 7, 4));
    EXPECT_EQ(pitch, 1024U);
    EXPECT_EQ(device_stats().live_bytes, 7 * 1024U);
    Address other = 0;
    EXPECT_EQ(cuMemAllocPitch_v2(&other, &pitch, 1000, 7, 3), Status::kInvalidValue);
    EXPECT_EQ(cuMemAllocPitch_v2(&other, &pitch, 4 * kGiB, 4 * kGiB + 1, 4), Status::kOutOfMemory);
    EXPECT_EQ(cuMemAllocPitch_v2(&other, &pitch, SIZE_MAX, 1, 4), Status::kOutOfMemory);
    void* host = nullptr;
    for (const std::size_t bytes : {SIZE_MAX, SIZE_MAX - 511, SIZE_MAX / 2 + 1}) {
      EXPECT_EQ(cuMemAlloc_v2(&other, bytes), Status::kOutOfMemory);
      EXPECT_EQ(cuMemHostAlloc(&host, bytes, 0), Status::kOutOfMemory);
    }
    EXPECT_EQ((std::set{block, device_block(1), device_block(1)}).size(), 3U);
  });
}

TEST(InjectedMemory, TheDriverAnswersBadArgumentsAndMissingContexts) {
  injected({}, [] {
    Address block = 0;
    void* host = nullptr;
    EXPECT_EQ(cuMemAlloc_v2(&block, 0), Status::kInvalidValue);
    EXPECT_EQ(cuMemAlloc_v2(nullptr, 1), Status::kInvalidValue);
    EXPECT_EQ(cuMemHostAlloc(&host, 1, 8), Status::kInvalidValue);
    EXPECT_OK(cuMemHostAlloc(&host, 0, 0));
    EXPECT_EQ(host, nullptr);
    EXPECT_OK(cuMemFree_v2(0));
    // The runtime starts a context on this error, and Strata must not start one for it.
    EXPECT_OK(cuCtxSetCurrent(nullptr));
    EXPECT_EQ(cuMemAlloc_v2(&block, 1), Status::kInvalidContext);
    EXPECT_EQ(cuMemHostAlloc(&host, 1, 0), Status::kInvalidContext);
  });
}

TEST(InjectedMemory, PinnedBlocksKeepTheirOwnFlags) {
  injected({}, [] {
    for (unsigned round = 0; round < 16; ++round) {
      void* block = pinned_block(100, round % 8);
      unsigned flags = 99;
      EXPECT_OK(cuMemHostGetFlags(&flags, block));
      EXPECT_EQ(flags, round % 8);
      EXPECT_OK(cuMemFreeHost(block));
    }
    EXPECT_EQ(Allocator::global().stats(Place::pinned()).driver_calls, 8U);
  });
}

TEST(InjectedMemory, OnlyAPinnedCapThatTheUserSetRefusesMemory) {
  const std::size_t most_of_ram = sysconf(_SC_PHYS_PAGES) / 8 * 5 * sysconf(_SC_PAGESIZE);
  injected({}, [&] {
    EXPECT_OK(cuMemFreeHost(pinned_block(most_of_ram)));  // The simulator touches none of it.
    EXPECT_EQ(standInPinnedBytes(), 0U);
  });
  injected({"--fraction_of_cuda_pinned_memory_to_use=0.5"}, [&] {
    void* block = nullptr;
    EXPECT_EQ(cuMemHostAlloc(&block, most_of_ram, 0), Status::kOutOfMemory);
  });
}

TEST(InjectedMemory, BadFreesFailAndForeignPointersGoToTheDriver) {
  injected({}, [] {
    const Address kept = device_block(4096);  // It starts its segment.
    const Address freed = device_block(4096);
    void* host = pinned_block(4096);
    EXPECT_OK(cuMemFree_v2(freed));
    EXPECT_EQ(cuMemFree_v2(freed), Status::kInvalidValue);
    EXPECT_EQ(cuMemFree_v2(kept + 512), Status::kInvalidValue);
    EXPECT_EQ(cuMemFreeHost(pointer_to(kept)), Status::kInvalidValue);
    EXPECT_EQ(cuMemFree_v2(address_of(host)), Status::kInvalidValue);
    EXPECT_EQ(device_stats().live_bytes, 4096U);

    const std::size_t before = standInDeviceBytes(0);
    Address foreign = 0;
    EXPECT_OK(cuMemAllocFromPoolAsync(&foreign, 8 * kMiB, &foreign, nullptr));
    EXPECT_EQ(standInDeviceBytes(0), before + 8 * kMiB);
    EXPECT_OK(cuMemFree_v2(foreign));
    EXPECT_EQ(standInDeviceBytes(0), before);
  });
}

TEST(InjectedMemory, TheFillCoversPooledManagedAndStreamOrderedMemory) {
  injected({"--alloc_fill_value=0xAB"}, [] {
    std::array<Address, 4> blocks{device_block(999), address_of(pinned_block(999))};
    EXPECT_OK(cuMemAllocManaged(&blocks[2], 999, 1));
    StreamHandle stream = new_stream();
    const std::uint64_t hold = standInHold(stream);
    EXPECT_OK(cuMemAllocAsync(&blocks[3], 999, stream));
    EXPECT_TRUE(is_filled_with(blocks[3], 999, 0)) << "its fill is in stream order";
    standInRelease(hold);
    EXPECT_OK(cuStreamSynchronize(stream));
    for (const Address block : blocks) EXPECT_TRUE(is_filled_with(block, 999, 0xAB));
  });
}

TEST(InjectedMemory, FreeMemoryCountsWhatCouldBeReleasedAndNoMore) {
  const auto body = [] {
    EXPECT_OK(cuMemFree_v2(device_block(kGiB)));
    EXPECT_OK(cuMemFree_v2(device_block(100)));
    EXPECT_EQ(free_bytes(), kDeviceBytes);
    EXPECT_GE(standInDeviceBytes(0), kGiB) << "asking must not empty the cache";
    device_block(kGiB / 2);
    const std::size_t promised = free_bytes();
    EXPECT_GE(promised, kDeviceBytes - kGiB - 4 * kMiB);
    device_block(promised);
  };
  injected({}, body);
  injected({"--malloc_uses_virtual_memory"}, body);
  injected({"--gpu_memory_limit_mb=100"}, [] {
    device_block(40 * kMiB);
    EXPECT_OK(cuMemFree_v2(device_block(20 * kMiB)));
    EXPECT_EQ(free_bytes(), 60 * kMiB);
  });
}

TEST(InjectedMemory, TheCacheDoesNotStarveCallsThatStrataDoesNotPool) {
  injected({"--leave_async_to_driver"}, [] {
    const auto fill_cache = [] { EXPECT_OK(cuMemFree_v2(device_block(3 * kGiB))); };
    Address block = 0;
    fill_cache();
    const std::array<std::size_t, 2> shape{2 * kMiB, 1024};
    EXPECT_OK(cuArrayCreate_v2(&block, shape.data()));
    EXPECT_OK(cuMemFree_v2(block));
    fill_cache();
    EXPECT_OK(cuMemAllocAsync(&block, 2 * kGiB, nullptr));
    EXPECT_OK(cuMemFreeAsync(block, nullptr));
    fill_cache();
    PagesHandle pages = 0;
    const AllocationProperties properties;
    EXPECT_OK(cuMemCreate(&pages, 2 * kGiB, &properties, 0));
    EXPECT_EQ(cuMemAllocAsync(&block, 3 * kGiB, nullptr), Status::kOutOfMemory);
  });
}

TEST(InjectedMemory, ABlocksRangeIsItsOwn) {
  injected({}, [] {
    device_block(100);
    const Address block = device_block(1000);
    Range range;
    EXPECT_OK(cuMemGetAddressRange_v2(&range.address, &range.bytes, block + 999));
    EXPECT_EQ(range.address, block);
    EXPECT_EQ(range.bytes, 1000U);
    Address start = 0;
    EXPECT_OK(cuPointerGetAttribute(&start, 11, block + 5));
    EXPECT_EQ(start, block);

    const auto id_at = [](Address address) {
      std::uint64_t id = 0;
      EXPECT_OK(cuPointerGetAttribute(&id, 7, address));
      return id;
    };
    EXPECT_EQ(id_at(block), id_at(block + 5));
    EXPECT_NE(id_at(block), id_at(device_block(1000)));
    const Address large = device_block(8 * kMiB);
    const std::uint64_t old_id = id_at(large);
    EXPECT_OK(cuMemFree_v2(large));
    EXPECT_EQ(device_block(6 * kMiB), large);
    EXPECT_NE(id_at(large), old_id);
  });
}

TEST(InjectedMemory, AnIpcHandleOpensItsOwnBlockOrNothing) {
  injected({}, [] {
    const std::array blocks{device_block(1000), device_block(1000), device_block(3000)};
    const auto open_without_strata = reinterpret_cast<decltype(&cuIpcOpenMemHandle_v2)>(
        CudaDriver::load()("cuIpcOpenMemHandle_v2"));
    int refused = 0;
    for (const Address block : blocks) {
      IpcHandle handle{};
      EXPECT_OK(cuIpcGetMemHandle(&handle, block + 8));
      Address opened = 0;
      for (int count = 0; count < 2; ++count) EXPECT_OK(cuIpcOpenMemHandle_v2(&opened, handle, 1));
      EXPECT_EQ(opened, block);
      for (int count = 0; count < 2; ++count) EXPECT_OK(cuIpcCloseMemHandle(opened));
      EXPECT_EQ(cuIpcCloseMemHandle(opened), Status::kInvalidValue);

      if (open_without_strata(&opened, handle, 1) != Status::kSuccess) {
        ++refused;
        continue;
      }
      EXPECT_EQ(opened, block);
      EXPECT_OK(cuIpcCloseMemHandle(opened));
    }
    EXPECT_EQ(refused, 2) << "one block starts the segment";
  });
}

TEST(IpcHandle, PacksUpToFortyBytesThatAreNotZero) {
  preload::SharedBlock block{{}, 900 * kGiB + 512, 77};
  for (std::size_t count = 0; count <= 40; ++count) {
    const std::optional<IpcHandle> packed = preload::pack(block);
    ASSERT_TRUE(packed.has_value());
    const auto back =
        preload::unpack(packed.value_or(IpcHandle{})).value_or(preload::SharedBlock{});
    EXPECT_EQ(back.segment.bytes, block.segment.bytes);
    EXPECT_EQ(back.offset, block.offset);
    EXPECT_EQ(back.bytes, 77U);
    EXPECT_FALSE(preload::unpack(block.segment).has_value());
    block.segment.bytes.at(count * 63 % 64) = static_cast<unsigned char>(255 - count);
  }
  EXPECT_FALSE(preload::pack(block).has_value());
  EXPECT_FALSE(preload::pack({{}, 1024 * kGiB, 1}).has_value());
}

}  // namespace
}  // namespace strata::detail
