// What programs rely on from pinned memory, at the sizes that Strata pins in its own way.
//
//   pinned [CHECK...]
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "kernels.h"

namespace {

constexpr std::size_t kLarge = 256 * kMiB;

char* pinned_block(std::size_t bytes, unsigned flags = cudaHostAllocDefault) {
  char* block = nullptr;
  OK(cudaHostAlloc(&block, bytes, flags));
  return block;
}

void growth_waits_for_no_stream() {
  OK(cudaFreeHost(pinned_block(8 * kMiB)));
  const Hold hold(new_stream());
  for (const std::size_t bytes : {32 * kMiB, kLarge}) pinned_block(bytes);
}

void large_blocks_keep_their_flags() {
  for (const unsigned wanted : {cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped,
                                cudaHostAllocWriteCombined}) {
    char* block = pinned_block(kLarge, wanted);
    for (char* at : {block, block + kLarge - 4}) {
      unsigned flags = 0;
      char* mapped = nullptr;
      OK(cudaHostGetFlags(&flags, at));
      OK(cudaHostGetDevicePointer(&mapped, at, 0));
      observe("flags for " + std::to_string(wanted), flags);
      OBSERVE(mapped == at);
      EXPECT(memory_type(at) == cudaMemoryTypeHost);
      paint(mapped, 4, wanted + 1);
      OK(cudaDeviceSynchronize());
      EXPECT(is_pattern(at, 4, wanted + 1));
    }
    OK(cudaFreeHost(block));
  }
}

void large_copies_are_asynchronous() {
  cudaStream_t stream = new_stream();
  for (const std::size_t bytes : {kLarge, kLarge + 44 * kMiB + 100}) {
    char* host = pinned_block(bytes);
    char* device = device_array<char>(bytes);
    paint(device, bytes, 1, stream);
    {
      const Hold hold(stream);  // A copy to pageable memory would wait.
      OK(cudaMemcpyAsync(host, device, bytes, cudaMemcpyDeviceToHost, stream));
      OK(cudaMemsetAsync(device, 0, bytes, stream));
      OK(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, stream));
    }
    EXPECT(is_pattern(host, bytes, 1) && is_painted(device, bytes, 1));
    OK(cudaFreeHost(host));
    OK(cudaFree(device));
  }
}

void a_large_block_is_not_the_programs_to_unregister() {
  char* block = pinned_block(kLarge);
  EXPECT(cudaHostRegister(block, kLarge, cudaHostRegisterDefault) != cudaSuccess);
  EXPECT(cudaHostUnregister(block) != cudaSuccess);
  cudaGetLastError();
  EXPECT(memory_type(block) == cudaMemoryTypeHost);
  OK(cudaFreeHost(block));
}

/// Copy-on-write would move the parent to new pages, and leave the device with the old ones.
void a_fork_leaves_the_parent_its_pages() {
  char* host = pinned_block(kLarge);
  char* device = device_array<char>(kLarge);
  std::memset(host, 1, kLarge);
  int gate[2];
  OK(pipe(gate));
  const pid_t child = fork();
  if (child == 0) {
    close(gate[1]);
    char none = 0;
    _exit(static_cast<int>(read(gate[0], &none, 1)));
  }
  std::memset(host, 2, kLarge);
  OK(cudaMemcpy(device, host, kLarge, cudaMemcpyHostToDevice));
  EXPECT(to_host(device, 1)[0] == 2 && to_host(device + kLarge - 1, 1)[0] == 2);
  paint(host, kLarge, 3);
  OK(cudaDeviceSynchronize());
  EXPECT(is_pattern(host, kLarge, 3));
  close(gate[1]);
  EXPECT(waitpid(child, nullptr, 0) == child);
}

void a_child_can_read_a_large_block() {
  char* host = pinned_block(kLarge);
  host[kLarge - 1] = 5;
  const pid_t child = fork();
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    _exit(host[kLarge - 1]);
  }
  int status = 0;
  EXPECT(waitpid(child, &status, 0) == child);
  OBSERVE(WIFEXITED(status) ? WEXITSTATUS(status) : -1);
}

void a_reset_takes_large_blocks_along() {
  for (unsigned seed = 0; seed < 2; ++seed) {
    char* host = pinned_block(kLarge);
    paint(host + kLarge - kMiB, kMiB, seed);
    OK(cudaDeviceSynchronize());
    EXPECT(is_pattern(host + kLarge - kMiB, kMiB, seed));
    OK(cudaDeviceReset());
  }
}

}  // namespace

int main(int argc, char** argv) {
  run_checks(
      {CHECK(growth_waits_for_no_stream), CHECK(large_blocks_keep_their_flags),
       CHECK(large_copies_are_asynchronous), CHECK(a_large_block_is_not_the_programs_to_unregister),
       CHECK(a_fork_leaves_the_parent_its_pages), CHECK(a_child_can_read_a_large_block),
       CHECK(a_reset_takes_large_blocks_along)},
      argc, argv);
}
