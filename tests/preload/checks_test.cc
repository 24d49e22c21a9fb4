// The checks and the trace, on a program that reaches them only through the intercepts.
#include <cstring>

#include "preload/injected.h"

namespace strata::detail {
namespace {

void write_one_byte_past(Address block, std::size_t bytes) {
  std::memset(pointer_to(block + bytes), 0, 1);  // As a kernel would. A memset is refused.
}

void expect_finding(const std::function<void()>& body, const std::string& words) {
  const ProgramResult result = run_injected({"--check"}, body);
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_TRUE(has(result.err, "the checks made 1 finding\n"));
  EXPECT_TRUE(has(result.err, words));
}

TEST(InjectedChecks, ACorrectProgramIsCleanAndKeepsItsAlignment) {
  const auto body = [] {
    for (const std::size_t bytes : {std::size_t{1}, std::size_t{1000}, 3 * kMiB}) {
      const Address block = device_block(bytes);
      EXPECT_EQ(block % 512, 0U);
      EXPECT_OK(cuMemsetD8Async(block, 0, bytes, nullptr));
      EXPECT_OK(cuMemFree_v2(block));
      EXPECT_OK(cuMemFreeHost(pinned_block(bytes)));
    }
    Address other = 0;
    EXPECT_OK(cuMemAllocAsync(&other, 100, nullptr));
    EXPECT_OK(cuMemFreeAsync(other, nullptr));
    EXPECT_OK(cuMemFreeAsync(device_block(100), nullptr));
    EXPECT_OK(cuMemAllocManaged(&other, 100, 1));
    device_block(100);
    EXPECT_OK(cuDevicePrimaryCtxReset_v2(0));  // That frees both.
  };
  injected({"--check"}, body);
  injected({"--check", "--defer_free"}, body);
  injected({"--guard_pages=1"}, body);
}

TEST(InjectedChecks, AnOverflowFailsTheRunEvenIfAResetFreesItsBlock) {
  expect_finding(
      [] {
        const Address block = device_block(1000);
        write_one_byte_past(block, 1000);
        cuMemFree_v2(block);
      },
      "1000");
  expect_finding(
      [] {
        write_one_byte_past(device_block(1001), 1001);
        cuDevicePrimaryCtxReset_v2(0);
      },
      "1001");
  expect_finding(
      [] {
        write_one_byte_past(device_block(1002), 1002);
        cuDevicePrimaryCtxReset(0);  // As cudaDeviceReset does.
      },
      "1002");
}

TEST(InjectedChecks, MemoryThatStaysWithTheDriverIsCovered) {
  expect_finding(
      [] {
        Address managed = 0;
        EXPECT_OK(cuMemAllocManaged(&managed, 777, 1));
      },
      "777");
  expect_finding(
      [] {
        EXPECT_EQ(cuMemFree_v2(0x1234500), Status::kInvalidValue);
        EXPECT_STRNE(standInViolations(), "");
      },
      "0x1234500");

  const TempFile trace;
  injected({"--trace_file=" + trace.path()}, [] {
    Address block = 0;
    EXPECT_OK(cuMemAllocAsync(&block, 4321, nullptr));
    EXPECT_OK(cuMemFreeAsync(block, nullptr));
  });
  const std::string rows = read_file(trace.path());
  EXPECT_NE(rows.find(",4321,"), rows.rfind(",4321,")) << "an allocation and a free in:\n" << rows;
}

}  // namespace
}  // namespace strata::detail
