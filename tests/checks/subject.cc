// A program whose ways of ending the tests of the checks look at.
#include <strata/allocator.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

void hold_until_exit();

namespace {

strata::Buffer global;

}  // namespace

[[gnu::noinline]] char* make_block(std::size_t bytes) {
  auto& allocator = strata::Allocator::global();
  auto* block = static_cast<char*>(allocator.allocate(strata::Place::cpu(), bytes));  // make_block
  *block = 0;
  return block;
}

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  auto& allocator = strata::Allocator::global();
  if (mode == "late_frees") {
    global = strata::Buffer(strata::Place::pinned(), 1);
    hold_until_exit();
    return 0;
  }
  char* block = make_block(10);
  if (mode == "killed") {
    block[10] = 1;
    allocator.deallocate(block);
    raise(SIGKILL);
  } else if (mode == "closes") {
    for (int descriptor = 3; descriptor < 64; ++descriptor) close(descriptor);
    while (dup(STDOUT_FILENO) < 32) {
    }
    allocator.deallocate(block);
  } else if (mode == "cannot_record") {
    const strata::Buffer buffer(strata::Place::gpu(0), 4);
    buffer.data<char>()[4] = 1;
    const rlimit nothing{};  // As on a full disk.
    if (std::signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &nothing) != 0)
      return 3;
    allocator.deallocate(block);
  } else if (mode == "forks") {
    if (fork() == 0) return *make_block(20);
    wait(nullptr);
    allocator.deallocate(block);
  }
  return 0;
}
