// The input is a file. It is refused with its line, or it gives a consistent trace, and that trace
// reads the same after it is saved in another form. Cut off, it gives a prefix or an error.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <map>
#include <optional>

#include "base/bytes.h"
#include "base/percent_encoding.h"
#include "fuzz/targets.h"
#include "sites/output_file.h"
#include "trace/awake_bytes.h"
#include "trace/places.h"

namespace strata::test {
namespace {

using detail::Trace;
using detail::TraceAction;
using detail::TraceEvent;

/// Low enough for a small input to reach.
constexpr detail::TraceLimits kFuzzLimits{.line_bytes = 1000,
                                          .text_bytes = 100'000,
                                          .events = 40,
                                          .streams = 8,
                                          .tags = 3,
                                          .blank_rows = 20,
                                          .sites = 8,
                                          .stack_bytes = 2000};

std::optional<Trace> read_bytes(std::string_view content, decltype(detail::read_trace) read) {
  const detail::Descriptor file(memfd_create("trace", MFD_CLOEXEC));
  EXPECT_EQ(write(file.get(), content.data(), content.size()), std::ssize(content));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  try {
    return read(path, kFuzzLimits);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    EXPECT_TRUE(message.starts_with(path + ", line ") || message.starts_with(path + " is "))
        << message;
    EXPECT_LT(message.size(), 500U) << message;
    return std::nullopt;
  }
}

std::string as_gzip(std::string text) {
  constexpr int kGzipWithASmallWindow = 16 + 9;
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, kGzipWithASmallWindow, 1, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

/// A replay fails if a tag sleeps or wakes before it has allocated, or allocates while it sleeps.
void check_tags(const Trace& trace) {
  std::map<std::pair<std::string, std::string>, bool> asleep;  // By tag and place.
  for (const TraceEvent& event : trace.events) {
    if (event.tag == detail::kNoTraceTag && !event.is_sleep_or_wake()) continue;
    ASSERT_TRUE(event.tag < trace.tags.size() && event.place < trace.places.size());
    const auto [entry, is_new] =
        asleep.try_emplace({trace.tags[event.tag], trace.places[event.place]});
    EXPECT_TRUE(event.action == TraceAction::kAllocate ? !entry->second : !is_new);
    if (event.is_sleep_or_wake()) entry->second = event.action == TraceAction::kSleep;
  }
  for (const std::string& name : trace.tags) {
    EXPECT_TRUE(!name.empty() && name.size() <= 255 && name.find('\0') == std::string::npos);
  }
  EXPECT_LE(trace.tags.size(), kFuzzLimits.tags);
}

/// Plays the trace as a replay does, which trusts every number in it.
void check_playable(const Trace& trace) {
  check_tags(trace);
  std::vector<std::optional<TraceEvent>> slots(trace.slot_count);
  std::uint64_t live = 0;
  std::uint64_t peak = 0;
  std::uint64_t allocations = 0;
  for (const auto* events : {&trace.events, &trace.leftovers}) {
    for (const TraceEvent& event : *events) {
      if (event.is_sleep_or_wake()) continue;
      ASSERT_TRUE(event.slot < slots.size() && event.stream < trace.streams.size() &&
                  event.place < trace.places.size() && event.bytes > 0);
      std::optional<TraceEvent>& block = slots[event.slot];
      ASSERT_EQ(block.has_value(), event.action != TraceAction::kAllocate);
      if (!block) {
        block = event;
        ++allocations;
        peak = std::max(peak, live += event.bytes);
      }
      EXPECT_TRUE(block->bytes == event.bytes && block->place == event.place &&
                  block->tag == event.tag);
      if (event.action != TraceAction::kFree) continue;
      live -= event.bytes;
      block.reset();
    }
  }
  EXPECT_TRUE(live == 0 && peak == trace.peak_live_bytes && peak <= detail::kMaxBytes &&
              allocations == trace.allocations);
  EXPECT_TRUE(trace.events.size() <= kFuzzLimits.events &&
              trace.streams.size() <= kFuzzLimits.streams);
}

void check_places(const Trace& trace) {
  std::size_t events = 0;
  for (std::size_t place = 0; place < trace.places.size(); ++place) {
    const Trace part = detail::only_place(trace, place);
    check_playable(part);
    EXPECT_LE(detail::peak_awake_bytes(part), part.peak_live_bytes);
    events += part.events.size();
  }
  EXPECT_EQ(events, trace.events.size());
  EXPECT_LT(detail::main_place(trace), trace.places.size());
}

void check_details(const Trace& trace) {
  ASSERT_EQ(trace.details.size(), trace.events.size());
  const auto has_tag = [](const TraceEvent& event) { return event.tag != detail::kNoTraceTag; };
  EXPECT_EQ(std::ssize(trace.tag_bytes), std::ranges::count_if(trace.events, has_tag));
  std::uint64_t time_ns = 0;
  for (const detail::TraceDetail& row : trace.details) {
    EXPECT_LE(std::exchange(time_ns, row.time_ns), row.time_ns);
    EXPECT_TRUE(row.site == detail::kNoSite || row.site < trace.sites.size());
  }
  for (const detail::TraceSite& site : trace.sites) {
    EXPECT_TRUE(detail::decode_stack(detail::encode_stack(site.stack)) == site.stack);
  }
}

/// The events as a log, with slots for pointers. Two traces replay alike if these are equal.
std::string as_log(const Trace& trace) {
  constexpr std::array kActionNames{"allocate", "free", "record_stream", "sleep", "wake"};
  const bool extended = trace.version != 0;
  std::string log =
      std::string("Thread,Action,Pointer,Size,Stream") + (extended ? ",Place,Tag,Version" : "");
  for (const TraceEvent& event : trace.events) {
    // A thread for each stream keeps the per-thread ones apart.
    log += "\n" + std::to_string(event.stream) + "," +
           kActionNames.at(static_cast<std::size_t>(event.action)) + "," +
           detail::format_address(event.slot + 1) + "," + std::to_string(event.bytes) + "," +
           detail::format_address(trace.streams[event.stream]);
    if (!extended) continue;
    log += "," + trace.places[event.place] + ",";
    if (event.tag != detail::kNoTraceTag)
      log += "tag:" + detail::percent_encoded(trace.tags[event.tag], "");
    log += "," + std::to_string(trace.version);
  }
  return log + "\n";
}

/// The bits of `form` choose the delimiter, the line ending, the encoding and the compression.
std::string saved_as(std::string_view log, std::uint64_t form) {
  constexpr std::array<std::string_view, 4> kEndings{"\n", "\r\n", "\r", "\n\n"};
  std::string text;
  for (const char letter : log) {
    if (letter == '\n') {
      text += kEndings.at(form & 3);
    } else {
      text += letter == ',' ? ",;\t|"[form >> 2 & 3] : letter;
    }
  }
  if ((form & 16) != 0) {
    std::string wide = "\xFF\xFE";
    for (const char letter : text) wide += {letter, '\0'};
    text = wide;
  }
  return (form & 32) != 0 ? as_gzip(text) : text;
}

void check_saved_again(const Trace& trace, std::uint64_t choice) {
  const std::string log = as_log(trace);
  const std::string saved = saved_as(log, choice);
  const auto whole = read_bytes(saved, detail::read_trace);
  ASSERT_TRUE(whole) << log;
  EXPECT_EQ(as_log(*whole), log);

  const auto cut = read_bytes(saved.substr(0, (choice >> 8) % saved.size()), detail::read_trace);
  if (!cut || cut->events.empty()) return;
  // With no version to end the row, a cut shows only if it turns a known stream into a new one.
  Trace kept = *cut;
  const std::size_t last = kept.events.size() - 1;
  const auto ends_on_a_known_stream = [last](const std::vector<TraceEvent>& events) {
    return std::any_of(events.begin(), events.begin() + last, [&](const TraceEvent& event) {
      return event.stream == events[last].stream;
    });
  };
  ASSERT_LT(last, trace.events.size());
  const bool shows = ends_on_a_known_stream(trace.events) && !ends_on_a_known_stream(kept.events);
  if (trace.version == 0 && !shows) kept.events.pop_back();
  EXPECT_TRUE(log.starts_with(as_log(kept))) << log << "was cut to\n" << as_log(kept);
}

}  // namespace

bool fuzz_trace(std::string_view input) {
  const auto trace = read_bytes(input, detail::read_trace);
  const auto detailed = read_bytes(input, detail::read_detailed_trace);
  if (detailed) check_details(*detailed);
  if (!trace) return false;
  check_playable(*trace);
  if (testing::Test::HasFailure()) return true;
  check_places(*trace);
  if (detailed) {
    EXPECT_EQ(as_log(*detailed), as_log(*trace));
  }
  detail::StableHash choice;
  choice.add(input);
  check_saved_again(*trace, choice.value());
  return true;
}

}  // namespace strata::test
