// The checks as whole processes meet them: exit, crashes, forks, missing tools and Python.
#include <csignal>

#include "checks_fixture.h"
#include "cli/run/job.h"
#include "sites/site_file.h"
#include "support/host_memory.h"
#include "trace/trace.h"

namespace checks_test {
namespace {

std::string subject() { return detail::build_path("tests/checks/checks_subject"); }

ProgramResult run_subject(const std::string& mode, std::vector<std::string> variables) {
  variables.emplace_back("STRATA_BACKEND=sim");
  return run_program({subject(), mode}, variables);
}

TEST(CheckedProcess, ALeakIsReportedAtExitAndTheStatusIsTheProgramsOwn) {
  const ProgramResult result = run_subject("leaks", {"STRATA_CHECK=1"});
  EXPECT_EQ(result.status, 0);
  EXPECT_MENTIONS(result.err, "leak: 10 B in 1 block (cpu)");
  EXPECT_MENTIONS(result.err,
                  marked_line("tests/checks/subject.cc", "// make_block") + "in make_block");
  EXPECT_EQ(run_subject("leaks", {}).err, "");
}

/// Runs `script` in an empty folder, with the programs $strata and $subject.
ProgramResult run_in_shell(const std::string& script, std::vector<std::string> variables = {}) {
  const TempFolder folder;
  variables.insert(variables.end(), {"STRATA_BACKEND=sim", "subject=" + subject(),
                                     "strata=" + detail::build_path("strata")});
  return run_program({"sh", "-c", "cd \"$0\" && " + script, folder.path()}, variables);
}

TEST(CheckedProcess, AFlagThatIsGivenBeatsCheckFromAnySource) {
  const auto leaks = [](const std::string& flags, const std::vector<std::string>& variables) {
    const ProgramResult result =
        run_in_shell(R"("$strata" run )" + flags + R"( "$subject")", variables);
    EXPECT_EQ(result.status == 1, !line_with(result.err, "leak: ").empty()) << result.err;
    return result.status == 1;
  };
  EXPECT_FALSE(leaks("--check --nocheck_leaks", {}));
  EXPECT_FALSE(leaks("--nocheck_leaks", {"STRATA_CHECK=1"}));
  EXPECT_FALSE(leaks("--check", {"STRATA_CHECK_LEAKS=0"}));
  EXPECT_FALSE(leaks("--check", {"FLAGS_check_leaks=off"}));
  EXPECT_TRUE(leaks("--check --check_leaks=auto", {"STRATA_CHECK_LEAKS=0"}));
  EXPECT_TRUE(leaks("--nocheck --check_leaks", {}));
  EXPECT_TRUE(leaks("--check", {"TMPDIR=/no/such/folder"}));
}

TEST(CheckedProcess, TheLauncherSaysThatAKilledProgramWasNotVerified) {
  EXPECT_MENTIONS(run_in_shell(R"("$strata" run --check "$subject" killed)").err, "not verified");
  EXPECT_SILENT_ON(run_in_shell(R"("$strata" run "$subject" killed)").err, "not verified");
}

TEST(CheckedProcess, TheLauncherSaysThatASiteFilterNeedsAFill) {
  const std::string run = R"("$strata" run --alloc_fill_sites=3fa29c01d7e4 true)";
  EXPECT_MENTIONS(run_in_shell(run).err, "without alloc_fill_value");
  EXPECT_SILENT_ON(run_in_shell(run, {"STRATA_ALLOC_FILL_VALUE=0"}).err, "alloc_fill_value");
}

TEST(CheckedProcess, TheLauncherNamesThisRunsFurtherTraces) {
  const ProgramResult result =
      run_in_shell(R"(touch run.1.csv; "$strata" run --trace_file=run.csv "$subject" forks &&
                      rm run.1.csv && ls -d "$PWD"/run.*.csv)");
  EXPECT_MENTIONS(result.err, "another process wrote its trace to " + result.out);
  EXPECT_SILENT_ON(result.err, "run.1.csv");
}

TEST(CheckedProcess, ATraceCanGoToANamedPipe) {
  const ProgramResult result = run_in_shell(R"(mkfifo pipe; wc -l < pipe &
      timeout 60 "$strata" run --trace_file=pipe "$subject"; wait)");
  EXPECT_EQ(result.out, "2\n");
}

TEST(CheckedProcess, BlocksThatDestructorsFreeAreNotLeaks) {
  const ProgramResult result = run_subject("late_frees", {"STRATA_CHECK=1"});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.err, "");
}

TEST(CheckedProcess, WithoutAddr2lineAReportHasTheModuleTheSymbolAndTheOffset) {
  const ProgramResult result = run_program({"env", "PATH=/nowhere", subject()}, {"STRATA_CHECK=1"});
  EXPECT_MENTIONS(line_with(result.err, "allocated at"), "/checks_subject(make_block+0x");
}

TEST(CheckedProcess, AKilledProcessLeavesItsFindingsItsSitesAndItsTrace) {
  const TempFolder folder;
  Options options;
  options.check = true;
  options.trace_file = folder.path() + "/run.csv";
  const detail::Job job(options, folder.path());
  std::vector<std::string> variables = job.variables();
  variables.insert(variables.end(), {"STRATA_CHECK=1", "STRATA_ALLOC_FILL_BASELINE=0"});
  for (int run = 0; run < 2; ++run)
    EXPECT_EQ(run_subject("killed", variables).status, 128 + SIGKILL);

  detail::CheckedRun checked{detail::CheckPlan(options)};
  job.collect(checked);
  EXPECT_EQ(checked.findings.size(), 2U);
  const auto sites = detail::read_site_files(folder.path());
  ASSERT_EQ(sites.size(), 1U) << "the two runs, at other addresses, must agree on the id";
  EXPECT_EQ(sites[0].processes, 2U);
  const detail::Trace trace = detail::read_detailed_trace(options.trace_file);
  EXPECT_EQ(trace.events.size(), 2U);
  EXPECT_EQ(trace.sites.at(0).id, sites[0].id);
  EXPECT_EQ(run_program({"sh", "-c", "cat \"$0\"/run.*.csv | wc -l", folder.path()}).out, "3\n");
}

TEST(CheckedProcess, AForkedChildHasItsOwnLeaksAndItsOwnTrace) {
  const TempFolder folder;
  const std::string path = folder.path() + "/run.csv";
  for (int run = 0; run < 2; ++run) {
    const ProgramResult result =
        run_subject("forks", {"STRATA_CHECK=1", "STRATA_TRACE_FILE=" + path});
    EXPECT_MENTIONS(result.err, "leak: 20 B in 1 block");
    EXPECT_SILENT_ON(result.err, "10 B");
    EXPECT_EQ(detail::read_trace(path).events.size(), 2U) << "a new run replaces the file";
  }
  EXPECT_EQ(run_program({"sh", "-c", "ls \"$0\"/run.*.csv | wc -l", folder.path()}).out, "2\n");
}

TEST(CheckedProcess, ALauncherLeavesATraceThatAnotherRankIsWriting) {
  const detail::TempFile file("an earlier run");
  Options options;
  options.trace_file = file.path();
  const detail::Job first(options, "");
  EXPECT_EQ(detail::read_file(file.path()), "");
  Allocator rank(options);
  void* block = rank.allocate(Place::cpu(), 1);
  const detail::Job second(options, "");
  rank.deallocate(block);
  EXPECT_EQ(detail::read_trace(file.path()).events.size(), 2U);
}

TEST(CheckedProcess, AProgramThatReusesTheTracesDescriptorGetsNoRowsInItsFile) {
  const detail::TempFile file;
  const ProgramResult result = run_subject("closes", {"STRATA_TRACE_FILE=" + file.path()});
  EXPECT_EQ(result.out + result.err, "");
  EXPECT_EQ(detail::read_trace(file.path()).events.size(), 2U);
}

TEST(CheckedProcess, AFullDiskIsOneWarningAndTheProgramGoesOn) {
  const ProgramResult result = run_subject("late_frees", {"STRATA_TRACE_FILE=/dev/full"});
  EXPECT_EQ(result.status, 0);
  EXPECT_MENTIONS(result.err, "cannot write /dev/full: No space left on device");
  EXPECT_EQ(std::count(result.err.begin(), result.err.end(), '\n'), 1);
}

// ctypes gives up the interpreter's lock for the call, as frameworks do.
constexpr std::string_view kScript = R"(import ctypes, sys, threading
strata = ctypes.CDLL(sys.argv[1])
class Größe:
    def __init__(self, size):
        strata.strata_malloc_cpu(ctypes.byref(ctypes.c_void_p()), size)
def étape_λ():
    Größe(10)
def train():
    for _ in range(200):
        étape_λ()
thread = threading.Thread(target=train)
thread.start()
thread.join()
)";

TEST(CheckedProcess, APythonProgramIsReportedAtItsPythonLine) {
  if (test::is_sanitized()) GTEST_SKIP() << "Python cannot load a sanitized library";
  const char* python = std::getenv("STRATA_TEST_PYTHON");
  const detail::TempFile script(kScript);
  const std::vector<std::string> command{python != nullptr ? python : "python3", script.path(),
                                         detail::build_path("libstrata.so.0")};
  const ProgramResult result = run_program(command, {"STRATA_CHECK_LEAKS=1"});
  EXPECT_EQ(result.status, 0);
  const std::string& file = script.path();
  EXPECT_MENTIONS(result.err, "in 200 blocks (cpu), never freed\n  allocated at " + file +
                                  ":5 in __init__\n    from " + file + ":7 in étape_λ\n    from " +
                                  file + ":10 in train\n  site ");
  EXPECT_EQ(run_program(command, {"STRATA_CHECK=1"}).err, "");
}

}  // namespace
}  // namespace checks_test
