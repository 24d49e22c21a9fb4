// No subcommand writes over a file that it reads, by whatever name it is given that file.
#include <gtest/gtest.h>

#include "base/temporary_folder.h"
#include "support/messages.h"
#include "support/process.h"

namespace strata::detail {
namespace {

constexpr std::string_view kLog = "Action,Pointer,Size,Stream\nallocate,0xa00,4096,0\n";
constexpr std::array kNames{"in.csv", "sub/../in.csv", "$PWD/in.csv", "soft", "hard"};

/// Each script runs beside in.csv and two links to it, and must leave that file as it was.
class Overwrites : public testing::Test {
 protected:
  void SetUp() override {
    const std::string script = "cat >in.csv && mkdir sub && ln -s in.csv soft && ln in.csv hard";
    ASSERT_EQ(shell(script, kLog).status, 0);
  }

  ProgramResult shell(const std::string& script, std::string_view input = {}) {
    const std::string start = R"(cd "$0"; strata() { "$command" "$@"; }; )";
    ProgramResult result = run_program({"bash", "-c", start + script, folder_.path()},
                                       {"command=" + build_path("strata")}, input);
    EXPECT_EQ(content_of("in.csv"), kLog) << script;
    return result;
  }

  void expect_refused(const std::string& script, const std::string& message) {
    const ProgramResult result = shell(script);
    EXPECT_EQ(result.status, 2) << script;
    EXPECT_TRUE(has(result.err, message)) << script;
  }

  std::string content_of(const std::string& name) { return read_file(folder_.path() + "/" + name); }

 private:
  TemporaryFolder folder_;
};

TEST_F(Overwrites, ReplayIgnoresAVariableThatIsLeftFromTheRecording) {
  for (const std::string variable : {"STRATA_TRACE_FILE", "FLAGS_trace_file"}) {
    for (const char* replay : {"strata replay in.csv", "cat in.csv | strata replay -",
                               "cp in.csv in.4021.csv; strata replay in.4021.csv"}) {
      const ProgramResult result =
          shell("export " + variable + "=soft; " + replay + " --device=sim --json");
      EXPECT_EQ(result.status, 0);
      EXPECT_TRUE(has(result.out, R"("peak_live_bytes": 4096)"));
      EXPECT_TRUE(has(result.err, "ignored " + variable));
    }
  }
}

TEST_F(Overwrites, AReplayCanStillBeRecordedElsewhere) {
  EXPECT_EQ(shell("STRATA_TRACE_FILE=new.csv strata replay in.csv --device=sim").err, "");
  EXPECT_TRUE(has(content_of("new.csv"), ",allocate,"));
  EXPECT_EQ(shell("echo old >old.csv; strata replay in.csv --device=sim --trace_file=old.csv").err,
            "");
  EXPECT_TRUE(has(content_of("old.csv"), ",allocate,"));
}

TEST_F(Overwrites, ReplayAndReportRefuseAnOutputThatIsTheTrace) {
  for (const std::string name : kNames) {
    for (const char* trace : {" in.csv", " - <in.csv"}) {
      expect_refused("strata replay --device=sim --trace_file=" + name + trace,
                     "--trace_file names the trace itself");
      expect_refused("strata report -o " + name + trace, "-o names the trace itself");
    }
  }
  expect_refused("strata replay --device=sim in.csv >>hard", "standard output names the trace");
  expect_refused("strata report in.csv -o - 1<>hard", "standard output names the trace");
}

TEST_F(Overwrites, ReportRefusesAnOutputThatIsABinaryOfTheTrace) {
  expect_refused(R"(printf '%s\n' Action,Pointer,Size,Stream,Place,Site,Stack,Version \
                      allocate,0xa00,1,0,cpu,0x1,elf:in.csv:0x10:,1 | strata report - -o soft)",
                 "-o names a file in the trace's call stacks");
}

TEST_F(Overwrites, ATraceNeverReplacesWhatAProgramIsGiven) {
  for (const std::string start : {"strata run ", "strata hunt ", "strata launch -n 1 "}) {
    expect_refused(start + "--trace_file=hard -- ./in.csv", "--trace_file names the program,");
    expect_refused("ln -f in.csv sub/tool; PATH=sub:$PATH " + start + "--trace_file=soft -- tool",
                   "names the program,");
    expect_refused(start + "--trace_file=soft -- cat <in.csv", "names standard input");
    expect_refused(start + "--trace_file=in.csv -- true --data=hard", "argument '--data=hard'");
    expect_refused("STRATA_TRACE_FILE=in.csv " + start + "-- cat soft",
                   "STRATA_TRACE_FILE names the program's argument 'soft'");
  }
}

TEST_F(Overwrites, AHuntsTraceIsNeverAComparedFile) {
  expect_refused("strata hunt --compare=hard --trace_file=in.csv -- true", "--compare's file");
  expect_refused("strata hunt --compare=new --trace_file=sub/../new -- true", "--compare's file");
}

TEST_F(Overwrites, ADeviceAndAFileThatIsNotThereYetLoseNothing) {
  EXPECT_EQ(shell("strata run --trace_file=/dev/null -- true /dev/null </dev/null").status, 0);
  EXPECT_EQ(shell("strata run --trace_file=new.csv -- test -f new.csv").status, 0);
}

}  // namespace
}  // namespace strata::detail
