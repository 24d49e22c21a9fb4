// What a log's rows mean.
#include "trace/trace.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "support/messages.h"
#include "support/process.h"
#include "trace_text.h"

namespace strata::detail {
namespace {

const std::string kHeader = "Action,Pointer,Size,Stream\n";

TEST(Trace, SlotsAndStreamsAreDense) {
  const Trace trace = trace_from(kHeader +
                                 "allocate,0xa00,100,0x7f00\nallocate,0xb00,200,0\n"
                                 "free,0xa00,100,0x0\nallocate,0xc00,50,0x7F00\n");
  EXPECT_EQ(spell(trace.events), "+100@0/0 +200@1/1 -100@0/1 +50@0/0");
  EXPECT_EQ(spell(trace.leftovers), "-200@1/1 -50@0/0");
  EXPECT_EQ(trace.streams, (std::vector<std::uint64_t>{0x7f00, 0}));
  EXPECT_EQ(trace.slot_count, 2U);
  EXPECT_EQ(trace.allocations, 3U);
  EXPECT_EQ(trace.peak_live_bytes, 300U);
}

TEST(Trace, ThePerThreadStreamIsAnotherInEachThread) {
  const Trace trace = trace_from("Thread," + kHeader +
                                 "7,allocate,0xa00,1,0x2\n8,allocate,0xb00,2,2\n"
                                 "8,free,0xa00,1,0x2\n7,free,0xb00,2,0x2\n"
                                 "7,allocate,0xc00,3,0x1\n8,free,0xc00,3,0x1\n");
  EXPECT_EQ(spell(trace.events), "+1@0/0 +2@1/1 -1@0/1 -2@1/0 +3@1/2 -3@1/2");
  EXPECT_EQ(trace.streams, (std::vector<std::uint64_t>{2, 2, 1}));
  EXPECT_EQ(trace.stream_threads, (std::map<std::uint32_t, std::uint64_t>{{0, 7}, {1, 8}}));
  EXPECT_TRUE(
      has(trace_error("Thread," + kHeader + "main,allocate,0xa00,1,0\nn/a,free,0xa00,1,2\n"),
          "line 3: the thread 'n/a' is not"));
  EXPECT_EQ(spell(trace_from(kHeader + "allocate,0xa00,1,0x2\nfree,0xa00,1,0x2\n").events),
            "+1@0/0 -1@0/0");
}

TEST(Trace, RowsThatRmmWritesWithNoBlockAreCountedAndSkipped) {
  const Trace trace = trace_from(kHeader +
                                 "allocate failure,(nil),18446744073709551615,0\n"
                                 "allocate,(nil),0,0\nallocate,0x0,0,0\nfree,(nil),0,0\n"
                                 "allocate,0xe00,0,0\nfree,0xe00,0,0\n"
                                 "free,0xa00,64,0\nallocate,0xa00,8,0\n");
  EXPECT_EQ(spell(trace.events), "+8@0/0");
  EXPECT_EQ(trace.skipped.failed_allocations, 1U);
  EXPECT_EQ(trace.skipped.empty_blocks, 5U);
  EXPECT_EQ(trace.skipped.unknown_frees, 1U);
  EXPECT_EQ(trace.skipped.first_unknown_free_line, 8U);
}

TEST(Trace, AFreeHasItsAllocationsSize) {
  EXPECT_EQ(spell(trace_from(kHeader + "allocate,0xa00,100,0\nfree,0xa00,0,0\n").events),
            "+100@0/0 -100@0/0");
}

TEST(Trace, AHeaderAloneIsAnEmptyTrace) { EXPECT_TRUE(trace_from(kHeader).events.empty()); }

TEST(Trace, ContradictionsNameBothLines) {
  EXPECT_TRUE(has(trace_error(kHeader + "allocate,0xa00,1,0\n\nallocate,0xa00,1,0\n"),
                  "line 4: 0xa00 is allocated again, but its allocation on line 2"));
  EXPECT_TRUE(has(trace_error(kHeader + "allocate,0xa00,1,0\nfree,0xa00,1,0\nfree,0xa00,1,0\n"),
                  "line 4: 0xa00 was already freed on line 3"));
}

TEST(Trace, BadCellsNameTheLineAndTheValue) {
  for (const auto& [row, problem] : std::initializer_list<std::pair<const char*, const char*>>{
           {"resize,0xa00,1,0", "the action 'resize'"},
           {"\x1b[2J,0xa00,1,0", "the action '\\x1b[2J'"},
           {"allocate,0xzz,1,0", "the pointer '0xzz' is not"},
           {"allocate,1.40E+14,1,0", "the pointer '1.40E+14' was rounded"},
           {"allocate,0xa00,-1,0", "the size '-1' is not"},
           {"allocate,0xa00,1.5,0", "the size '1.5' is not"},
           {"allocate,0xa00,,0", "the size '' is not"},
           {"allocate,0xa00,99999999999999999999,0", "the size '99999999999999999999' is not"},
           {"allocate,0xa00,18446744073709551615,0", "a block of 16.00 EiB"},
           {"allocate,0xa00,3.76E+04,0", "the size '3.76E+04' was rounded"},
           {"allocate,0xa00,256.000,0", "the size '256.000' may have a decimal mark"},
           {"allocate,0xa00,1,", "the stream '' is not"},
           {"allocate,0xa00,37,632,0", "the header has 4 cells but this row has 5"},
           {"allocate,0xa0", "the header has 4 cells but this row has 2"},
           {"allocate,\"0xa00,1,0\nfree,0xa00,1,0", "a quote is opened and never closed"},
       }) {
    EXPECT_TRUE(has(trace_error(kHeader + row + "\n"), std::string("line 2: ") + problem));
  }
}

TEST(Trace, ASpreadsheetsNumbersAreReadWhereNothingWasLost) {
  const std::string header = "Action;Pointer;Size;Stream\n";
  for (const char* size :
       {"37632", "37632.0", "37632,00", "37.632", "37,632", "37 632", "37'632", "37.632,00",
        "37,632.00", "3.7632E+04", "3,763200e4", "0x9300", "37\u202F632"}) {
    EXPECT_EQ(spell(trace_from(header + "allocate;0xa00;" + size + ";0,00").events), "+37632@0/0")
        << size;
  }
  const std::string ambiguous = "allocate;0xb00;256.000;0\n";
  EXPECT_TRUE(has(trace_error(header + ambiguous), "line 2: the size '256.000' may have"));
  EXPECT_EQ(spell(trace_from(header + "allocate;0xa00;1.048.576;0\n" + ambiguous).events),
            "+1048576@0/0 +256000@1/0");
}

TEST(Trace, EachLimitIsInclusiveAndNamed) {
  const std::string log = kHeader + "allocate,0xa00,1,1\nallocate,0xb00,1,2\nfree,0xa00,1,1\n";
  EXPECT_EQ(
      trace_error(log, {.line_bytes = 26, .text_bytes = log.size(), .events = 3, .streams = 2}),
      "(no error)");
  EXPECT_TRUE(has(trace_error(log, {.line_bytes = 25}), "line 1: the line is longer than"));
  EXPECT_TRUE(has(trace_error(log, {.text_bytes = log.size() - 1}), "larger than the limit"));
  EXPECT_TRUE(has(trace_error(log, {.events = 2}),
                  "line 4: the trace has more than the limit of 2 events"));
  EXPECT_TRUE(has(trace_error(log, {.streams = 1}),
                  "line 3: the trace has more than the limit of 1 streams"));
}

TEST(Trace, AFileAboveTheLimitIsRefusedUnread) {
  const TempFile file(kHeader);
  ASSERT_EQ(truncate(file.path().c_str(), TraceLimits{}.text_bytes + 1), 0);
  EXPECT_EQ(error_of([&] { read_trace(file.path()); }),
            file.path() + " is larger than the limit of 32.00 GiB");
  EXPECT_TRUE(has(error_of([] { read_trace("/dev/zero"); }),
                  "line 1: the line is longer than the limit of 1.00 MiB"));
}

TEST(Trace, OnlyBlankRowsThatComeTogetherAreLimited) {
  const std::string log = kHeader + "\n,,,\nallocate,0xa00,1,0\n\n\nfree,0xa00,1,0\n\n\n";
  EXPECT_EQ(trace_error(log, {.blank_rows = 2}), "(no error)");
  EXPECT_TRUE(has(trace_error(log, {.blank_rows = 1}),
                  "line 4: this follows more than the limit of 1 blank rows"));
  EXPECT_TRUE(has(trace_error(kHeader + std::string(2000, '\n'), {.blank_rows = 1000}),
                  "the limit of 1,000 blank rows"));
}

TEST(Trace, SitesAndTheirStacksAreLimited) {
  const TempFile file(
      "Action,Pointer,Size,Stream,Place,Site,Stack,Version\n"
      "allocate,0xa00,1,0,cpu,0x1,py:a:1:f,1\nallocate,0xb00,1,0,cpu,0x1,py:a:1:f,1\n"
      "allocate,0xc00,1,0,cpu,0x2,py:b:1:g,1\n");
  const auto error = [&](const TraceLimits& limits) {
    return error_of([&] { read_detailed_trace(file.path(), limits); });
  };
  constexpr std::uint64_t kBothStacks = 2 * (sizeof(Frame) + 2);
  EXPECT_EQ(error({.sites = 2, .stack_bytes = kBothStacks}), "(no error)");
  EXPECT_TRUE(has(error({.sites = 1}), "line 4: the trace has more than the limit of 1 sites"));
  EXPECT_TRUE(has(error({.stack_bytes = kBothStacks - 1}), "line 4: the stacks take more than"));
}

TEST(Trace, AnRmmLogThatIsCutInItsLastRowKeepsTheOthers) {
  const std::string whole_rows = kHeader + "allocate,0xa00,100,0x55d0\n";
  const std::string last = "free,0xa00,100,0x55d0";
  for (std::size_t length = 1; length < last.size(); ++length) {
    const Trace trace = trace_from(whole_rows + last.substr(0, length));
    EXPECT_EQ(spell(trace.events), "+100@0/0") << length;
    EXPECT_EQ(trace.skipped.cut_off_line, 3U) << length;
  }
  EXPECT_EQ(spell(trace_from(whole_rows + last).events), "+100@0/0 -100@0/0");
  EXPECT_EQ(spell(trace_from(whole_rows + "free,0xa00,100,0x77e0").events), "+100@0/0 -100@0/1");
}

TEST(Trace, ABundledTraceHasItsKnownPeak) {
  const Trace trace = read_trace(source_path("bench/traces/four_stream_inference.csv.gz"));
  EXPECT_EQ(trace.events.size(), 37596U);
  EXPECT_EQ(trace.peak_live_bytes, 1834838619U);
  EXPECT_EQ(trace.events.size() + trace.leftovers.size(), 2 * trace.allocations);
}

}  // namespace
}  // namespace strata::detail
