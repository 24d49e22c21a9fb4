// CUDA's contracts that need a driver with green contexts or with allocations of its own.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/cuda_driver.h"
#include "preload/injected.h"
#include "strata/allocator.h"
#include "strata/detail/tensor_heap.h"
#include "strata/resource.h"
#include "strata/strata.h"

namespace strata::detail {
namespace {

Address renamed_block(std::size_t bytes, StreamHandle stream) {
  void* block = nullptr;
  EXPECT_OK(strata_malloc_async(&block, bytes, stream)) << strata_last_error();
  return address_of(block);
}

void expect_to_outlive_its_partition(const std::function<Address(StreamHandle)>& allocate) {
  ContextHandle primary = stand_in::open_device();
  for (const bool is_current : {false, true}) {
    StreamHandle stream = nullptr;
    ContextHandle green = standInGreenContext(&stream);
    EXPECT_OK(cuCtxSetCurrent(is_current ? green : primary));
    const Address block = allocate(is_current ? legacy_stream() : stream);
    ContextHandle current = nullptr;
    EXPECT_OK(cuCtxGetCurrent(&current));
    EXPECT_EQ(current, is_current ? green : primary);
    EXPECT_OK(cuMemsetD8Async(block, 3, 8 * kMiB, stream));
    EXPECT_OK(cuCtxSetCurrent(primary));
    standInEndGreenContext(green);

    EXPECT_OK(strata_trim());
    EXPECT_NE(allocate(new_stream()), block);
    EXPECT_TRUE(is_filled_with(block, 8 * kMiB, 3));
  }
}

TEST(GreenContexts, MemoryOutlivesThePartitionInEveryMode) {
  linked([] {
    expect_to_outlive_its_partition(
        [](StreamHandle stream) { return renamed_block(8 * kMiB, stream); });
    const auto layers = stream_safe(device_memory(0), 0);
    expect_to_outlive_its_partition(
        [&](StreamHandle stream) { return address_of(layers->allocate(8 * kMiB, stream)); });
  });
  injected(
      {},
      [] {
        expect_to_outlive_its_partition(
            [](StreamHandle stream) { return ordered_block(8 * kMiB, stream); });
        expect_to_outlive_its_partition([](StreamHandle) { return device_block(8 * kMiB); });
        expect_to_outlive_its_partition([](StreamHandle) { return managed_block(8 * kMiB); });
        expect_to_outlive_its_partition(
            [](StreamHandle) { return address_of(pinned_block(8 * kMiB)); });
      },
      kKnownDriver);
}

TEST(GreenContexts, TheDriverOfCuda12_4LeadsToThePrimaryContextToo) {
  linked([] {
    const auto resolve = CudaDriver::load();
    CudaDriver driver([&](const char* symbol) {
      return std::string_view(symbol) == "cuStreamGetCtx_v2" ? nullptr : resolve(symbol);
    });
    StreamHandle stream = nullptr;
    standInGreenContext(&stream);
    ContextHandle owner = nullptr;
    EXPECT_OK(driver.stream_context(stream, &owner));
    EXPECT_EQ(owner, stand_in::open_device());
  });
}

TEST(GreenContexts, TheirStreamsShareTheDevicesHeap) {
  linked([] {
    StreamHandle stream = nullptr;
    standInGreenContext(&stream);
    const Address block = renamed_block(512 * kMiB, stream);
    EXPECT_OK(strata_free_async(pointer_to(block), stream));
    EXPECT_OK(cuStreamSynchronize(stream));
    EXPECT_EQ(renamed_block(512 * kMiB, new_stream()), block);
  });
}

TEST(GreenContexts, InjectionNeverFencesAStreamWhosePartitionHasEnded) {
  injected(
      {},
      [] {
        StreamHandle other = new_stream();
        StreamHandle stream = nullptr;
        ContextHandle green = standInGreenContext(&stream);
        EXPECT_OK(cuMemFreeAsync(ordered_block(8 * kMiB, stream), stream));
        standInEndGreenContext(green);
        ordered_block(64 * kMiB, other);
        EXPECT_OK(strata_trim());
        EXPECT_EQ(standInDeviceBytes(0), 64 * kMiB);
      },
      kKnownDriver);
}

TEST(RenamedFrees, APointerThatTheDriverOwnsGoesToTheDriver) {
  linked([] {
    EXPECT_OK(strata_free_async(pointer_to(device_block(kMiB)), new_stream()));
    EXPECT_OK(strata_free_async(pointer_to(ordered_block(kMiB, nullptr)), nullptr));
    EXPECT_OK(strata_free(pointer_to(device_block(kMiB))));
    EXPECT_EQ(standInDeviceBytes(0), 0U);
    EXPECT_OK(strata_free_host(pinned_block(kMiB)));
    EXPECT_EQ(standInPinnedBytes(), 0U);
  });
}

TEST(RenamedFrees, NobodysPointerAndAnotherAllocatorsAreStillErrors) {
  linked([] {
    int local = 0;
    EXPECT_EQ(strata_free_async(&local, nullptr), cudaErrorInvalidValue);
    EXPECT_TRUE(has(strata_last_error(), "foreign"));
    Allocator other;
    void* whole_segment = other.allocate(Place::gpu(0), 8 * kMiB);
    EXPECT_EQ(strata_free(whole_segment), cudaErrorInvalidValue);
    EXPECT_EQ(standInDeviceBytes(0), 8 * kMiB);
    other.deallocate(whole_segment);
  });
}

TEST(PinnedGrowth, ItNeverWaitsForAnUnrelatedStreamAndTheNextFreeReleasesTheSurplus) {
  const auto body = [] {
    void* block = nullptr;
    EXPECT_OK(strata_malloc_host(&block, 64 * kMiB));
    EXPECT_OK(strata_free_host(block));
    const std::uint64_t hold = standInHold(new_stream());  // A wait for it is a violation.
    EXPECT_OK(strata_malloc_host(&block, 128 * kMiB));
    standInRelease(hold);
    EXPECT_OK(strata_free_host(block));
    EXPECT_EQ(standInPinnedBytes(), 128 * kMiB);
  };
  linked(body);
  injected({}, body);
}

TEST(PinnedGrowth, FreesThatDoNotWaitReleaseTheSurplusOnAnIdleDevice) {
  injected({"--defer_free"}, [] {
    for (std::size_t step = 1; step <= 20; ++step)
      EXPECT_OK(cuMemFreeHost(pinned_block(step * 16 * kMiB)));
    EXPECT_LE(standInPinnedBytes(), 400 * kMiB);
  });
}

bool is_mapped(const void* page) {
  unsigned char resident = 0;
  return mincore(const_cast<void*>(page), 1, &resident) == 0;
}

// Where the kernel has no huge pages to give, this tests the driver's memory instead.
TEST(PinnedGrowth, ALargeBlockIsZeroAndSharedWithAChildAndGoesWithATrimOrAReset) {
  injected(
      {},
      [] {
        constexpr std::size_t kBytes = 65 * kMiB + 100;
        auto* block = static_cast<char*>(pinned_block(kBytes, 1));
        unsigned flags = 0;
        EXPECT_OK(cuMemHostGetFlags(&flags, block + kBytes - 1));
        EXPECT_EQ(flags | 2U, 3U);
        EXPECT_TRUE(is_filled_with(address_of(block), kBytes, 0));
        if (standInIsRegistered(address_of(block))) {
          EXPECT_EQ(cuMemHostUnregister(block), Status::kInvalidValue);
          EXPECT_STRNE(standInViolations(), "");
          if (fork() == 0) {
            block[kBytes / 2] = 7;
            _exit(0);
          }
          wait(nullptr);
          EXPECT_EQ(block[kBytes / 2], 7);
        }
        EXPECT_OK(cuMemFreeHost(block));
        EXPECT_OK(strata_trim());
        EXPECT_EQ(standInPinnedBytes(), 0U);
        EXPECT_FALSE(is_mapped(block));

        EXPECT_FALSE(standInIsRegistered(address_of(pinned_block(kBytes, 4))));  // Write-combined.
        const void* lost = pinned_block(kBytes);
        EXPECT_OK(cuDevicePrimaryCtxReset_v2(0));
        EXPECT_FALSE(is_mapped(lost));
      },
      {"STRATA_TEST_HUGE_PAGES=1"});
}

TEST(InjectedRanges, ABlockOfWholePagesStartsOnOne) {
  injected({}, [] {
    for (const std::size_t bytes : {4 * kKiB, 64 * kKiB, kMiB, 3 * kMiB}) {
      device_block(100);
      EXPECT_EQ(device_block(bytes) % (4 * kKiB), 0U);
    }
  });
}

TEST(InjectedRanges, AFrameworksBlockHasItsSegmentsRangeAndHandle) {
  injected({"--use_virtual_memory=false"}, [] {
    const Address first = renamed_block(1000, nullptr);
    const Address second = renamed_block(1000, nullptr);
    Range range;
    EXPECT_OK(cuMemGetAddressRange_v2(&range.address, &range.bytes, second));
    EXPECT_TRUE(range.contains(first) && range.contains(second));
    EXPECT_EQ((range.address | range.bytes) % (4 * kKiB), 0U);
    IpcHandle handle{};
    Address opened = 0;
    EXPECT_OK(cuIpcGetMemHandle(&handle, second));
    EXPECT_OK(cuIpcOpenMemHandle_v2(&opened, handle, 1));
    EXPECT_EQ(opened, range.address);
  });
}

TEST(InjectedRanges, ABlockInVirtualMemoryHasEitherItsOwnRangeOrAHandle) {
  injected({}, [] {
    const auto range_of = [](Address address) {
      Range range;
      EXPECT_OK(cuMemGetAddressRange_v2(&range.address, &range.bytes, address));
      return std::pair(range.address, range.bytes);
    };
    PagesHandle handle = 0;
    const Address intercepted = ordered_block(9 * kMiB, nullptr);
    EXPECT_EQ(range_of(intercepted + 5 * kMiB), std::pair(intercepted, 9 * kMiB));
    EXPECT_EQ(cuMemRetainAllocationHandle(&handle, pointer_to(intercepted)), Status::kInvalidValue);

    const Address direct = renamed_block(9 * kMiB, nullptr);
    const auto [start, bytes] = range_of(direct);
    EXPECT_TRUE((Range{start, bytes}.contains(direct)));
    EXPECT_EQ((start | bytes) % (2 * kMiB), 0U);
    EXPECT_OK(cuMemRetainAllocationHandle(&handle, pointer_to(direct)));
  });
}

struct QuietFramework : Framework {
  std::optional<TensorStream> current_stream(int /*device*/) override { return std::nullopt; }
  bool reuses_within_captures() override { return false; }
  bool free_spare_tensors() override { return false; }
  void pool_has_grown(const TensorSegment& /*added*/) override {}
  void pool_will_shrink(const TensorSegment& /*leaving*/) override {}
};

TEST(InjectedRanges, ATensorsRangeIsWholePagesThatCoverItAndHasNoHandle) {
  injected({}, [] {
    QuietFramework framework;
    const auto tensors = make_tensor_heap(Allocator::global(), framework);
    for (const bool in_pool : {false, true}) {
      if (in_pool) tensors->begin_diverting(Place::gpu(0), {0, 1}, [](auto) { return true; });
      for (const std::size_t bytes : {std::size_t{100}, 5 * kMiB + 512, 5 * kMiB, 75 * kMiB}) {
        void* tensor = tensors->allocate(bytes, {});
        Range range;
        EXPECT_OK(cuMemGetAddressRange_v2(&range.address, &range.bytes, address_of(tensor)));
        EXPECT_TRUE(range.contains(address_of(tensor)));
        EXPECT_GE(range.end(), address_of(tensor) + bytes);
        EXPECT_EQ((range.address | range.bytes) % (64 * kKiB), 0U);
        PagesHandle handle = 0;
        EXPECT_EQ(cuMemRetainAllocationHandle(&handle, tensor), Status::kInvalidValue);
      }
    }
  });
}

TEST(InjectedRanges, WithAFrameworkTheCacheDoesNotCountAsFreeMemory) {
  injected({}, [] {
    QuietFramework framework;
    const auto tensors = make_tensor_heap(Allocator::global(), framework);
    Allocator::global().set_limit(Place::gpu(0), kGiB);
    std::size_t before = 0;
    std::size_t after = 0;
    std::size_t total = 0;
    EXPECT_OK(cuMemGetInfo_v2(&before, &total));
    tensors->deallocate(tensors->allocate(256 * kMiB, {nullptr, 0, true}));
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_OK(cuMemGetInfo_v2(&after, &total));
    EXPECT_GT(before, kGiB);
    EXPECT_EQ(after + tensors->usage(Place::gpu(0)).second, before);
  });
}

TEST(InjectedRanges, APoolsOwnAllocatorIsCountedOnceWhateverItCalls) {
  struct Source : SegmentSource {
    Address (*allocate)(std::size_t) = nullptr;
    void* acquire(std::size_t bytes, StreamHandle /*stream*/) override {
      return pointer_to(allocate(bytes));
    }
    void release(void* segment) override { EXPECT_OK(cuMemFree_v2(address_of(segment))); }
  };
  injected({}, [] {
    QuietFramework framework;
    const auto tensors = make_tensor_heap(Allocator::global(), framework);
    const Place gpu = Place::gpu(0);
    const auto source = std::make_shared<Source>();
    for (const auto allocate : {device_block, managed_block}) {
      source->allocate = allocate;
      tensors->retain_pool(gpu, {0, 1}, source);
      tensors->begin_diverting(gpu, {0, 1}, [](auto) { return true; });
      tensors->deallocate(tensors->allocate(40 * kMiB, {}));
      tensors->end_diverting(gpu, {0, 1});
      EXPECT_EQ(tensors->usage(gpu).second, 40 * kMiB);
      for (int user = 0; user < 2; ++user) tensors->release_pool(gpu, {0, 1});
      tensors->empty_cache(gpu, {});
      EXPECT_EQ(tensors->usage(gpu).second, 0U);
    }
  });
}

}  // namespace
}  // namespace strata::detail
