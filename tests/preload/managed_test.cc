// Pooled managed memory, injected and linked.
#include <cstring>

#include "preload/injected.h"
#include "strata/allocator.h"
#include "strata/strata.h"

namespace strata::detail {
namespace {

constexpr int kSetReadMostly = 1;
constexpr unsigned kAttachSingle = 4;

struct Calls {
  std::function<Address(std::size_t)> allocate;
  std::function<void(Address)> free;
};

/// Injected with a driver whose every change is seen, injected with a later one, and linked.
void in_each_mode(const std::function<void(const Calls&)>& body) {
  const Calls cuda{managed_block, [](Address block) { EXPECT_OK(cuMemFree_v2(block)); }};
  const Calls renamed{[](std::size_t bytes) {
                        char* block = nullptr;
                        EXPECT_OK(strata_malloc_managed(&block, bytes));
                        return address_of(block);
                      },
                      [](Address block) { EXPECT_OK(strata_free(pointer_to(block))); }};
  injected(
      {}, [&] { body(cuda); }, kKnownDriver);
  injected({}, [&] { body(cuda); });
  linked([&] { body(renamed); });
}

bool was_prefetched(Address address) {
  int place = 0;
  EXPECT_OK(cuMemRangeGetAttribute(&place, sizeof place, cuda_abi::kRangeLastPrefetchLocation,
                                   address, 1));
  return place != cuda_abi::kNoDevice;
}

bool exists(Address address) {
  return cuMemAdvise(address, 1, cuda_abi::kUnsetReadMostly, 0) == Status::kSuccess;
}

TEST(Managed, AFreedBlockIsReusedAndIsNotTheDevicesMemory) {
  in_each_mode([](const Calls& calls) {
    for (int round = 0; round < 5; ++round) {
      for (const std::size_t bytes : {std::size_t{100}, 4 * kMiB})
        calls.free(calls.allocate(bytes));
    }
    EXPECT_EQ(standInManagedAllocations(), 2U);
    calls.allocate(100);
    EXPECT_EQ(Allocator::global().stats(Place::gpu(0)).peak_reserved_bytes, 0U);
    EXPECT_EQ(Allocator::global().trim(), 4 * kMiB);
  });
}

TEST(Managed, AReusedBlockHasNoEarlierAdviceOrAttachment) {
  in_each_mode([](const Calls& calls) {
    const Address block = calls.allocate(kMiB);
    EXPECT_OK(cuMemAdvise(block + 4096, 4096, kSetReadMostly, 0));
    calls.free(block);
    ASSERT_EQ(calls.allocate(kMiB), block);
    EXPECT_FALSE(standInIsAdvised(block));

    EXPECT_OK(cuStreamAttachMemAsync(new_stream(), block, kMiB, kAttachSingle));
    EXPECT_TRUE(standInIsAdvised(block));
    calls.free(block);
    ASSERT_EQ(calls.allocate(kMiB), block);
    EXPECT_FALSE(standInIsAdvised(block));
  });
}

TEST(Managed, APrefetchedBlockIsNotReused) {
  in_each_mode([](const Calls& calls) {
    for (const std::size_t offset : {std::size_t{0}, kMiB - 4096}) {
      const Address block = calls.allocate(kMiB);
      EXPECT_FALSE(was_prefetched(block) || was_prefetched(block + kMiB - 1));
      EXPECT_OK(cuMemPrefetchAsync(block + offset, 4096, 0, nullptr));
      calls.free(block);
    }
    EXPECT_FALSE(was_prefetched(calls.allocate(kMiB) + kMiB - 1));
    EXPECT_EQ(standInManagedAllocations(), 3U);
  });
}

TEST(Managed, ASmallerBlockCanBeAttachedByItsOwnSize) {
  in_each_mode([](const Calls& calls) {
    calls.free(calls.allocate(kMiB));
    EXPECT_OK(
        cuStreamAttachMemAsync(new_stream(), calls.allocate(kMiB - 4), kMiB - 4, kAttachSingle));
  });
}

TEST(Managed, SizesThatNeverRepeatAreReusedUnderInjection) {
  injected(
      {},
      [] {
        for (std::size_t step = 0; step < 500; ++step) {
          EXPECT_OK(cuMemFree_v2(managed_block(1 + step * 7919 * 131 % (8 * kMiB))));
        }
        EXPECT_LT(standInManagedAllocations(), 50U);
      },
      kKnownDriver);
}

TEST(Managed, IdleMemoryIsBoundedAndTheOldestGoesFirst) {
  in_each_mode([](const Calls& calls) {
    std::vector<Address> blocks(6);
    for (Address& block : blocks) block = calls.allocate(kDeviceBytes / 128);
    for (const Address block : blocks) calls.free(block);
    EXPECT_FALSE(exists(blocks[1]));
    EXPECT_TRUE(exists(blocks[2]));
  });
}

TEST(Managed, AnAllocationNeverWaitsForAStream) {
  in_each_mode([](const Calls& calls) {
    const Address block = calls.allocate(kMiB);
    EXPECT_OK(cuMemPrefetchAsync(block, kMiB, 0, nullptr));
    calls.free(block);
    const std::uint64_t hold = standInHold(new_stream());  // A wait for it is a violation.
    EXPECT_NE(calls.allocate(kMiB), 0U);
    standInRelease(hold);
  });
}

TEST(Managed, AFreedBlockCanNeitherBeFreedAgainNorFilled) {
  injected({}, [] {
    const Address block = managed_block(kMiB);
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_EQ(cuMemFree_v2(block), Status::kInvalidValue);
    EXPECT_EQ(strata_free(pointer_to(block)), cudaErrorInvalidValue);
    EXPECT_EQ(cuMemsetD8Async(block, 0, 4, nullptr), Status::kInvalidValue);
    EXPECT_TRUE(exists(block));
    EXPECT_NE(managed_block(kMiB), managed_block(kMiB));
  });
}

TEST(Managed, AskingForTheFreeMemoryReleasesIdleBlocks) {
  injected({}, [] {
    const Address block = managed_block(kMiB);
    EXPECT_OK(cuMemFree_v2(block));
    std::size_t bytes = 0;
    EXPECT_OK(cuMemGetInfo_v2(&bytes, &bytes));
    EXPECT_FALSE(exists(block));
  });
}

TEST(Managed, WhatIsNotPooledComesFromTheDriverAndGoesBack) {
  linked([] {
    void* block = nullptr;
    EXPECT_OK(strata_malloc_managed(&block, 4096, kAttachHost));
    EXPECT_TRUE(standInIsAdvised(address_of(block)));
    EXPECT_OK(strata_free(block));
    EXPECT_FALSE(exists(address_of(block)));
    EXPECT_OK(strata_malloc_managed(&block, 2 * kDeviceBytes, kAttachGlobal));
    EXPECT_OK(strata_free(block));
    EXPECT_EQ(strata_malloc_managed(&block, 4096, 9), cudaErrorInvalidValue);
    EXPECT_TRUE(has(strata_last_error(), "the flags 9"));
    EXPECT_EQ(block, nullptr);
  });
  injected({"--leave_managed_to_driver"}, [] {
    const Address block = managed_block(4096);
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_FALSE(exists(block));
  });
}

TEST(Managed, ItGetsRedZonesAndTheQuarantineAndCanStillBeAttached) {
  const ProgramResult result = run_injected(
      {"--check"},
      [] {
        const Address block = managed_block(4000);
        EXPECT_OK(cuStreamAttachMemAsync(new_stream(), block, 4000, kAttachSingle));
        std::memset(pointer_to(block - 1), 1, 4002);
        EXPECT_OK(cuMemFree_v2(block));
        std::memset(pointer_to(block), 1, 4);
      },
      kKnownDriver);
  EXPECT_EQ(result.status, 1);
  for (const char* kind : {"buffer overflow", "buffer underflow", "use after free", "(managed)"}) {
    EXPECT_TRUE(has(result.err, kind));
  }
}

}  // namespace
}  // namespace strata::detail
