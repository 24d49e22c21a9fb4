// The fixture of the tests of strata_export() and strata_import().
#pragma once

#include <cstring>
#include <filesystem>

#include "support/process.h"
#include "support/process_fixture.h"

namespace strata::test {

/// What one process tells another of a range that holds `seed`'s pattern.
struct Parcel {
  strata_ipc_handle handle{};
  std::size_t bytes = 0;
  std::uint32_t seed = 0;
};

inline std::string_view memory_of(const strata_ipc_handle& handle) {
  return {reinterpret_cast<const char*>(handle.bytes), sizeof handle.bytes};
}

inline std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

class SharingTest : public ProcessTest {
 protected:
  void SetUp() override {
    ProcessTest::SetUp();
    if (IsSkipped()) return;
    stream = rig().create_stream();
    EXPECT_CUDA_OK(strata_trim());
  }

  static detail::SimDriver& sim_of(Rig& rig) {
    return static_cast<detail::SimDriver&>(*rig.driver());
  }
  detail::CallMonitor& calls() { return sim_of(rig()).calls(); }

  void* allocate(std::size_t bytes) {
    void* block = nullptr;
    EXPECT_CUDA_OK(strata_malloc_async(&block, bytes, stream));
    return block;
  }
  void release(void* block) { EXPECT_CUDA_OK(strata_free_async(block, stream)); }

  Parcel pack(void* pointer, std::size_t bytes, std::uint32_t seed = 1) {
    Parcel parcel{.bytes = bytes, .seed = seed};
    rig().write(stream, pointer, bytes, seed);
    rig().sync(stream);
    EXPECT_CUDA_OK(strata_export(pointer, bytes, &parcel.handle));
    return parcel;
  }

  static void* open(const Parcel& parcel) {
    void* pointer = nullptr;
    EXPECT_CUDA_OK(strata_import(&parcel.handle, &pointer));
    return pointer;
  }

  /// Runs one of the disabled tests of `OtherProcess`, with this process's backend.
  static detail::ProgramResult in_other_process(const std::string& test, std::string_view input,
                                                std::vector<std::string> variables = {}) {
    variables.emplace_back(on_sim() ? "STRATA_BACKEND=sim" : "STRATA_BACKEND=cuda");
    detail::ProgramResult result = detail::run_program(
        {std::filesystem::read_symlink("/proc/self/exe"), "--gtest_also_run_disabled_tests",
         "--gtest_filter=OtherProcess.DISABLED_" + test},
        variables, input);
    EXPECT_EQ(result.status, 0) << result.out << result.err;
    EXPECT_MENTIONS(result.out, "[  PASSED  ] 1 test");
    return result;
  }

  /// Another process verifies each parcel's pattern, and writes that of the next seed over it.
  static void send(const std::vector<Parcel>& parcels) {
    in_other_process("ReadsAndRewrites", {reinterpret_cast<const char*>(parcels.data()),
                                          parcels.size() * sizeof(Parcel)});
  }

  StreamHandle stream = nullptr;
};

using OtherProcess = SharingTest;

}  // namespace strata::test
