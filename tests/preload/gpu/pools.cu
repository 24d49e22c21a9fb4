// What programs rely on from cudaMallocAsync and the memory pools.
//
//   pools [CHECK...]
#include <cuda.h>

#include <chrono>
#include <thread>

#include "kernels.h"

namespace {

std::uint64_t attribute(cudaMemPoolAttr name, cudaMemPool_t pool = default_pool()) {
  std::uint64_t value = 0;
  OK(cudaMemPoolGetAttribute(pool, name, &value));
  return value;
}

cudaError_t set_attribute(cudaMemPoolAttr name, std::uint64_t value) {
  return cudaMemPoolSetAttribute(default_pool(), name, &value);
}

std::uint64_t used(cudaMemPool_t pool = default_pool()) {
  return attribute(cudaMemPoolAttrUsedMemCurrent, pool);
}
std::uint64_t reserved() { return attribute(cudaMemPoolAttrReservedMemCurrent); }

void free_and_wait(char* block, cudaStream_t stream) {
  OK(cudaFreeAsync(block, stream));
  OK(cudaStreamSynchronize(stream));
}

cudaMemPool_t new_pool(cudaMemAllocationHandleType sharing = cudaMemHandleTypeNone) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.handleTypes = sharing;
  properties.location = {cudaMemLocationTypeDevice, 0};
  cudaMemPool_t pool = nullptr;
  OK(cudaMemPoolCreate(&pool, &properties));
  return pool;
}

void attributes_follow_the_blocks() {
  cudaStream_t stream = new_stream();
  device_array<char>(8 * kMiB);  // It is no part of the pool.
  EXPECT(used() == 0 && reserved() == 0);
  char* small = ordered_block(4 * kMiB, stream);
  char* large = ordered_block(64 * kMiB, stream);
  EXPECT(used() == 68 * kMiB && reserved() >= used());
  free_and_wait(large, stream);
  EXPECT(used() == 4 * kMiB && reserved() >= used());
  EXPECT(attribute(cudaMemPoolAttrUsedMemHigh) == 68 * kMiB);
  EXPECT(attribute(cudaMemPoolAttrReservedMemHigh) >= 68 * kMiB);
  free_and_wait(small, stream);
  EXPECT(used() == 0);
}

void high_marks_can_be_reset() {
  cudaStream_t stream = new_stream();
  free_and_wait(ordered_block(256 * kMiB, stream), stream);
  OK(cudaMemPoolTrimTo(default_pool(), 0));
  OBSERVE(set_attribute(cudaMemPoolAttrUsedMemHigh, 1));
  OBSERVE(set_attribute(cudaMemPoolAttrUsedMemCurrent, 0));
  OK(set_attribute(cudaMemPoolAttrUsedMemHigh, 0));
  OK(set_attribute(cudaMemPoolAttrReservedMemHigh, 0));
  EXPECT(attribute(cudaMemPoolAttrUsedMemHigh) == 0);
  EXPECT(attribute(cudaMemPoolAttrReservedMemHigh) == 0);

  ordered_block(4 * kMiB, stream);
  EXPECT(attribute(cudaMemPoolAttrUsedMemHigh) == 4 * kMiB);
  EXPECT(attribute(cudaMemPoolAttrReservedMemHigh) < 256 * kMiB);
  OK(set_attribute(cudaMemPoolAttrUsedMemHigh, 0));
  OBSERVE(attribute(cudaMemPoolAttrUsedMemHigh));
}

