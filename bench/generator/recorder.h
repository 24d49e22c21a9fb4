// Stands in for an allocator, and writes the calls down as a trace.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "trace/trace.h"

namespace strata::bench {

class Recorder {
 public:
  using Block = std::uint32_t;  ///< Its slot in the trace.

  /// Rounds down to whole bytes, and to no less than one.
  Block allocate(double size) {
    if (free_slots_.empty()) {
      free_slots_.push_back(trace_.slot_count++);
      sizes_.push_back(0);
    }
    const Block block = free_slots_.back();
    free_slots_.pop_back();
    sizes_[block] = std::max<std::uint64_t>(static_cast<std::uint64_t>(size), 1);
    trace_.events.push_back(event(detail::TraceAction::kAllocate, block));
    ++trace_.allocations;
    live_bytes_ += sizes_[block];
    trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
    return block;
  }

  void free(Block block) {
    trace_.events.push_back(event(detail::TraceAction::kFree, block));
    live_bytes_ -= std::exchange(sizes_[block], 0);
    free_slots_.push_back(block);
  }

  void free_all(const std::vector<Block>& blocks) {
    for (const Block block : blocks) free(block);
  }

  /// Scratch space, which is freed before the next call.
  void allocate_and_free(double size) { free(allocate(size)); }

  [[nodiscard]] double live_bytes() const { return static_cast<double>(live_bytes_); }

  /// The caller names the trace's place and stream.
  detail::Trace finish() && {
    for (Block block = 0; block < trace_.slot_count; ++block) {
      if (sizes_[block] != 0) trace_.leftovers.push_back(event(detail::TraceAction::kFree, block));
    }
    return std::move(trace_);
  }

 private:
  [[nodiscard]] detail::TraceEvent event(detail::TraceAction action, Block block) const {
    return {.bytes = sizes_[block], .action = action, .place = 0, .slot = block, .stream = 0};
  }

  detail::Trace trace_;
  std::vector<std::uint64_t> sizes_;  ///< By slot. 0 while it is free.
  std::vector<Block> free_slots_;
  std::uint64_t live_bytes_ = 0;
};

}  // namespace strata::bench
