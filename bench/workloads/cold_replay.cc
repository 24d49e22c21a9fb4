// One replay on a new allocator, with each call timed by itself.
#include <string>

#include "base/bytes.h"
#include "workloads/workloads.h"

namespace strata::bench {
namespace {

// An allocator with no cache would use up the whole bound on every trace, to tell nothing new.
constexpr double kUncachedShareOfBound = 0.2;
constexpr double kLeastGrowthNs = 10e3;

/// The process's first call into a library loads code and starts parts of the driver. That is no
/// cost of a new allocator, and would fall on whichever case ran first.
void pay_for_first_use(const Trial& trial, const Settings& settings) {
  const Entrant contender(trial, settings);
  Slots(*contender, 1).allocate(0, kMiB, 0);
}

class ColdReplay {
 public:
  ColdReplay(const Trial& trial, const Settings& settings, const Trace& trace)
      : trace_(trace),
        memory_(trial.machine),
        contender_(trial, settings),
        slots_(*contender_, trace.slot_count),
        keeps_own_peak_(contender_->usage().has_value()) {
    call_ns_.reserve(trace.events.size());
  }

  /// Stops early once the calls have taken `seconds` between them.
  Figures run(double seconds) {
    const double bound_ns = 1e9 * seconds * (contender_->caches() ? 1 : kUncachedShareOfBound);
    for (const detail::TraceEvent& event : trace_.events) {
      call_ns_.push_back(timed_call(event));
      total_ns_ += call_ns_.back();
      follow_memory(event);
      if (total_ns_ > bound_ns) break;
    }
    return figures();
  }

 private:
  double timed_call(const detail::TraceEvent& event) {
    try {
      const Stopwatch watch;
      if (event.action == detail::TraceAction::kFree) {
        slots_.deallocate(event.slot, event.stream);
      } else {
        slots_.allocate(event.slot, event.bytes, event.stream);
      }
      return watch.seconds() * 1e9;
    } catch (const OutOfMemory& error) {
      throw OutOfMemory("out of memory at call " + std::to_string(call_ns_.size() + 1) + " of " +
                        std::to_string(trace_.events.size()) + ", with " +
                        detail::format_bytes(live_bytes_) + " live: " + error.what());
    }
  }

  // Even between timings, reading statistics evicts the allocator from the processor's caches. So
  // it is done only after a call that was slow enough to have taken memory from the driver.
  void follow_memory(const detail::TraceEvent& event) {
    const bool frees = event.action == detail::TraceAction::kFree;
    live_bytes_ = frees ? live_bytes_ - event.bytes : live_bytes_ + event.bytes;
    if (!frees && call_ns_.back() > kLeastGrowthNs) memory_.poll(*contender_);
    if (live_bytes_ <= peak_live_bytes_) return;
    peak_live_bytes_ = live_bytes_;
    if (!keeps_own_peak_ || peak_live_bytes_ == trace_.peak_live_bytes) memory_.ask_driver();
  }

  Figures figures() {
    const auto calls = static_cast<double>(call_ns_.size());
    Figures figures = {{"ns", total_ns_},
                       {"slowest_ns", quantile(call_ns_, 1)},
                       {"p999_ns", quantile(call_ns_, 0.999)},
                       {"calls", calls},
                       {"played", calls / static_cast<double>(trace_.events.size())},
                       {"cut_short", call_ns_.size() < trace_.events.size() ? 1 : 0},
                       {"live_bytes", static_cast<double>(peak_live_bytes_)}};
    if (const std::optional<Usage> usage = contender_->usage()) {
      memory_.report(*contender_, figures);
      if (usage->driver_calls) figures["driver_calls"] = static_cast<double>(*usage->driver_calls);
    } else {
      figures["reserved_bytes"] = figures["device_bytes"] =
          static_cast<double>(memory_.device_peak());
    }
    figures["reserved_per_live"] = figures["reserved_bytes"] / figures["live_bytes"];
    return figures;
  }

  const Trace& trace_;
  // In this order, so that the baseline holds none of the contender's memory, and the blocks are
  // freed before it ends, even after a failure.
  MemoryWatch memory_;
  Entrant contender_;
  Slots slots_;
  bool keeps_own_peak_;
  std::vector<double> call_ns_;
  double total_ns_ = 0;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t peak_live_bytes_ = 0;
};

}  // namespace

Figures replay_cold(const Trial& trial, const Trace& trace, double seconds) {
  Settings settings = trial.settings();
  settings.fresh = true;
  settings.measures_memory = true;
  pay_for_first_use(trial, settings);
  return ColdReplay(trial, settings, trace).run(seconds);
}

}  // namespace strata::bench
