// A log that shares its file with another program's lines, as it does on standard error.
#include <gtest/gtest.h>

#include "trace_text.h"

namespace strata::detail {
namespace {

const std::string kStart =
    "Thread,Time,Action,Pointer,Size,Stream\n"
    "71,10:00:00.000001,allocate,0xa000,512,0\n";
const std::string kEnd = "71,10:00:00.000002,free,0xa000,512,0\n";
constexpr const char* kEvents = "+512@0/0 -512@0/0";

constexpr std::array kOtherLines{
    "26/03/04 10:00:00 INFO MemoryStore: stored a block (size 4.0 KiB, free 2.1 GiB)",
    "2026-03-04 10:00:00,123 WARN pool: could not allocate at 0x7f00, will free, wait, and retry",
    "\tat org.example.Task.run(Task.scala:141)",
    "memory: total, used, size, size, free",
    "3,0.527,0.981",
    "arguments: a, \"b",
    "\"an open quote",
    "100%|#####| 5/5",
    "12"};

TEST(MixedLog, AnotherProgramsLinesAreSkippedAndCountedWhereverTheyAre) {
  for (const std::string other : kOtherLines) {
    std::string log;
    for (const std::string& part : {kStart, kEnd}) log.append(other).append("\n").append(part);
    for (const char* ending : {"\n", ""}) {
      const std::string whole = std::string(log).append(other).append(ending);
      ASSERT_EQ(trace_error(whole), "(no error)") << other;
      const Trace trace = trace_from(whole);
      EXPECT_EQ(spell(trace.events), kEvents) << other;
      EXPECT_EQ(trace.skipped.foreign_lines, 2U) << other;
      EXPECT_EQ(trace.skipped.first_foreign_line, 4U) << other;
      EXPECT_EQ(trace.skipped.cut_off_line, 0U) << other;
    }
  }
}

TEST(MixedLog, AnotherProgramsOpenQuoteTakesNoRowWithIt) {
  const Trace trace = trace_from(kStart + "query: a, \"b\nand c\n\n" + kEnd + "and d\"\n");
  EXPECT_EQ(spell(trace.events), kEvents);
  EXPECT_EQ(trace.skipped.foreign_lines, 3U);
  EXPECT_TRUE(
      has(trace_error(kStart + "\"b\n71,10:00:00.1,free,0xzz,1,0\n"), "line 4: the pointer"));
}

TEST(MixedLog, TheHeaderMayComeLate) {
  std::string start_up;
  for (int line = 0; line < 5000; ++line) start_up += "INFO loading, please wait\n";
  EXPECT_EQ(spell(trace_from(start_up + kStart + kEnd).events), kEvents);
  EXPECT_TRUE(has(trace_error(start_up + kEnd + kStart), "line 5001: this event comes before"));
  EXPECT_TRUE(has(trace_error(start_up + kStart, {.blank_rows = 4000}), "expected a header"));
}

TEST(MixedLog, ADamagedRowIsStillAnErrorThatNamesItsLine) {
  for (const std::string& row : std::initializer_list<std::string>{
           "71,10:00:00.1,alocate,0xb000,512,0",
           "71,10:00:00.1,allocate,0xb000,lots,0",
           "71,10:00:00.1,allocate,0xb0INFO task done",
           "71,10:00:00.1,allo",
           "71,10:0",
           "main,,resize,b000,512,0",
           "allocate,0xb000,512,0",
           "10:00:00,123 INFO 71,10:00:00.1,allocate,b000,512,0",
           "71;10:00:00.1;allocate;0xb000;512;0",
           "\"71,10:00:00.1,allocate,0xb000,512,0",
           "Thread,Time,Action,Pointer,Stream,Size",
           std::string("7\0001\0,\0", 6),
       }) {
    const std::string log = std::string(kStart).append("INFO ready\n").append(row).append("\n");
    EXPECT_TRUE(has(trace_error(log + kEnd), "line 4: ")) << row;
  }
}

TEST(MixedLog, OtherLinesAloneAreNoLog) {
  EXPECT_TRUE(has(trace_error("Action,Pointer,Size,Stream\n\nallocate 0xa000 512 0\n"),
                  "line 3: neither this line nor any after it is a row"));
}

}  // namespace
}  // namespace strata::detail
