#include "tensors/arena.h"

namespace strata::detail {

Arena::Segment Arena::add_segment(Address address, Segment segment) {
  if (segment.grows) {
    Address& end = growing_ends_[segment.kind];
    segment.continues = end == address;
    end = address + segment.bytes;
  }
  segments_.emplace(address, segment);
  give_back({address, segment.bytes});
  return segment;
}

Range Arena::tail(Kind kind) const {
  const auto growing = growing_ends_.find(kind);
  if (growing == growing_ends_.end()) return {};
  const Address end = growing->second;
  auto gap = gaps_.lower_bound(end);
  if (gap == gaps_.begin() || (--gap)->first + gap->second != end) return {end, 0};
  return {gap->first, gap->second};
}

Range Arena::take(std::size_t bytes, Kind kind, bool whole_gap) {
  const auto fits = [&](auto gap) { return gap != by_size_.end() && gap->kind == kind; };
  auto best = by_size_.lower_bound({kind, bytes});
  if (!fits(best)) return {};
  // The tail can grow, so it counts as the largest gap.
  if (best->address == tail(kind).address && fits(std::next(best))) ++best;
  const Range taken{best->address, whole_gap ? best->bytes : bytes};
  take_at(taken, kind);
  return taken;
}

bool Arena::take_at(Range range, Kind kind) {
  auto gap = gaps_.upper_bound(range.address);
  if (gap == gaps_.begin() || (--gap)->first + gap->second < range.end()) return false;
  const Kind found = key_of(range).kind;
  if (found.stream != kind.stream || found.small != kind.small) return false;
  const Range whole = remove_gap(gap);
  add_gap({whole.address, range.address - whole.address});
  add_gap({range.end(), whole.end() - range.end()});
  return true;
}

void Arena::give_back(Range range) {
  const auto after = gaps_.find(range.end());
  if (after != gaps_.end() && !is_border(range.end())) range.bytes += remove_gap(after).bytes;
  auto before = gaps_.lower_bound(range.address);
  if (before != gaps_.begin() && !is_border(range.address) &&
      (--before)->first + before->second == range.address) {
    const Range front = remove_gap(before);
    range = {front.address, front.bytes + range.bytes};
  }
  add_gap(range);
}

std::map<Address, Arena::Segment> Arena::remove_idle_segments() {
  std::map<Address, Segment> idle;
  for (auto next = segments_.begin(); next != segments_.end();) {
    const auto entry = next++;
    const Range range{entry->first, entry->second.bytes};
    if (!take_at(range, entry->second.kind)) continue;
    if (next != segments_.end() && next->first == range.end()) next->second.continues = false;
    std::erase_if(growing_ends_, [&](const auto& end) { return end.second == range.end(); });
    idle.insert(segments_.extract(entry));
  }
  return idle;
}

Arena::SizeKey Arena::key_of(Range gap) const {
  const Segment& segment = std::prev(segments_.upper_bound(gap.address))->second;
  return {segment.kind, gap.bytes, segment.serial, gap.address};
}

bool Arena::is_border(Address address) const {
  const auto starting = segments_.find(address);
  return starting != segments_.end() && !starting->second.continues;
}

void Arena::add_gap(Range gap) {
  if (gap.empty()) return;
  gaps_.emplace(gap.address, gap.bytes);
  by_size_.insert(key_of(gap));
}

Range Arena::remove_gap(Gaps::iterator gap) {
  const Range range{gap->first, gap->second};
  by_size_.erase(key_of(range));
  gaps_.erase(gap);
  return range;
}

}  // namespace strata::detail
