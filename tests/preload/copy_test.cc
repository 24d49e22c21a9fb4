// Copies and fills that leave their block. The stand-in performs only two such calls, and answers
// the others with kNotSupported, which shows that they reached it.
#include <cstring>

#include "preload/injected.h"
#include "strata/strata.h"

namespace strata::detail {
namespace {

using namespace cuda_abi;

constexpr Status kRefused = Status::kInvalidValue;
constexpr Status kPassedOn = Status::kNotSupported;

/// Each call, made to touch `bytes` at `address`, which is a multiple of 4. `other` has room.
std::vector<std::pair<const char*, Status>> every_call(Address address, std::size_t bytes,
                                                       Address other) {
  const std::size_t row = 8;
  const std::size_t pitch = bytes - row;
  const Copy2D flat_from{
      {.device = address, .pitch = pitch}, {.device = other, .pitch = row}, row, 2};
  const Copy2D flat_to{
      {.device = other, .pitch = row},
      {.x = 4, .y = 1, .type = MemoryType::kUnified, .device = address, .pitch = pitch - 4},
      row,
      1};
  const Copy3D deep{{.device = other, .pitch = row, .height = 1},
                    {.device = address, .pitch = pitch / 2, .height = 2},
                    {row, 1, 2}};
  const FillNode fill{address, pitch, 0, 4, row / 4, 2};
  AnyNode copy_node{.type = kNodeCopy, .reserved = {}, .copy = {{}, nullptr, deep}};
  AnyNode fill_node{.type = kNodeFill, .reserved = {}, .fill = fill};
  BatchCopy batch{{.pointer = other}, {.pointer = address, .row_length = pitch}, {row, 2, 1}};
  std::array<Address, 2> sources{other, other};
  std::array<Address, 2> targets{other, address};
  std::array<std::size_t, 2> sizes{4, bytes};
  void* host = &batch;
#define STRATA_TRY(call) \
  { #call, call }
  return {
      STRATA_TRY(cuMemcpy(address, other, bytes)),
      STRATA_TRY(cuMemcpy_ptds(other, address, bytes)),
      STRATA_TRY(cuMemcpyAsync_ptsz(other, address, bytes, nullptr)),
      STRATA_TRY(cuMemcpyHtoD_v2(address, host, bytes)),
      STRATA_TRY(cuMemcpyDtoHAsync_v2(host, address, bytes, nullptr)),
      STRATA_TRY(cuMemcpyDtoD_v2(address, other, bytes)),
      STRATA_TRY(cuMemcpyPeer(other, nullptr, address, nullptr, bytes)),
      STRATA_TRY(cuMemcpyDtoA_v2(nullptr, 0, address, bytes)),
      STRATA_TRY(cuMemcpyAtoD_v2(address, nullptr, 0, bytes)),
      STRATA_TRY(cuMemsetD8_v2(address, 0, bytes)),
      STRATA_TRY(cuMemsetD16Async(address, 0, bytes / 2, nullptr)),
      STRATA_TRY(cuMemsetD32_v2_ptds(address, 0, bytes / 4)),
      STRATA_TRY(cuMemsetD2D32_v2(address, pitch, 0, row / 4, 2)),
      STRATA_TRY(cuMemcpy2D_v2(&flat_from)),
      STRATA_TRY(cuMemcpy2DUnaligned_v2(&flat_to)),
      STRATA_TRY(cuMemcpy3DAsync_v2(&deep, nullptr)),
      STRATA_TRY(cuMemcpy3DPeer(&deep)),
      STRATA_TRY(cuGraphAddMemcpyNode(nullptr, nullptr, nullptr, 0, &deep, nullptr)),
      STRATA_TRY(cuGraphExecMemsetNodeSetParams(nullptr, nullptr, &fill, nullptr)),
      STRATA_TRY(cuGraphAddNode_v2(nullptr, nullptr, nullptr, nullptr, 0, &copy_node)),
      STRATA_TRY(cuGraphNodeSetParams(nullptr, &fill_node)),
      STRATA_TRY(cuMemcpy3DBatchAsync_v2(1, &batch, 0, nullptr)),
      STRATA_TRY(cuMemcpyBatchAsync_v2(targets.data(), sources.data(), sizes.data(), 2, nullptr,
                                       nullptr, 0, nullptr)),
  };
#undef STRATA_TRY
}

void expect_all(Status expected, Address address, std::size_t bytes) {
  static const Address roomy = device_block(16 * kMiB);
  for (const auto& [call, status] : every_call(address, bytes, roomy)) {
    EXPECT_EQ(status, expected) << call << " on " << bytes << " bytes";
  }
}

TEST(InjectedCopies, EveryCallMayReachABlocksLastByteAndNoFurther) {
  const auto body = [] {
    for (const std::size_t bytes : {std::size_t{4000}, 4 * kMiB}) {
      for (const Address block : {device_block(bytes), ordered_block(bytes, nullptr),
                                  managed_block(bytes), address_of(pinned_block(bytes))}) {
        expect_all(kPassedOn, block, bytes);
        expect_all(kPassedOn, block + 1024, bytes - 1024);
        expect_all(kRefused, block, bytes + 4);
        expect_all(kRefused, block + 1024, bytes - 1020);
      }
    }
  };
  injected({}, body);
  injected({"--malloc_uses_virtual_memory"}, body, kKnownDriver);
}

TEST(InjectedCopies, ARefusedFillLeavesTheNextBlockAlone) {
  injected({}, [] {
    const Address first = device_block(4096);
    const Address second = device_block(4096);
    ASSERT_EQ(second, first + 4096);
    EXPECT_EQ(cuMemsetD8Async(first, 7, 8192, nullptr), kRefused);
    EXPECT_OK(cuMemsetD8Async(first, 9, 4096, nullptr));
    EXPECT_TRUE(is_filled_with(first, 4096, 9));
    EXPECT_TRUE(is_filled_with(second, 4096, 0));
  });
}

TEST(InjectedCopies, AFreedBlockIsRefusedUntilItIsHandedOutAgain) {
  injected({}, [] {
    const Address block = device_block(4 * kMiB);
    expect_all(kPassedOn, block, 64);
    EXPECT_OK(cuMemFree_v2(block));
    expect_all(kRefused, block, 64);
    expect_all(kRefused, block + 3 * kMiB, 64);
    EXPECT_EQ(cuMemsetD8_v2(block, 0, 0), kPassedOn);
    ASSERT_EQ(device_block(4 * kMiB), block);
    expect_all(kPassedOn, block, 4 * kMiB);
  });
}

TEST(InjectedCopies, ABlockFromTheDefaultPoolIsRefusedAsSoonAsItIsFreed) {
  injected({}, [] {
    const Address block = ordered_block(4 * kMiB, nullptr);
    expect_all(kPassedOn, block, 64);
    EXPECT_OK(cuMemFreeAsync(block, nullptr));
    expect_all(kRefused, block, 64);
  });
}

TEST(InjectedCopies, ARefusedFreeLeavesItsBlockChecked) {
  injected({}, [] {
    const Address block = device_block(4000);
    EXPECT_EQ(cuMemFreeHost(pointer_to(block)), kRefused);
    expect_all(kPassedOn, block, 4000);
    expect_all(kRefused, block, 4004);
  });
}

TEST(InjectedCopies, TheHostSideIsCheckedOnlyForALivePinnedBlock) {
  injected({}, [] {
    const Address device = device_block(kMiB);
    void* pinned = pinned_block(4000);
    EXPECT_EQ(cuMemcpyHtoD_v2(device, pinned, 4000), kPassedOn);
    EXPECT_EQ(cuMemcpyDtoH_v2(pinned, device, 4004), kRefused);
    const std::vector<char> pageable(kMiB);
    EXPECT_EQ(cuMemcpy(device, address_of(pageable.data()), kMiB), kPassedOn);
    EXPECT_EQ(cuMemcpy2D_v2(nullptr), kPassedOn);
  });
}

TEST(InjectedCopies, SizesThatOverflowAreRefused) {
  injected({}, [] {
    const Address block = device_block(4096);
    EXPECT_EQ(cuMemsetD32_v2(block, 0, SIZE_MAX / 4 + 2), kRefused);
    EXPECT_EQ(cuMemsetD2D8_v2(block, SIZE_MAX / 2 + 1, 0, 1, 3), kRefused);
    EXPECT_EQ(cuMemsetD8_v2(block, 0, SIZE_MAX), kRefused);
  });
}

TEST(InjectedCopies, WhatALinkedProgramDoesWithTheHeapIsNeverRefused) {
  injected({}, [] {
    const Address small = device_block(3 * kMiB);
    EXPECT_OK(strata_free(pointer_to(small)));
    void* larger = nullptr;
    EXPECT_OK(strata_malloc(&larger, 4 * kMiB));
    ASSERT_EQ(address_of(larger), small);
    expect_all(kPassedOn, small, 4 * kMiB);
    EXPECT_OK(cuMemFree_v2(small));
    expect_all(kPassedOn, small, 64);  // As a framework reads a graph's output.
  });
}

TEST(InjectedCopies, EachRefusalIsAFindingUnderCheck) {
  const ProgramResult result = run_injected({"--check"}, [] {
    const Address block = device_block(4000);
    EXPECT_EQ(cuMemsetD8_v2(block, 0, 4000), kPassedOn);
    EXPECT_EQ(cuMemsetD8_v2(block, 0, 4004), kRefused);
    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_EQ(cuMemsetD8_v2(block + 8, 0, 4), kRefused);
  });
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(has(result.err, "copy out of bounds: a copy or memset of 4004 bytes"));
  EXPECT_TRUE(has(result.err, "copy after free"));
  EXPECT_TRUE(has(result.err, "the bad copy is at"));
  EXPECT_TRUE(has(result.err, "2 findings"));
}

}  // namespace
}  // namespace strata::detail
