// Legacy IPC on virtual memory, which the driver itself refuses.
#include <cstring>

#include "preload/injected.h"
#include "strata/strata.h"

namespace strata::detail {
namespace {

constexpr int kRangeStart = 11;  // CU_POINTER_ATTRIBUTE_RANGE_START_ADDR

Address tensor_of(std::size_t bytes) {
  void* pointer = nullptr;
  EXPECT_OK(strata_malloc_async(&pointer, bytes, nullptr));
  return address_of(pointer);
}

void shares_exactly_its_block() {
  for (const std::size_t bytes : {kKiB, 21 * kMiB}) {
    device_block(bytes);
    const Address block = device_block(bytes);
    IpcHandle handle{};
    Address opened = 0;
    EXPECT_OK(cuIpcGetMemHandle(&handle, block + 8));
    ASSERT_EQ(cuIpcOpenMemHandle_v2(&opened, handle, 1), Status::kSuccess);
    EXPECT_NE(opened, block);
    std::memset(pointer_to(opened), 9, bytes);
    EXPECT_TRUE(is_filled_with(block, bytes, 9));

    Range range;
    EXPECT_OK(cuMemGetAddressRange_v2(&range.address, &range.bytes, opened + bytes - 1));
    EXPECT_EQ(std::pair(range.address, range.bytes), std::pair(opened, bytes));
    EXPECT_OK(cuIpcCloseMemHandle(opened));
    EXPECT_FALSE(standInCanReach(0, opened));
    EXPECT_EQ(cuIpcCloseMemHandle(opened), Status::kInvalidValue);

    EXPECT_OK(cuMemFree_v2(block));
    EXPECT_EQ(cuIpcOpenMemHandle_v2(&opened, handle, 1), Status::kInvalidHandle);
  }
}

TEST(InjectedIpc, OpensABlockInVirtualMemory) {
  injected({"--malloc_uses_virtual_memory"}, shares_exactly_its_block);
}

TEST(InjectedIpc, OpensAGuardedBlock) { injected({"--guard_pages=1"}, shares_exactly_its_block); }

TEST(InjectedIpc, RefusesStreamOrderedMemoryAsTheDriverDoes) {
  injected({}, [] {
    IpcHandle handle{};
    EXPECT_EQ(cuIpcGetMemHandle(&handle, ordered_block(kMiB, nullptr)), Status::kInvalidValue);
  });
}

TEST(InjectedIpc, OpensATensorFromTheBaseThatTheDriverNames) {
  const std::string warning = injected({}, [] {
    constexpr std::size_t kBytes = 21 * kMiB;
    const Address freed = tensor_of(kBytes);
    const Address tensor = tensor_of(kBytes);
    EXPECT_OK(strata_free_async(pointer_to(freed), nullptr));
    Address base = 0;
    EXPECT_OK(cuPointerGetAttribute(&base, kRangeStart, tensor));
    ASSERT_LT(base, tensor);

    IpcHandle handle{};
    Address opened = 0;
    EXPECT_EQ(cuIpcGetMemHandle(&handle, tensor), Status::kInvalidValue);
    EXPECT_OK(cuIpcGetMemHandle(&handle, base));
    ASSERT_EQ(cuIpcOpenMemHandle_v2(&opened, handle, 1), Status::kSuccess);
    std::memset(pointer_to(opened + (tensor - base)), 9, kBytes);
    EXPECT_TRUE(is_filled_with(tensor, kBytes, 9));
    EXPECT_OK(cuIpcCloseMemHandle(opened));
  });
  EXPECT_TRUE(has(warning, "--use_virtual_memory=false"));
}

}  // namespace
}  // namespace strata::detail
