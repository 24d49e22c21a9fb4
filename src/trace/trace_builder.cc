#include "trace/trace_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"

namespace strata::detail {
namespace {

[[noreturn]] void refuse(const std::string& problem) { fail(Status::kInvalidValue, problem); }

}  // namespace

void check_room(std::size_t count, std::uint64_t limit, const char* things) {
  if (count >= std::min<std::uint64_t>(limit, UINT32_MAX)) {
    refuse("the trace has more than the limit of " + format_digit_groups(count) + " " + things);
  }
}

std::uint8_t TraceBuilder::place_index(const std::string& name) {
  std::vector<std::string>& places = trace_.places;
  const std::size_t index = std::find(places.begin(), places.end(), name) - places.begin();
  if (index == places.size()) {
    check_room(index, UINT8_MAX, "places");
    places.push_back(name);
  }
  return static_cast<std::uint8_t>(index);
}

void TraceBuilder::add_allocation(const Row& row) {
  const std::uint64_t pointer = row.detail.address;
  const std::uint64_t bytes = row.bytes;
  if (bytes == 0) {
    ++trace_.skipped.empty_blocks;
    Block& block = block_at(pointer);
    if (block.state != Block::State::kLive) block.state = Block::State::kEmpty;
    return;
  }
  if (pointer == 0) return add_failed_allocation();
  if (bytes > kMaxBytes - live_bytes_) {
    refuse("a block of " + format_bytes(bytes) + " takes the live bytes past the limit of " +
           format_bytes(kMaxBytes));
  }
  Block& block = block_at(pointer);
  if (block.state == Block::State::kLive) {
    refuse(format_address(pointer) + " is allocated again, but its allocation on line " +
           std::to_string(block.line) + " was never freed; rows may be missing or out of order");
  }
  const std::uint32_t tag = tag_for_allocation(row);  // It may append an event.
  if (free_slots_.empty()) free_slots_.push_back(trace_.slot_count++);
  block = {Block::State::kLive, static_cast<std::uint32_t>(trace_.events.size()), row.line};
  append({bytes, TraceAction::kAllocate, row.place, free_slots_.back(), stream_index(row), tag},
         row, row.detail.site);
  free_slots_.pop_back();
  ++trace_.allocations;
  live_bytes_ += bytes;
  trace_.peak_live_bytes = std::max(trace_.peak_live_bytes, live_bytes_);
}

void TraceBuilder::add_free(const Row& row) {
  const std::uint64_t pointer = row.detail.address;
  Block& block = block_at(pointer);
  if (pointer == 0 || block.state == Block::State::kEmpty) {
    ++trace_.skipped.empty_blocks;
    return;
  }
  // A block from before the log began holds its address until this free, so the log cannot have
  // used that address already.
  if (block.state == Block::State::kFreed) {
    refuse(format_address(pointer) + " was already freed on line " + std::to_string(block.line));
  }
  if (block.state == Block::State::kUnseen) {
    if (trace_.skipped.unknown_frees++ == 0) trace_.skipped.first_unknown_free_line = row.line;
  } else {
    const TraceEvent event = append_for(block, TraceAction::kFree, row);
    free_slots_.push_back(event.slot);
    live_bytes_ -= event.bytes;
    if (event.tag != kNoTraceTag) --state_of_tag(event).live_blocks;
  }
  block = {Block::State::kFreed, 0, row.line};
}

void TraceBuilder::add_recorded_stream(const Row& row) {
  if (row.stream == 0) refuse("record_stream needs a stream");
  const Block& block = block_at(row.detail.address);
  if (block.state == Block::State::kFreed) {
    refuse(format_address(row.detail.address) + " was freed on line " + std::to_string(block.line));
  }
  if (block.state == Block::State::kLive) {
    append_for(block, TraceAction::kRecordStream, row);
  } else {
    ++trace_.skipped.unknown_uses;
  }
}

void TraceBuilder::add_sleep_or_wake(TraceAction action, const Row& row) {
  if (row.tag.empty()) refuse("a sleep or a wake needs a tag");
  if (row.bytes > kMaxBytes) {
    refuse("a copy of " + format_bytes(row.bytes) + " is past the limit of " +
           format_bytes(kMaxBytes));
  }
  const auto known = tag_indices_.find(row.tag);
  const std::uint32_t tag = known != tag_indices_.end() ? known->second : kNoTraceTag;
  const auto state = tag_states_.find({tag, row.place});
  if (state == tag_states_.end()) {
    ++trace_.skipped.idle_sleeps;
    return;
  }
  state->second.asleep_since_line = action == TraceAction::kSleep ? row.line : 0;
  append({row.bytes, action, row.place, 0, 0, tag}, row, kNoSite);
}

TraceEvent TraceBuilder::append_for(const Block& block, TraceAction action, const Row& row) {
  TraceEvent event = trace_.events[block.allocation];
  if (!row.tag.empty() && (event.tag == kNoTraceTag || row.tag != trace_.tags[event.tag])) {
    refuse(format_address(row.detail.address) + " has the tag " + quote(row.tag) +
           ", which its allocation on line " + std::to_string(block.line) + " does not have");
  }
  event.action = action;
  event.stream = stream_index(row);
  append(event, row, keeps_details_ ? trace_.details[block.allocation].site : kNoSite);
  return event;
}

Trace TraceBuilder::finish() && {
  if (trace_.places.empty()) place_index("gpu:0");
  std::vector<std::uint32_t> live;
  for (const auto& [pointer, block] : blocks_) {
    if (block.state == Block::State::kLive) live.push_back(block.allocation);
  }
  std::sort(live.begin(), live.end());
  for (const std::uint32_t allocation : live) {
    trace_.leftovers.emplace_back(trace_.events[allocation]).action = TraceAction::kFree;
  }
  return std::move(trace_);
}

TraceBuilder::Block& TraceBuilder::block_at(std::uint64_t pointer) {
  const auto [entry, is_new] = blocks_.try_emplace(pointer);
  if (is_new) check_room(blocks_.size() - 1, limits_.events, "distinct pointers");
  return entry->second;
}

std::uint32_t TraceBuilder::tag_for_allocation(const Row& row) {
  if (row.tag.empty()) return kNoTraceTag;
  const auto [entry, is_new] = tag_indices_.try_emplace(row.tag, trace_.tags.size());
  if (is_new) {
    check_room(trace_.tags.size(), std::min<std::uint64_t>(limits_.tags, kNoTraceTag), "tags");
    trace_.tags.push_back(row.tag);
  }
  TagState& state = tag_states_[{entry->second, row.place}];
  if (state.asleep_since_line != 0) {
    if (state.live_blocks != 0) {
      refuse("the tag " + quote(row.tag) + " allocates, but its sleep on line " +
             std::to_string(state.asleep_since_line) +
             " had no wake; rows may be missing or out of order");
    }
    // A wake that finds nothing to bring back, as after a device reset, may have no row.
    Row wake = row;
    wake.bytes = 0;
    add_sleep_or_wake(TraceAction::kWake, wake);
  }
  ++state.live_blocks;
  return entry->second;
}

TraceBuilder::TagState& TraceBuilder::state_of_tag(const TraceEvent& event) {
  return tag_states_.at({std::uint32_t{event.tag}, static_cast<std::uint8_t>(event.place)});
}

std::uint32_t TraceBuilder::stream_index(const Row& row) {
  if (row.thread) {
    const auto [entry, is_new] = per_thread_indices_.try_emplace(*row.thread);
    if (is_new) {
      entry->second = add_stream(row.stream);
      trace_.stream_threads[entry->second] = *row.thread;
    }
    return entry->second;
  }
  const auto [entry, is_new] = stream_indices_.try_emplace(row.stream);
  if (is_new) entry->second = add_stream(row.stream);
  return entry->second;
}

std::uint32_t TraceBuilder::add_stream(std::uint64_t handle) {
  constexpr std::uint64_t kMostThatFit = std::uint64_t{1} << kTraceStreamBits;
  check_room(trace_.streams.size(), std::min(limits_.streams, kMostThatFit), "streams");
  trace_.streams.push_back(handle);
  return static_cast<std::uint32_t>(trace_.streams.size() - 1);
}

void TraceBuilder::append(TraceEvent event, const Row& row, std::uint32_t site) {
  check_room(trace_.events.size(), limits_.events, "events");
  trace_.events.push_back(event);
  if (!keeps_details_) return;
  trace_.details.emplace_back(row.detail).site = site;
  if (event.tag == kNoTraceTag) return;
  TraceTagBytes& bytes = state_of_tag(event).bytes;
  bytes = {row.resident_bytes.value_or(bytes.resident),
           row.sleeping_bytes.value_or(bytes.sleeping)};
  trace_.tag_bytes.push_back(bytes);
}

}  // namespace strata::detail