void trim_keeps_what_it_is_told_to() {
  cudaStream_t stream = new_stream();
  OK(set_attribute(cudaMemPoolAttrReleaseThreshold, UINT64_MAX));
  EXPECT(attribute(cudaMemPoolAttrReleaseThreshold) == UINT64_MAX);
  char* live = ordered_block(4 * kMiB, stream);
  paint(live, 4 * kMiB, 1, stream);
  std::vector<char*> blocks(8);
  for (char*& block : blocks) block = ordered_block(64 * kMiB, stream);
  for (char* block : blocks) free_and_wait(block, stream);
  const std::uint64_t before = reserved();
  EXPECT(before >= 516 * kMiB);

  OK(cudaMemPoolTrimTo(default_pool(), before));
  EXPECT(reserved() == before);
  OK(cudaMemPoolTrimTo(default_pool(), 256 * kMiB));
  EXPECT(reserved() >= 256 * kMiB && reserved() < before);
  OK(cudaMemPoolTrimTo(default_pool(), 0));
  EXPECT(reserved() < 256 * kMiB && is_painted(live, 4 * kMiB, 1));
  free_and_wait(live, stream);
  OK(cudaMemPoolTrimTo(default_pool(), 0));
  EXPECT(reserved() == 0);
}

void a_sync_releases_what_is_above_the_threshold() {
  cudaStream_t stream = new_stream();
  OK(set_attribute(cudaMemPoolAttrReleaseThreshold, 128 * kMiB));
  free_and_wait(ordered_block(512 * kMiB, stream), stream);
  EXPECT(reserved() < 512 * kMiB);
  OK(set_attribute(cudaMemPoolAttrReleaseThreshold, 0));
  OK(cudaFreeAsync(ordered_block(64 * kMiB, stream), stream));
  OK(cudaDeviceSynchronize());
  EXPECT(reserved() == 0);
}

void a_pointer_names_its_pool() {
  char* block = ordered_block(kMiB, nullptr);
  EXPECT(memory_type(block) == cudaMemoryTypeDevice);
  CUmemoryPool pool = nullptr;
  OK(cuPointerGetAttribute(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                           reinterpret_cast<CUdeviceptr>(block)));
  EXPECT(pool == default_pool());
}

void the_current_pool_serves_requests() {
  cudaStream_t stream = new_stream();
  char* earlier = ordered_block(2 * kMiB, stream);
  free_and_wait(ordered_block(4 * kMiB, stream), stream);
  cudaMemPool_t pool = new_pool();
  OK(cudaDeviceSetMemPool(0, pool));
  char* block = ordered_block(4 * kMiB, stream);
  EXPECT(used(pool) == 4 * kMiB && used() == 2 * kMiB);
  free_and_wait(earlier, stream);
  free_and_wait(block, stream);
  EXPECT(used(pool) == 0 && used() == 0);

  OK(cudaMemPoolDestroy(pool));  // The default pool is current again.
  ordered_block(4 * kMiB, stream);
  EXPECT(used() == 4 * kMiB);
}

void explicit_pools_keep_their_blocks() {
  cudaStream_t stream = new_stream();
  cudaMemPool_t pool = new_pool(cudaMemHandleTypePosixFileDescriptor);
  char* shared = nullptr;
  char* named = nullptr;
  OK(cudaMallocFromPoolAsync(&shared, 4 * kMiB, pool, stream));
  OK(cudaMallocFromPoolAsync(&named, 2 * kMiB, default_pool(), stream));
  EXPECT(used(pool) == 4 * kMiB && used() == 2 * kMiB);
  cudaMemPoolPtrExportData exported{};
  OBSERVE(cudaMemPoolExportPointer(&exported, shared));
  free_and_wait(shared, stream);
  free_and_wait(named, stream);
  EXPECT(used(pool) == 0 && used() == 0);
  OK(cudaMemPoolDestroy(pool));
}

int count_nodes(cudaGraph_t graph, cudaGraphNodeType wanted) {
  std::vector<cudaGraphNode_t> nodes(64);
  std::size_t count = nodes.size();
  OK(cudaGraphGetNodes(graph, nodes.data(), &count));
  int found = 0;
  for (std::size_t at = 0; at < count; ++at) {
    cudaGraphNodeType type{};
    OK(cudaGraphNodeGetType(nodes[at], &type));
    found += type == wanted ? 1 : 0;
  }
  return found;
}

