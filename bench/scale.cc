// Whether a call's time stays flat as blocks, holes, streams and threads multiply. It runs on the
// simulator, and each case is measured at several sizes. scale/footprint.h adds the traces' cases.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <random>
#include <stdexcept>
#include <thread>

#include "scale/footprint.h"
#include "scale/simulation.h"

namespace strata::bench {
namespace {

using detail::kKiB;
using detail::kMiB;

/// Live blocks of `least` to `most` bytes, dealt out to registered streams.
class Population {
 public:
  Population(std::int64_t streams, std::int64_t blocks, std::size_t least, std::size_t most)
      : sizes_(least, most), blocks_(static_cast<std::size_t>(blocks)) {
    while (streams-- > 0) streams_.emplace_back(machine_.create_stream(), machine_.allocator());
    for (std::size_t slot = 0; slot < blocks_.size(); ++slot) fill(slot);
    for (std::size_t warm_up = 0; warm_up < 4 * blocks_.size(); ++warm_up) replace_one();
  }

  void replace_one() {
    const std::size_t slot = random_() % blocks_.size();
    machine_.allocator().deallocate(blocks_[slot], stream_of(slot));
    fill(slot);
  }

  bool find_one() {
    const char* block = static_cast<char*>(blocks_[random_() % blocks_.size()]);
    return machine_.allocator().find(block + 1).has_value();
  }

  [[nodiscard]] double reserved_per_live() const {
    const Stats stats = machine_.stats();
    return static_cast<double>(stats.peak_reserved_bytes) /
           static_cast<double>(stats.peak_live_bytes);
  }

 private:
  const Stream& stream_of(std::size_t slot) { return streams_[slot % streams_.size()]; }
  void fill(std::size_t slot) {
    blocks_[slot] = machine_.allocator().allocate(kSimulatedGpu, sizes_(random_), stream_of(slot));
  }

