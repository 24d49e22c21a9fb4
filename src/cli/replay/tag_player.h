// The tags of a replay: which one allocates, and their sleeps and wakes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "strata/allocator.h"
#include "trace/trace.h"

namespace strata::detail {

/// Holds this thread's TagScope while a trace is played.
class TagPlayer {
 public:
  /// Without `copies`, every sleep drops its bytes.
  TagPlayer(const Trace& trace, Allocator& allocator, bool copies)
      : trace_(trace), allocator_(allocator), copies_(copies) {}

  void before_allocation(const TraceEvent& event) {
    if (event.tag != current_tag_) [[unlikely]]
      switch_to(event.tag);
  }

  /// Only a wake throws OutOfMemory.
  void sleep_or_wake(const TraceEvent& event);

  /// So that the next pass may allocate in every tag.
  void wake_all();

  [[nodiscard]] std::chrono::nanoseconds time_in_sleeps_and_wakes() const { return time_; }
  void restart_timing() { time_ = {}; }

 private:
  void switch_to(std::uint32_t tag);
  void sleep(const TraceEvent& event);

  const Trace& trace_;
  Allocator& allocator_;
  bool copies_;
  bool has_slept_ = false;
  std::uint32_t current_tag_ = kNoTraceTag;
  std::optional<TagScope> scope_;
  std::chrono::nanoseconds time_{};
};

}  // namespace strata::detail
