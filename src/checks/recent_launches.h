// The latest launches of the process that are not known to have finished. The driver does not say
// which kernel faulted, so these are the suspects. Thread-safe.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "sites/launch.h"

namespace strata::detail {

class RecentLaunches {
 public:
  /// Counts this class's events, so each launch has its own.
  using Moment = std::uint64_t;

  /// Where a launch runs, by the driver's ids, which are never reused.
  struct Queue {
    std::uint64_t context = 0;
    std::uint64_t stream = 0;

    friend bool operator==(const Queue&, const Queue&) = default;
  };

  /// A launch of `kernel` by the caller. Its sites last as long as the process.
  Launch launch_here(std::string kernel);

  struct Lines {
    const Site* launched_at = nullptr;
    const Site* python_was_at = nullptr;
  };
  /// Those of this thread's launch, between begin() and end(). They spare a second unwinding.
  static Lines in_progress();

  /// Call before the driver has the launch, since a blocking one faults before it returns.
  Moment begin(Launch launch, Queue queue);
  /// Call once the driver has taken it or refused it.
  void end(Moment begun, bool may_run);

  /// Take this before a wait. If the wait succeeds, pass it to finish() with what was waited for.
  Moment now();
  void finish(Moment before, std::optional<std::uint64_t> context = {},
              std::optional<std::uint64_t> stream = {});

  /// The latest first, and each kernel once for each place that launches it.
  std::vector<Launch> unfinished();

 private:
  static constexpr Moment kNotYet = UINT64_MAX;

  struct Entry {
    Launch launch;
    Queue queue;
    Moment begun = 0;
    Moment queued = kNotYet;
  };

  struct PythonLine {
    std::thread::id thread;
    const Site* site = nullptr;
  };

  SiteTable sites_;
  std::mutex mutex_;  // Guards the members below.
  Moment clock_ = 0;
  PythonLine latest_python_;
  PythonLine other_python_;    // The latest on any thread but that one.
  std::deque<Entry> entries_;  // The latest first.
};

RecentLaunches& recent_launches();

}  // namespace strata::detail