  Simulation machine_;
  std::deque<Stream> streams_;
  std::minstd_rand random_;
  std::uniform_int_distribution<std::size_t> sizes_;
  std::vector<void*> blocks_;
};

void live_blocks(benchmark::State& state) {
  Population population(1, state.range(0), 256, 4 * kKiB);
  while (state.KeepRunning()) population.replace_one();
}
BENCHMARK(live_blocks)->Arg(1000)->Arg(30'000)->Arg(1'000'000);

void interior_pointers(benchmark::State& state) {
  Population population(1, state.range(0), kMiB + 1, 2 * kMiB);
  while (state.KeepRunning()) benchmark::DoNotOptimize(population.find_one());
}
BENCHMARK(interior_pointers)->Arg(100)->Arg(1000)->Arg(30'000);

void time_and_weigh(benchmark::State& state, Population& population) {
  // Read first, since the number of timed steps depends on the machine.
  state.counters["reserved_per_live"] = population.reserved_per_live();
  while (state.KeepRunning()) population.replace_one();
}

// The number of blocks is fixed, so that only the streams vary.
void streams(benchmark::State& state) {
  Population population(state.range(0), 16'000, 256, 2 * kMiB);
  time_and_weigh(state, population);
}
BENCHMARK(streams)->Arg(1)->Arg(30)->Arg(1000);

// With one block each, what a stream keeps for itself weighs the most.
void sparse_streams(benchmark::State& state) {
  Population population(state.range(0), state.range(0), 256, kMiB);
  for (int warm_up = 0; warm_up < 60 * state.range(0); ++warm_up) population.replace_one();
  time_and_weigh(state, population);
}
BENCHMARK(sparse_streams)->Arg(30)->Arg(1000);

/// A heap in which live blocks keep the free ones apart.
class HoledHeap {
 public:
  static constexpr std::size_t kHoleBytes = 4 * kMiB;
  static constexpr std::size_t kHolesPerRequest = 4;
  static constexpr std::size_t kRequestBytes = kHolesPerRequest * kHoleBytes;

  /// The stitch is made while the heap is small. A large heap may rightly grow for so small a
  /// request, and a larger request would time more pieces as well as more holes.
  explicit HoledHeap(std::size_t holes) {
    add_holes(kHolesPerRequest);
    const std::uint64_t reserved = stats().reserved_bytes;
    void* stitched = stream_.allocate(kRequestBytes);
    first_request_grew_ = stats().reserved_bytes > reserved;
    add_holes(holes - kHolesPerRequest);
    stream_.deallocate(stitched);
    reserved_when_ready_ = stats().reserved_bytes;
  }

  void request_and_free() { stream_.deallocate(stream_.allocate(kRequestBytes)); }
  [[nodiscard]] Stats stats() const { return machine_.stats(); }
  [[nodiscard]] bool has_grown_for_request() const {
    return first_request_grew_ || stats().reserved_bytes > reserved_when_ready_;
  }

 private:
  void add_holes(std::size_t count) {
    std::vector<void*> blocks(2 * count);
    for (void*& block : blocks) block = stream_.allocate(kHoleBytes);
    // What the last growth has left over could serve the request with no stitch.
    for (std::size_t extra = 0; extra < count && spare_bytes() >= kHoleBytes; ++extra) {
      (void)stream_.allocate(kHoleBytes);
    }
    std::ranges::sort(blocks);
    for (std::size_t hole = 0; hole < count; ++hole) stream_.deallocate(blocks[2 * hole]);
  }

  [[nodiscard]] std::uint64_t spare_bytes() const {
    const Stats now = stats();
    return now.reserved_bytes - now.live_bytes;
  }

  // 10,000 holes and the blocks between them take 78 GiB, and the device should not be full.
  Simulation machine_{{.sim_memory_mb = 120 * 1024}};
  Stream stream_{machine_.create_stream(), machine_.allocator()};
  bool first_request_grew_ = false;
  std::uint64_t reserved_when_ready_ = 0;
};

void stitch_reuse(benchmark::State& state) {
  HoledHeap heap(static_cast<std::size_t>(state.range(0)));
  const Stats before = heap.stats();
  while (state.KeepRunning()) heap.request_and_free();
  const Stats after = heap.stats();
  if (heap.has_grown_for_request()) {
    state.SkipWithError("the heap grew for the request, so this is not the time of a stitch");
  }
  state.counters["driver_calls"] =
      benchmark::Counter(static_cast<double>(after.driver_calls - before.driver_calls),
                         benchmark::Counter::kAvgIterations);
}
BENCHMARK(stitch_reuse)->Arg(100)->Arg(10'000);

// One iteration is the whole life of a thread and of its raw stream.
void earlier_threads(benchmark::State& state) {
  Simulation machine;
  const auto live_and_die = [&] {
    std::thread([&] {
      machine.attach_thread();
      StreamHandle stream = machine.create_stream();
      for (const std::size_t bytes : {4 * kKiB, 4 * kMiB}) {
        machine.allocator().deallocate(machine.allocator().allocate(kSimulatedGpu, bytes, stream),
                                       stream);
      }
      machine.destroy_stream(stream);
    }).join();
  };
  for (std::int64_t earlier = 0; earlier < state.range(0); ++earlier) live_and_die();
  while (state.KeepRunning()) live_and_die();
}
BENCHMARK(earlier_threads)->Arg(100)->Arg(10'000)->Iterations(500)->MeasureProcessCPUTime();

void print_help() {
  std::cout
      << "usage: strata_bench_scale [options] [TRACE...]\n"
      << GeneratorFlags::kHelp
      << "and Google Benchmark's, such as --benchmark_filter=REGEX and --benchmark_format=json.\n";
}

std::vector<NamedTrace> traces_from(const std::vector<std::string>& words) {
  GeneratorFlags flags;
  std::vector<std::string> paths;
  for (const std::string& word : words) {
    if (flags.take(word)) continue;
    if (word.starts_with("--"))
      throw std::invalid_argument("unknown option " + word + "; try --help");
    paths.push_back(word);
  }
  return with_generated_traces(flags, read_traces(paths));
}

}  // namespace
}  // namespace strata::bench

int main(int argc, char** argv) {
  using namespace strata::bench;
  benchmark::Initialize(&argc, argv, print_help);
  try {
    register_footprint_cases(traces_from({argv + 1, argv + argc}), strata::Options::from_process());
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    std::cerr << "strata_bench_scale: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
