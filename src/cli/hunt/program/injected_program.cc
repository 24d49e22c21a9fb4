#include "cli/hunt/program/injected_program.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/child_process.h"
#include "base/status.h"
#include "base/text.h"
#include "checks/findings.h"
#include "cli/hunt/program/same_site.h"
#include "cli/hunt/program/watched_file.h"
#include "cli/run/injected_environment.h"
#include "cli/run/job.h"
#include "tally/run_variables.h"

namespace strata::detail::hunting {
namespace {

constexpr int kTimeoutFactor = 10;
constexpr Seconds kTimeoutSlack{10};
/// The watch slows every kernel down, and listing the launches waits for some of them.
constexpr int kSlowedTimeoutFactor = 5;

std::string shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return is_letter_or_digit(letter) || contains("_-+=.,:/@%", {&letter, 1});
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

/// "STRATA_NAME=value" as "--name=value".
std::string as_flag(std::string_view variable) {
  variable.remove_prefix(variable.find('_') + 1);
  const std::size_t equals = variable.find('=');
  return "--" + fold_name(variable.substr(0, equals)) + std::string(variable.substr(equals));
}

}  // namespace

InjectedProgram::InjectedProgram(ProgramSettings settings)
    : settings_(std::move(settings)), input_(scratch_.path() + "/input") {}

Run InjectedProgram::run(const FillPlan& plan) {
  const TemporaryFolder folder("strata-run-");
  std::vector<std::string> variables = variables_for(plan);
  const LaunchProbe& probe = plan.probe;
  if (probe.is_on()) variables.push_back(std::string(kListLaunchesVariable) + "=1");
  for (const auto& [name, ordinal] : {std::pair(kHealBeforeVariable, probe.heal_before),
                                      std::pair(kHealAfterVariable, probe.heal_after)}) {
    if (ordinal != 0) variables.push_back(name + ("=" + std::to_string(ordinal)));
  }
  variables.emplace_back("STRATA_WATCH=false");
  Outcome outcome = run_with(std::move(variables), folder.path(), probe.is_on());
  if (plan.rules.empty()) {
    automatic_timeout_ = std::max(automatic_timeout_.value_or(Seconds{}),
                                  kTimeoutFactor * last_elapsed_ + kTimeoutSlack);
  }
  checks_had_findings_ = checks_had_findings_ || count_findings(folder.path()) > 0;
  return {std::move(outcome), read_site_files(folder.path()), read_suspect_launches(folder.path())};
}

std::optional<std::string> InjectedProgram::why_not_watched() const {
  return settings_.why_not_watched;
}

WatchedRun InjectedProgram::watch(const std::vector<SiteRecord>& sites) {
  const TemporaryFolder folder("strata-run-");
  std::vector<std::string> variables = settings_.allocator_variables;
  std::erase_if(variables, [](const std::string& variable) {
    return variable.starts_with("STRATA_ALLOC_FILL_");
  });
  // A fill from the user's environment would overwrite the watch's poison.
  variables.insert(variables.end(), {"STRATA_WATCH=true", "STRATA_ALLOC_FILL_VALUE=-1",
                                     "STRATA_ALLOC_FILL_BASELINE=-1"});
  Outcome outcome = run_with(std::move(variables), folder.path(), true);
  const std::vector<FindingReport> findings = read_findings(folder.path());
  for (const FindingReport& finding : findings) {
    if (finding.access && !finding.suppressed_by && finding.kind != "uninitialized read") {
      watch_findings_.insert(finding.kind);
    }
  }
  std::vector<WatchedRead> reads = read_watched_reads(folder.path());
  match_sites(reads, findings, sites);
  return {std::move(outcome), std::move(reads), read_watch_coverage(folder.path())};
}

Outcome InjectedProgram::run_with(std::vector<std::string> variables, const std::string& folder,
                                  bool is_slowed) {
  run_before_each();
  const std::vector<WatchedFile> files(settings_.compared_files.begin(),
                                       settings_.compared_files.end());
  variables.push_back("STRATA_REPORT_DIR=" + folder);
  const ChildEnvironment environment = injected_environment(variables, folder);
  std::optional<Seconds> timeout = settings_.timeout ? settings_.timeout : automatic_timeout_;
  if (timeout && is_slowed) *timeout *= kSlowedTimeoutFactor;
  CapturedRun child = run_captured({.command = settings_.command,
                                    .environment = environment.variables,
                                    .timeout = timeout,
                                    .input = &input_});
  last_elapsed_ = child.elapsed;
  pools_off_ |= environment.pools_off & total_tally(folder).frameworks;
  if (child.ending == Ending{}) every_run_failed_ = false;

  Outcome outcome{child.ending, {}, std::move(child.error_tail)};
  outcome.outputs.push_back({std::string(kStandardOutput), std::move(child.output)});
  for (const WatchedFile& file : files) {
    outcome.outputs.push_back({file.path(), child.ending.was_cut_short()
                                                ? std::nullopt
                                                : file.new_content(kMaxOutputBytes)});
  }
  return outcome;
}

std::string InjectedProgram::notice() const {
  return notice_of_pools_off(pools_off_, every_run_failed_);
}

void InjectedProgram::add_notes(bool found_dependence, std::vector<std::string>& notes) const {
  if (checks_had_findings_) {
    notes.emplace_back(
        "The checks made findings, which a hunt does not show. `strata run` with the same flags "
        "does.");
  }
  if (!watch_findings_.empty()) {
    const std::vector<std::string_view> kinds(watch_findings_.begin(), watch_findings_.end());
    notes.push_back("The watched run had other findings too (" + comma_list(kinds) +
                    "). `strata run --watch` shows them.");
  }
  if (!found_dependence) return;
  if (!settings_.compared_files.empty()) {
    notes.emplace_back(
        "The compared files are left as the last run wrote them, which may be wrong.");
  }
  if (input_.has_content() && input_.path().empty()) {
    notes.emplace_back("To reproduce it, give the command the same standard input.");
  }
}

std::string InjectedProgram::command_for(const FillPlan& plan) const {
  std::string text;
  if (settings_.before_each) text = "sh -c " + shell_word(*settings_.before_each) + " && ";
  text += shell_word(program_invocation_name) + " run";
  for (const std::string& variable : variables_for(plan))
    text.append(" ").append(shell_word(as_flag(variable)));
  text += " --";
  for (const std::string& word : settings_.command) text.append(" ").append(shell_word(word));
  if (!input_.path().empty()) text += " < " + shell_word(input_.path());
  return text;
}

std::vector<std::string> InjectedProgram::variables_for(const FillPlan& plan) const {
  std::vector<std::string> variables = settings_.allocator_variables;
  variables.push_back("STRATA_ALLOC_FILL_BASELINE=" + std::to_string(plan.baseline));
  variables.push_back("STRATA_ALLOC_FILL_VALUE=" + std::to_string(plan.poison));
  variables.push_back("STRATA_ALLOC_FILL_SITES=" + print_site_filter(plan.rules));
  return variables;
}

void InjectedProgram::run_before_each() const {
  if (!settings_.before_each) return;
  const CapturedRun result = run_captured({.command = {"/bin/sh", "-c", *settings_.before_each},
                                           .environment = environment_with({}),
                                           .timeout = settings_.timeout,
                                           .spares_descendants = true});
  if (result.ending != Ending{}) {
    throw HuntStopped("--before_each ended with " + describe(result.ending) + ".\n" +
                      result.error_tail);
  }
}

}  // namespace strata::detail::hunting
