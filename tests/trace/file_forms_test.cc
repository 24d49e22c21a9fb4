// The same log, saved in the ways that editors, spreadsheets and compressors save it.
#include <gtest/gtest.h>
#include <zlib.h>

#include "trace_text.h"

namespace strata::detail {
namespace {

const std::string kLog =
    "Thread,Time,Action,Pointer,Size,Stream\n"
    "71,10:00:00.000001,allocate,0x7f00a000,37632,0\n"
    "71,10:00:00.000002,allocate,0x7f00b000,256,0x55d0\n"
    "72,10:00:00.000003,free,0x7f00a000,37632,0\n";
constexpr const char* kEvents = "+37632@0/0 +256@1/1 -37632@0/0";

std::string utf16(std::string_view ascii, bool big_endian) {
  std::string text;
  for (const char letter : ascii) text += {big_endian ? '\0' : letter, big_endian ? letter : '\0'};
  return text;
}

std::string gzipped(std::string_view content) {
  const TempFile file;
  gzFile stream = gzopen(file.path().c_str(), "wb");
  gzwrite(stream, content.data(), content.size());
  gzclose(stream);
  return read_file(file.path());
}

void expect_same_events(std::initializer_list<std::string> forms) {
  for (const std::string& form : forms) {
    ASSERT_EQ(trace_error(form), "(no error)") << form;
    EXPECT_EQ(spell(trace_from(form).events), kEvents) << form;
  }
}

TEST(TraceFile, LineEndings) {
  expect_same_events({kLog, replaced(kLog, "\n", "\r\n"), replaced(kLog, "\n", "\r"),
                      replaced(kLog, "\n", "\r\r\n"), kLog.substr(0, kLog.size() - 1),
                      kLog + "\x1A"});
}

TEST(TraceFile, Encodings) {
  expect_same_events({"\xEF\xBB\xBF" + kLog, "\xFF\xFE" + utf16(kLog, false),
                      "\xFE\xFF" + utf16(kLog, true), utf16(kLog, false), utf16(kLog, true),
                      "Donn\xE9"
                      "es\n" +
                          kLog});
}

TEST(TraceFile, ATitleInAnyScriptDoesNotChangeTheEncoding) {
  const std::string chinese_and_half_a_pair("A\0\x70\x65\x6E\x63\x3D\xD8\n\0", 10);
  expect_same_events(
      {"\xDC"
       "bersicht\n" +
           kLog,
       "\x8C\x8B\x89\xCA\n" + kLog, "caf\xE9\n" + kLog, "\u7D50\u679C\n" + kLog,
       chinese_and_half_a_pair + utf16(kLog, false),
       utf16(replaced(std::string(20, '\n'), "\n", "\r\n") + kLog, true),
       utf16(std::string(10, '\t') + "\r\n" + kLog, false)});
}

TEST(TraceFile, ANoBreakSpaceGroupsDigitsInEveryEncodingAndAtAnyPosition) {
  const std::string legacy = replaced(kLog, "37632",
                                      "37\xA0"
                                      "632");
  expect_same_events({legacy, utf16(legacy, false), "\xFE\xFF" + utf16(legacy, true)});
  // After a long stretch of ASCII, and with the end of a buffer at each byte of the character.
  const std::size_t before = kLog.find("37632") + 2;
  const std::string narrow = replaced(kLog, "37632", "37\u202F632");
  for (std::size_t inside = 0; inside <= 3; ++inside) {
    const std::string title = std::string((256 << 10) - before - inside - 1, 'x') + "\n";
    EXPECT_EQ(spell(trace_from(title + narrow).events), kEvents) << inside;
    EXPECT_EQ(spell(trace_from(title + legacy).events), kEvents) << inside;
  }
}

TEST(TraceFile, BytesThatAreNotTextAreSpeltOutAndNeverDropped) {
  EXPECT_TRUE(has(trace_error(replaced(kLog, "37632",
                                       "37\xB7"
                                       "632")),
                  "line 2: the size '37\\xB7632' is not a whole number"));
  EXPECT_TRUE(has(trace_error(kLog.substr(0, kLog.size() - 1) + "\xE9"),
                  "line 4: the stream '0\\xE9' is not"));
  EXPECT_TRUE(has(trace_error(std::string(200'000, '\x80')), "line 1: expected a header"));
}

TEST(TraceFile, DelimitersQuotesAndPadding) {
  const std::string quoted_rows = "\"" + replaced(kLog, "\n", "\"\n\"") + "\"";
  expect_same_events({replaced(kLog, ",", ";"), replaced(kLog, ",", "\t"), replaced(kLog, ",", "|"),
                      replaced(kLog, ",", " , "), replaced(kLog, "\n", ",,\n"), quoted_rows,
                      replaced(quoted_rows, ",", "\";\""), replaced(kLog, "37632", "\"37,632\""),
                      replaced(kLog, "0x55d0", "=\"0x55d0\"")});
}

TEST(TraceFile, TitlesBlankRowsAndARepeatedHeader) {
  expect_same_events({"sep=;\n" + replaced(kLog, ",", ";"), "The 5\" \"run,,,\n,,,\n\n" + kLog,
                      "\"Unclosed\n" + kLog, replaced(kLog, "\n", "\n,,,,,\n \n"),
                      replaced(kLog, "72,", "Thread,Time,Action,Pointer,Size,Stream\n72,")});
}

TEST(TraceFile, ColumnsInAnyOrderAndCase) {
  expect_same_events(
      {"Note,STREAM,size,pointer,ACTION\n"
       "\"two, \"\"quoted\"\"\n\nlines\",0,37632,0X7F00A000,Allocate\n"
       ",55d0,256,7f00b000,ALLOCATE\n"
       ",0x0,37632,0x00007f00a000,Free\n"});
}

TEST(TraceFile, Gzip) {
  expect_same_events({gzipped(kLog), gzipped("\xFF\xFE" + utf16(kLog, false)),
                      gzipped(kLog.substr(0, 50)) + gzipped(kLog.substr(50))});
}

TEST(TraceFile, LinesAreCountedAcrossTheReadersBuffers) {
  // With either parity of the padding, some buffer ends between a CR and its LF.
  for (const char* padding : {"", " "}) {
    const std::string blanks = replaced(std::string(1000, '\n'), "\n", "\r\n");
    std::string log = kLog + padding;
    for (int i = 0; i < 200; ++i) log += blanks;
    EXPECT_TRUE(has(trace_error(log + "71,0,free,oops\n"), "line 200005: "));
  }
}

TEST(TraceFile, TheLimitOnTextCountsItDecompressed) {
  const std::string packed = gzipped(kLog + std::string(100'000, '\n'));
  ASSERT_LT(packed.size(), 1000U);
  EXPECT_TRUE(
      has(trace_error(packed, {.text_bytes = 100'000}), "the text is larger than the limit"));
}

TEST(TraceFile, ADamagedGzipFileIsNeverReadAsAShorterTrace) {
  const std::string whole = gzipped(kLog);
  for (std::size_t size = 2; size < whole.size(); ++size) {
    EXPECT_TRUE(has(trace_error(whole.substr(0, size)), "cut off")) << size;
  }
  std::string corrupt = whole;
  corrupt[corrupt.size() - 5] ^= 1;  // In the checksum.
  EXPECT_TRUE(has(trace_error(corrupt), "corrupt"));
}

TEST(TraceFile, WhatIsNotALogIsNamed) {
  EXPECT_TRUE(has(trace_error(""), "line 1: the file is empty"));
  EXPECT_TRUE(has(trace_error("PK\x03\x04...."), "save the sheet as CSV"));
  EXPECT_TRUE(has(trace_error(kLog.substr(kLog.find('\n') + 1)), "line 1: expected a header"));
  EXPECT_TRUE(has(trace_error("Title\n" + replaced(kLog, "Size", "Bytes")),
                  "line 2: the header lacks these columns: size"));
  EXPECT_TRUE(has(trace_error(replaced(kLog, "Time", "Size")), "two columns are named size"));
  EXPECT_TRUE(has(trace_error("1,0,allocate,0x1,1,0\n" + kLog), "line 1: this event comes before"));
  EXPECT_TRUE(has(trace_error(utf16(kLog, false) + "x"), "middle of a UTF-16 character"));
  EXPECT_TRUE(has(error_of([] { read_trace("/no/such/file"); }), "cannot open /no/such/file: No"));
  EXPECT_TRUE(has(error_of([] { read_trace(testing::TempDir()); }), "Is a directory"));
}

}  // namespace
}  // namespace strata::detail
