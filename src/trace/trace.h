// An allocation trace in memory, ready to replay without a look-up:
//
//   std::vector<void*> blocks(trace.slot_count);
//   for (const TraceEvent& event : trace.events) {
//     if (event.action == TraceAction::kAllocate) {
//       blocks[event.slot] = allocate(event.bytes, streams[event.stream]);
//     } else if (event.action == TraceAction::kFree) {
//       deallocate(blocks[event.slot], streams[event.stream]);
//     }
//   }
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sites/stack.h"

namespace strata::detail {

enum class TraceAction : std::uint8_t { kAllocate, kFree, kRecordStream, kSleep, kWake };

inline constexpr int kTraceStreamBits = 20;
inline constexpr int kTraceTagBits = 12;
inline constexpr std::uint32_t kNoTraceTag = (1U << kTraceTagBits) - 1;

struct TraceEvent {
  /// At most kMaxBytes. Every event of a block has its size, which is never 0, its place and its
  /// tag. A sleep or a wake has the bytes that it copied.
  std::uint64_t bytes : 48;
  TraceAction action : 8;
  /// A position in Trace::places.
  std::uint64_t place : 8;
  /// Names the block from its allocation to its free, and is then given to another.
  std::uint32_t slot;
  /// A position in Trace::streams.
  std::uint32_t stream : kTraceStreamBits;
  /// A position in Trace::tags.
  std::uint32_t tag : kTraceTagBits = kNoTraceTag;

  /// Such an event has no slot and no stream. Its tag has allocated in its place before.
  [[nodiscard]] bool is_sleep_or_wake() const {
    return action == TraceAction::kSleep || action == TraceAction::kWake;
  }
};
static_assert(sizeof(TraceEvent) == 16);

inline constexpr std::uint32_t kNoSite = UINT32_MAX;

/// What a picture of a trace needs, beyond what a replay does.
struct TraceDetail {
  std::uint64_t address = 0;
  std::uint64_t time_ns = 0;  ///< Since the first event, and never decreasing. 0 without times.
  std::uint64_t reserved_bytes = 0;  ///< Of the event's place. 0 if the log does not say.
  std::uint32_t site = kNoSite;      ///< The allocation's, as a position in Trace::sites.
};

/// The device bytes of one tag in one place, as the recorded program had them after an event.
struct TraceTagBytes {
  std::uint64_t resident = 0;
  std::uint64_t sleeping = 0;
};

struct TraceSite {
  SiteId id = 0;
  CallStack stack;
};

/// The rows that are valid and have nothing to replay, and the lines that are not rows.
struct SkippedRows {
  std::uint64_t failed_allocations = 0;
  std::uint64_t empty_blocks = 0;   ///< Allocations of 0 bytes, their frees, and frees of null.
  std::uint64_t unknown_frees = 0;  ///< Of blocks that were allocated before the log began.
  std::uint64_t first_unknown_free_line = 0;
  std::uint64_t unknown_uses = 0;   ///< record_stream of such blocks.
  std::uint64_t idle_sleeps = 0;    ///< Sleeps and wakes of a tag that has not allocated there.
  std::uint64_t cut_off_line = 0;   ///< The last, if the file ends in the middle of it.
  std::uint64_t foreign_lines = 0;  ///< Another program's, below the header.
  std::uint64_t first_foreign_line = 0;
};

struct Trace {
  /// Of Strata's extension, or 0 for RMM's own format. From 1, the stream 0 means no stream.
  std::uint32_t version = 0;
  std::vector<TraceEvent> events;
  /// A free for each block that is live at the end. After these, and a wake of the tags that still
  /// sleep, the trace can be replayed again.
  std::vector<TraceEvent> leftovers;
  /// The recorded program's stream handles, in order of first use. That of the per-thread
  /// default stream comes once for each thread.
  std::vector<std::uint64_t> streams;
  /// The thread of each per-thread stream, by its position in `streams`.
  std::map<std::uint32_t, std::uint64_t> stream_threads;
  /// In order of first use, and never empty. RMM's logs are of "gpu:0".
  std::vector<std::string> places;
  std::vector<std::string> tags;     ///< In order of first allocation. The names may be any bytes.
  std::vector<TraceDetail> details;  ///< One for each event, from read_detailed_trace().
  std::vector<TraceSite> sites;      ///< Likewise filled only by that.
  std::vector<TraceTagBytes> tag_bytes;  ///< Likewise. One for each event that has a tag.
  std::uint32_t slot_count = 0;
  std::uint64_t allocations = 0;
  std::uint64_t peak_live_bytes = 0;  ///< Of all places together, asleep or not.
  SkippedRows skipped;
};

/// Past these, a file is refused.
struct TraceLimits {
  std::uint64_t line_bytes = std::uint64_t{1} << 20;
  std::uint64_t text_bytes = std::uint64_t{1} << 35;  ///< After decompression.
  std::uint64_t events = 200'000'000;
  std::uint64_t streams = 1'000'000;
  std::uint64_t tags = kNoTraceTag;
  /// One after another, with other programs' lines. A whole sheet has 1,048,576 rows.
  std::uint64_t blank_rows = 5'000'000;
  // These two bound read_detailed_trace() alone.
  std::uint64_t sites = 1'000'000;
  std::uint64_t stack_bytes = std::uint64_t{1} << 30;  ///< In memory, of all sites together.
};

/// Reads an RMM CSV log or a --trace_file, plain or gzipped. The path "-" is standard input. Throws
/// an Error that names the file and the line. docs/replay.md lists the forms that it accepts.
Trace read_trace(const std::string& path, const TraceLimits& limits = {});
Trace read_detailed_trace(const std::string& path, const TraceLimits& limits = {});

}  // namespace strata::detail
