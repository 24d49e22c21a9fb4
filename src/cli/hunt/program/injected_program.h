// The real subject: a command, run with Strata injected and the plan in its environment.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/temporary_folder.h"
#include "cli/hunt/program/captured_run.h"
#include "cli/hunt/search/subject.h"
#include "tally/tally.h"

namespace strata::detail::hunting {

struct ProgramSettings {
  std::vector<std::string> command;
  std::vector<std::string> allocator_variables{};  ///< The user's, as "STRATA_NAME=value".
  std::vector<std::string> compared_files{};
  std::optional<std::string> before_each{};
  /// Without one, a poisoned run gets ten times as long as the slowest baseline run, and some more.
  std::optional<Seconds> timeout{};
  std::optional<std::string> why_not_watched{};
};

class InjectedProgram final : public Subject {
 public:
  explicit InjectedProgram(ProgramSettings settings);

  Run run(const FillPlan& plan) override;
  [[nodiscard]] std::optional<std::string> why_not_watched() const override;
  WatchedRun watch(const std::vector<SiteRecord>& sites) override;

  /// A line on what the injection changed for the frameworks that the runs loaded, or "".
  [[nodiscard]] std::string notice() const;

  /// What the user should know about the runs, beyond what the search saw of them.
  void add_notes(bool found_dependence, std::vector<std::string>& notes) const;

  /// A shell command that runs the program once with this plan.
  [[nodiscard]] std::string command_for(const FillPlan& plan) const;

 private:
  [[nodiscard]] std::vector<std::string> variables_for(const FillPlan& plan) const;
  /// A slowed run has more time. The processes leave their records in `folder`.
  Outcome run_with(std::vector<std::string> variables, const std::string& folder, bool is_slowed);
  void run_before_each() const;

  const ProgramSettings settings_;
  const TemporaryFolder scratch_{"strata-hunt-"};
  InputReplay input_;
  std::optional<Seconds> automatic_timeout_;
  Seconds last_elapsed_{};
  bool checks_had_findings_ = false;
  std::set<std::string> watch_findings_;  ///< Their kinds, but for uninitialized reads.
  FrameworkSet pools_off_ = 0;
  bool every_run_failed_ = true;
};

}  // namespace strata::detail::hunting
