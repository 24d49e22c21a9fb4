#include "preload/injected.h"

#include <gtest/gtest-spi.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace strata::detail {
namespace {

/// `command` is what comes before the test's own executable.
ProgramResult run_again(std::vector<std::string> command, const std::function<void()>& body,
                        const std::vector<std::string>& variables) {
  // A test may start several runs, and each must find its own body.
  static std::string last_test;
  static int runs = 0;
  const testing::TestInfo* info = testing::UnitTest::GetInstance()->current_test_info();
  const std::string test = std::string(info->test_suite_name()) + "." + info->name();
  runs = std::exchange(last_test, test) == test ? runs + 1 : 1;

  if (const char* wanted = std::getenv("STRATA_TEST_INJECTED_RUN")) {
    if (std::to_string(runs) != wanted) return {};
    testing::TestPartResultArray failures;
    {
      const testing::ScopedFakeTestPartResultReporter reporter(
          testing::ScopedFakeTestPartResultReporter::INTERCEPT_ALL_THREADS, &failures);
      stand_in::open_device();
      body();
      EXPECT_STREQ(standInViolations(), "");
    }
    for (int index = 0; index < failures.size(); ++index) {
      const testing::TestPartResult& failure = failures.GetTestPartResult(index);
      std::fprintf(stderr, "%s:%d: %s\n", failure.file_name(), failure.line_number(),
                   failure.message());
    }
    std::exit(failures.size() == 0 ? 0 : 99);  // NOLINT(concurrency-mt-unsafe)
  }

  command.push_back(build_path("tests/preload/preload_tests"));
  command.push_back("--gtest_filter=" + test);
  std::vector<std::string> environment = variables;
  environment.push_back("STRATA_TEST_INJECTED_RUN=" + std::to_string(runs));
  return run_program(command, environment);
}

}  // namespace

ProgramResult run_injected(const std::vector<std::string>& flags, const std::function<void()>& body,
                           const std::vector<std::string>& variables) {
  std::vector<std::string> command{build_path("strata"), "run"};
  command.insert(command.end(), flags.begin(), flags.end());
  return run_again(command, body, variables);
}

void linked(const std::function<void()>& body, const std::vector<std::string>& variables) {
  const ProgramResult result = run_again({}, body, variables);
  EXPECT_EQ(result.status, 0) << result.err;
}

OldDriver::OldDriver(int version) : version_(version) {
  const std::string file =
      version < 12050 ? "libcuda_" + std::to_string(version) + ".so" : "libcuda.so.1";
  EXPECT_EQ(mkdir(folder_.c_str(), S_IRWXU), 0);
  EXPECT_EQ(symlink(build_path("tests/preload/driver/" + file).c_str(),
                    (folder_ + "/libcuda.so.1").c_str()),
            0);
}

OldDriver::~OldDriver() {
  unlink((folder_ + "/libcuda.so.1").c_str());
  rmdir(folder_.c_str());
}

std::vector<std::string> OldDriver::variables() const {
  return {"LD_LIBRARY_PATH=" + folder_, "STRATA_TEST_DRIVER_VERSION=" + std::to_string(version_)};
}

std::string injected(const std::vector<std::string>& flags, const std::function<void()>& body,
                     const std::vector<std::string>& variables) {
  const ProgramResult result = run_injected(flags, body, variables);
  EXPECT_EQ(result.status, 0) << result.err;
  return result.err;
}

Address device_block(std::size_t bytes) {
  Address address = 0;
  EXPECT_OK(cuMemAlloc_v2(&address, bytes)) << bytes << " bytes";
  return address;
}

void* pinned_block(std::size_t bytes, unsigned flags) {
  void* pointer = nullptr;
  EXPECT_OK(cuMemHostAlloc(&pointer, bytes, flags)) << bytes << " bytes";
  return pointer;
}

StreamHandle new_stream() {
  StreamHandle stream = nullptr;
  EXPECT_OK(cuStreamCreate(&stream, cuda_abi::kStreamNonBlocking));
  return stream;
}

Address ordered_block(std::size_t bytes, StreamHandle stream) {
  Address address = 0;
  EXPECT_OK(cuMemAllocAsync(&address, bytes, stream)) << bytes << " bytes";
  return address;
}

Address managed_block(std::size_t bytes) {
  Address address = 0;
  EXPECT_OK(cuMemAllocManaged(&address, bytes, kAttachGlobal)) << bytes << " bytes";
  return address;
}

bool is_filled_with(Address address, std::size_t bytes, int value) {
  const auto* start = static_cast<const unsigned char*>(pointer_to(address));
  return std::all_of(start, start + bytes, [&](int byte) { return byte == value; });
}

}  // namespace strata::detail
