#include "support/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace strata::detail {
namespace {

[[noreturn]] void fail_system(int error, const std::string& action) {
  throw std::system_error(error, std::generic_category(), action);
}

/// The names of the variables that the user's shell might use to change a test's options.
std::vector<std::string> option_variables() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("FLAGS_") || text.starts_with("GLOG_") ||
        (text.starts_with("STRATA_") && !text.starts_with("STRATA_TEST_"))) {
      names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  return names;
}

[[noreturn]] void run_and_exit(const std::function<void()>& body) {
  for (const std::string& name : option_variables()) unsetenv(name.c_str());
  // A death test's child reports nothing but its standard error, where the exception ends up.
  testing::GTEST_FLAG(throw_on_failure) = true;
  body();
  std::_Exit(0);
}

}  // namespace

std::string build_path(const std::string& relative) {
  std::array<char, PATH_MAX> buffer{};
  if (readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0) {
    fail_system(errno, "finding the test's executable");
  }
  const std::string executable = buffer.data();
  return executable.substr(0, executable.rfind("/tests/") + 1) + relative;
}

std::string source_path(const std::string& relative) {
  const char* root = std::getenv("STRATA_TEST_SOURCE_DIR");
  return std::string(root != nullptr ? root : ".") + "/" + relative;
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail_system(errno, "opening " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

TempFile::TempFile(std::string_view content) : path_(testing::TempDir() + "strata-test-XXXXXX") {
  const int descriptor = mkostemp(path_.data(), O_CLOEXEC);
  if (descriptor < 0) fail_system(errno, "creating " + path_);
  close(descriptor);
  std::ofstream file(path_, std::ios::binary);
  if (!(file << content << std::flush)) fail_system(errno, "writing " + path_);
}

TempFile::~TempFile() { unlink(path_.c_str()); }

ProgramResult run_program(const std::vector<std::string>& command,
                          const std::vector<std::string>& variables, std::string_view input) {
  std::vector<std::string> words{"timeout", "--kill-after=10", "300", "env"};
  for (const std::string& name : option_variables()) words.push_back("--unset=" + name);
  words.insert(words.end(), variables.begin(), variables.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();

  const TempFile in(input);
  const TempFile out;
  const TempFile err;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.path().c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.path().c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.path().c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_system(error, "starting " + command.front());

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_system(errno, "waiting for " + command.front());
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out.path()),
          read_file(err.path())};
}

void in_fresh_process(const std::function<void()>& body) {
  testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(run_and_exit(body), testing::ExitedWithCode(0), "");
}

std::string failure_in_fork(const std::function<int()>& body) {
  EXPECT_EQ(std::fflush(nullptr), 0);
  const pid_t child = fork();
  if (child < 0) fail_system(errno, "fork");
  if (child == 0) {
    alarm(20);  // A hang becomes a signal.
    [&]() noexcept { std::_Exit(body()); }();
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child) fail_system(errno, "waitpid");
  if (WIFEXITED(status)) return status == 0 ? "" : "step " + std::to_string(WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "a hang" : "signal " + std::to_string(WTERMSIG(status));
}

}  // namespace strata::detail
