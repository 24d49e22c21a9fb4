// What a workload is given: one contender on an otherwise empty device, and the rules for timing.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "harness/contender.h"
#include "harness/machine.h"

namespace strata::bench {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

/// The number of samples behind a median.
inline constexpr std::size_t kSamples = 5;

/// A workload's results by name. "ns" is its time, for one pair where it has pairs.
using Figures = std::map<std::string, double>;

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct Sample {
  double seconds = 0;
  std::uint64_t pairs = 0;

  [[nodiscard]] double ns_per_pair() const { return seconds * 1e9 / static_cast<double>(pairs); }
};

/// Calls `run_pairs(count)` until `seconds` have passed. The count doubles while calls are short,
/// so that the clock costs a fast allocator nothing and a slow one still stops in time.
template <typename RunPairs>
Sample run_for(double seconds, RunPairs&& run_pairs) {
  constexpr double kShortCall = 200e-6;
  const Stopwatch watch;
  Sample sample;
  std::size_t count = 1;
  do {
    run_pairs(count);
    sample.pairs += count;
    const double before = sample.seconds;
    sample.seconds = watch.seconds();
    if (sample.seconds - before < kShortCall) {
      count *= 2;
    }
  } while (sample.seconds < seconds);
  return sample;
}

/// The value that `fraction` of `values` lie below. There must be at least one.
double quantile(std::vector<double> values, double fraction);

/// "ns" as the median, with the extremes and the count beside it.
Figures summarize(const std::vector<double>& ns);

struct Trial {
  Machine& machine;
  const Factory& factory;
  std::vector<StreamHandle> streams;
  double sample_seconds;

  [[nodiscard]] Settings settings() const { return {streams}; }
};

/// Owns a contender, and destroys it only when the device is idle.
class Entrant {
 public:
  Entrant(const Trial& trial, const Settings& settings)
      : machine_(trial.machine), contender_(trial.factory(settings)) {}
  explicit Entrant(const Trial& trial) : Entrant(trial, trial.settings()) {}
  Entrant(const Entrant&) = delete;
  Entrant& operator=(const Entrant&) = delete;
  ~Entrant();

  Contender& operator*() const { return *contender_; }
  Contender* operator->() const { return contender_.get(); }

 private:
  Machine& machine_;
  std::unique_ptr<Contender> contender_;
};

/// Numbered slots for live blocks. What they still hold is freed, even after a failure.
class Slots {
 public:
  Slots(Contender& contender, std::size_t count) : contender_(contender), blocks_(count) {}
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots();

  /// The slot must be empty.
  void* allocate(std::size_t slot, std::size_t bytes, Lane lane) {
    void* pointer = contender_.allocate(bytes, lane);
    blocks_[slot] = {pointer, bytes | std::uint64_t{lane} << kLaneShift};
    return pointer;
  }

  /// The slot must be full.
  void deallocate(std::size_t slot, Lane lane) {
    const Block block = blocks_[slot];
    blocks_[slot].pointer = nullptr;
    if (block.lane() == lane) {
      contender_.deallocate(block.pointer, block.bytes(), lane);
    } else {
      contender_.deallocate_elsewhere(block.pointer, block.bytes(), block.lane(), lane);
    }
  }

  /// Frees each block on the lane that allocated it.
  void clear();

  static constexpr unsigned kLaneShift = 48;
  static constexpr std::uint64_t kMaxBytes = (std::uint64_t{1} << kLaneShift) - 1;
  static constexpr std::size_t kMaxLanes = std::size_t{1} << (64 - kLaneShift);

 private:
  // Packed, so that the harness takes little of the cache from the allocator.
  struct Block {
    void* pointer = nullptr;
    std::uint64_t lane_and_bytes = 0;

    [[nodiscard]] Lane lane() const { return static_cast<Lane>(lane_and_bytes >> kLaneShift); }
    [[nodiscard]] std::size_t bytes() const { return lane_and_bytes & kMaxBytes; }
  };

  Contender& contender_;
  std::vector<Block> blocks_;
};

/// Follows a contender's peak memory by its own account and by the driver's.
class MemoryWatch {
 public:
  /// Make it before the contender, so that the baseline holds none of its memory.
  explicit MemoryWatch(Machine& machine) : machine_(machine), baseline_(machine.used_bytes()) {}

  /// Asks the driver, which is slow, only if the contender reports a new peak.
  void poll(Contender& contender);

  /// Asks the driver, and adds "reserved_bytes" and "device_bytes" if the contender keeps a figure.
  void report(Contender& contender, Figures& figures);

  void ask_driver();
  /// The highest rise that the driver has shown when it was asked.
  [[nodiscard]] std::uint64_t device_peak() const { return device_peak_; }

 private:
  Machine& machine_;
  std::uint64_t baseline_;
  std::uint64_t own_peak_ = 0;
  std::uint64_t device_peak_ = 0;
};

}  // namespace strata::bench
