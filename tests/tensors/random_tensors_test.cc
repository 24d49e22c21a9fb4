// Random framework programs, in which every tensor is checked by the last stream that uses it.
#include <random>

#include "tensors/tensor_fixture.h"

namespace strata::test {
namespace {

class RandomTensors : public TensorTest {
 protected:
  struct Written {
    void* pointer = nullptr;
    std::size_t bytes = 0;
    std::uint32_t seed = 0;
    TensorStream home;
  };

  void run_program(std::uint32_t thread, const std::vector<TensorStream>& streams) {
    std::mt19937 random(thread);
    const PoolName pool{0, thread + 1};
    const auto id = std::this_thread::get_id();
    bool diverts = false;
    std::vector<Written> live;
    for (std::uint32_t step = 0; step < 600; ++step) {
      const TensorStream stream = streams[random() % streams.size()];
      const unsigned action = random() % 100;
      if (action < 2) {
        heap().empty_cache(kGpu, {});
      } else if (action < 6 && !std::exchange(diverts, !diverts)) {
        heap().begin_diverting(kGpu, pool,
                               [id](StreamHandle) { return std::this_thread::get_id() == id; });
      } else if (action < 6) {
        heap().end_diverting(kGpu, pool);
        heap().release_pool(kGpu, pool);
      } else if (action < 55 && live.size() < 20) {
        const std::size_t bytes = 4 + random() % (std::size_t{256} << random() % 15) / 4 * 4;
        live.push_back({heap().allocate(bytes, stream), bytes, step << 2 | thread, stream});
        rig().write(handle_of(stream), live.back().pointer, bytes, live.back().seed);
      } else if (!live.empty()) {
        std::swap(live[random() % live.size()], live.back());
        check_and_free(live.back(), stream, streams[random() % streams.size()]);
        live.pop_back();
      }
    }
    for (const Written& tensor : live) check_and_free(tensor, tensor.home, tensor.home);
    if (!diverts) return;
    heap().end_diverting(kGpu, pool);
    heap().release_pool(kGpu, pool);
  }

  void check_and_free(const Written& tensor, TensorStream reader, TensorStream freeing) {
    rig().wait(handle_of(reader), handle_of(tensor.home));
    rig().verify(handle_of(reader), tensor.pointer, tensor.bytes, tensor.seed);
    // A reader that is current need not be recorded, if the home waits for it before its next use.
    const bool is_recorded = !is_alone_ || !reader.lasts || reader.handle != freeing.handle ||
                             heap().find(tensor.pointer).value().pool != PoolName{};
    if (is_recorded) heap().record_use(tensor.pointer, reader);
    free_on(freeing, tensor.pointer);
    if (!is_recorded) rig().wait(handle_of(tensor.home), handle_of(reader));
  }

  void run_programs(int threads) {
    const std::vector streams{own_stream(), own_stream(), external_stream(), kDefaultStream};
    heap();
    is_alone_ = threads == 1;
    run_on_threads(threads, [&](int thread) {
      rig().use_device(0);
      run_program(thread, streams);
    });
    expect_figures_add_up();
    heap().empty_cache(kGpu, {});
    EXPECT_EQ(stats().reserved_bytes + announced, 0U);
  }

 private:
  bool is_alone_ = false;
};
STRATA_ON_SIM_AND_GPU(RandomTensors, tensor_variants());

TEST_P(RandomTensors, KeepTheirData) { run_programs(1); }

TEST_P(RandomTensors, KeepTheirDataOnThreeThreads) { run_programs(3); }

TEST_P(RandomTensors, KeepTheirDataUnderTheChecks) {
  options.check = true;
  run_programs(1);
  EXPECT_EQ(allocator().check(), 0U);
}

}  // namespace
}  // namespace strata::test