void order_after(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event = nullptr;
  OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  OK(cudaEventRecord(event, earlier));
  OK(cudaStreamWaitEvent(later, event));
  OK(cudaEventDestroy(event));
}

void captures_get_allocation_nodes() {
  cudaStream_t origin = new_stream();
  cudaStream_t joined = new_stream();
  for (cudaStream_t stream : {origin, joined}) free_and_wait(ordered_block(kMiB, stream), stream);

  OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  char* result = ordered_block(kMiB, origin);
  order_after(joined, origin);
  char* scratch = ordered_block(kMiB, joined);
  paint(scratch, kMiB, 7, joined);
  OK(cudaMemcpyAsync(result, scratch, kMiB, cudaMemcpyDeviceToDevice, joined));
  OK(cudaFreeAsync(scratch, joined));
  order_after(origin, joined);
  cudaGraph_t graph = nullptr;
  OK(cudaStreamEndCapture(origin, &graph));
  EXPECT(count_nodes(graph, cudaGraphNodeTypeMemAlloc) == 2);
  EXPECT(count_nodes(graph, cudaGraphNodeTypeMemFree) == 1);

  cudaGraphExec_t executable = nullptr;
  OK(cudaGraphInstantiate(&executable, graph, 0));
  for (int launch = 0; launch < 2; ++launch) {
    OK(cudaGraphLaunch(executable, origin));
    char* ordinary = ordered_block(kMiB, joined);
    paint(ordinary, kMiB, 8, joined);
    EXPECT(is_painted(result, kMiB, 7) && used() == kMiB);
    free_and_wait(ordinary, joined);
    free_and_wait(result, origin);
  }
}

void a_capture_cannot_free_an_earlier_block() {
  cudaStream_t stream = new_stream();
  char* block = ordered_block(kMiB, stream);
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  OBSERVE(cudaFreeAsync(block, stream));
  cudaGraph_t graph = nullptr;
  OBSERVE(cudaStreamEndCapture(stream, &graph));
  OBSERVE(used());
}

void other_streams_allocate_during_a_capture() {
  cudaStream_t capturing = new_stream();
  cudaStream_t ordinary = new_stream();
  char* target = device_array<char>(kMiB);
  OK(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeRelaxed));
  for (const std::size_t bytes : {kMiB, 100 * kMiB}) {
    OK(cudaFreeAsync(ordered_block(bytes, ordinary), ordinary));
  }
  OK(cudaMemsetAsync(target, 1, kMiB, capturing));
  cudaGraph_t graph = nullptr;
  OK(cudaStreamEndCapture(capturing, &graph));
  EXPECT(count_nodes(graph, cudaGraphNodeTypeMemAlloc) == 0);
}

