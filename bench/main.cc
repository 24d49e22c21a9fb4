// Runs the cases under Google Benchmark. scripts/bench.sh turns the journal into tables.
#include <benchmark/benchmark.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <optional>
#include <string_view>

#include "cases.h"
#include "contenders/builtin.h"
#include "harness/journal.h"
#include "harness/register_case.h"

namespace strata::bench {
namespace {

// bench/report/process.py knows these.
constexpr int kExitBadInput = 2;
constexpr int kExitNoDevice = 3;
constexpr int kExitSpoiltDevice = 4;

constexpr double kColdSecondsPerLength = 5;

struct Arguments {
  std::vector<std::string> traces;
  bool traces_only = false;
  double sample_seconds = 0.03;
  std::optional<double> cold_seconds;
  GeneratorFlags generator;
  std::string journal;
  std::string resume_after;
};

void print_help() {
  std::cout << "usage: strata_bench [options] [TRACE...]\n"
               "  --traces_only         leave out the cases that need no trace file\n"
               "  --sample_seconds=S    the length of one sample; other bounds scale with it\n"
               "  --cold_seconds=S      stop a cold replay after this long in the allocator\n"
            << GeneratorFlags::kHelp
            << "  --journal=FILE        append the results to FILE\n"
               "  --resume_after=CASE   skip the cases up to and including CASE\n"
               "and Google Benchmark's, such as --benchmark_filter=REGEX, "
               "--benchmark_list_tests\nand --benchmark_repetitions=N.\n";
}

Arguments parse(const std::vector<std::string>& words) {
  Arguments arguments;
  for (const std::string& word : words) {
    if (arguments.generator.take(word)) continue;
    const std::string value = word.substr(word.find('=') + 1);
    if (word == "--traces_only") {
      arguments.traces_only = true;
    } else if (word.starts_with("--sample_seconds=")) {
      arguments.sample_seconds = positive_flag_value(word, 60);
    } else if (word.starts_with("--cold_seconds=")) {
      arguments.cold_seconds = positive_flag_value(word, 3600);
    } else if (word.starts_with("--journal=")) {
      arguments.journal = value;
    } else if (word.starts_with("--resume_after=")) {
      arguments.resume_after = value;
    } else if (word.starts_with("--")) {
      throw std::invalid_argument("unknown option " + word + "; try --help");
    } else {
      arguments.traces.push_back(word);
    }
  }
  return arguments;
}

class Runner {
 public:
  explicit Runner(const Arguments& arguments)
      : arguments_(arguments), journal_(arguments.journal), machine_(open_machine()) {
    add_strata(roster_, machine_->simulated() ? Backend::kSim : Backend::kCuda);
    machine_->add_peers(roster_);
    roster_.facts["strata"] = STRATA_BENCH_BUILD;
    for (const auto& [name, value] : roster_.facts) {
      benchmark::AddCustomContext(name, value);
      journal_.write("fact", {name, value});
    }
    if (!arguments.traces_only) {
      rows_ = synthetic_rows(machine_->simulated());
    }
    const std::vector<NamedTrace> files = read_traces(arguments.traces);
    std::ranges::move(trace_rows(files), std::back_inserter(rows_));
    const double cold_seconds = arguments.cold_seconds.value_or(
        kColdSecondsPerLength * std::max(arguments.generator.length, 1.0));
    const std::vector<NamedTrace> cold =
        arguments.traces_only ? files : with_generated_traces(arguments.generator, files);
    std::ranges::move(cold_rows(cold, cold_seconds), std::back_inserter(rows_));
  }

  void register_cases() {
    bool skipping = !arguments_.resume_after.empty();
    for (const Row& row : rows_) {
      for (const std::string& contender : row.contenders) {
        const std::string name = row.name + "/" + contender;
        const auto found = roster_.factories.find(contender);
        if (!skipping && found != roster_.factories.end()) {
          const auto body = [this, name, &row, found](benchmark::State& state) {
            run_case(state, name, row, found->second);
          };
          register_case(name, body);
        }
        skipping = skipping && name != arguments_.resume_after;
      }
    }
  }

 private:
  void run_case(benchmark::State& state, const std::string& name, const Row& row,
                const Factory& factory) {
    journal_.write("begin", {name});
    // SIGALRM ends a case that hangs, and the process with it.
    alarm(static_cast<unsigned>(15 + 300 * arguments_.sample_seconds +
                                30e-6 * static_cast<double>(row.events) + 2 * row.bound_seconds));
    while (streams_.size() < row.streams) {
      streams_.push_back(machine_->create_stream());
    }
    const Trial trial{*machine_,
                      factory,
                      {streams_.data(), streams_.data() + row.streams},
                      arguments_.sample_seconds};
    const std::uint64_t used_before = machine_->used_bytes();
    while (state.KeepRunning()) {
      try {
        const Stopwatch watch;
        Figures figures = row.run(trial);
        figures["case_seconds"] = watch.seconds();
        record(state, figures);
      } catch (const OutOfMemory& error) {
        journal_.write("out_of_memory", {error.what()});
        state.SkipWithError("out of memory");
      } catch (const std::exception& error) {
        journal_.write("error", {error.what()});
        state.SkipWithError(error.what());
      }
    }
    end_case(used_before);
  }

  void record(benchmark::State& state, const Figures& figures) {
    state.SetIterationTime(figures.at("ns") * 1e-9);
    for (const auto& [name, value] : figures) {
      state.counters[name] = value;
      journal_.write("figure", {name, std::to_string(value)});
    }
  }

  /// Exits if the case has left the device unfit for the next, which then gets a new process.
  void end_case(std::uint64_t used_before) {
    constexpr std::uint64_t kDriverOwnBytes = 256 * kMiB;
    std::uint64_t left = 0;
    try {
      machine_->synchronize();
      left = std::max(machine_->used_bytes(), used_before) - used_before;
    } catch (const std::exception& error) {
      journal_.write("error", {error.what()});
      journal_.write("end");
      leave(error.what());
    }
    alarm(0);
    if (left > kDriverOwnBytes) {
      journal_.write("figure", {"left_bytes", std::to_string(left)});
      journal_.write("end");
      leave("the last case did not give its memory back");
    }
    journal_.write("end");
  }

  [[noreturn]] static void leave(std::string_view reason) {
    std::cout.flush();
    std::cerr << "strata_bench: stopping: " << reason << '\n';
    std::_Exit(kExitSpoiltDevice);
  }

  Arguments arguments_;
  Journal journal_;
  std::unique_ptr<Machine> machine_;
  Roster roster_;
  std::vector<Row> rows_;
  std::vector<StreamHandle> streams_;
};

}  // namespace
}  // namespace strata::bench

int main(int argc, char** argv) {
  using namespace strata::bench;
  benchmark::Initialize(&argc, argv, print_help);
  try {
    Runner runner(parse({argv + 1, argv + argc}));
    runner.register_cases();
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return EXIT_SUCCESS;
  } catch (const NoDevice& error) {
    std::cerr << "strata_bench: no GPU: " << error.what() << '\n';
    return kExitNoDevice;
  } catch (const std::exception& error) {
    std::cerr << "strata_bench: " << error.what() << '\n';
    return kExitBadInput;
  }
}
