#include "scale/footprint.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>

#include "harness/register_case.h"
#include "harness/trial.h"
#include "scale/simulation.h"

namespace strata::bench {
namespace {

using detail::Trace;

constexpr std::uint64_t kPrecisionDivisor = 200;  // The search ends within 0.5%.

/// A number of bytes that the trace needs, or nothing if it does not complete.
using Measure = std::optional<std::uint64_t> (*)(const Trace&, bool stream_ordered, const Options&);

std::optional<std::uint64_t> peak_reserved(const Trace& trace, bool stream_ordered,
                                           const Options& options) {
  Simulation machine(options);
  Allocator& allocator = machine.allocator();
  std::deque<Stream> streams;
  while (stream_ordered && streams.size() < trace.streams.size()) {
    streams.emplace_back(machine.create_stream(), allocator);
  }
  std::vector<void*> blocks(trace.slot_count);
  try {
    for (const detail::TraceEvent& event : trace.events) {
      const StreamRef stream = stream_ordered ? StreamRef(streams[event.stream]) : StreamRef();
      if (event.action == detail::TraceAction::kFree) {
        allocator.deallocate(blocks[event.slot], stream);
      } else {
        blocks[event.slot] = allocator.allocate(kSimulatedGpu, event.bytes, stream);
      }
    }
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
  return machine.stats().peak_reserved_bytes;
}

std::optional<std::uint64_t> smallest_device(const Trace& trace, bool stream_ordered,
                                             const Options& options) {
  const auto completes_on = [&](std::uint64_t device_mb) {
    Options smaller = options;
    smaller.sim_memory_mb = device_mb;
    return peak_reserved(trace, stream_ordered, smaller).has_value();
  };
  const auto precision = [](std::uint64_t mb) {
    return std::max<std::uint64_t>(mb / kPrecisionDivisor, 1);
  };

  // An allocator may behave otherwise with more room, and so fail above a size at which it
  // completes. Climbing from the live bytes finds the low answer, and usually in fewer replays.
  std::uint64_t too_small = (trace.peak_live_bytes - 1) / kMiB;
  std::uint64_t enough = 0;
  for (std::uint64_t step = precision(too_small);; step *= 2) {
    if (too_small >= options.sim_memory_mb) return std::nullopt;
    enough = std::min(too_small + step, options.sim_memory_mb);
    if (completes_on(enough)) break;
    too_small = enough;
  }
  while (enough - too_small > precision(too_small)) {
    const std::uint64_t middle = (too_small + enough) / 2;
    (completes_on(middle) ? enough : too_small) = middle;
  }
  return enough * kMiB;
}

void register_group(const std::string& group, Measure measure, const NamedTrace& named,
                    const Options& options) {
  for (const bool stream_ordered : {true, false}) {
    const std::string name =
        group + "/" + named.name + (stream_ordered ? "/strata" : "/strata_malloc");
    register_case(name, [=](benchmark::State& state) {
      const auto trace = named.get();
      std::optional<std::uint64_t> bytes;
      while (state.KeepRunning()) {
        const Stopwatch watch;
        bytes = measure(*trace, stream_ordered, options);
        state.SetIterationTime(watch.seconds());
      }
      if (!bytes) {
        const std::string device = detail::format_bytes(options.sim_memory_mb * kMiB);
        state.SkipWithError(("out of memory on a device of " + device).c_str());
        return;
      }
      const auto live = static_cast<double>(trace->peak_live_bytes);
      state.counters["live_mib"] = live / kMiB;
      state.counters[group + "_per_live"] = static_cast<double>(*bytes) / live;
    });
  }
}

}  // namespace

void register_footprint_cases(const std::vector<NamedTrace>& traces, const Options& options) {
  for (const NamedTrace& trace : traces) register_group("reserved", peak_reserved, trace, options);
  for (const NamedTrace& trace : traces)
    register_group("smallest_device", smallest_device, trace, options);
}

}  // namespace strata::bench
