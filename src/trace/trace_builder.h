// Turns a log's pointers and stream handles into a Trace's dense numbers.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "trace/trace.h"

namespace strata::detail {

/// Throws Error if `count` of `things` leaves no room for another.
void check_room(std::size_t count, std::uint64_t limit, const char* things);

/// A call that contradicts the earlier ones, or passes a limit, throws Error. The reader adds the
/// file and the line.
class TraceBuilder {
 public:
  struct Row {
    std::uint64_t line = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    std::uint8_t place = 0;  ///< From place_index().
    TraceDetail detail{};    ///< Its address is the row's pointer.
    /// Set if `stream` is that thread's own, and so another than under any other thread.
    std::optional<std::uint64_t> thread{};
    std::string tag{};  ///< Empty for none.
    /// The tag's. One that the row leaves out stays as it was.
    std::optional<std::uint64_t> resident_bytes{};
    std::optional<std::uint64_t> sleeping_bytes{};
  };

  TraceBuilder(const TraceLimits& limits, bool keeps_details)
      : limits_(limits), keeps_details_(keeps_details) {}

  std::uint8_t place_index(const std::string& name);
  void add_allocation(const Row& row);
  void add_free(const Row& row);
  void add_recorded_stream(const Row& row);
  void add_sleep_or_wake(TraceAction action, const Row& row);
  void add_failed_allocation() { ++trace_.skipped.failed_allocations; }

  [[nodiscard]] const std::vector<std::uint64_t>& streams() const { return trace_.streams; }

  Trace finish() &&;

 private:
  /// The last thing that happened at an address.
  struct Block {
    enum class State : std::uint8_t { kUnseen, kLive, kFreed, kEmpty };
    State state = State::kUnseen;
    std::uint32_t allocation = 0;  ///< The position of its event, while it is live.
    std::uint64_t line = 0;
  };

  /// A tag in a place where it has allocated.
  struct TagState {
    std::uint64_t asleep_since_line = 0;  ///< 0 while it is awake.
    std::uint64_t live_blocks = 0;
    TraceTagBytes bytes;
  };

  Block& block_at(std::uint64_t pointer);
  std::uint32_t tag_for_allocation(const Row& row);
  TagState& state_of_tag(const TraceEvent& event);
  std::uint32_t stream_index(const Row& row);
  std::uint32_t add_stream(std::uint64_t handle);
  void append(TraceEvent event, const Row& row, std::uint32_t site);
  /// Another event of a live block.
  TraceEvent append_for(const Block& block, TraceAction action, const Row& row);

  TraceLimits limits_;
  bool keeps_details_;
  Trace trace_;
  std::unordered_map<std::uint64_t, Block> blocks_;
  std::unordered_map<std::uint64_t, std::uint32_t> stream_indices_;
  std::unordered_map<std::uint64_t, std::uint32_t> per_thread_indices_;
  std::unordered_map<std::string, std::uint32_t> tag_indices_;
  std::map<std::pair<std::uint32_t, std::uint8_t>, TagState> tag_states_;  // By tag and place.
  std::vector<std::uint32_t> free_slots_;
  std::uint64_t live_bytes_ = 0;
};

}  // namespace strata::detail
