#include "trace/places.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace strata::detail {
namespace {

constexpr std::string_view kGpuPrefix = "gpu:";

/// Copies the items of a list that are asked for, in the order of first asking.
template <typename Item>
class Subset {
 public:
  Subset(const std::vector<Item>& whole, std::vector<Item>& part)
      : whole_(whole), part_(part), positions_(whole.size(), kAbsent) {}

  std::uint32_t position_in_part(std::uint32_t position_in_whole) {
    std::uint32_t& position = positions_[position_in_whole];
    if (position == kAbsent) {
      position = static_cast<std::uint32_t>(part_.size());
      part_.push_back(whole_[position_in_whole]);
    }
    return position;
  }

 private:
  static constexpr std::uint32_t kAbsent = UINT32_MAX;

  const std::vector<Item>& whole_;
  std::vector<Item>& part_;
  std::vector<std::uint32_t> positions_;
};

}  // namespace

std::optional<std::string> canonical_place(std::string_view text) {
  std::string name = fold_name(text);
  if (name == "cpu" || name == "pinned" || name == "managed") return name;
  if (!name.starts_with(kGpuPrefix)) return std::nullopt;
  const auto device = parse_all<std::uint16_t>(trim(text.substr(kGpuPrefix.size())));
  if (!device) return std::nullopt;
  return to_string(Place::gpu(*device));
}

Place replay_place(std::string_view name) {
  if (name == "cpu") return Place::cpu();
  return name == "pinned" ? Place::pinned() : Place::gpu(0);
}

std::size_t main_place(const Trace& trace) {
  std::vector<std::uint64_t> live(trace.places.size());
  std::vector<std::pair<bool, std::uint64_t>> ranks;
  for (const std::string& name : trace.places) ranks.emplace_back(name.starts_with(kGpuPrefix), 0);
  for (const TraceEvent& event : trace.events) {
    if (event.action == TraceAction::kFree) live[event.place] -= event.bytes;
    if (event.action == TraceAction::kAllocate) live[event.place] += event.bytes;
    ranks[event.place].second = std::max(ranks[event.place].second, live[event.place]);
  }
  return std::max_element(ranks.begin(), ranks.end()) - ranks.begin();
}

Trace only_place(const Trace& trace, std::size_t place) {
  Trace part;
  part.version = trace.version;
  part.places = {trace.places[place]};
  part.slot_count = trace.slot_count;
  Subset streams(trace.streams, part.streams);
  Subset tags(trace.tags, part.tags);
  const auto copy = [&](TraceEvent event, std::vector<TraceEvent>& to) {
    if (!event.is_sleep_or_wake()) event.stream = streams.position_in_part(event.stream);
    if (event.tag != kNoTraceTag) event.tag = tags.position_in_part(event.tag);
    event.place = 0;
    to.push_back(event);
  };
  std::uint64_t live = 0;
  for (const TraceEvent& event : trace.events) {
    if (event.place != place) continue;
    copy(event, part.events);
    if (event.action == TraceAction::kFree) live -= event.bytes;
    if (event.action != TraceAction::kAllocate) continue;
    ++part.allocations;
    live += event.bytes;
    part.peak_live_bytes = std::max(part.peak_live_bytes, live);
  }
  for (const TraceEvent& event : trace.leftovers) {
    if (event.place == place) copy(event, part.leftovers);
  }
  return part;
}

}  // namespace strata::detail
