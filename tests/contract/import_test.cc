// Exported memory is the same memory in the importer, whatever it is made of.
#include <sys/resource.h>

#include <algorithm>
#include <iostream>
#include <set>

#include "contract/sharing_fixture.h"

namespace strata::test {
namespace {

using Importing = SharingTest;

TEST_F(OtherProcess, DISABLED_ReadsAndRewrites) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = static_cast<rlim_t>(open_descriptors()) + 40;
  if (on_sim()) setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<void*> opened;
  for (Parcel parcel; std::cin.read(reinterpret_cast<char*>(&parcel), sizeof parcel);) {
    void* pointer = opened.emplace_back(open(parcel));
    ASSERT_NE(pointer, nullptr);
    rig().verify(stream, pointer, parcel.bytes, parcel.seed);
    rig().write(stream, pointer, parcel.bytes, parcel.seed + 1);
  }
  EXPECT_FALSE(opened.empty());
  for (void* pointer : opened) EXPECT_CUDA_OK(strata_close_import(pointer));
}

TEST_F(Importing, AnotherProcessReadsAndWritesExactlyTheRange) {
  for (const std::size_t bytes : {std::size_t{100}, 3 * kMiB, 70 * kMiB}) {
    const std::array blocks{allocate(bytes), allocate(bytes), allocate(bytes)};
    for (void* block : blocks) rig().write(stream, block, bytes, 7);
    send({pack(blocks[1], bytes, 20)});
    for (void* block : blocks) {
      EXPECT_TRUE(rig().has_pattern(block, bytes, block == blocks[1] ? 21 : 7)) << bytes;
      release(block);
    }
  }
}

TEST_F(Importing, AStitchedBlockIsWholeInAnotherProcess) {
  constexpr std::size_t kPiece = 32 * kMiB;
  std::vector<void*> pieces;
  while (pieces.size() < 8) pieces.push_back(allocate(kPiece));
  for (std::size_t index = 0; index < pieces.size(); ++index) {
    rig().write(stream, pieces[index], kPiece, 7);
    if (index % 2 == 0) release(pieces[index]);
  }
  EXPECT_CUDA_OK(strata_reset_peaks(0));  // Or the heap might grow to an earlier test's size.
  const std::uint64_t reserved = Allocator::global().stats(kGpu).reserved_bytes;
  void* whole = allocate(3 * kPiece);
  EXPECT_EQ(Allocator::global().stats(kGpu).reserved_bytes, reserved) << "it is not stitched";

  send({pack(whole, 3 * kPiece, 30)});
  EXPECT_TRUE(rig().has_pattern(whole, 3 * kPiece, 31));
  release(whole);
  for (std::size_t index = 1; index < pieces.size(); index += 2) {
    EXPECT_TRUE(rig().has_pattern(pieces[index], kPiece, 7));
    release(pieces[index]);
  }
}

TEST_F(Importing, ARangeMayStartInsideABlockAndEndInTheNext) {
  void* first = allocate(40 * kMiB);
  void* second = allocate(40 * kMiB);
  ASSERT_EQ(second, advance(first, 40 * kMiB));
  void* start = advance(first, 39 * kMiB + 512);
  send({pack(start, 30 * kMiB, 40)});
  EXPECT_TRUE(rig().has_pattern(start, 30 * kMiB, 41));
  release(first);
  release(second);
}

TEST_F(Importing, MemoryFromCuMemAllocHasTheDriversHandle) {
  detail::Driver& driver = *rig().driver();
  std::array<void*, 2> pooled{};
  for (void*& block : pooled) EXPECT_CUDA_OK(strata_malloc(&block, 4096));
  detail::Address foreign = 0;
  expect_success(driver.allocate_device(4 * kMiB, &foreign), "cuMemAlloc");

  for (void* pointer : {pooled[1], detail::pointer_to(foreign + kMiB)}) {
    Parcel parcel = pack(pointer, 4096, 50);
    run_on_new_thread([&] { EXPECT_CUDA_OK(strata_export(pointer, 4096, &parcel.handle)); });
    Range whole;
    detail::IpcHandle drivers{};
    expect_success(driver.allocation_range(address_of(pointer), &whole), "cuMemGetAddressRange");
    expect_success(driver.export_memory(whole.address, &drivers), "cuIpcGetMemHandle");
    EXPECT_EQ(std::memcmp(parcel.handle.bytes, &drivers, sizeof drivers), 0);
    EXPECT_EQ(parcel.handle.offset, address_of(pointer) - whole.address);
    EXPECT_NE(parcel.handle.offset, 0U);

    EXPECT_EQ(open(parcel), pointer) << "the exporter may import too";
    EXPECT_CUDA_OK(strata_close_import(pointer));
    if (on_sim()) continue;  // Its own handles end at its process.
    Parcel again = parcel;
    ++again.seed;
    send({parcel, again});
    EXPECT_TRUE(rig().has_pattern(pointer, 4096, 52));
  }
  for (void* block : pooled) EXPECT_CUDA_OK(strata_free(block));
  expect_success(driver.free_device(foreign), "cuMemFree");
}

TEST_F(Importing, TheDriverOpensEachOfItsHandlesOnce) {
  if (!on_sim()) GTEST_SKIP() << "only the simulator opens a handle in the process that made it";
  detail::Address foreign = 0;
  detail::IpcHandle drivers{};
  expect_success(rig().driver()->allocate_device(6 * kMiB, &foreign), "cuMemAlloc");
  expect_success(rig().driver()->export_memory(foreign, &drivers), "cuIpcGetMemHandle");
  Parcel parcel;
  std::memcpy(parcel.handle.bytes, &drivers, sizeof drivers);
  calls().reset_counts();
  void* base = open(parcel);
  parcel.handle.offset = 512;
  EXPECT_EQ(open(parcel), advance(base, 512));
  EXPECT_CUDA_OK(strata_close_import(base));
  EXPECT_EQ(calls().count({Call::kOpenMemory, Call::kCloseMemory}), 1U);
  EXPECT_CUDA_OK(strata_close_import(advance(base, 512)));
  EXPECT_EQ(calls().count(Call::kCloseMemory), 1U);
  expect_success(rig().driver()->free_device(foreign), "cuMemFree");
}

TEST_F(Importing, ThreadsWithNoContextMayExportImportAndClose) {
  void* block = allocate(kMiB);
  const Parcel expected = pack(block, kMiB);
  run_on_threads(4, [&](int /*index*/) {
    for (int round = 0; round < 5; ++round) {
      Parcel parcel;
      EXPECT_CUDA_OK(strata_export(block, 0, &parcel.handle));
      EXPECT_EQ(memory_of(parcel.handle), memory_of(expected.handle));
      void* opened = open(parcel);
      EXPECT_TRUE(rig().has_pattern(opened, kMiB, expected.seed));
      run_on_new_thread([&] { EXPECT_CUDA_OK(strata_close_import(opened)); });
    }
  });
  release(block);
}

TEST_F(Importing, ImportsAreCounted) {
  void* block = allocate(kMiB);
  const Parcel parcel = pack(block, kMiB);
  void* opened = open(parcel);
  EXPECT_EQ(open(parcel), opened);
  EXPECT_CUDA_OK(strata_close_import(opened));
  EXPECT_TRUE(rig().has_pattern(opened, kMiB, parcel.seed));
  EXPECT_CUDA_OK(strata_close_import(opened));
  EXPECT_EQ(strata_close_import(opened), cudaErrorInvalidValue);
  EXPECT_MENTIONS(strata_last_error(), "is not an open import");
  release(block);
}

TEST_F(Importing, ManyBlocksCostOneDescriptorForEachPageHandle) {
  if (!on_sim()) GTEST_SKIP() << "it counts the simulator's calls";
  std::vector<void*> blocks;
  std::vector<Parcel> parcels;
  std::set<detail::Address> handles;
  while (blocks.size() < 1000) {
    parcels.push_back(pack(blocks.emplace_back(allocate(8 * kKiB)), 8));
    Range handle;
    expect_success(rig().driver()->allocation_range(address_of(blocks.back()), &handle), "Range");
    handles.insert(handle.address);
  }
  calls().reset_counts();
  std::vector<void*> opened(parcels.size());
  std::ranges::transform(parcels, opened.begin(), open);
  for (void* pointer : opened) EXPECT_CUDA_OK(strata_close_import(pointer));
  for (const Call call : {Call::kImportPages, Call::kMapPages, Call::kSynchronizeContext}) {
    EXPECT_EQ(calls().count(call), handles.size()) << name_of(call);
  }
  for (const Parcel& parcel : parcels) EXPECT_CUDA_OK(strata_close_import(open(parcel)));
  EXPECT_EQ(calls().count(Call::kExportPages), handles.size());
  for (void* block : blocks) release(block);
}

TEST_F(Importing, ABlockMayHaveMoreHandlesThanEitherSideHasDescriptors) {
  const std::size_t bytes = on_sim() ? 64 * kGiB : 4 * kGiB;
  void* block = allocate(bytes);
  void* last = advance(block, bytes - kKiB);
  rig().write(stream, last, kKiB, 60);
  rig().sync(stream);
  Parcel parcel{.bytes = kKiB, .seed = 60};
  EXPECT_CUDA_OK(strata_export(block, bytes, &parcel.handle));
  parcel.handle.offset += bytes - kKiB;
  const std::ptrdiff_t before = open_descriptors();
  send({parcel});
  EXPECT_TRUE(rig().has_pattern(last, kKiB, 61));
  EXPECT_LT(open_descriptors(), before + 40);
  release(block);
}

TEST_F(Importing, ClosingWaitsForQueuedWork) {
  void* block = allocate(kMiB);
  void* opened = open(pack(block, kMiB));
  const HoldId hold = rig().hold(stream);
  rig().write(stream, opened, kMiB, 70);
  rig().release_soon(hold);
  EXPECT_CUDA_OK(strata_close_import(opened));
  EXPECT_TRUE(rig().has_pattern(block, kMiB, 70));
  release(block);
}

TEST_F(Importing, ACaptureSurvivesExportsImportsAndCloses) {
  void* block = allocate(kMiB);
  const Parcel parcel = pack(block, kMiB);
  void* opened = open(parcel);
  Stream declared(stream);
  declared.begin_capture();
  rig().begin_capture(stream, CaptureMode::kGlobal);
  Parcel again;
  EXPECT_CUDA_OK(strata_export(block, kKiB, &again.handle));
  EXPECT_CUDA_OK(strata_close_import(opened));
  EXPECT_EQ(open(again), opened);
  EXPECT_CUDA_OK(strata_close_import(opened));
  EXPECT_NE(rig().end_capture(stream), 0U);
  declared.end_capture();

  Range range;
  EXPECT_EQ(rig().driver()->allocation_range(address_of(opened), &range), Status::kSuccess);
  EXPECT_CUDA_OK(strata_trim());
  EXPECT_NE(rig().driver()->allocation_range(address_of(opened), &range), Status::kSuccess);
  release(block);
}

TEST_F(Importing, AnExportKeepsNoMemoryAndNoDescriptorFromATrim) {
  void* first = allocate(kMiB);
  EXPECT_CUDA_OK(strata_close_import(open(pack(first, kMiB))));  // The server has now started.
  release(first);
  EXPECT_CUDA_OK(strata_trim());
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::size_t free_bytes = rig().free_bytes();

  void* block = allocate(512 * kMiB);
  Parcel parcel = pack(block, kKiB);
  EXPECT_CUDA_OK(strata_export(block, 0, &parcel.handle));
  send({parcel});
  EXPECT_CUDA_OK(strata_close_import(open(parcel)));
  release(block);
  EXPECT_CUDA_OK(strata_trim());
  EXPECT_TRUE(eventually([&] { return open_descriptors() <= descriptors; }));
  EXPECT_TRUE(eventually([&] { return rig().free_bytes() + 16 * kMiB > free_bytes; }));
}

TEST_F(Importing, APeerMayImport) {
  if (!on_sim() || Options::from_process().sim_device_count < 2) GTEST_SKIP() << "needs a peer";
  void* block = allocate(kMiB);
  const Parcel parcel = pack(block, kMiB);
  run_on_new_thread([&] {
    rig().use_device(1);
    void* opened = open(parcel);
    StreamHandle peers = rig().create_stream();
    rig().write(peers, opened, kMiB, 80);
    EXPECT_CUDA_OK(strata_close_import(opened));
  });
  EXPECT_TRUE(rig().has_pattern(block, kMiB, 80));
  release(block);
}

TEST_F(OtherProcess, DISABLED_SharesCheckedBlocks) {
  void* block = allocate(1000);
  send({pack(block, 1000, 90)});
  EXPECT_TRUE(rig().has_pattern(block, 1000, 91));
  Parcel parcel;
  EXPECT_EQ(strata_export(block, 1025, &parcel.handle), cudaErrorInvalidValue);
  parcel = pack(block, 1000);
  release(block);
  void* opened = nullptr;
  EXPECT_EQ(strata_import(&parcel.handle, &opened), cudaErrorInvalidResourceHandle);
  std::uint64_t findings = 1;
  EXPECT_CUDA_OK(strata_check(&findings));
  EXPECT_EQ(findings, 0U);
}

TEST_F(Importing, BlocksWithRedZonesOrGuardPagesCanBeShared) {
  in_other_process("SharesCheckedBlocks", "", {"STRATA_CHECK=true"});
  in_other_process("SharesCheckedBlocks", "", {"STRATA_GUARD_PAGES=1"});
}

}  // namespace
}  // namespace strata::test
