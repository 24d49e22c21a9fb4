#include "cli/report/page_data.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "sites/symbolizer.h"

namespace strata::detail {
namespace {

/// The map leaves out longer stretches of addresses that no block ever used.
constexpr std::uint64_t kLongestGapShown = 2 * kMiB;

/// What an event does, as data.js has it too. A free has kFreeOfNewest plus the number of
/// blocks that were allocated after its own.
enum EventCode : std::uint8_t { kAllocation, kSleep, kWake, kFreeOfNewest };

/// Addresses that the map shows without a break, from `offset` on its axis.
struct Region {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;
};

std::vector<Region> regions_of(const Trace& trace, const std::vector<std::size_t>& events) {
  std::vector<Region> blocks;
  for (const std::size_t index : events) {
    if (trace.events[index].action == TraceAction::kAllocate) {
      blocks.push_back({trace.details[index].address, trace.events[index].bytes});
    }
  }
  std::sort(blocks.begin(), blocks.end(),
            [](const Region& a, const Region& b) { return a.address < b.address; });
  std::vector<Region> regions;
  for (const Region& block : blocks) {
    if (regions.empty()) regions.push_back(block);
    Region& last = regions.back();
    const std::uint64_t start = block.address - last.address;
    if (start <= last.bytes + kLongestGapShown) {
      last.bytes = std::max(last.bytes, start + block.bytes);
    } else {
      last.bytes = round_up(last.bytes, 4 * kKiB);  // For round labels.
      regions.push_back({block.address, block.bytes, last.offset + last.bytes});
    }
  }
  return regions;
}

std::uint64_t offset_of(std::uint64_t address, const std::vector<Region>& regions) {
  const Region& region =
      *std::prev(std::partition_point(regions.begin(), regions.end(), [&](const Region& other) {
        return other.address <= address;
      }));
  return region.offset + (address - region.address);
}

std::string stream_name(const Trace& trace, std::uint32_t position) {
  const std::uint64_t handle = trace.streams[position];
  if (handle == 0 && trace.version > 0) return "none";
  const auto thread = trace.stream_threads.find(position);
  return format_address(handle) + (thread != trace.stream_threads.end()
                                       ? " in thread " + std::to_string(thread->second)
                                       : "");
}

class Encoder {
 public:
  explicit Encoder(const Trace& trace) : trace_(trace), block_in_slot_(trace.slot_count) {}

  std::string encode(const PageText& page) && {
    text(page.title);
    number(trace_.version);
    number(page.notes.size());
    for (const std::string& note : page.notes) text(note);
    number(trace_.skipped.unknown_frees);
    number(trace_.skipped.failed_allocations);
    number(trace_.skipped.cut_off_line);
    number(trace_.skipped.foreign_lines);
    number(trace_.streams.size());
    for (std::uint32_t i = 0; i < trace_.streams.size(); ++i) text(stream_name(trace_, i));
    sites();
    number(trace_.tags.size());
    for (const std::string& name : trace_.tags) text(name);

    std::vector<std::vector<std::size_t>> events_by_place(trace_.places.size());
    std::vector<std::vector<TraceTagBytes>> tag_bytes_by_place(trace_.places.size());
    auto next_tag_bytes = trace_.tag_bytes.begin();
    for (std::size_t index = 0; index < trace_.events.size(); ++index) {
      const TraceEvent& event = trace_.events[index];
      const TraceTagBytes* tag_bytes = event.tag != kNoTraceTag ? &*next_tag_bytes++ : nullptr;
      if (event.action == TraceAction::kRecordStream) continue;
      events_by_place[event.place].push_back(index);
      if (tag_bytes != nullptr) tag_bytes_by_place[event.place].push_back(*tag_bytes);
    }
    number(events_by_place.size());
    for (std::size_t i = 0; i < events_by_place.size(); ++i) {
      place(trace_.places[i], events_by_place[i], tag_bytes_by_place[i]);
      const auto found = page.figures.find(trace_.places[i]);
      rows(found != page.figures.end() ? found->second : Rows());
    }
    return std::move(bytes_);
  }

 private:
  /// Seven bits a byte, the lowest first.
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }

  void text(std::string_view value) {
    number(value.size());
    bytes_ += value;
  }

  void rows(const Rows& rows) {
    number(rows.size());
    for (const auto& [label, content] : rows) {
      text(label);
      text(content);
    }
  }

  void sites() {
    std::vector<CallStack> stacks;
    stacks.reserve(trace_.sites.size());
    for (const TraceSite& site : trace_.sites) stacks.push_back(site.stack);
    const std::vector<SourceStack> sources = symbolize(stacks);
    number(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
      text(format_site(trace_.sites[i].id));
      text(describe_lead(sources[i]));
      text(describe_stack(sources[i], ""));
    }
  }

  /// `tag_bytes` has an entry for each of `events` that has a tag.
  void place(const std::string& name, const std::vector<std::size_t>& events,
             const std::vector<TraceTagBytes>& tag_bytes) {
    text(name);
    const std::vector<Region> regions = regions_of(trace_, events);
    number(regions.size());
    for (const Region& region : regions) {
      text(format_address(region.address));  // A JavaScript number has only 53 bits.
      number(region.bytes);
    }

    number(events.size());
    std::uint64_t time_ns = 0;
    std::uint32_t blocks = 0;
    auto next_tag_bytes = tag_bytes.begin();
    number(tag_bytes.empty() ? 0 : 1);  // Without tags, the events say nothing of them.
    for (const std::size_t index : events) {
      const TraceEvent& event = trace_.events[index];
      const TraceDetail& detail = trace_.details[index];
      number(detail.time_ns - std::exchange(time_ns, detail.time_ns));
      number(detail.reserved_bytes);
      if (!tag_bytes.empty()) number(event.tag == kNoTraceTag ? 0 : event.tag + 1);
      if (event.tag != kNoTraceTag) {
        number(next_tag_bytes->resident);
        number(next_tag_bytes->sleeping);
        ++next_tag_bytes;
      }
      if (event.is_sleep_or_wake()) {
        number(event.action == TraceAction::kSleep ? kSleep : kWake);
        number(event.bytes);
        continue;
      }
      if (event.action == TraceAction::kFree) {
        number(kFreeOfNewest + (blocks - 1 - block_in_slot_[event.slot]));
        continue;
      }
      block_in_slot_[event.slot] = blocks++;
      number(kAllocation);
      number(offset_of(detail.address, regions));
      number(event.bytes);
      number(detail.site == kNoSite ? 0 : detail.site + 1);
      number(event.stream);
    }
  }

  const Trace& trace_;
  std::vector<std::uint32_t> block_in_slot_;
  std::string bytes_;
};

}  // namespace

std::string page_data(const Trace& trace, const PageText& text) {
  return Encoder(trace).encode(text);
}

}  // namespace strata::detail
