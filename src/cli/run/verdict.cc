#include "cli/run/verdict.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "cli/command.h"

namespace strata::detail {
namespace {

using Phrases = std::vector<std::string>;

std::string joined(const Phrases& phrases, std::string_view separator) {
  std::string text;
  for (const std::string& phrase : phrases) text.append(text.empty() ? "" : separator) += phrase;
  return text;
}

std::string launches(std::uint64_t count) {
  return format_digit_groups(count) + (count == 1 ? " launch" : " launches");
}

void add_if(bool applies, const std::string& phrase, Phrases& phrases) {
  if (applies) phrases.push_back(phrase);
}

void add_gaps_of_watch(const WatchCoverage& seen, Phrases& gaps) {
  add_if(seen.unchosen_launches != 0,
         launches(seen.unchosen_launches) + " left out by --watch_kernels", gaps);
  add_if(seen.unpatched_launches != 0, launches(seen.unpatched_launches) + " not instrumented",
         gaps);
  add_if(seen.lost_hits != 0, counted(seen.lost_hits, "hit") + " lost", gaps);
  add_if(seen.tensor_maps != 0, "accesses through " + counted(seen.tensor_maps, "tensor map"),
         gaps);
  gaps.insert(gaps.end(), {"shared memory", "partly written words", "reads by the host"});
}

/// " (2 leaks as warnings, 1 suppressed)".
std::string set_aside(const CheckedRun& run) {
  const std::uint64_t warnings = run.count(Severity::kWarning);
  const std::uint64_t suppressed = run.count(Severity::kSuppressed);
  Phrases counts;
  add_if(warnings != 0,
         counted(warnings, "leak") + (warnings == 1 ? " as a warning" : " as warnings"), counts);
  add_if(suppressed != 0, std::to_string(suppressed) + " suppressed", counts);
  return counts.empty() ? "" : " (" + joined(counts, ", ") + ")";
}

}  // namespace

Severity CheckedRun::severity_of(const FindingReport& finding) const {
  if (finding.suppressed_by) return Severity::kSuppressed;
  return leaks_are_warnings && finding.kind == "leak" ? Severity::kWarning : Severity::kError;
}

std::uint64_t CheckedRun::count(Severity severity) const {
  return std::ranges::count_if(
      findings, [&](const FindingReport& finding) { return severity_of(finding) == severity; });
}

std::string CheckedRun::watch_failure() const {
  if (!plan.watch) return {};
  if (!coverage) {
    return tally.nothing_intercepted()
               ? ""
               : "the watch left no sign of having run, though memory was allocated";
  }
  if (!coverage->failure.empty()) return "the watch failed: " + coverage->failure;
  if (coverage->watched_launches != 0) return {};
  if (coverage->unpatched_launches != 0) {
    return "no kernel was watched: " + launches(coverage->unpatched_launches) +
           " could not be instrumented";
  }
  if (coverage->unchosen_launches == 0) return {};
  return "no kernel was watched: --watch_kernels left out " + launches(coverage->unchosen_launches);
}

std::string CheckedRun::doubt() const {
  if (tally.lost_findings != 0) {
    return counted(tally.lost_findings, "finding") + " above could not be recorded";
  }
  if (tally.unrecorded != 0) return "a process had no room for its records in the temporary folder";
  return watch_failure();
}

Phrases CheckedRun::checked() const {
  Phrases checks;
  if (tally.nothing_intercepted()) return checks;
  add_if(plan.watch,
         "the accesses of " + launches(coverage.value_or(WatchCoverage{}).watched_launches),
         checks);
  add_if(plan.reads_devices && plan.red_zone_bytes != 0, "writes outside blocks", checks);
  add_if(plan.reads_devices && plan.quarantine_bytes != 0, "writes after free", checks);
  add_if(plan.guard_one_in == 1, "guard pages", checks);
  add_if(plan.guard_one_in > 1, "guard pages on 1 block in " + std::to_string(plan.guard_one_in),
         checks);
  checks.emplace_back("kernel faults");
  add_if(plan.frees, "frees", checks);
  add_if(plan.leaks != CheckPlan::Leaks::kNone, "leaks", checks);
  return checks;
}

Phrases CheckedRun::not_covered() const {
  Phrases gaps;
  const bool guards = plan.guard_one_in != 0;
  if (plan.watch) {
    add_gaps_of_watch(coverage.value_or(WatchCoverage{}), gaps);
  } else {
    gaps.emplace_back(guards ? "other reads (try --watch)" : "reads (try --watch)");
  }
  add_if(plan.red_zone_bytes != 0, "jumps over a red zone", gaps);
  add_if(plan.red_zone_bytes == 0, guards ? "other writes outside blocks" : "writes outside blocks",
         gaps);
  add_if(plan.quarantine_bytes == 0, "use after free", gaps);
  add_if(!plan.frees, "frees", gaps);
  add_if(plan.leaks == CheckPlan::Leaks::kNone, "leaks", gaps);
  add_if(plan.leaks == CheckPlan::Leaks::kProgramsOwn, "leaks in Python and CUDA libraries", gaps);

  const auto& by_kind = tally.calls.left_to_driver;
  const std::uint64_t left = std::reduce(by_kind.begin(), by_kind.end());
  add_if(left != 0 && (plan.watches_bytes() || guards),
         "the bounds of " + counted(left, "block") + " left to the driver", gaps);
  add_if(tally.unfinished != 0,
         "the checks at exit of " + std::to_string(tally.unfinished) +
             (tally.unfinished == 1 ? " process" : " processes") + " that did not reach them",
         gaps);
  return gaps;
}

Verdict CheckedRun::verdict() const {
  if (count(Severity::kError) != 0) return Verdict::kFindings;
  if (!doubt().empty()) return Verdict::kCannotTell;
  if (ending.status != kExitSuccess) return Verdict::kProgramFailed;
  return tally.nothing_intercepted() ? Verdict::kNothingChecked : Verdict::kClean;
}

int CheckedRun::exit_status() const {
  if (ending.status != kExitSuccess) return ending.status;
  if (verdict() == Verdict::kFindings) return kExitFinding;
  return verdict() == Verdict::kCannotTell ? kExitError : kExitSuccess;
}

std::string CheckedRun::closing_line() const {
  const std::string aside = set_aside(*this);
  const std::string failure = doubt();
  if (verdict() == Verdict::kFindings) {
    return "the checks made " + counted(count(Severity::kError), "finding") + aside +
           (failure.empty() ? "" : ". There may be more, because " + failure);
  }
  if (!failure.empty()) return "cannot tell" + aside + ", because " + failure;
  if (tally.nothing_intercepted()) return "no CUDA memory was checked" + aside;

  std::string line = "no findings" + aside;
  if (ending.signal != 0) {
    line += ", but the program died of signal " + std::to_string(ending.signal);
  } else if (ending.status != kExitSuccess) {
    line += ", but the program exited with " + std::to_string(ending.status);
  }
  return line + ". Checked: " + joined(checked(), ", ") +
         ". Not covered: " + joined(not_covered(), ", ") + ".";
}

}  // namespace strata::detail
