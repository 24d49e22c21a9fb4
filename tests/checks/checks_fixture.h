// What the tests of the checks share. They stay out of namespace strata, whose frames reports skip.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <utility>

#include "strata/log.h"
#include "support/allocator_fixture.h"
#include "support/process.h"

namespace checks_test {

using namespace strata;
using namespace strata::test;
using detail::ProgramResult;
using detail::run_program;

/// "file.cc:12", as a report ends that line's name.
#define HERE (std::string(strrchr("/" __FILE__, '/')) + ":" + std::to_string(__LINE__) + " ")
#define EXPECT_SILENT_ON(text, part) EXPECT_PRED_FORMAT2(testing::IsNotSubstring, part, text)

/// From `label` to the end of its line in `text`, and a space. Empty if it is not there.
inline std::string line_with(const std::string& text, const std::string& label) {
  const std::size_t start = text.find(label);
  return start == std::string::npos ? "" : text.substr(start, text.find('\n', start) - start) + " ";
}

/// "/name:12 ", for the line of the project's file `path` that ends with `comment`.
inline std::string marked_line(const std::string& path, const std::string& comment) {
  const std::string source = detail::read_file(detail::source_path(path));
  const std::size_t position = source.find(comment + "\n");
  EXPECT_NE(position, std::string::npos) << comment << " in " << path;
  const std::string_view before = std::string_view(source).substr(0, position);
  return path.substr(path.rfind('/')) + ":" +
         std::to_string(std::count(before.begin(), before.end(), '\n') + 1) + " ";
}

class TempFolder {
 public:
  TempFolder() { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() { run_program({"rm", "-r", path_}); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "strata-checks-XXXXXX";
};

/// A report that the test does not take fails it.
class ChecksTest : public AllocatorTest {
 protected:
  void SetUp() override {
    AllocatorTest::SetUp();
    set_log_sink([](LogLevel /*level*/, const char* message) {
      const std::lock_guard lock(mutex);
      reports.append(message).append("\n");
    });
  }

  void TearDown() override {
    AllocatorTest::TearDown();
    EXPECT_EQ(take_reports(), "");
    set_log_sink(nullptr);
  }

  static std::string take_reports() {
    const std::lock_guard lock(mutex);
    return std::exchange(reports, "");
  }

  /// Queues a kernel that writes outside what the program may.
  void stray_write(StreamHandle stream, void* block, std::ptrdiff_t offset, std::size_t bytes) {
    const Range range{address_of(block) + offset, bytes};
    expect_success(driver().fill_async(range, 7, stream), "a stray write");
  }

  /// After a kernel has faulted on the simulator, so that the test can end as usual.
  void recover_from_fault(Lane& lane) {
    sim().take_violations();
    sim().reset_device(0);  // The rig would wait for the failed device first.
    rig().use_device(0);
    rig().reset_device();
    rig().use_device(0);
    lane.handle = rig().create_stream();
  }

 private:
  static inline std::mutex mutex;
  static inline std::string reports;
};

}  // namespace checks_test
