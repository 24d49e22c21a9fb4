// What programs rely on from cudaMallocManaged. No check takes more than 100 MiB.
//
//   managed [CHECK...]
#include "kernels.h"

#if CUDART_VERSION < 13000
#define cudaMemAdvise cudaMemAdvise_v2
#define cudaMemPrefetchAsync cudaMemPrefetchAsync_v2
#endif

namespace {

constexpr cudaMemLocation kDevice{cudaMemLocationTypeDevice, 0};

char* managed_block(std::size_t bytes, unsigned flags = cudaMemAttachGlobal) {
  char* block = nullptr;
  OK(cudaMallocManaged(&block, bytes, flags));
  return block;
}

int range_attribute(cudaMemRangeAttribute name, const char* block, std::size_t bytes) {
  int value = 0;
  OK(cudaMemRangeGetAttribute(&value, sizeof value, name, block, bytes));
  return value;
}

void advise_and_prefetch(char* block, std::size_t bytes) {
  OK(cudaMemAdvise(block, bytes, cudaMemAdviseSetReadMostly, kDevice));
  OK(cudaMemAdvise(block, bytes, cudaMemAdviseSetPreferredLocation, kDevice));
  OK(cudaMemAdvise(block, bytes, cudaMemAdviseSetAccessedBy, kDevice));
  OK(cudaMemPrefetchAsync(block, bytes, kDevice, 0, nullptr));
  OK(cudaDeviceSynchronize());
  EXPECT(range_attribute(cudaMemRangeAttributeReadMostly, block, bytes) == 1);
  EXPECT(range_attribute(cudaMemRangeAttributeLastPrefetchLocation, block, bytes) == 0);
}

/// Byte by byte, since a range whose pages disagree looks like one with no advice.
void expect_no_history(const char* block, std::size_t bytes) {
  for (const char* at : {block, block + bytes / 2, block + bytes - 1}) {
    EXPECT(range_attribute(cudaMemRangeAttributeReadMostly, at, 1) == 0);
    EXPECT(range_attribute(cudaMemRangeAttributePreferredLocation, at, 1) == cudaInvalidDeviceId);
    EXPECT(range_attribute(cudaMemRangeAttributeAccessedBy, at, 1) == cudaInvalidDeviceId);
    EXPECT(range_attribute(cudaMemRangeAttributeLastPrefetchLocation, at, 1) ==
           cudaInvalidDeviceId);
  }
}

void expect_reuse_without_history(std::size_t bytes) {
  for (const std::size_t skipped : {std::size_t{0}, bytes / 2, std::size_t{0}}) {
    char* block = managed_block(bytes);
    expect_no_history(block, bytes);
    advise_and_prefetch(block + skipped, bytes - skipped);
    OK(cudaFree(block));
  }
}

void a_large_block_has_no_earlier_advice() {
  for (const std::size_t bytes : {4 * kMiB, 33 * kMiB}) expect_reuse_without_history(bytes);
}

void a_small_block_has_no_earlier_advice() {
  for (const std::size_t bytes : {1000, 100'000}) expect_reuse_without_history(bytes);
}

void advice_stays_with_its_block() {
  char* blocks[3];
  for (char*& block : blocks) block = managed_block(4 * kMiB);
  advise_and_prefetch(blocks[1], 4 * kMiB);
  for (char* neighbour : {blocks[0], blocks[2]}) {
    expect_no_history(neighbour, 4 * kMiB);
    OK(cudaFree(neighbour));
  }
  EXPECT(range_attribute(cudaMemRangeAttributeReadMostly, blocks[1], 4 * kMiB) == 1);
}

void any_block_can_be_attached_and_then_reused() {
  for (const std::size_t bytes : {std::size_t{1000}, 4 * kMiB}) {
    managed_block(bytes);  // The next is then not the first of whatever it is cut from.
    for (const std::size_t length : {std::size_t{0}, bytes}) {
      cudaStream_t stream = new_stream();
      char* block = managed_block(bytes, length == 0 ? cudaMemAttachGlobal : cudaMemAttachHost);
      OK(cudaStreamAttachMemAsync(stream, block, length, cudaMemAttachSingle));
      paint(block, bytes, 1, stream);
      OK(cudaStreamSynchronize(stream));
      EXPECT(is_pattern(block, bytes, 1));
      OK(cudaFree(block));
      OK(cudaStreamDestroy(stream));

      block = managed_block(bytes);
      paint(block, bytes, 2, new_stream());
      EXPECT(is_painted(block, bytes, 2));
      OK(cudaFree(block));
    }
  }
}

void both_sides_reach_a_block() {
  for (const std::size_t bytes : {std::size_t{4}, std::size_t{1000}, 4 * kMiB, 4 * kMiB}) {
    char* block = managed_block(bytes);
    EXPECT(memory_type(block + bytes - 1) == cudaMemoryTypeManaged);
    EXPECT(reinterpret_cast<std::uintptr_t>(block) % 512 == 0);
    block[bytes - 1] = 9;
    EXPECT(to_host(block, bytes).back() == 9);
    paint(block, bytes, 3);
    OK(cudaDeviceSynchronize());
    EXPECT(is_pattern(block, bytes, 3));
    OK(cudaFree(block));
  }
}

void a_free_waits_for_the_device() {
  cudaStream_t stream = new_stream();
  char* block = managed_block(64 * kMiB);
  for (unsigned seed = 0; seed < 100; ++seed) paint(block, 64 * kMiB, seed, stream);
  OK(cudaFree(block));
  OK(cudaStreamQuery(stream));
}

void a_reset_starts_afresh() {
  for (unsigned seed = 0; seed < 2; ++seed) {
    char* block = managed_block(kMiB);
    paint(block, kMiB, seed);
    EXPECT(is_painted(block, kMiB, seed));
    OK(cudaDeviceReset());
  }
}

void bad_requests_fail_as_usual() {
  char* block = managed_block(1000);
  char* other = nullptr;
  OBSERVE(cudaMallocManaged(&other, 0));
  OBSERVE(cudaMallocManaged(&other, 1000, 0));
  OBSERVE(cudaMallocManaged(&other, 1000, cudaMemAttachSingle));
  OBSERVE(cudaFree(block + 512));
  OBSERVE(cudaFreeHost(block));
  OK(cudaFree(block));
  OBSERVE(cudaFree(block));
  OBSERVE(cudaFreeAsync(managed_block(1000), nullptr));
}

}  // namespace

int main(int argc, char** argv) {
  run_checks(
      {CHECK(a_large_block_has_no_earlier_advice), CHECK(a_small_block_has_no_earlier_advice),
       CHECK(advice_stays_with_its_block), CHECK(any_block_can_be_attached_and_then_reused),
       CHECK(both_sides_reach_a_block), CHECK(a_free_waits_for_the_device),
       CHECK(a_reset_starts_afresh), CHECK(bad_requests_fail_as_usual)},
      argc, argv);
}
