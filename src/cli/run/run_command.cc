// `strata run` starts a program with the injection library preloaded, stands in for it until it
// ends, and then reports on all of its processes.
#include <array>
#include <cstdio>

#include "base/status.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "checks/plan.h"
#include "cli/arguments.h"
#include "cli/overwrites.h"
#include "cli/run/foreground.h"
#include "cli/run/injected_environment.h"
#include "cli/run/job.h"
#include "flags/environment.h"
#include "flags/option_values.h"
#include "tally/run_variables.h"
#include "tally/summary.h"

namespace strata::detail {
namespace {

constexpr std::array kRunFlags{
    FlagSpec{"stats", "", "At exit, print the calls pooled, the peaks and the time saved."},
};

bool wants_stats(const Arguments& arguments) {
  if (arguments.value("stats")) return arguments.is_on("stats");
  const std::string value = read_variable(kStatsVariable).value_or("false");
  const std::optional<bool> on = parse_switch(bare_value(value));
  if (on) return *on;
  fail(Status::kInvalidValue,
       std::string(kStatsVariable) + " must be true or false, not " + quote(value));
}

ChildEnd run_and_report(const Arguments& arguments) {
  const bool stats = wants_stats(arguments);
  arguments.apply_allocator_flags();
  refuse_trace_over_program_inputs(arguments);
  const TemporaryFolder folder("strata-run-");
  const Options options = Options::from_process();
  const Job job(options, folder.path());
  std::vector<std::string> settings = arguments.allocator_variables();
  settings.insert(settings.end(), job.variables().begin(), job.variables().end());
  const ChildEnvironment child = injected_environment(settings, folder.path());
  if (!options.alloc_fill_sites.empty() && options.alloc_fill_value < 0) {
    std::fputs("strata: warning: alloc_fill_sites does nothing without alloc_fill_value\n", stderr);
  }

  ChildEnd ending = run_in_foreground(arguments.operands(), child.variables);
  const bool watches_bytes = CheckPlan(options).watches_bytes();
  const Tally tally = total_tally(folder.path());
  std::fputs(notice_of_pools_off(child.pools_off & tally.frameworks).c_str(), stderr);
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
  if (const std::uint64_t findings = job.findings(); findings > 0) {
    std::fprintf(stderr, "strata: the checks made %s finding%s\n", std::to_string(findings).c_str(),
                 findings == 1 ? "" : "s");
    if (ending.status == kExitSuccess) ending.status = kExitFinding;
  }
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