/// `give_up` frees a block while a write to it is pending on `busy`, and names a stream that is not
/// ordered after that write. What that stream then allocates must keep its contents.
template <typename GiveUp>
void expect_no_early_reuse(const GiveUp& give_up) {
  cudaStream_t busy = new_stream();
  cudaStream_t home = new_stream();
  std::vector<char*> fresh(4);
  char* block = ordered_block(kMiB, home);
  OK(cudaStreamSynchronize(home));
  {
    const Hold hold(busy);
    paint(block, kMiB, 1, busy);
    cudaStream_t stream = give_up(block, home, busy);
    for (char*& each : fresh) paint(each = ordered_block(kMiB, stream), kMiB, 2, stream);
    // Not a wait: the driver may reuse the block by making this stream follow the busy one.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  for (char* each : fresh) EXPECT(is_painted(each, kMiB, 2));
}

void a_free_on_another_stream_follows_that_stream() {
  expect_no_early_reuse([](char* block, cudaStream_t home, cudaStream_t busy) {
    OK(cudaFreeAsync(block, busy));
    return home;
  });
}

void a_free_from_another_thread_follows_its_stream() {
  expect_no_early_reuse([](char* block, cudaStream_t home, cudaStream_t busy) {
    std::thread([&] { OK(cudaFreeAsync(block, busy)); }).join();
    return home;
  });
}

void a_new_stream_inherits_nothing_with_a_handle() {
  expect_no_early_reuse([](char* block, cudaStream_t /*home*/, cudaStream_t busy) {
    char* own = ordered_block(kMiB, busy);
    paint(own, kMiB, 1, busy);
    for (char* each : {block, own}) OK(cudaFreeAsync(each, busy));
    OK(cudaStreamDestroy(busy));
    return new_stream();
  });
}

void threads_have_their_own_default_streams() {
  char* fresh = nullptr;
  {
    const Hold hold(cudaStreamPerThread);
    char* block = ordered_block(kMiB, cudaStreamPerThread);
    paint(block, kMiB, 1, cudaStreamPerThread);
    OK(cudaFreeAsync(block, cudaStreamPerThread));
    std::thread([&] {
      paint(fresh = ordered_block(kMiB, cudaStreamPerThread), kMiB, 2, cudaStreamPerThread);
    }).join();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  EXPECT(is_painted(fresh, kMiB, 2));
}

void blocks_outlive_their_streams() {
  std::vector<char*> blocks;
  for (unsigned seed = 0; seed < 50; ++seed) {
    cudaStream_t stream = new_stream();
    OK(cudaFreeAsync(ordered_block(kMiB, stream), stream));
    paint(blocks.emplace_back(ordered_block(kMiB, stream)), kMiB, seed, stream);
    OK(cudaStreamDestroy(stream));
  }
  for (unsigned seed = 0; seed < blocks.size(); ++seed) {
    EXPECT(is_painted(blocks[seed], kMiB, seed));
    OK(cudaFreeAsync(blocks[seed], nullptr));
  }
}

void a_block_outlives_a_reset() {
  char* block = ordered_block(kMiB, nullptr);
  paint(block, kMiB, 1);
  OK(cudaDeviceSynchronize());
  OK(cudaDeviceReset());
  char* fresh = ordered_block(kMiB, nullptr);
  paint(fresh, kMiB, 2);
  EXPECT(fresh != block && is_painted(block, kMiB, 1));
  OBSERVE(used());
  free_and_wait(block, nullptr);
  EXPECT(is_painted(fresh, kMiB, 2));
}

void bad_requests_fail_as_usual() {
  cudaStream_t stream = new_stream();
  char* block = ordered_block(1000, stream);
  char* other = block;
  OBSERVE(cudaMallocAsync(&other, 0, stream));
  OBSERVE(other == nullptr);
  OBSERVE(cudaMallocAsync(&other, std::size_t{1} << 50, stream));
  OBSERVE(cudaFreeAsync(nullptr, stream));
  OBSERVE(cudaFreeAsync(block + 512, stream));
  OBSERVE(cudaFreeHost(block));
  free_and_wait(block, stream);
  OBSERVE(cudaFreeAsync(block, stream));
}

}  // namespace

int main(int argc, char** argv) {
  run_checks({CHECK(attributes_follow_the_blocks), CHECK(high_marks_can_be_reset),
              CHECK(trim_keeps_what_it_is_told_to),
              CHECK(a_sync_releases_what_is_above_the_threshold), CHECK(a_pointer_names_its_pool),
              CHECK(the_current_pool_serves_requests), CHECK(explicit_pools_keep_their_blocks),
              CHECK(captures_get_allocation_nodes), CHECK(a_capture_cannot_free_an_earlier_block),
              CHECK(other_streams_allocate_during_a_capture),
              CHECK(a_free_on_another_stream_follows_that_stream),
              CHECK(a_free_from_another_thread_follows_its_stream),
              CHECK(a_new_stream_inherits_nothing_with_a_handle),
              CHECK(threads_have_their_own_default_streams), CHECK(blocks_outlive_their_streams),
              CHECK(a_block_outlives_a_reset), CHECK(bad_requests_fail_as_usual)},
             argc, argv);
}
