// Older traces read as they always did, and newer ones are refused.
#include <gtest/gtest.h>

#include "base/bytes.h"
#include "trace_text.h"

namespace strata::detail {
namespace {

/// As the writer of version 1 left it, but for shorter paths. Never write it again.
std::string stored_version1() { return source_path("tests/trace/version1.csv"); }

TEST(TraceVersions, AStoredTraceOfVersion1IsRead) {
  const Trace trace = read_detailed_trace(stored_version1());
  EXPECT_EQ(trace.version, 1U);
  EXPECT_EQ(spell(trace.events),
            "+20971520@0/0 +4096@1/0 +37632@2/1 record37632@2/2 -37632@2/1 "
            "+75264@2/1 record75264@2/2 -75264@2/1 -4096@1/0");
  EXPECT_EQ(spell(trace.leftovers), "-20971520@0/0");
  EXPECT_EQ(trace.places, (std::vector<std::string>{"gpu:0", "pinned"}));
  EXPECT_EQ(trace.skipped.failed_allocations, 1U);
  EXPECT_EQ(trace.details.at(2).reserved_bytes, 22 * kMiB);
  EXPECT_EQ(trace.details.back().time_ns, 214'298'000U);
  EXPECT_EQ(trace.sites.at(trace.details.at(5).site).stack.at(0).position, 0x11dbU);
  EXPECT_TRUE(trace.tags.empty() && trace.tag_bytes.empty());
}

TEST(TraceVersions, OlderLogsGiveNoMeaningToTagsAndSleeps) {
  for (const std::string log :
       {"Action,Pointer,Size,Stream,Tag\nallocate,0xa00,8,0,mine\nsleep,5\n",
        "Action,Pointer,Size,Stream,Place,Tag,Version\nallocate,0xa00,8,0,cpu,mine,1\nsleep,5\n"}) {
    const Trace trace = trace_from(log);
    EXPECT_EQ(spell(trace.events), "+8@0/0");
    EXPECT_EQ(trace.skipped.foreign_lines, 1U);
  }
  EXPECT_TRUE(
      has(trace_error(read_file(stored_version1()) + "1,07:00:32,sleep,(nil),0,0,gpu:0,0,,,1\n"),
          "line 12: the action 'sleep' is not allocate, free, record_stream or allocate"));
}

TEST(TraceVersions, ATraceHasOneKnownVersion) {
  const std::string header = "Action,Pointer,Size,Stream,Place,Tag,Version\n";
  const std::string row = "allocate,0xa00,8,0,cpu,,";
  EXPECT_TRUE(has(trace_error(header + row + "3\n"),
                  "line 2: this release of Strata reads traces of versions 1 to 2, not '3'"));
  EXPECT_TRUE(has(trace_error(header + row + "0\n"), "versions 1 to 2, not '0'"));
  EXPECT_TRUE(has(trace_error(header + row + "2\nfree,0xa00,8,0,cpu,,1\n"),
                  "line 3: this row is of version 1, but those above it are of version 2"));
  EXPECT_TRUE(has(trace_error(replaced(header, "Tag", "Label") + row + "2\n"),
                  "line 2: the header lacks the column tag, which version 2 needs"));
}

}  // namespace
}  // namespace strata::detail
