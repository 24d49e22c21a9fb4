// `strata replay` runs each place of a trace through a new allocator, and prints what it took.
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "base/log.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/json.h"
#include "cli/overwrites.h"
#include "cli/replay/replayer.h"
#include "cli/snapshot.h"
#include "cli/table.h"
#include "flags/process_options.h"
#include "platform/backend.h"
#include "trace/awake_bytes.h"
#include "trace/places.h"

namespace strata::detail {
namespace {

constexpr auto kReplayFlags = std::to_array<FlagSpec>({
    {"device", "cuda|sim", "Replay on GPU 0, which is the default, or on the simulated device."},
    {"json", "", "Print the result as one JSON object."},
    {"find_min_memory", "", "Find the smallest gpu_memory_limit_mb under which the trace fits."},
    {"raw_handles", "", "Pass raw stream handles, as the C API does, instead of registering them."},
    {"verbose", "", "Log each fill on standard error."},
});

std::string decimal(double value, int places) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.*f", places, value);
  return text.data();
}

/// Whether sleeps lowered what the device had to hold.
bool gains_from_sleep(const PlaceReplay& replay) {
  return replay.peak_awake_bytes < replay.peak_live_bytes;
}

void print_tags(const TagPeaks& tags) {
  if (tags.empty()) return;
  Rows rows;
  for (const auto& [name, peak] : tags) {
    rows.emplace_back(escape_controls(name), format_bytes(peak.resident_bytes) + " resident, " +
                                                 format_bytes(peak.sleeping_bytes) + " sleeping");
  }
  std::printf("The peaks of each tag:\n%s", format_rows(rows).c_str());
}

void print_text(const PlaceReplay& replay, bool simulated, bool names_place) {
  const ReplayResult& result = replay.result;
  std::string reserved = format_bytes(result.total.peak_reserved_bytes);
  const std::uint64_t spilled = result.total.peak_spilled_bytes;
  // Spilled bytes are live and not reserved, so with them the ratio would not measure waste.
  if (replay.peak_awake_bytes != 0 && spilled == 0) {
    const double ratio = static_cast<double>(result.total.peak_reserved_bytes) /
                         static_cast<double>(replay.peak_awake_bytes);
    reserved += " (" + decimal(ratio, 3) + (gains_from_sleep(replay) ? " x awake)" : " x live)");
  }
  Rows rows{
      {"events", std::to_string(replay.events)},
      {"streams", std::to_string(replay.streams)},
      {"peak live", format_bytes(replay.peak_live_bytes)},
  };
  if (gains_from_sleep(replay))
    rows.emplace_back("peak awake", format_bytes(replay.peak_awake_bytes));
  rows.emplace_back("peak reserved", reserved);
  if (spilled != 0) rows.emplace_back("peak spilled", format_bytes(spilled));
  const Rows costs{
      {"peak seen by the driver", format_bytes(result.peak_device_bytes)},
      {"time per pair, warm", decimal(result.ns_per_pair, 1) + " ns" +
                                  (simulated ? " (with the simulator's costs, not a GPU's)" : "")},
      {"driver calls, cold", std::to_string(result.cold.driver_calls)},
      {"driver calls, warm", std::to_string(replay.warm(&Stats::driver_calls))},
      {"fences, warm", std::to_string(replay.warm(&Stats::fences))},
  };
  rows.insert(rows.end(), costs.begin(), costs.end());
  std::printf("Replayed %son %s:\n%s", names_place ? (replay.place + " ").c_str() : "",
              simulated ? "the simulated device" : "GPU 0", format_rows(rows).c_str());
  print_tags(result.tags);
  if (replay.searched) {
    std::printf("The smallest limit that fits: --gpu_memory_limit_mb=%s\n",
                std::to_string(result.limit_mb).c_str());
  }
}

void print_comparison(const Snapshot& snapshot, const std::vector<PlaceReplay>& replays) {
  constexpr std::size_t kLineWidth = 100;
  for (const PlaceReplay& replay : replays) {
    const Rows rows =
        snapshot.places.at(replay.place).beside(replay.result.peak_reserved_if_it_fits());
    std::printf("The snapshot and the replay of %s:\n%s", replay.place.c_str(),
                format_rows(rows).c_str());
  }
  for (const std::string& note : snapshot.notes) std::puts(wrap(note, kLineWidth - 2, 2).c_str());
}

void warn_of_skipped_rows(const SkippedRows& skipped) {
  if (skipped.unknown_frees != 0) {
    log(LogLevel::kWarning, "skipped " + std::to_string(skipped.unknown_frees) +
                                " free(s) with no allocation in the log, the first on line " +
                                std::to_string(skipped.first_unknown_free_line) +
                                "; the peaks leave those blocks out");
  }
  if (skipped.foreign_lines != 0) {
    log(LogLevel::kWarning, "skipped " + std::to_string(skipped.foreign_lines) +
                                " line(s) that are not rows of the log, the first on line " +
                                std::to_string(skipped.first_foreign_line));
  }
  if (skipped.cut_off_line != 0) {
    log(LogLevel::kWarning, "skipped line " + std::to_string(skipped.cut_off_line) +
                                ", in the middle of which the file ends");
  }
  if (skipped.failed_allocations != 0) {
    log(LogLevel::kWarning, "skipped " + std::to_string(skipped.failed_allocations) +
                                " allocation(s) that failed in the recorded program");
  }
}

/// A variable that names a file with content is left from the recording. That file may be what is
/// piped in, or the first of the run's several traces, so it is spared even if it is not the
/// operand.
void ignore_leftover_trace_variable() {
  const FileInUse recording = trace_file_option();
  struct stat status {};
  if (process_option(option_named("trace_file")).source == OptionSource::kCommandLine ||
      stat(recording.path.c_str(), &status) != 0 || status.st_size == 0) {
    return;
  }
  log(LogLevel::kWarning, "ignored " + recording.role + ", so as not to overwrite " +
                              quote(recording.path) + "; --trace_file records a replay");
  set_process_option("trace_file", "", OptionSource::kCommandLine);
}

Options options_for(const Arguments& arguments) {
  arguments.apply_allocator_flags();
  ignore_leftover_trace_variable();
  if (const auto device = arguments.value("device")) {
    try {
      set_process_option("backend", *device, OptionSource::kCommandLine);
    } catch (const Error&) {
      fail(Status::kInvalidValue, "--device must be cuda or sim, not " + quote(*device));
    }
  }
  return Options::from_process();
}

std::shared_ptr<Driver> open_device(const Options& options) {
  try {
    return open_backend_for_replay(options);
  } catch (const Error& error) {
    if (options.backend == Backend::kSim) throw;
    throw Error(error.code(),
                std::string(error.what()) + "\nTo replay without a GPU, add --device=sim.");
  }
}

void log_to_stderr(LogLevel level, const char* message) {
  std::fprintf(stderr, "strata: %s%s\n", level == LogLevel::kWarning ? "warning: " : "", message);
}

PlaceReplay replay_one_place(const Trace& trace, const std::shared_ptr<Driver>& driver,
                             const Options& options, const Arguments& arguments) {
  const Replayer replayer(trace, driver, arguments.is_on("raw_handles"));
  const std::string& place = trace.places.front();
  const bool search =
      arguments.is_on("find_min_memory") && replay_place(place).kind == Place::Kind::kGpu;
  return {place,
          trace.events.size(),
          trace.streams.size(),
          trace.peak_live_bytes,
          peak_awake_bytes(trace),
          search,
          search ? replayer.find_min_memory(options) : replayer.replay(options)};
}

int run_replay(const Arguments& arguments) {
  if (arguments.is_on("verbose")) set_log_sink(log_to_stderr, LogLevel::kVerbose);
  Options options = options_for(arguments);
  refuse_overwrite(trace_file_option(), trace_operand(arguments));
  refuse_overwrite(standard_output(), trace_operand(arguments));
  const Recording recording = read_recording(arguments.operands().front(), read_trace);
  const auto& [trace, snapshot] = recording;
  if (snapshot && process_option(option_named("sim_memory_mb")).source == OptionSource::kDefault) {
    options.sim_memory_mb = snapshot->ample_memory_mb();
  }
  warn_of_skipped_rows(trace.skipped);
  if (trace.events.empty()) log(LogLevel::kWarning, "the trace has no allocation to replay");

  // One place after another, so that each GPU has the device to itself.
  const std::shared_ptr<Driver> driver = open_device(options);
  std::vector<PlaceReplay> replays;
  bool fits = true;
  for (std::size_t place = 0; place < trace.places.size(); ++place) {
    replays.push_back(trace.places.size() == 1
                          ? replay_one_place(trace, driver, options, arguments)
                          : replay_one_place(only_place(trace, place), driver, options, arguments));
    fits = fits && !replays.back().result.failure;
  }

  if (arguments.is_on("json")) {
    std::puts(replay_as_json(recording, options.get("backend"), replays).c_str());
  }
  for (const PlaceReplay& replay : replays) {
    if (replay.result.failure) {
      std::fprintf(stderr, "strata: the trace does not fit. Its %s blocks%s peak at %s, and %s\n",
                   gains_from_sleep(replay) ? "awake" : "live",
                   replays.size() > 1 ? (" in " + replay.place).c_str() : "",
                   format_bytes(replay.peak_awake_bytes).c_str(), replay.result.failure->c_str());
    } else if (!arguments.is_on("json")) {
      print_text(replay, options.backend == Backend::kSim, trace.version != 0);
    }
  }
  if (snapshot && !arguments.is_on("json")) print_comparison(*snapshot, replays);
  return fits ? kExitSuccess : kExitFinding;
}

}  // namespace

const Command kReplayCommand{
    .name = "replay",
    .summary =
        "Replay a --trace_file, an RMM log or a PyTorch snapshot, and report memory and time.",
    .operands = Operands::kOneFile,
    .operand_name = "TRACE",
    .flags = kReplayFlags,
    .example = "strata replay bench/traces/resnet50_train.csv.gz --device=sim --find_min_memory",
    .run = run_replay,
};

}  // namespace strata::detail
