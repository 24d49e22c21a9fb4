// What cannot be exported or imported is refused with its cause, and leaves nothing behind.
#include <fstream>
#include <iostream>

#include "contract/sharing_fixture.h"

namespace strata::test {
namespace {

class ImportFailures : public SharingTest {
 protected:
  static std::string export_error(const void* pointer, std::size_t bytes) {
    strata_ipc_handle handle;
    return strata_export(pointer, bytes, &handle) != cudaSuccess ? strata_last_error() : "(none)";
  }

  static std::string import_error(const strata_ipc_handle& handle) {
    void* pointer = &pointer;
    if (strata_import(&handle, &pointer) == cudaSuccess) return "(none)";
    EXPECT_EQ(pointer, nullptr);
    return strata_last_error();
  }
};

TEST_F(ImportFailures, OnlyLiveDeviceMemoryCanBeExported) {
  void* block = allocate(8 * kMiB);
  EXPECT_MENTIONS(export_error(block, 8 * kMiB + 1), "past the end of its block");
  EXPECT_MENTIONS(export_error(block, SIZE_MAX), "no block has");
  EXPECT_EQ(strata_export(block, 1, nullptr), cudaErrorInvalidValue);
  release(block);
  EXPECT_MENTIONS(export_error(block, 1), "in no live block");
  EXPECT_MENTIONS(export_error(nullptr, 1), "neither Strata's memory nor cuMemAlloc's");
  EXPECT_MENTIONS(export_error(&block, 1), "neither Strata's memory nor cuMemAlloc's");

  EXPECT_CUDA_OK(strata_malloc_host(&block, 100));
  EXPECT_MENTIONS(export_error(block, 100), "pinned memory");
  EXPECT_CUDA_OK(strata_free_host(block));
  EXPECT_CUDA_OK(strata_malloc_managed(&block, 100, 1));
  EXPECT_MENTIONS(export_error(block, 100), "managed memory");
  EXPECT_CUDA_OK(strata_free(block));

  detail::Address foreign = 0;
  expect_success(rig().driver()->allocate_device(2 * kMiB, &foreign), "cuMemAlloc");
  EXPECT_MENTIONS(export_error(detail::pointer_to(foreign), 3 * kMiB), "end of its allocation");
  expect_success(rig().driver()->free_device(foreign), "cuMemFree");
}

TEST_F(ImportFailures, ADamagedHandleOpensNothing) {
  void* block = allocate(kKiB);
  const strata_ipc_handle sound = pack(block, kKiB).handle;
  for (std::size_t index = 0; index < sizeof sound.bytes; ++index) {
    strata_ipc_handle damaged = sound;
    damaged.bytes[index] ^= 1U;
    EXPECT_MENTIONS(import_error(damaged), "handle") << index;
  }
  EXPECT_MENTIONS(import_error({}), "Opening the handle");
  strata_ipc_handle too_far = sound;
  too_far.offset = kKiB;
  EXPECT_MENTIONS(import_error(too_far), "offset");
  release(block);
  EXPECT_EQ(strata_import(nullptr, &block), cudaErrorInvalidValue);
  EXPECT_EQ(strata_import(&sound, nullptr), cudaErrorInvalidValue);
}

TEST_F(ImportFailures, AHandleEndsWithItsBlockAndNeverOpensOtherPages) {
  void* block = allocate(64 * kMiB);
  const strata_ipc_handle old = pack(block, kKiB).handle;
  release(block);
  EXPECT_MENTIONS(import_error(old), "has freed the memory");

  EXPECT_CUDA_OK(strata_trim());
  ASSERT_EQ(allocate(64 * kMiB), block);
  EXPECT_MENTIONS(import_error(old), "has freed the memory");
  EXPECT_NE(memory_of(pack(block, kKiB).handle), memory_of(old));
  EXPECT_MENTIONS(import_error(old), "has freed the memory");
  release(block);
}

TEST_F(ImportFailures, AnOpenImportOutlivesTheExportersPages) {
  void* block = allocate(8 * kMiB);
  void* opened = open(pack(block, 8 * kMiB, 5));
  release(block);
  EXPECT_CUDA_OK(strata_trim());
  block = allocate(8 * kMiB);
  void* later = open(pack(block, 8 * kMiB, 6));
  EXPECT_TRUE(rig().has_pattern(opened, 8 * kMiB, 5));
  EXPECT_TRUE(rig().has_pattern(later, 8 * kMiB, 6));
  for (void* pointer : {opened, later}) EXPECT_CUDA_OK(strata_close_import(pointer));
  release(block);
}

// Its child lives on, as a data loader's worker may, until the file is removed.
TEST_F(OtherProcess, DISABLED_ExportsForksAndEnds) {
  std::string path;
  std::getline(std::cin, path);
  const Parcel parcel = pack(allocate(kKiB), kKiB);
  std::ofstream(path).write(reinterpret_cast<const char*>(&parcel), sizeof parcel);
  if (fork() != 0) return;
  alarm(60);
  while (access(path.c_str(), F_OK) == 0) usleep(10'000);
  std::_Exit(0);
}

TEST_F(ImportFailures, AnExporterThatHasEndedIsNamed) {
  const detail::TempFile file;
  in_other_process("ExportsForksAndEnds", file.path());
  Parcel parcel;
  std::ifstream(file.path()).read(reinterpret_cast<char*>(&parcel), sizeof parcel);
  EXPECT_MENTIONS(import_error(parcel.handle), "It has ended");
}

TEST_F(ImportFailures, AForkLeavesTheParentsImportsAndExportsAlone) {
  void* block = allocate(kMiB);
  const Parcel parcel = pack(block, kMiB);
  void* opened = open(parcel);
  EXPECT_EQ(detail::failure_in_fork([&] {
              void* pointer = nullptr;
              if (strata_import(&parcel.handle, &pointer) == cudaSuccess) return 1;
              return strata_close_import(opened) == cudaSuccess ? 2 : 0;
            }),
            "");
  EXPECT_EQ(open(parcel), opened);
  for (int count = 0; count < 2; ++count) EXPECT_CUDA_OK(strata_close_import(opened));
  release(block);
}

TEST_F(ImportFailures, AnyFailedDriverCallLeavesNothingBehind) {
  if (!on_sim()) GTEST_SKIP() << "only the simulator's calls can be made to fail";
  for (const Call call : {Call::kExportPages, Call::kImportPages, Call::kReserveAddresses,
                          Call::kMapPages, Call::kGrantAccess}) {
    void* block = allocate(100 * kMiB);
    Parcel parcel = pack(block, kKiB);
    EXPECT_CUDA_OK(strata_export(block, 0, &parcel.handle));
    const std::size_t before = sim_of(rig()).leaks().size();
    const bool is_for_each_handle = call != Call::kReserveAddresses && call != Call::kGrantAccess;
    calls().fail_nth(call, is_for_each_handle ? 2 : 1, Status::kNotSupported);
    EXPECT_MENTIONS(import_error(parcel.handle), "801") << name_of(call);
    EXPECT_EQ(sim_of(rig()).leaks().size(), before) << name_of(call);

    EXPECT_CUDA_OK(strata_close_import(open(parcel)));
    release(block);
    EXPECT_CUDA_OK(strata_trim());
  }
}

}  // namespace
}  // namespace strata::test
