#include "trace/awake_bytes.h"

#include <algorithm>
#include <vector>

namespace strata::detail {

std::uint64_t peak_awake_bytes(const Trace& trace) {
  if (trace.tags.empty()) return trace.peak_live_bytes;
  struct Blocks {
    std::uint64_t live_bytes = 0;
    bool asleep = false;

    [[nodiscard]] std::uint64_t awake_bytes() const { return asleep ? 0 : live_bytes; }
  };
  std::vector<Blocks> by_tag(kNoTraceTag + 1);
  std::uint64_t awake = 0;
  std::uint64_t peak = 0;
  for (const TraceEvent& event : trace.events) {
    Blocks& blocks = by_tag[event.tag];
    awake -= blocks.awake_bytes();
    if (event.action == TraceAction::kAllocate) blocks.live_bytes += event.bytes;
    if (event.action == TraceAction::kFree) blocks.live_bytes -= event.bytes;
    if (event.is_sleep_or_wake()) blocks.asleep = event.action == TraceAction::kSleep;
    awake += blocks.awake_bytes();
    peak = std::max(peak, awake);
  }
  return peak;
}

}  // namespace strata::detail
