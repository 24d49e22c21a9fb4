// The C API keeps the contracts of its CUDA namesakes.
#include <cstdlib>

#include "support/process_fixture.h"

extern "C" std::size_t allocate_from_c(std::size_t bytes);

namespace strata::test {
namespace {

using CApi = ProcessTest;

std::uint64_t stat(int place, const char* name) {
  std::uint64_t value = 0;
  EXPECT_CUDA_OK(strata_get_stat(place, name, &value));
  return value;
}

TEST_F(CApi, WorksFromC) { EXPECT_EQ(allocate_from_c(123), 123U); }

TEST_F(CApi, EveryBlockIsAlignedForTextures) {
  StreamHandle stream = rig().create_stream();
  std::vector<void*> blocks;
  for (const std::size_t bytes : {1, 1, 200, 700, 700, (1 << 20) + 1, (1 << 20) + 1}) {
    EXPECT_CUDA_OK(strata_malloc(&blocks.emplace_back(), bytes));
    EXPECT_CUDA_OK(strata_malloc_async(&blocks.emplace_back(), bytes, stream));
    EXPECT_CUDA_OK(strata_malloc_host(&blocks.emplace_back(), bytes));
    EXPECT_CUDA_OK(strata_malloc_cpu(&blocks.emplace_back(), bytes));
  }
  for (void* block : blocks) {
    EXPECT_EQ(address_of(block) % 512, 0U);
    EXPECT_CUDA_OK(strata_free_async(block, stream));
  }
}

TEST_F(CApi, TypedPointersReachEveryPlace) {
  StreamHandle stream = rig().create_stream();
  float* device = nullptr;
  int* ordered = nullptr;
  char* whole = nullptr;
  double* pinned = nullptr;
  short* cpu = nullptr;
  EXPECT_CUDA_OK(strata_malloc(&device, 1000));
  EXPECT_CUDA_OK(strata_malloc_async(&ordered, 1000, stream));
  EXPECT_CUDA_OK(strata_malloc_unpooled(&whole, 1000));
  EXPECT_CUDA_OK(strata_malloc_host(&pinned, 1000));
  EXPECT_CUDA_OK(strata_malloc_cpu(&cpu, 1000));
  const std::vector<std::pair<void*, int>> blocks = {{device, 0},
                                                     {ordered, 0},
                                                     {whole, 0},
                                                     {pinned, STRATA_PLACE_PINNED},
                                                     {cpu, STRATA_PLACE_CPU}};
  for (const auto& [block, expected] : blocks) {
    void* base = nullptr;
    std::size_t bytes = 0;
    int place = 99;
    EXPECT_CUDA_OK(strata_find(advance(block, 999), &base, &bytes, &place));
    EXPECT_CUDA_OK(strata_find(block, nullptr, nullptr, nullptr));
    EXPECT_EQ(base, block);
    EXPECT_EQ(bytes, 1000U);
    EXPECT_EQ(place, expected);
  }
  EXPECT_EQ(stat(0, "live_bytes"), 3000U);

  // As in CUDA, either free takes either kind of device memory.
  EXPECT_CUDA_OK(strata_free_async(device, stream));
  EXPECT_CUDA_OK(strata_free(ordered));
  EXPECT_CUDA_OK(strata_free(whole));
  EXPECT_CUDA_OK(strata_free_async(pinned, stream));
  EXPECT_CUDA_OK(strata_free_cpu(cpu));
  EXPECT_EQ(strata_find(cpu, nullptr, nullptr, nullptr), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(strata_trim());
  EXPECT_CUDA_OK(strata_reset_peaks(STRATA_PLACE_PINNED));
  EXPECT_EQ(stat(STRATA_PLACE_PINNED, "peak_reserved_bytes"), 0U);
}

TEST_F(CApi, ZeroBytesGiveNullAndNullIsFreed) {
  using Allocate = cudaError_t (*)(void**, std::size_t);
  const Allocate ordered = [](void** block, std::size_t bytes) {
    return strata_malloc_async(block, bytes, nullptr);
  };
  for (const Allocate allocate : std::initializer_list<Allocate>{
           strata_malloc, strata_malloc_unpooled, strata_malloc_host, strata_malloc_cpu, ordered}) {
    void* block = &block;
    EXPECT_CUDA_OK(allocate(&block, 0));
    EXPECT_EQ(block, nullptr);
    EXPECT_EQ(allocate(nullptr, 1), cudaErrorInvalidValue);
    block = &block;
    EXPECT_EQ(allocate(&block, SIZE_MAX - 100), cudaErrorMemoryAllocation);
    EXPECT_EQ(block, nullptr);
  }
  EXPECT_CUDA_OK(strata_free(nullptr));
  EXPECT_CUDA_OK(strata_free_async(nullptr, nullptr));
  EXPECT_CUDA_OK(strata_free_host(nullptr));
  EXPECT_CUDA_OK(strata_free_cpu(nullptr));
}

TEST_F(CApi, PitchedRowsAreAlignedAndCannotOverflow) {
  void* block = nullptr;
  std::size_t pitch = 0;
  std::size_t bytes = 0;
  EXPECT_CUDA_OK(strata_malloc_pitch(&block, &pitch, 1000, 7));
  EXPECT_EQ(pitch, 1024U);
  EXPECT_CUDA_OK(strata_find(block, nullptr, &bytes, nullptr));
  EXPECT_EQ(bytes, 7 * pitch);
  EXPECT_EQ(address_of(block) % 512, 0U);  // Textures need it of each row.
  EXPECT_CUDA_OK(strata_free(block));

  EXPECT_NE(strata_malloc_pitch(&block, &pitch, std::size_t{1} << 32, std::size_t{1} << 32),
            cudaSuccess);
  EXPECT_NE(strata_malloc_pitch(&block, &pitch, SIZE_MAX - 3, 1), cudaSuccess);
  EXPECT_EQ(strata_malloc_pitch(&block, nullptr, 1, 1), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(strata_malloc_pitch(&block, &pitch, 100, 0));
  EXPECT_EQ(block, nullptr);
}

TEST_F(CApi, AFreeOfTheWrongKindIsRefused) {
  void* device = nullptr;
  void* pinned = nullptr;
  EXPECT_CUDA_OK(strata_malloc(&device, kKiB));
  EXPECT_CUDA_OK(strata_host_alloc(&pinned, kKiB, 4));
  EXPECT_EQ(strata_free(pinned), cudaErrorInvalidValue);
  EXPECT_EQ(strata_free_host(device), cudaErrorInvalidValue);
  EXPECT_EQ(strata_free_cpu(device), cudaErrorInvalidValue);
  EXPECT_CUDA_OK(strata_free(device));
  EXPECT_CUDA_OK(strata_free_host(pinned));
  EXPECT_EQ(strata_free(device), cudaErrorInvalidValue);
}

TEST_F(CApi, EachThreadHasItsOwnMessage) {
  std::uint64_t value = 0;
  EXPECT_EQ(strata_get_stat(0, "lve_bytes", &value), cudaErrorInvalidValue);
  run_on_new_thread([] {
    EXPECT_STREQ(strata_last_error(), "");
    EXPECT_EQ(strata_set_option("alloc_fill_value", "300"), cudaErrorInvalidValue);
    EXPECT_MENTIONS(strata_last_error(), "alloc_fill_value");
  });
  EXPECT_CUDA_OK(strata_free(nullptr));
  EXPECT_MENTIONS(strata_last_error(), "lve_bytes");
}

TEST_F(CApi, NullArgumentsAreErrors) {
  std::uint64_t value = 0;
  EXPECT_EQ(strata_get_stat(0, nullptr, &value), cudaErrorInvalidValue);
  EXPECT_EQ(strata_get_stat(0, "frees", nullptr), cudaErrorInvalidValue);
  EXPECT_NE(strata_get_stat(-3, "frees", &value), cudaSuccess);
  EXPECT_EQ(strata_set_option(nullptr, "1"), cudaErrorInvalidValue);
  EXPECT_EQ(strata_set_option("sync_after_alloc", nullptr), cudaErrorInvalidValue);
  EXPECT_EQ(strata_add_hook(nullptr, nullptr, nullptr), cudaErrorInvalidValue);
  EXPECT_EQ(strata_enable_peer_access(0, 1000), cudaErrorInvalidDevice);
}

TEST_F(CApi, AThreadWithNoContextGetsDeviceZero) {
  run_on_new_thread([] {
    void* plain = nullptr;
    void* ordered = nullptr;
    void* pinned = nullptr;
    EXPECT_CUDA_OK(strata_malloc_async(&ordered, kKiB, nullptr));
    EXPECT_CUDA_OK(strata_malloc(&plain, kKiB));
    EXPECT_CUDA_OK(strata_malloc_host(&pinned, kKiB));
    EXPECT_EQ(stat(0, "live_bytes"), 2 * kKiB);
    EXPECT_CUDA_OK(strata_free_async(ordered, nullptr));
    EXPECT_CUDA_OK(strata_free(plain));
    EXPECT_CUDA_OK(strata_free_host(pinned));
  });
}

TEST_F(CApi, MallocFollowsTheCurrentDeviceAndMallocAsyncTheStream) {
  int count = 0;
  rig().driver()->device_count(&count);
  if (count < 2) GTEST_SKIP() << "this needs two devices";
  StreamHandle stream = rig().create_stream();
  rig().use_device(1);
  void* plain = nullptr;
  void* ordered = nullptr;
  EXPECT_CUDA_OK(strata_malloc(&plain, 100));
  EXPECT_CUDA_OK(strata_malloc_async(&ordered, 200, stream));
  EXPECT_EQ(stat(1, "live_bytes"), 100U);
  EXPECT_EQ(stat(0, "live_bytes"), 200U);
  EXPECT_CUDA_OK(strata_free(plain));
  EXPECT_CUDA_OK(strata_free(ordered));
}

TEST_F(CApi, MallocWorksInARelaxedCapture) {
  StreamHandle stream = rig().create_stream();
  void* block = nullptr;
  rig().begin_capture(stream, CaptureMode::kRelaxed);
  EXPECT_CUDA_OK(strata_malloc(&block, 100 * kMiB));
  EXPECT_NE(rig().end_capture(stream), 0U);
  EXPECT_CUDA_OK(strata_free(block));
}

TEST_F(CApi, TheFillCanBeSwitchedOnWhileRunning) {
  void* block = nullptr;
  EXPECT_CUDA_OK(strata_malloc(&block, kKiB));
  EXPECT_CUDA_OK(strata_free(block));
  EXPECT_CUDA_OK(strata_set_option("alloc_fill_value", " 0xFF "));
  EXPECT_CUDA_OK(strata_malloc(&block, kKiB));
  EXPECT_CUDA_OK(strata_set_option("alloc_fill_value", "-1"));
  EXPECT_TRUE(rig().is_filled(block, kKiB, 255));
  EXPECT_CUDA_OK(strata_free(block));
}

TEST_F(CApi, AnyOptionCanBeSetBeforeTheFirstUse) {
  const auto run_under_a_limit = [] {
    static void* spare = nullptr;
    void* block = nullptr;
    const auto free_the_spare = [](int place, std::size_t bytes, void* /*user_data*/) {
      return static_cast<int>(place == 0 && bytes == 6 * kMiB && strata_free(spare) == cudaSuccess);
    };
    return strata_set_option("gpu_memory_limit_mb", "8") == cudaSuccess &&
           strata_malloc(&spare, 6 * kMiB) == cudaSuccess &&
           strata_malloc(&block, 6 * kMiB) == cudaErrorMemoryAllocation &&
           strata_set_option("gpu_memory_limit_mb", "16") == cudaErrorInvalidValue &&
           strata_set_out_of_memory_callback(free_the_spare, nullptr) == cudaSuccess &&
           strata_malloc(&block, 6 * kMiB) == cudaSuccess;
  };
  EXPECT_EXIT(std::_Exit(run_under_a_limit() ? 0 : 1), testing::ExitedWithCode(0), "");
}

#ifdef STRATA_TEST_HAS_TOOLKIT
TEST_F(CApi, TheRuntimesLastErrorIsLeftAlone) {
  if (on_sim()) GTEST_SKIP() << "the simulator has no CUDA runtime";
  // The second request fits only after the driver has refused it and the cache has been released.
  const std::size_t most = rig().free_bytes() / 5 * 3;
  void* block = nullptr;
  EXPECT_CUDA_OK(strata_malloc_async(&block, most, nullptr));
  EXPECT_CUDA_OK(strata_free_async(block, nullptr));
  EXPECT_CUDA_OK(strata_malloc(&block, most));
  EXPECT_CUDA_OK(strata_free(block));
  EXPECT_CUDA_OK(strata_trim());
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);

  const cudaError_t pending = cudaSetDevice(1000);
  ASSERT_NE(pending, cudaSuccess);
  EXPECT_CUDA_OK(strata_malloc(&block, kKiB));
  EXPECT_CUDA_OK(strata_free(block));
  EXPECT_EQ(cudaGetLastError(), pending);
}
#endif

}  // namespace
}  // namespace strata::test
