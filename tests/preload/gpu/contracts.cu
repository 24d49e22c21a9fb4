// What programs rely on from cudaMalloc. Every check holds with plain CUDA.
//
//   contracts [CHECK...]
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <string>
#include <thread>

#include "expect.h"

namespace {

const char* own_path = nullptr;

__global__ void write_late(char* target, char value) {
  for (const long long start = clock64(); clock64() - start < 100'000'000;) {
  }
  *target = value;
}

char first_byte(const char* block) { return to_host(block, 1)[0]; }

void frees_wait() {
  cudaStream_t stream = new_stream();
  char* block = device_array<char>(kMiB);
  write_late<<<1, 1, 0, stream>>>(block, 1);
  OK(cudaFree(block));
  OK(cudaStreamQuery(stream));
  OK(cudaMallocHost(&block, kMiB));
  write_late<<<1, 1, 0, stream>>>(block, 1);
  OK(cudaFreeHost(block));
  OK(cudaStreamQuery(stream));
}

void new_data_survives() {
  for (const bool async : {false, true}) {
    cudaStream_t slow = new_stream();
    cudaStream_t fast = new_stream();
    char* block = device_array<char>(kMiB);
    write_late<<<1, 1, 0, slow>>>(block, 1);
    OK(async ? cudaFreeAsync(block, slow) : cudaFree(block));
    block = device_array<char>(kMiB);
    OK(cudaMemsetAsync(block, 2, kMiB, fast));
    OK(cudaDeviceSynchronize());
    EXPECT(first_byte(block) == 2);
    OK(cudaFreeAsync(block, nullptr));
  }
}

__global__ void wait_for_host(const volatile char* flag, char* timed_out) {
  const long long start = clock64();
  while (*flag == 0 && clock64() - start < 10'000'000'000) {
  }
  *timed_out = *flag == 0 ? 1 : 0;
}

void allocations_do_not_wait() {
  char* flags = nullptr;
  OK(cudaMallocHost(&flags, 2));
  flags[0] = 0;
  OK(cudaFree(device_array<char>(64 * kMiB)));
  wait_for_host<<<1, 1, 0, new_stream()>>>(flags, flags + 1);
  EXPECT(reinterpret_cast<std::uintptr_t>(device_array<char>(200 * kMiB + 1)) % 65536 == 0);
  *static_cast<volatile char*>(flags) = 1;
  OK(cudaDeviceSynchronize());
  EXPECT(flags[1] == 0);
}

void errors() {
  void* block = &block;
  OK(cudaMalloc(&block, 0));
  EXPECT(block == nullptr);
  EXPECT_STATUS(cudaMalloc(&block, SIZE_MAX / 2), cudaErrorMemoryAllocation);
  OK(cudaMalloc(&block, 100));
  OK(cudaFree(block));
  EXPECT_STATUS(cudaFree(block), cudaErrorInvalidValue);
  cudaGetLastError();

  write_late<<<1, 4096>>>(nullptr, 0);
  const cudaError_t pending = cudaPeekAtLastError();
  EXPECT(pending != cudaSuccess);
  OK(cudaFree(device_array<char>(30 * kMiB)));
  EXPECT_STATUS(cudaGetLastError(), pending);
  OK(cudaGetLastError());
}

void layouts() {
  for (const std::size_t count : {1, 3, 65, 129, 1000}) {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {device_array<float>(count), cudaCreateChannelDesc<float>(), count * 4};
    const cudaTextureDesc texture{};
    cudaTextureObject_t object = 0;
    OK(cudaCreateTextureObject(&object, &resource, &texture, nullptr));
    OK(cudaDestroyTextureObject(object));
  }
  char* rows = nullptr;
  std::size_t pitch = 0;
  OK(cudaMallocPitch(&rows, &pitch, 1001, 9));
  OK(cudaMemset2D(rows, pitch, 3, 1001, 9));
  EXPECT(first_byte(rows + 8 * pitch + 1000) == 3);
  std::printf("pitch %zu\n", pitch);
  OK(cudaFree(rows));
  for (unsigned wanted = 0; wanted < 8; ++wanted) {
    void* host = nullptr;
    void* mapped = nullptr;
    unsigned flags = 0;
    OK(cudaHostAlloc(&host, 100, wanted));
    OK(cudaHostGetFlags(&flags, host));
    OK(cudaHostGetDevicePointer(&mapped, host, 0));
    std::printf("host flags %u: %u\n", wanted, flags);
    OK(cudaFreeHost(host));
  }
}

void captures() {
  cudaStream_t stream = new_stream();
  char* target = nullptr;
  cudaGraph_t graph = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  target = device_array<char>(100);
  OK(cudaFree(device_array<char>(40 * kMiB)));
  OK(cudaMemsetAsync(target, 5, 100, stream));
  OK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t executable = nullptr;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  OK(cudaGraphLaunch(executable, stream));
  OK(cudaStreamSynchronize(stream));
  EXPECT(first_byte(target) == 5);

  std::atomic<int> frees{0};
  std::thread freer([&] {
    for (; frees < 200; ++frees) OK(cudaFree(device_array<char>(100)));
  });
  while (frees < 200) {
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    OK(cudaMemsetAsync(target, 6, 100, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphDestroy(graph));
  }
  freer.join();
}

/// Has another process, started by `launcher`, read a block that does not start its segment.
int read_through_ipc(const std::string& launcher) {
  std::string command = launcher + " '" + own_path + "' --import";
  for (int value = 1; value <= 3; ++value) {
    char* block = device_array<char>(1000);
    OK(cudaMemset(block, value, 1000));
    cudaIpcMemHandle_t handle;
    OK(cudaIpcGetMemHandle(&handle, block));
    for (const char byte : handle.reserved) command += " " + std::to_string(byte);
  }
  OK(cudaDeviceSynchronize());
  const int status = std::system(command.c_str());
  EXPECT(WIFEXITED(status));
  return WEXITSTATUS(status);
}

constexpr int kCouldNotOpen = 9;

int import_blocks(char** numbers) {
  std::vector<char*> blocks;
  for (char value = 1; *numbers != nullptr; ++value) {
    cudaIpcMemHandle_t handle;
    for (char& byte : handle.reserved) byte = static_cast<char>(std::stoi(*numbers++));
    void* block = nullptr;
    if (cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess) {
      return kCouldNotOpen;
    }
    blocks.push_back(static_cast<char*>(block));
    EXPECT(to_host(blocks.back(), 1000) == std::vector<char>(1000, value));
  }
  for (char* block : blocks) {
    first_byte(block);  // Closing its neighbours has not unmapped it.
    OK(cudaIpcCloseMemHandle(block));
  }
  return 0;
}

void ipc() {
  OK(read_through_ipc("env"));
  const int without_strata = read_through_ipc("env -u LD_PRELOAD");
  EXPECT(without_strata == 0 || without_strata == kCouldNotOpen);
}

void forks() {
  char* block = device_array<char>(100);
  const pid_t child = fork();
  if (child == 0) _exit(cudaMalloc(&block, 100) == cudaSuccess ? 1 : 0);
  int status = 1;
  waitpid(child, &status, 0);
  OK(status);
  OK(cudaFree(block));
}

void reset() {
  for (char round = 1; round <= 2; ++round) {
    OK(cudaDeviceReset());
    char* block = device_array<char>(100);
    char* host = nullptr;
    OK(cudaMallocHost(&host, 100));
    OK(cudaMemset(block, round, 100));
    OK(cudaMemcpy(host, block, 100, cudaMemcpyDeviceToHost));
    EXPECT(*host == round);
  }
}

void frees_at_exit() {
  struct Holder {
    char* block = device_array<char>(100);
    ~Holder() { cudaFree(block); }
  };
  static const Holder global;
  thread_local const Holder own;
}

/// This takes most of the device.
void cache_gives_way() {
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  OK(cudaMemGetInfo(&before, &total));
  OK(cudaFree(device_array<char>(before / 4 * 3)));
  OK(cudaMemGetInfo(&after, &total));
  EXPECT(after > before / 10 * 9);
  void* block = nullptr;
  OK(cudaMallocAsync(&block, before / 2, nullptr));
  OK(cudaGetLastError());
}

// Each step's small result outlives its ever larger workspace.
void survivors_pin_little() {
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cudaMemGetInfo(&free, &total));
  for (std::size_t step = 1; step <= 40; ++step) {
    char* workspace = device_array<char>(free / 160 * step);
    device_array<char>(1200000);
    OK(cudaFree(workspace));
  }
  OK(cudaFree(device_array<char>(free / 100 * 96)));
}

/// Not a contract: shows what new memory holds.
void show_new_memory() {
  char* blocks[4] = {device_array<char>(999)};
  OK(cudaMallocHost(&blocks[1], 999));
  OK(cudaMallocManaged(&blocks[2], 999));
  OK(cudaMallocAsync(&blocks[3], 999, nullptr));
  for (const char* block : blocks) std::printf("%d ", first_byte(block + 998));
}

}  // namespace

int main(int argc, char** argv) {
  own_path = argv[0];
  if (argc > 1 && std::strcmp(argv[1], "--import") == 0) return import_blocks(argv + 2);
  run_checks({CHECK(frees_wait), CHECK(allocations_do_not_wait), CHECK(new_data_survives),
              CHECK(errors), CHECK(layouts), CHECK(captures), CHECK(ipc), CHECK(forks),
              CHECK(reset), CHECK(frees_at_exit), CHECK(cache_gives_way),
              CHECK(survivors_pin_little), CHECK(show_new_memory)},
             argc, argv);
}
