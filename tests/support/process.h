// Running the project's programs from a test, and the files that they need.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace strata::detail {

/// A file in the build folder, which is found from the test's own executable.
std::string build_path(const std::string& relative);

/// A file under STRATA_TEST_SOURCE_DIR, or under the working folder if that is not set.
std::string source_path(const std::string& relative);

std::string read_file(const std::string& path);

/// A file that is removed with this object.
class TempFile {
 public:
  explicit TempFile(std::string_view content = {});
  TempFile(const TempFile&) = delete;
  TempFile& operator=(const TempFile&) = delete;
  ~TempFile();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

struct ProgramResult {
  int status = 0;  ///< 128 plus the signal's number if one ended it, and 124 after a timeout.
  std::string out;
  std::string err;
};

/// Runs `command` for at most five minutes. Of the variables that set options, it gets only
/// `variables`, each "NAME=value".
ProgramResult run_program(const std::vector<std::string>& command,
                          const std::vector<std::string>& variables = {},
                          std::string_view input = {});

/// Runs `body` in a new copy of this executable, with no option set and no allocator made. A failed
/// expectation in it fails the test.
void in_fresh_process(const std::function<void()>& body);

/// Runs `body` in a bare fork, which ends with _exit. Returns "" if `body` returns 0, and otherwise
/// what went wrong: the number that it returned, a hang or a signal.
std::string failure_in_fork(const std::function<int()>& body);

}  // namespace strata::detail
