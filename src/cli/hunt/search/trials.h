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
    std::optional<Difference> difference;
    std::map<SiteId, std::uint64_t> chosen_bytes;  ///< The size of a block poisoned at each site.
    std::optional<Outcome> outcome{};              ///< Kept if it differs in a value, and is small.
  };

  Trials(Subject& subject, const HuntSettings& settings);

  /// Runs the program twice with nothing poisoned. Call it first.
  void establish_baseline();

  /// Runs the program with these bytes poisoned, unless it has already.
  const Answer& ask(std::uint8_t poison, const std::vector<SiteRule>& rules,
                    const std::string& purpose);

  /// Has the next ask() about these bytes run the program again.
  void forget(std::uint8_t poison, const std::vector<SiteRule>& rules);

  /// Repeats a run that differed, and then the baseline, `rounds` times. Throws StartAgain unless
  /// the difference follows the poison every time.
  void confirm(std::uint8_t poison, const std::vector<SiteRule>& rules, int rounds);

  [[nodiscard]] std::uint64_t runs() const { return runs_; }
  [[nodiscard]] const std::vector<std::uint8_t>& fills() const { return fills_; }
  [[nodiscard]] const Baseline& baseline() const { return *baseline_; }

  /// The sites of the baseline runs, sorted by id. A site that only a poisoned run reaches is an
  /// effect and not a cause.
  [[nodiscard]] const std::vector<SiteRecord>& sites() const { return sites_; }

  /// The strongest difference that came in some poisoned runs, not in their repeats, and in no
  /// baseline run.
  [[nodiscard]] const std::optional<Difference>& unexplained() const { return unexplained_; }

  /// The difference that was being confirmed when the hunt stopped.
  [[nodiscard]] const std::optional<Difference>& unconfirmed() const { return unconfirmed_; }

  /// How many sites the allocator's own flags keep from being poisoned.
  [[nodiscard]] std::size_t sites_left_out() const { return sites_left_out_; }

 private:
  Run run(const FillPlan& plan, const std::string& purpose);
  Answer judge(std::uint8_t poison, const std::vector<SiteRule>& rules, const std::string& purpose);
  Run first_run();
  /// Returns whether the run showed new noise.
  bool repeat_baseline();
  void judge_again();
  void count_sites_left_out(const Run& with_every_site);
  [[noreturn]] void start_again(const Difference& cause);

  Subject& subject_;
  const HuntSettings& settings_;
  std::vector<std::uint8_t> fills_;
  std::uint64_t runs_ = 0;
  int restarts_ = 0;
  std::optional<Baseline> baseline_;
  std::vector<SiteRecord> sites_;
  std::map<std::string, Answer> answers_;
  std::optional<Difference> unexplained_;
  std::optional<Difference> unconfirmed_;
  std::size_t sites_left_out_ = 0;
};

/// "standard output, line 3: 'sum 1' became 'sum nan'".
std::string describe(const Difference& difference);

}  // namespace strata::detail::hunting
