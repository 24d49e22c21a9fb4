// Runs the subject and judges each run against the baseline.
//
// A hunt's enemy is noise that two runs did not show: a time that was "3 ms" twice. So a difference
// counts only once it comes and goes with the poison. If it does not, the baseline learns more, and
// the search starts again. That takes few new runs: noise only grows, so a run that matched the
// baseline still does, and one that differed is judged again from the output that it left.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/hunt/compare/baseline.h"
#include "cli/hunt/search/subject.h"

namespace strata::detail::hunting {

/// Thrown when earlier answers of Trials may have been noise.
struct StartAgain {};

/// The program varies by itself too much for any unconfirmed answer to be trusted.
struct TooNoisy : HuntStopped {
  /// `what` follows "with the same fill,".
  explicit TooNoisy(const std::string& what);
};

struct HuntSettings {
  /// The baseline, then each poison. 0xff is NaN in every float type. NaN can vanish in a max or a
  /// comparison, so it is followed by 0x7b, which is large and finite in all of them.
  std::vector<std::uint8_t> fills{0x00, 0xff, 0x7b};
  CompareRules rules{};
  std::uint64_t max_runs = 0;  ///< 0 means no limit.
  /// Called before each run with what it is for, and after it with what it showed.
  std::function<void(std::uint64_t run, const std::string& purpose)> on_start = [](auto, auto) {};
  std::function<void(const std::string& result)> on_result = [](auto) {};
};

class Trials {
 public:
  struct Answer {
    FillPlan plan;
    std::optional<Difference> difference;
    std::map<SiteId, std::uint64_t> chosen_bytes;  ///< The size of a block poisoned at each site.
    std::optional<Outcome> outcome{};              ///< Kept if it differs in a value, and is small.
    std::optional<std::vector<SuspectLaunch>> launches{};  ///< If the run listed them.
  };

  Trials(Subject& subject, const HuntSettings& settings);

  /// Runs the program with nothing poisoned. Call it first.
  void establish_baseline();

  /// Runs it so again, and returns whether that showed new noise.
  bool repeat_baseline();

  /// The same, unless it has been repeated already.
  void repeat_baseline_once();

  /// Makes the watched run. A large outcome is not kept, and then has no outputs.
  WatchedRun watch();

  /// Runs the program with these bytes poisoned, unless it has already.
  const Answer& ask(std::uint8_t poison, const std::vector<SiteRule>& rules,
                    const std::string& purpose, LaunchProbe probe = {});

  /// Whether a run that poisoned all of these bytes, and perhaps more, changed nothing.
  [[nodiscard]] bool is_cleared(std::uint8_t poison, const std::vector<SiteRule>& rules) const;

  /// The launches that are given these bytes. It takes a run unless an earlier one listed them.
  std::vector<SuspectLaunch> launches_given(std::uint8_t poison,
                                            const std::vector<SiteRule>& rules);

  /// Has the next ask() about these bytes run the program again.
  void forget(std::uint8_t poison, const std::vector<SiteRule>& rules, LaunchProbe probe = {});

  /// Repeats a run that showed `expected`, and returns what it shows now. Throws StartAgain if that
  /// is less.
  Difference repeat(std::uint8_t poison, const std::vector<SiteRule>& rules,
                    const Difference& expected);

  /// Throws StartAgain, or TooNoisy after too many new starts.
  [[noreturn]] void start_again(const Difference& cause);

  /// Repeats a run that differed, and then the baseline, `rounds` times. Throws StartAgain unless
  /// the difference follows the poison every time.
  void confirm(std::uint8_t poison, const std::vector<SiteRule>& rules, int rounds);

  [[nodiscard]] std::uint64_t runs() const { return runs_; }
  /// The runs that gave the baseline's results, whatever they poisoned.
  [[nodiscard]] std::uint64_t unchanged_runs() const { return unchanged_runs_; }
  /// The baseline runs that showed new noise.
  [[nodiscard]] std::uint64_t noisy_runs() const { return noisy_runs_; }
  [[nodiscard]] const std::vector<std::uint8_t>& fills() const { return fills_; }
  [[nodiscard]] std::span<const std::uint8_t> poisons() const {
    return std::span(fills_).subspan(1);
  }
  [[nodiscard]] const Baseline& baseline() const { return *baseline_; }

  /// The sites of the baseline runs, sorted by id. A site that only a poisoned run reaches is an
  /// effect and not a cause.
  [[nodiscard]] const std::vector<SiteRecord>& sites() const { return sites_; }

  /// The strongest difference that came in some poisoned runs, not in their repeats, and in no
  /// baseline run.
  [[nodiscard]] const std::optional<Difference>& unexplained() const { return unexplained_; }

  /// The difference that was being confirmed when the hunt stopped.
  [[nodiscard]] const std::optional<Difference>& unconfirmed() const { return unconfirmed_; }

  /// The sites that the allocator's own flags keep from being poisoned.
  [[nodiscard]] const std::set<SiteId>& sites_left_out() const { return sites_left_out_; }

 private:
  void count_run(const std::string& purpose);
  Run run(const FillPlan& plan, const std::string& purpose);
  Answer judge(std::uint8_t poison, const std::vector<SiteRule>& rules, const std::string& purpose,
               LaunchProbe probe = {});
  Run first_run();
  void judge_again();
  void note_sites_left_out(const Run& run, const std::vector<SiteRule>& rules);

  Subject& subject_;
  const HuntSettings& settings_;
  std::vector<std::uint8_t> fills_;
  std::uint64_t runs_ = 0;
  std::uint64_t unchanged_runs_ = 1;
  std::uint64_t noisy_runs_ = 0;
  bool baseline_was_repeated_ = false;
  int restarts_ = 0;
  std::optional<Baseline> baseline_;
  std::vector<SiteRecord> sites_;
  std::map<std::string, Answer> answers_;
  std::optional<Difference> unexplained_;
  std::optional<Difference> unconfirmed_;
  std::set<SiteId> sites_left_out_;
};

/// "standard output, line 3: 'sum 1' became 'sum nan'".
std::string describe(const Difference& difference);

}  // namespace strata::detail::hunting
