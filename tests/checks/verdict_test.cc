// The closing line and the exit status of a checked run, with what only a GPU's watch would leave.
#include "cli/run/verdict.h"

#include <filesystem>

#include "checks_fixture.h"
#include "cli/run/findings_formats.h"
#include "cli/run/job.h"

namespace checks_test {
namespace {

using namespace detail;

Options watching() {
  Options options;
  options.watch = true;
  return options;
}

CheckedRun watched_run(const std::optional<WatchCoverage>& coverage) {
  CheckedRun run{.plan = CheckPlan(watching()), .command = {"solver"}, .coverage = coverage};
  run.tally.calls.pooled[0] = 1;
  return run;
}

TEST(WatchedVerdict, ACleanRunSaysWhatTheWatchDidNotSee) {
  const CheckedRun run = watched_run(WatchCoverage{1200, 1, 3, 4, 5});
  EXPECT_EQ(run.exit_status(), 0);
  EXPECT_MENTIONS(run.closing_line(),
                  "no findings. Checked: the accesses of 1,200 launches, kernel faults, frees.");
  EXPECT_MENTIONS(run.closing_line(),
                  "Not covered: 1 launch left out by --watch_kernels, 3 launches not instrumented, "
                  "4 hits lost, accesses through 5 tensor maps, shared memory, partly written "
                  "words, reads by the host, ");
  EXPECT_MENTIONS(watched_run(WatchCoverage{1}).closing_line(), "Not covered: shared memory");
  EXPECT_EQ(watched_run(WatchCoverage{}).verdict(), Verdict::kClean) << "it launched nothing";
}

TEST(WatchedVerdict, WithCheckTheBlocksAreReadBackToo) {
  Options options = watching();
  options.check = true;
  CheckedRun run = watched_run(WatchCoverage{1});
  run.plan = CheckPlan(options);
  EXPECT_MENTIONS(run.closing_line(), "1 launch, writes outside blocks, writes after free, ");
}

TEST(WatchedVerdict, AWatchThatSawNothingIsAnError) {
  const std::vector<std::pair<std::optional<WatchCoverage>, std::string>> cases{
      {std::nullopt, "the watch left no sign of having run"},
      {WatchCoverage{.watched_launches = 9, .failure = "no room"}, "the watch failed: no room"},
      {WatchCoverage{.unchosen_launches = 2}, "--watch_kernels left out 2 launches"},
      {WatchCoverage{.unpatched_launches = 2}, "2 launches could not be instrumented"}};
  for (const auto& [coverage, reason] : cases) {
    CheckedRun run = watched_run(coverage);
    EXPECT_EQ(run.exit_status(), 2);
    EXPECT_MENTIONS(line_with(run.closing_line(), "cannot tell"), reason);
    EXPECT_MENTIONS(findings_as_json(run), R"("verdict": "cannot_tell")");
    EXPECT_MENTIONS(findings_as_sarif(run), R"("executionSuccessful": false)");
    run.findings = {{"double free"}};
    EXPECT_EQ(run.exit_status(), 1);
    EXPECT_MENTIONS(line_with(run.closing_line(), "1 finding. There may be more"), reason);
  }
}

TEST(WatchedVerdict, AnEarlierRunsCoverageDoesNotCount) {
  const TempFolder scratch;
  const TempFolder reports;
  WatchFiles(reports.path()).write(WatchCoverage{.watched_launches = 5, .failure = "old"});
  Options options = watching();
  options.report_dir = reports.path();
  const Job job(options, scratch.path());
  WatchFiles(reports.path()).write(WatchCoverage{.watched_launches = 2});
  CheckedRun run = watched_run(std::nullopt);
  job.collect(run);
  EXPECT_EQ(run.coverage, WatchCoverage{.watched_launches = 2});
}

TEST(WatchedVerdict, SarifPutsAnAccessAtTheUsersLineOrElseAtTheLaunch) {
  const auto main_location = [](const std::string& file_of_access) {
    CheckedRun run = watched_run(WatchCoverage{1});
    run.findings = {{.kind = "buffer overflow",
                     .access = KernelAccess{.source = {{{"f", file_of_access, 7}}}},
                     .launches = {{"f", SourceStack{{{"main", "/my src/é.cu", 9}}}}}}};
    const std::string sarif = findings_as_sarif(run);
    return line_with(sarif.substr(sarif.find(R"("locations")")), R"("uri")");
  };
  EXPECT_MENTIONS(main_location("/src/k.cu"), R"("file:///src/k.cu")");
  EXPECT_MENTIONS(main_location("/cuda/include/cub/a.h"), R"("file:///my%20src/%C3%A9.cu")");
}

TEST(WatchedVerdict, SarifHasPathsInTheCheckoutAroundTheWorkingFolder) {
  namespace fs = std::filesystem;
  const TempFolder folder;
  const fs::path root = fs::canonical(folder.path());
  for (const char* name : {".git", "build"}) fs::create_directory(root / name);
  CheckedRun run = watched_run(WatchCoverage{1});
  run.findings = {
      {.kind = "leak", .allocated_at = SourceStack{{{"main", root / "build/../src/a.cu", 9}}}}};
  const fs::path before = fs::current_path();
  fs::current_path(root / "build");
  const std::string sarif = findings_as_sarif(run);
  fs::current_path(before);
  EXPECT_MENTIONS(sarif, R"("uri": "src/a.cu",)");
}

}  // namespace
}  // namespace checks_test
