// What --stats says, however the program ends.
#include <sys/resource.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "preload/injected.h"
#include "strata/allocator.h"

namespace strata::detail {
namespace {

constexpr const char* kNoticeOfNothing = "nothing was intercepted";

void churn(int rounds) {
  for (int round = 0; round < rounds; ++round) EXPECT_OK(cuMemFree_v2(device_block(1000)));
}

TEST(Stats, SayWhoServedEachKindOfCall) {
  const std::string summary = injected({"--stats"}, [] {
    churn(3);
    Address none = 0;
    cuMemAlloc_v2(&none, 0);
    EXPECT_OK(cuMemFreeHost(pinned_block(100)));
  });
  EXPECT_TRUE(has(summary, "calls intercepted: 5 to allocate, 4 to free\n"));
  EXPECT_TRUE(has(summary, " cudaMalloc: 3 pooled, 1 left to the driver\n"));
  EXPECT_TRUE(has(summary, " cudaMallocHost: 1 pooled, 0 left to the driver\n"));
  EXPECT_FALSE(has(summary, "cudaMallocAsync"));
}

TEST(Stats, CountWhatHasSpilled) {
  const std::string summary =
      injected({"--stats", "--gpu_memory_limit_mb=8", "--spill_to_host_mb=8"}, [] {
        for (int round = 0; round < 2; ++round) EXPECT_OK(cuMemFree_v2(device_block(12 * kMiB)));
      });
  EXPECT_TRUE(has(summary, "peak reserved 8.00 MiB, 2 spilled, peak on the host 4.00 MiB\n"));
}

TEST(Stats, FollowTheFlagsForStreamOrderedAndManagedMemory) {
  const auto body = [] {
    for (int round = 0; round < 4; ++round) {
      Address block = 0;
      EXPECT_OK(cuMemAllocAsync(&block, 1000, nullptr));
      EXPECT_OK(cuMemFreeAsync(block, nullptr));
      EXPECT_OK(cuMemAllocManaged(&block, 4 * kMiB, 1));
      EXPECT_OK(cuMemFree_v2(block));
    }
  };
  const std::string pooled = injected({"--stats"}, body);
  EXPECT_TRUE(has(pooled, "8 to allocate, 8 to free\n"));
  EXPECT_TRUE(has(pooled, " cudaMallocAsync: 4 pooled, 0 left to the driver\n"));
  EXPECT_TRUE(has(pooled, " cudaMallocManaged: 4 pooled, 0 left to the driver\n"));
  EXPECT_TRUE(
      has(pooled, "managed: 4 pooled, hit rate 75.0%, peak live 4.00 MiB, peak reserved 4"));

  const std::string left =
      injected({"--stats", "--leave_async_to_driver", "--leave_managed_to_driver"}, body);
  EXPECT_TRUE(has(left, " cudaMallocAsync: 0 pooled, 4 left to the driver\n"));
  EXPECT_TRUE(has(left, " cudaMallocManaged: 0 pooled, 4 left to the driver\n"));
  EXPECT_TRUE(has(left, "time saved: none"));
}

TEST(Stats, LeaveOutTheCallOnWhichTheRuntimeStartsUp) {
  const std::string summary = injected({"--stats"}, [] {
    std::jthread([] {
      Address block = 0;
      EXPECT_NE(cuMemAlloc_v2(&block, 100), Status::kSuccess);
      stand_in::open_device();
      churn(1);
    }).join();
  });
  EXPECT_TRUE(has(summary, " cudaMalloc: 1 pooled, 0 left to the driver\n"));
}

TEST(Stats, CreditOnlyCacheHitsWithSavingTime) {
  EXPECT_TRUE(has(injected({"--stats"}, [] { churn(1); }), "time saved: none"));
  EXPECT_TRUE(has(injected({"--stats"}, [] { churn(1001); }), "saved: roughly 7 ms to 110 ms"));
  EXPECT_TRUE(
      has(injected({"--stats", "--use_system_allocator"}, [] { churn(9); }), "saved: none"));
}

TEST(Stats, LoseNoCallOfManyThreadsAfterAnImmediateExit) {
  const std::string summary = injected({"--stats"}, [] {
    constexpr int kThreads = 300;  // More than have a row of their own.
    std::latch all_running(kThreads);
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        stand_in::open_device();
        churn(1);
        all_running.arrive_and_wait();
        churn(6);
      });
    }
    threads.clear();
    _exit(0);
  });
  EXPECT_TRUE(has(summary, "2100 to allocate, 2100 to free"));
  EXPECT_TRUE(has(summary, "had not exited normally"));
}

TEST(Stats, SeeBlocksThatPassedNoInterceptAfterAnImmediateExit) {
  const auto body = [] {
    EXPECT_NE(Allocator::global().allocate(Place::gpu(0), 4 * kMiB), nullptr);
    _exit(0);
  };
  EXPECT_EQ(injected({}, body), "");
  EXPECT_TRUE(has(injected({"--stats"}, body), "device: peak reserved 4.00 MiB"));
}

TEST(Stats, WarnOfNothingAfterAnImmediateExitIfThatIsTrue) {
  EXPECT_TRUE(has(injected({"--stats"}, [] { _exit(0); }), kNoticeOfNothing));
}

TEST(Stats, CountAnAllocationThatFailed) {
  const std::string summary = injected({"--stats"}, [] {
    Address block = 0;
    EXPECT_EQ(cuMemAlloc_v2(&block, 2 * kDeviceBytes), Status::kOutOfMemory);
  });
  EXPECT_FALSE(has(summary, kNoticeOfNothing));
  EXPECT_TRUE(has(summary, "1 that ran out of memory"));
}

TEST(Stats, ClaimNoSavingWithoutHitsAfterAnImmediateExit) {
  const std::string summary = injected({"--stats", "--use_system_allocator"}, [] {
    churn(100);
    _exit(0);
  });
  EXPECT_TRUE(has(summary, "saved: none"));
}

TEST(Stats, AdmitToAProcessThatCouldNotWriteItsFigures) {
  const std::string summary = injected({"--stats"}, [] {
    const rlimit small_files{4096, 4096};
    EXPECT_OK(setrlimit(RLIMIT_FSIZE, &small_files));
    churn(2);
  });
  EXPECT_FALSE(has(summary, kNoticeOfNothing));
  EXPECT_TRUE(has(summary, "is not counted"));
}

}  // namespace
}  // namespace strata::detail
