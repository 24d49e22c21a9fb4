// A driver-API program for `strata hunt` to investigate. Each argument adds one behaviour.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "preload/driver/stand_in.h"

// Reports leave out the frames of Strata's namespace, so this program stays outside it.
namespace {

using namespace strata;
using namespace strata::detail;

constexpr int kCount = 64;
constexpr std::size_t kBytes = kCount * sizeof(float);

std::vector<std::string_view> arguments;

bool wants(std::string_view word) {
  return std::find(arguments.begin(), arguments.end(), word) != arguments.end();
}

/// What follows "name=", or null.
const char* value_of(std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.data() + prefix.size();
  }
  return nullptr;
}

/// Sets the block's floats to 1, apart from those from `first` to `last` if it is `faulty`.
float* initialize(Address block, bool faulty, int first, int last) {
  auto* const values = static_cast<float*>(pointer_to(block));
  for (int i = 0; i < kCount; ++i) {
    if (!faulty || i < first || i > last) values[i] = 1;
  }
  return values;
}

void print_sum(std::FILE* file, const char* name, const float* values) {
  std::fprintf(file, "%s %g\n", name, std::accumulate(values, values + kCount, 0.0));
}

void use_each_place(std::FILE* results, bool may_fail) {
  Address block = 0;
  for (int step = 0; step < 6; ++step) {
    cuMemAlloc_v2(&block, kBytes);  // device
    print_sum(results, "device",
              initialize(block, may_fail && wants("device") && step == 3, 60, 63));
    cuMemFree_v2(block);
  }
  void* host = nullptr;
  cuMemHostAlloc(&host, kBytes, 0);  // pinned
  print_sum(results, "pinned", initialize(address_of(host), may_fail && wants("pinned"), 2, 4));
  cuMemAllocManaged(&block, kBytes, 1);  // managed
  const float* const values = initialize(block, may_fail && wants("managed"), 0, 0);
  std::fprintf(results, "peak %g\n",
               std::accumulate(values, values + kCount, 0.0F, [](float peak, float value) {
                 return value > peak ? value : peak;
               }));
}

void use_flag() {
  Address flag = 0;
  cuMemAlloc_v2(&flag, 1);  // flag
  if (*static_cast<volatile char*>(pointer_to(flag)) == 0) return;
  if (wants("crash")) std::abort();
  if (wants("hang")) pause();
  if (wants("garbage")) std::printf("\x1b[2J%c\n", *static_cast<char*>(pointer_to(flag)));
}

StandInKernel kernel_of(const char* name, const std::function<void(Address)>& body) {
  return {
      name, {sizeof(Address)}, [body](const void* parameter) {
        return SimKernel{[body, block = *static_cast<const Address*>(parameter)] { body(block); }};
      }};
}

/// Three kernels are given a block, and only the second reads what the first left unwritten.
void use_kernels() {
  double sum = 0;
  const auto total = [&sum](Address block) {
    const auto* const values = static_cast<const float*>(pointer_to(block));
    sum = std::accumulate(values, values + kCount, 0.0);
  };
  StandInKernel set = kernel_of("_Z3setPf", [](Address block) { initialize(block, true, 9, 40); });
  StandInKernel add =
      kernel_of("_Z6add_upPf", wants("host") ? [](Address) {} : std::function(total));
  StandInKernel idle = kernel_of("_Z4idlePf", [](Address) {});
  Address block = 0;
  void* value = &block;
  cuMemAlloc_v2(&block, kBytes);  // kernels
  cuLaunchKernel(&set, 1, 1, 1, 1, 1, 1, 0, nullptr, &value, nullptr);
  cuLaunchKernel(&add, 1, 1, 1, 1, 1, 1, 0, nullptr, &value, nullptr);  // reader
  cuLaunchKernel(&idle, 1, 1, 1, 1, 1, 1, 0, nullptr, &value, nullptr);
  cuCtxSynchronize();
  if (wants("host")) total(block);
  std::printf("total %g\n", sum);
}

/// Leaves a process in a session of its own, which holds `path` locked. Fails if one is left over.
void leave_a_daemon(const char* path) {
  const int file = open(path, O_RDWR | O_CREAT, 0600);
  if (lockf(file, F_TEST, 0) != 0) std::abort();
  if (fork() != 0) return;
  setsid();
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  if (lockf(file, F_LOCK, 0) == 0) sleep(60);
  _exit(0);
}

int work(bool may_fail) {
  const auto start = std::chrono::steady_clock::now();
  stand_in::open_device();
  const char* const path = value_of("append=");
  std::FILE* const results = path != nullptr ? std::fopen(path, "a") : stdout;
  use_each_place(results, may_fail);
  use_flag();
  if (wants("kernels")) use_kernels();
  if (const char* estimate = value_of("estimate=")) {
    std::fprintf(std::fopen(estimate, "w"), "%d\n",
                 static_cast<int>(1000 + std::random_device()() % 100000000));
  }
  // The address differs in every run even without address randomisation, which TSan turns off.
  const auto address = reinterpret_cast<std::uintptr_t>(&start) - 16UL * getpid();
  // With no unit, only a second run can show that this is noise.
  std::printf("work %lld, stack %p\n",
              static_cast<long long>((std::chrono::steady_clock::now() - start).count()),
              reinterpret_cast<const void*>(address));
  return 0;
}

int run() {
  if (wants("nothing")) return std::fputs("no work today\n", stderr) < 0 ? 1 : 3;
  if (const char* path = value_of("daemon=")) leave_a_daemon(path);
  if (const char* expected = value_of("input=")) {
    std::size_t lines = 0;
    for (int letter = 0; (letter = std::getchar()) != EOF;) lines += letter == '\n' ? 1 : 0;
    return work(lines == std::strtoul(expected, nullptr, 10));
  }
  if (wants("fails")) return work(true) + 1;
  if (!wants("ranks")) return work(true);
  for (int rank = 0; rank < 3; ++rank) {
    if (fork() == 0) return work(rank == 1);
  }
  while (wait(nullptr) > 0) {
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  arguments.assign(argv + 1, argv + argc);
  return run();
}
