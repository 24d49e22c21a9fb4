// A trace that cannot be written to its end.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "strata/allocator.h"
#include "strata/log.h"
#include "trace_text.h"

namespace strata::detail {
namespace {

/// Traces 100 pairs, with `after_the_first` between the first and the rest. Returns the warnings.
std::string trace_pairs(const std::string& path, const std::function<void()>& after_the_first) {
  static std::string warnings;
  set_log_sink([](LogLevel /*level*/, const char* message) { warnings += message; });
  for (const int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_DFL);
  Options options;
  options.trace_file = path;
  Allocator allocator(options);
  for (int pair = 0; pair < 100; ++pair) {
    allocator.deallocate(allocator.allocate(Place::cpu(), 100));
    if (pair == 0) after_the_first();
  }
  EXPECT_EQ(allocator.stats(Place::cpu()).frees, 100U);
  return warnings;
}

std::string the_one_warning(const std::string& path, const std::string& reason) {
  return "cannot write " + path + ": " + reason + ". The file ends here, and the program goes on.";
}

TEST(TraceWriting, ARowThatFitsOnlyInPartIsTakenBack) {
  in_fresh_process([] {
    const TempFile file;
    rlimit limit{};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = 10'001;
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_EQ(trace_pairs(file.path(), [] {}), the_one_warning(file.path(), "File too large"));
    EXPECT_TRUE(read_file(file.path()).ends_with(",2\n"));
    EXPECT_GT(read_trace(file.path()).allocations, 10U);
  });
}

// As with --trace_file=>(gzip >run.csv.gz), when gzip ends on a full disk.
TEST(TraceWriting, APipeWhoseReaderHasGoneDoesNotEndTheProgram) {
  in_fresh_process([] {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const std::string path = "/proc/self/fd/" + std::to_string(ends[1]);
    EXPECT_EQ(trace_pairs(path, [&] { close(ends[0]); }), the_one_warning(path, "Broken pipe"));
  });
}

}  // namespace
}  // namespace strata::detail
