// `strata run` starts a program with the injection library preloaded, stands in for it until it
// ends, and then reports on all of its processes.
#include <array>
#include <cstdio>

#include "base/temporary_folder.h"
#include "checks/plan.h"
#include "cli/arguments.h"
#include "cli/overwrites.h"
#include "cli/run/check_flags.h"
#include "cli/run/foreground.h"
#include "cli/run/injected_environment.h"
#include "cli/run/job.h"
#include "tally/run_variables.h"
#include "tally/summary.h"

namespace strata::detail {
namespace {

constexpr std::array kRunFlags{
    FlagSpec{"stats", "", "At exit, print the calls pooled, the peaks and the time saved."},
    FlagSpec{"watch_kernels", "PATTERNS",
             "Have --watch look only at the kernels whose names match one of these, separated by "
             "commas."},
    FlagSpec{
        "suppressions", "FILE",
        "Leave out the findings that match a line of this file, such as kind=leak file=cache.cu."},
    FlagSpec{"leaks_are_warnings", "", "Show leaks, but do not let them set the exit status."},
    FlagSpec{"findings_json", "FILE", "Write the verdict and the findings there as JSON."},
    FlagSpec{"findings_sarif", "FILE", "Write the findings there as SARIF 2.1.0."},
};

/// Writes the files and the closing line, and returns the exit status.
int conclude(const CheckedRun& run, const CheckFlags& flags) {
  const bool written = flags.write_outputs(run);
  std::fprintf(stderr, "strata: %s\n", run.closing_line().c_str());
  return written || run.ending.status != kExitSuccess ? run.exit_status() : kExitError;
}

ChildEnd run_and_report(const Arguments& arguments) {
  const bool stats = switch_or_variable(arguments, "stats", kStatsVariable);
  arguments.apply_allocator_flags();
  refuse_trace_over_program_inputs(arguments);
  const TemporaryFolder folder("strata-run-");
  const Options options = Options::from_process();
  const CheckFlags flags(arguments, options, folder.path());
  const Job job(options, folder.path());
  std::vector<std::string> settings = arguments.allocator_variables();
  settings.insert(settings.end(), job.variables().begin(), job.variables().end());
  settings.insert(settings.end(), flags.variables().begin(), flags.variables().end());
  const ChildEnvironment child = injected_environment(settings, folder.path());
  if (!options.alloc_fill_sites.empty() && options.alloc_fill_value < 0) {
    std::fputs("strata: warning: alloc_fill_sites does nothing without alloc_fill_value\n", stderr);
  }

  ChildEnd ending = run_in_foreground(arguments.operands(), child.variables);
  const bool watches_bytes = CheckPlan(options).watches_bytes();
  const Tally tally = total_tally(folder.path());
  const FrameworkSet pools_off = child.pools_off & tally.frameworks;
  std::fputs(notice_of_pools_off(pools_off, ending.status != kExitSuccess).c_str(), stderr);
  if (tally.nothing_intercepted()) {
    std::fprintf(stderr, "strata: warning: %s\n", kNothingIntercepted);
  } else if (stats) {
    std::fputs(summarize(tally).c_str(), stderr);
    if (watches_bytes) std::fputs("strata: the peaks include red zones and quarantine\n", stderr);
  }
  for (const std::string& path : job.further_traces()) {
    std::fprintf(stderr, "strata: another process wrote its trace to %s\n", path.c_str());
  }
  if (ending.signal != 0 && watches_bytes) {
    std::fputs(
        "strata: the program died of a signal, so the blocks that it still had, and those in "
        "quarantine, were not verified\n",
        stderr);
  }
  if (!has_checks(options)) return ending;
  CheckedRun run{.plan = CheckPlan(options),
                 .command = arguments.operands(),
                 .ending = ending,
                 .tally = tally,
                 .leaks_are_warnings = flags.leaks_are_warnings()};
  job.collect(run);
  ending.status = conclude(run, flags);
  return ending;
}

int run_program(const Arguments& arguments) {
  const ChildEnd ending = run_and_report(arguments);
  if (ending.signal != 0) die_of(ending.signal);
  return ending.status;
}

}  // namespace

const Command kRunCommand{
    .name = "run",
    .summary = "Run an unmodified CUDA program on Strata.",
    .operands = Operands::kProgram,
    .flags = kRunFlags,
    .example = "strata run --alloc_fill_value=255 --stats -- ./solver input.dat",
    .run = run_program,
};

}  // namespace strata::detail
