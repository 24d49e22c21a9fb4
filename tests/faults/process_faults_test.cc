// Exit and fork.
#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/host_memory.h"
#include "support/process.h"
#include "support/process_fixture.h"

namespace strata::test {
namespace {

using ProcessFaults = ProcessTest;

/// One block of each kind. Its destructor frees them, and then uses the allocator again.
class Holdings {
 public:
  Holdings() = default;
  Holdings(const Holdings&) = delete;
  Holdings& operator=(const Holdings&) = delete;
  ~Holdings() {
    if (buffers_[0].data() == nullptr) return;
    void* late = nullptr;
    if (strata_malloc_async(&late, kKiB, nullptr) == cudaSuccess) strata_free_async(late, nullptr);
    if (strata_malloc_cpu(&late, kKiB) != cudaSuccess || strata_free_cpu(late) != cudaSuccess) {
      std::_Exit(3);
    }
  }

  void fill() {
    buffers_ = {Buffer(kGpu, kKiB), Buffer(kGpu, kKiB, legacy_stream()),
                Buffer(kGpu, 4 * kMiB, per_thread_stream()), Buffer(Place::pinned(), kKiB),
                Buffer(Place::cpu(), kKiB)};
  }

 private:
  std::array<Buffer, 5> buffers_;
};

// It is made before CUDA and Strata start, so it is destroyed after anything of theirs.
Holdings global_holdings;

TEST_F(ProcessFaults, FreesDuringShutdownAreSilent) {
  const auto fill_and_exit = [] {
    static Holdings* freed_at_exit = nullptr;
    const auto fill_thread_local = [] {
      thread_local Holdings holdings;
      holdings.fill();
    };
    if (std::atexit([] { delete freed_at_exit; }) != 0) std::_Exit(2);
    run_on_new_thread(fill_thread_local);
    fill_thread_local();
    global_holdings.fill();
    freed_at_exit = new Holdings;
    freed_at_exit->fill();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): the other thread has ended
  };
  EXPECT_EXIT(fill_and_exit(), testing::ExitedWithCode(0), "^$");
}

/// Returns 0, or the number of the step that went wrong.
int live_as_a_child(void* device, void* pinned, void* cpu, StreamHandle stream) {
  void* block = nullptr;
  if (strata_free(device) != cudaSuccess) return 1;
  if (strata_free_host(pinned) != cudaSuccess) return 2;
  if (strata_free_cpu(cpu) != cudaSuccess) return 3;
  if (strata_malloc(&block, kKiB) != cudaErrorInitializationError) return 4;
  if (strata_malloc_async(&block, kKiB, stream) != cudaErrorInitializationError) return 5;
  if (strata_malloc_host(&block, kKiB) != cudaErrorInitializationError) return 6;
  for (const std::size_t bytes : kSmallAndLarge) {
    if (strata_malloc_cpu(&block, bytes) != cudaSuccess) return 7;
    if (strata_free_cpu(block) != cudaSuccess) return 8;
  }
  return strata_trim() == cudaSuccess ? 0 : 9;
}

TEST_F(ProcessFaults, AForkHarmsNeitherSide) {
  StreamHandle stream = rig().create_stream();
  void* device = nullptr;
  void* pinned = nullptr;
  void* cpu = nullptr;
  EXPECT_CUDA_OK(strata_malloc(&device, kKiB));
  EXPECT_CUDA_OK(strata_malloc_host(&pinned, kKiB));
  EXPECT_CUDA_OK(strata_malloc_cpu(&cpu, kKiB));
  rig().write(stream, device, kKiB, 1);
  rig().sync(stream);

  std::atomic<int> rounds = 0;
  std::jthread churn([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++rounds) {
      for (const std::size_t bytes : kSmallAndLarge) {
        const Buffer on_device(kGpu, bytes, stream);
        const Buffer on_host(Place::cpu(), bytes);
      }
    }
  });
  EXPECT_TRUE(eventually([&] { return rounds > 100; }));
  if (!can_fork_while_others_allocate()) churn = {};
  for (int round = 0; round < 10 && !HasFailure(); ++round) {
    // exit() would run libcuda's own handlers, which can crash in a child. Strata's are tested over
    // the stand-in driver, in ForkedChild.
    EXPECT_EQ(detail::failure_in_fork([&] { return live_as_a_child(device, pinned, cpu, stream); }),
              "");
  }
  churn = {};

  EXPECT_TRUE(rig().has_pattern(device, kKiB, 1));
  EXPECT_CUDA_OK(strata_free(device));
  EXPECT_CUDA_OK(strata_free_host(pinned));
  EXPECT_CUDA_OK(strata_free_cpu(cpu));
}

}  // namespace
}  // namespace strata::test
