// What textures, transports, SM partitions and the free calls ask of a block of device memory.
//
//   blocks [CHECK...]
#include <cuda.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "kernels.h"
#include "partition.h"

namespace {

void textures_take_every_block() {
  cudaStream_t stream = new_stream();
  for (const std::size_t bytes : {200, 700, 300'200}) {
    for (int round = 0; round < 20; ++round) {
      char* block = round % 2 == 0 ? device_array<char>(bytes) : ordered_block(bytes, stream);
      cudaResourceDesc resource{};
      resource.resType = cudaResourceTypeLinear;
      resource.res.linear = {block, cudaCreateChannelDesc<unsigned>(), bytes};
      const cudaTextureDesc texture{};
      cudaTextureObject_t object = 0;
      OK(cudaCreateTextureObject(&object, &resource, &texture, nullptr));
      OK(cudaDestroyTextureObject(object));
    }
  }
}

/// A transport registers the range that the driver gives for a pointer.
void expect_one_range(const char* block, std::size_t bytes) {
  const auto first = reinterpret_cast<CUdeviceptr>(block);
  unsigned long long ids[2] = {};
  for (const CUdeviceptr address : {first, first + bytes - 1}) {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    OK(cuMemGetAddressRange(&base, &size, address));
    EXPECT(base <= first && first + bytes <= base + size);
    OK(cuPointerGetAttribute(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address));
    OK(cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address));
    EXPECT(base <= first && first + bytes <= base + size);
    OK(cuPointerGetAttribute(&ids[address == first ? 0 : 1], CU_POINTER_ATTRIBUTE_BUFFER_ID,
                             address));
  }
  EXPECT(ids[0] == ids[1]);
}

void ranges_can_be_registered() {
  for (const std::size_t bytes : {std::size_t{1000}, 3 * kMiB + 100}) {
    for (int round = 0; round < 3; ++round) expect_one_range(device_array<char>(bytes), bytes);
  }
  for (const std::size_t bytes : {3 * kMiB, 64 * kMiB}) {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    OK(cuMemGetAddressRange(&base, &size,
                            reinterpret_cast<CUdeviceptr>(device_array<char>(bytes))));
    EXPECT(base % getpagesize() == 0 && size % getpagesize() == 0);
    int file = -1;
    OBSERVE(
        cuMemGetHandleForAddressRange(&file, base, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
    if (file >= 0) close(file);
  }
}

void ordered_ranges_cover_their_blocks() {
  cudaStream_t stream = new_stream();
  // Only scattered holes could serve the first request below without growth.
  std::vector<char*> row(16);
  for (char*& block : row) block = ordered_block(64 * kMiB, stream);
  for (std::size_t at = 0; at < row.size(); at += 2) OK(cudaFreeAsync(row[at], stream));
  for (const std::size_t bytes : {256 * kMiB, 1024 * kMiB}) {
    char* block = ordered_block(bytes, stream);
    OK(cudaStreamSynchronize(stream));
    expect_one_range(block, bytes);
  }
}

#if CUDA_VERSION >= 12050
/// `allocate` makes and paints a block in each of three partitions, one after the other.
void expect_to_outlive_partitions(char* (*allocate)(const Partition&, std::size_t bytes)) {
  constexpr std::size_t kBytes = 64 * kMiB;
  std::vector<char*> blocks;
  for (unsigned seed = 0; seed < 3; ++seed) {
    const Partition partition;
    char* block = allocate(partition, kBytes);
    EXPECT(std::count(blocks.begin(), blocks.end(), block) == 0);
    blocks.push_back(block);
    paint(block, kBytes, seed, partition.stream());
  }
  OK(cudaMemPoolTrimTo(default_pool(), 0));
  for (unsigned seed = 0; seed < blocks.size(); ++seed) {
    EXPECT(memory_type(blocks[seed]) == cudaMemoryTypeDevice);
    EXPECT(is_painted(blocks[seed], kBytes, seed));
    OK(cudaFreeAsync(blocks[seed], nullptr));
  }
}

void blocks_outlive_a_green_stream() {
  expect_to_outlive_partitions([](const Partition& partition, std::size_t bytes) {
    OK(cudaFreeAsync(ordered_block(4 * bytes, partition.stream()), partition.stream()));
    return ordered_block(bytes, partition.stream());
  });
}

void blocks_outlive_a_current_green_context() {
  expect_to_outlive_partitions([](const Partition& partition, std::size_t bytes) {
    OK(cuCtxPushCurrent(partition.context()));
    char* block = device_array<char>(bytes);
    CUcontext popped = nullptr;
    OK(cuCtxPopCurrent(&popped));
    return block;
  });
}
#endif

char* block_from_a_graph(std::size_t bytes, cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaMemAllocNodeParams request{};
  request.poolProps.allocType = cudaMemAllocationTypePinned;
  request.poolProps.location = {cudaMemLocationTypeDevice, 0};
  request.bytesize = bytes;
  OK(cudaGraphCreate(&graph, 0));
  OK(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &request));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  OK(cudaGraphLaunch(executable, stream));
  return static_cast<char*>(request.dptr);
}

void either_free_takes_any_block() {
  constexpr std::size_t kBytes = 4096;
  cudaStream_t stream = new_stream();
  for (const bool ordered : {false, true}) {
    std::vector<char*> blocks{device_array<char>(kBytes), ordered_block(kBytes, stream),
                              block_from_a_graph(kBytes, stream)};
    OK(cudaMallocFromPoolAsync(&blocks.emplace_back(), kBytes, default_pool(), stream));
    OK(cudaMallocAsync(&blocks.emplace_back(), kBytes, default_pool(), stream));
    cudaPitchedPtr volume{};
    OK(cudaMalloc3D(&volume, {kBytes, 2, 2}));
    blocks.push_back(static_cast<char*>(volume.ptr));

    char* neighbour = ordered_block(kBytes, stream);
    paint(neighbour, kBytes, 1, stream);
    OK(cudaStreamSynchronize(stream));
    for (char* block : blocks) OK(ordered ? cudaFreeAsync(block, stream) : cudaFree(block));
    paint(ordered_block(kBytes, stream), kBytes, 2, stream);
    EXPECT(is_painted(neighbour, kBytes, 1));
  }
}

/// As `ulimit -v` in a batch job.
void little_address_space_will_do() {
  cudaStream_t stream = new_stream();
  std::size_t pages = 0;
  EXPECT(std::ifstream("/proc/self/statm") >> pages);
  const rlim_t bytes = pages * getpagesize() + 24 * 1024 * kMiB;
  const rlimit limit{bytes, bytes};
  OK(setrlimit(RLIMIT_AS, &limit));
  for (char* block : {device_array<char>(256 * kMiB), ordered_block(256 * kMiB, stream)}) {
    paint(block, 256 * kMiB, 1, stream);
  }
  OK(cudaStreamSynchronize(stream));
}

}  // namespace

int main(int argc, char** argv) {
  Checks checks{CHECK(textures_take_every_block), CHECK(ranges_can_be_registered),
                CHECK(ordered_ranges_cover_their_blocks), CHECK(either_free_takes_any_block),
                CHECK(little_address_space_will_do)};
#if CUDA_VERSION >= 12050
  checks.insert(CHECK(blocks_outlive_a_green_stream));
  checks.insert(CHECK(blocks_outlive_a_current_green_context));
#endif
  run_checks(checks, argc, argv);
}
