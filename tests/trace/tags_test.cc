// The tags, sleeps and wakes of a trace of version 2.
#include <gtest/gtest.h>

#include <algorithm>

#include "base/bytes.h"
#include "trace/awake_bytes.h"
#include "trace/places.h"
#include "trace_text.h"

namespace strata::detail {
namespace {

const std::string kTagHeader = "Action,Pointer,Size,Stream,Place,Tag,Resident,Sleeping,Version\n";
const std::string kTwoTags = kTagHeader +
                             "allocate,0xa00,1000,0x7,gpu:0,tag:weights,2048,0,2\n"
                             "allocate,0xb00,30,0x7,gpu:0,,,,2\n"
                             "sleep,(nil),1000,0,gpu:0,tag:weights,0,2048,2\n"
                             "allocate,0xc00,1500,0x7,gpu:0,tag:kv%20cache,4096,0,2\n"
                             "sleep,(nil),0,0,gpu:0,tag:kv%20cache,0,4096,2\n"
                             "free,0xc00,1500,0x7,gpu:0,tag:kv%20cache,0,0,2\n"
                             "wake,(nil),1000,0,gpu:0,tag:weights,2048,0,2\n";
constexpr const char* kTwoTagsEvents =
    "+1000@0/0#0 +30@1/0 sleep1000#0 +1500@2/0#1 sleep0#1 -1500@2/0#1 wake1000#0";

/// "RESIDENT/SLEEPING" for each event that has a tag.
std::string spell_tag_bytes(std::string_view log) {
  std::string text;
  for (const TraceTagBytes& bytes : read_detailed_trace(TempFile(log).path()).tag_bytes) {
    text += " " + std::to_string(bytes.resident) + "/" + std::to_string(bytes.sleeping);
  }
  return text.erase(0, 1);
}

std::string allocation_in_tag(std::uint64_t pointer, const std::string& cell) {
  return "allocate," + format_address(pointer) + ",1,0,gpu:0," + cell + ",0,0,2\n";
}

TEST(TraceTags, BlocksSleepsAndWakesHaveTheirTags) {
  const Trace trace = trace_from(kTwoTags);
  EXPECT_EQ(trace.version, 2U);
  EXPECT_EQ(spell(trace.events), kTwoTagsEvents);
  EXPECT_EQ(spell(trace.leftovers), "-1000@0/0#0 -30@1/0");
  EXPECT_EQ(trace.tags, (std::vector<std::string>{"weights", "kv cache"}));
  EXPECT_EQ(trace.streams, std::vector<std::uint64_t>{7}) << "a sleep has no stream";
  EXPECT_EQ(trace.allocations, 3U);
  EXPECT_EQ(trace.peak_live_bytes, 2530U);
  EXPECT_EQ(peak_awake_bytes(trace), 1530U);
  EXPECT_EQ(spell_tag_bytes(kTwoTags), "2048/0 0/2048 4096/0 0/4096 0/0 2048/0");
}

TEST(TraceTags, AWakeCanMakeThePeakAndARepeatChangesNothing) {
  const std::string wake = "wake,(nil),0,0,gpu:0,tag:weights,2048,0,2\n";
  const std::string sleep = replaced(wake, "wake", "sleep");
  const std::string log = kTwoTags + sleep + sleep + "allocate,0xd00,700,0,gpu:0,,,,2\n";
  EXPECT_EQ(peak_awake_bytes(trace_from(log)), 1530U);
  EXPECT_EQ(peak_awake_bytes(trace_from(log + wake + wake)), 1730U);
}

TEST(TraceTags, OnlyASleepingTagWithNoBlocksMayAllocateWithoutAWake) {
  const std::string log = kTwoTags + allocation_in_tag(0xd00, "tag:kv%20cache");
  EXPECT_EQ(spell(trace_from(log + "free,0xd00,1,0,gpu:0,,,,2\n").events),
            kTwoTagsEvents + std::string(" wake0#1 +1@2/1#1 -1@2/1#1"));
  EXPECT_TRUE(has(trace_error(log + "sleep,(nil),0,0,gpu:0,tag:kv%20cache,0,0,2\n" +
                              allocation_in_tag(0xe00, "tag:kv%20cache")),
                  "line 11: the tag 'kv cache' allocates, but its sleep on line 10 had no wake"));
}

TEST(TraceTags, EachPlaceHasItsOwnTagsAndSleeps) {
  const std::string log = kTwoTags +
                          "sleep,(nil),0,0,gpu:1,tag:weights,0,0,2\n"
                          "wake,(nil),0,0,gpu:0,tag:unused,0,0,2\n"
                          "allocate,0xd00,8,0x9,gpu:1,tag:kv%20cache,512,0,2\n"
                          "sleep,(nil),8,0,gpu:1,tag:kv%20cache,0,512,2\n";
  const Trace trace = trace_from(log);
  EXPECT_EQ(trace.skipped.idle_sleeps, 2U);
  EXPECT_EQ(trace.tags.size(), 2U);
  EXPECT_EQ(spell(only_place(trace, 0).events), kTwoTagsEvents);
  const Trace second = only_place(trace, 1);
  EXPECT_EQ(spell(second.events), "+8@2/0#0 sleep8#0");
  EXPECT_EQ(second.tags, std::vector<std::string>{"kv cache"});
  EXPECT_EQ(second.streams, std::vector<std::uint64_t>{9});
}

TEST(TraceTags, WhatARowLeavesOutStaysAsItWas) {
  const std::string log =
      kTagHeader + "allocate,0xa00,1,0,gpu:0,tag:a,512,0,2\nfree,0xa00,1,0,gpu:0,,,,2\n";
  EXPECT_EQ(spell(trace_from(log).events), "+1@0/0#0 -1@0/0#0");
  EXPECT_EQ(spell_tag_bytes(log), "512/0 512/0");
}

TEST(TraceTags, ANameIsAnyBytesAndKeepsItsCase) {
  const std::vector<std::string> names{"a", "A", "=1,\"2\"\n%\xFF", "007", std::string(255, ' ')};
  std::string log = kTagHeader;
  std::uint64_t pointer = 0;
  for (const std::string& cell :
       std::vector<std::string>{"tag:a", "TAG:A", "tag:%3D1%2c%222%22%0A%25%FF", "tag:007",
                                "tag:" + replaced(names.back(), " ", "%20")}) {
    log += allocation_in_tag(++pointer, cell);
  }
  EXPECT_EQ(trace_from(log).tags, names);
}

TEST(TraceTags, ASpreadsheetsFormsReadAlike) {
  const std::string semicolons = replaced(kTwoTags, ",", ";");
  for (const std::string& form :
       {replaced(semicolons, "\n", "\r\n"), replaced(kTwoTags, "tag:weights", "=\"tag:weights\""),
        replaced(replaced(semicolons, "2048", "2.048,00"), ";2\n", ";2,00\n"),
        replaced(replaced(kTwoTags, "\nsleep,", "\n Sleep ,"), "wake", "WAKE"),
        // Only its action then tells a sleep from another program's line.
        replaced(kTwoTags, "1000", "\"1,000\"")}) {
    ASSERT_EQ(trace_error(form), "(no error)") << form;
    EXPECT_EQ(spell(trace_from(form).events), kTwoTagsEvents) << form;
    EXPECT_EQ(spell_tag_bytes(form), spell_tag_bytes(kTwoTags)) << form;
  }
}

TEST(TraceTags, CutAtAnyByteItKeepsItsWholeRows) {
  for (std::size_t end = kTagHeader.size(); end < kTwoTags.size(); ++end) {
    const std::string text = kTwoTags.substr(0, end);
    EXPECT_EQ(trace_from(text).events.size(),
              std::ranges::count(text, '\n') - (kTwoTags[end] != '\n'))
        << text;
  }
}

TEST(TraceTags, BadRowsNameTheLineAndTheValue) {
  for (const auto& [row, problem] : std::initializer_list<std::pair<const char*, const char*>>{
           {"allocate,0xd00,1,0,gpu:0,weights,0,0", "the tag 'weights' does not start with tag:"},
           {"allocate,0xd00,1,0,gpu:0,tag:,0,0", "the tag 'tag:' has no name"},
           {"allocate,0xd00,1,0,gpu:0,tag:5%,0,0", "the tag 'tag:5%' has a % without two"},
           {"allocate,0xd00,1,0,gpu:0,tag:%4,0,0", "the tag 'tag:%4' has a % without two"},
           {"allocate,0xd00,1,0,gpu:0,tag:a%00,0,0", "the tag 'tag:a%00' has a NUL"},
           {"allocate,0xd00,1,0,gpu:0,tag:a,-1,0", "the resident '-1' is not"},
           {"allocate,0xd00,1,0,gpu:0,tag:a,0,1.7E+10", "the sleeping '1.7E+10' was rounded"},
           {"free,0xa00,1,0,gpu:0,tag:a,0,0",
            "0xa00 has the tag 'a', which its allocation on line 2 does not"},
           {"free,0xb00,1,0,gpu:0,tag:a,0,0",
            "0xb00 has the tag 'a', which its allocation on line 3 does not"},
           {"sleep,(nil),1,0,gpu:0,,,", "a sleep or a wake needs a tag"},
           {"wake,(nil),,0,gpu:0,tag:weights,0,0", "the size '' is not"},
           {"wake,(nil),0x1000000000000,0,gpu:0,tag:weights,0,0", "a copy of 256.00 TiB is past"},
           {"nap,(nil),1,0,gpu:0,tag:weights,0,0",
            "the action 'nap' is not allocate, free, record_stream, sleep, wake or"},
       }) {
    const TempFile file(kTwoTags + row + ",2\n");
    EXPECT_TRUE(has(error_of([&] { read_detailed_trace(file.path()); }),
                    std::string("line 9: ") + problem));
  }
  EXPECT_TRUE(has(trace_error(kTagHeader + allocation_in_tag(1, "tag:" + std::string(256, 'x'))),
                  "has a name of more than 255 bytes"));
}

TEST(TraceTags, TheirNumberIsLimited) {
  EXPECT_TRUE(has(trace_error(kTwoTags, {.tags = 1}),
                  "line 5: the trace has more than the limit of 1 tags"));
  std::string log = kTagHeader;
  for (int tag = 1; tag <= 4095; ++tag) log += allocation_in_tag(tag, "tag:" + std::to_string(tag));
  const Trace trace = trace_from(log);
  EXPECT_EQ(trace.tags.at(trace.events.back().tag), "4095");
  EXPECT_TRUE(has(trace_error(log + allocation_in_tag(4096, "tag:more"), {.tags = 5000}),
                  "line 4097: the trace has more than the limit of 4,095 tags"));
}

}  // namespace
}  // namespace strata::detail
