#include "cli/hunt/search/trials.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "cli/hunt/search/site_rules.h"

namespace strata::detail::hunting {
namespace {

constexpr int kMaxRestarts = 8;
constexpr int kRunsToFindNoise = 3;
constexpr std::size_t kMostBytesKept = std::size_t{1} << 20;

bool is_worth_keeping(const Outcome& outcome) {
  std::size_t bytes = 0;
  for (const Output& output : outcome.outputs) bytes += output.content ? output.content->size() : 0;
  return bytes <= kMostBytesKept;
}

/// A list of the launches changes no answer.
std::string key_of(std::uint8_t poison, const std::vector<SiteRule>& rules,
                   LaunchProbe probe = {}) {
  return format_fill(poison) + print_site_filter(rules) + " " + std::to_string(probe.heal_before) +
         " " + std::to_string(probe.heal_after);
}

std::string how_it_ended(const Outcome& outcome) {
  std::string text = "It ended with " + describe(outcome.ending);
  if (outcome.error_tail.empty()) return text + ".";
  return text + ", and its standard error ended with:\n" + outcome.error_tail;
}

void check_usable(const Run& run) {
  if (run.outcome.ending.kind == Ending::Kind::kTimedOut) {
    throw HuntStopped(
        "the program did not finish with either of the first two fills. Raise "
        "--timeout, or give it a smaller input.");
  }
  if (run.outcome.ending.kind == Ending::Kind::kFlooded) {
    throw HuntStopped(
        "the program writes more than can be compared. Hunt a script that reduces "
        "its results to a summary or a checksum.");
  }
  if (run.sites.empty()) {
    throw HuntStopped(
        "no allocation was intercepted. Check that the program reaches its CUDA code on this "
        "machine, and that no launcher clears its environment or runs it in a container. " +
        how_it_ended(run.outcome));
  }
  for (const Output& output : run.outcome.outputs) {
    if (!output.content) {
      throw HuntStopped("the program did not write " + output.name +
                        ". Check the path given to --compare. " + how_it_ended(run.outcome));
    }
  }
}

bool ended_before_its_results(const Run& run) {
  const auto is_missing = [](const Output& output) { return !output.content; };
  return run.outcome.ending.was_cut_short() ||
         (run.outcome.ending != Ending{} && !run.sites.empty() &&
          std::ranges::any_of(run.outcome.outputs, is_missing));
}

}  // namespace

std::string describe(const Difference& difference) {
  return difference.where + ": '" + difference.before + "' became '" + difference.after + "'";
}

TooNoisy::TooNoisy(const std::string& what)
    : HuntStopped("the program is too noisy: with the same fill, " + what +
                  ". Fix its random seeds, reset its state with --before_each, leave lines out "
                  "with --ignore, or raise --tolerance.") {}

Trials::Trials(Subject& subject, const HuntSettings& settings)
    : subject_(subject), settings_(settings), fills_(settings.fills) {}

void Trials::establish_baseline() {
  Run first = first_run();
  // The baseline is a fill like any other, and may be the one that the program cannot stand.
  if (ended_before_its_results(first)) {
    std::swap(fills_.at(0), fills_.at(1));
    first = first_run();
  }
  check_usable(first);
  sites_ = std::move(first.sites);
  baseline_.emplace(std::move(first.outcome), settings_.rules);
}

void Trials::repeat_baseline_once() {
  if (!baseline_was_repeated_) repeat_baseline();
}

WatchedRun Trials::watch() {
  count_run("watched");
  WatchedRun watched = subject_.watch(sites_);
  settings_.on_result(counted(watched.reads.size(), "site") + " read before being written");
  if (!is_worth_keeping(watched.outcome)) watched.outcome.outputs.clear();
  return watched;
}

const Trials::Answer& Trials::ask(std::uint8_t poison, const std::vector<SiteRule>& rules,
                                  const std::string& purpose, LaunchProbe probe) {
  const std::string key = key_of(poison, rules, probe);
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  return answers_.emplace(key, judge(poison, rules, purpose, probe)).first->second;
}

bool Trials::is_cleared(std::uint8_t poison, const std::vector<SiteRule>& rules) const {
  return rules.empty() || std::ranges::any_of(answers_, [&](const auto& entry) {
           const FillPlan& plan = entry.second.plan;
           return !entry.second.difference && !plan.probe.heals() && plan.poison == poison &&
                  covers(plan.rules, rules);
         });
}

std::vector<SuspectLaunch> Trials::launches_given(std::uint8_t poison,
                                                  const std::vector<SiteRule>& rules) {
  const auto known = answers_.find(key_of(poison, rules));
  if (known != answers_.end() && known->second.launches) return *known->second.launches;
  return judge(poison, rules, "listing the launches", {.lists = true}).launches.value();
}

void Trials::forget(std::uint8_t poison, const std::vector<SiteRule>& rules, LaunchProbe probe) {
  answers_.erase(key_of(poison, rules, probe));
}

Difference Trials::repeat(std::uint8_t poison, const std::vector<SiteRule>& rules,
                          const Difference& expected) {
  const std::optional<Difference> again = judge(poison, rules, "the same again").difference;
  if (again && shows(again, expected.evidence)) return *again;
  bool explained = false;
  for (int i = 0; i < kRunsToFindNoise && !explained; ++i) explained = repeat_baseline();
  if (expected.evidence != Evidence::kValue || !explained) {
    if (!unexplained_ || expected.evidence > unexplained_->evidence) unexplained_ = expected;
    std::erase_if(answers_, [](const auto& entry) { return entry.second.difference.has_value(); });
  }
  forget(poison, rules);  // Its repeat has shown that the poison is harmless.
  start_again(expected);
}

void Trials::confirm(std::uint8_t poison, const std::vector<SiteRule>& rules, int rounds) {
  const Difference expected = ask(poison, rules, "checking").difference.value();
  unconfirmed_ = expected;
  for (int round = 0; round < rounds; ++round) {
    repeat(poison, rules, expected);
    // Noise is only ever in values, so it explains no NaN and no crash.
    if (repeat_baseline() && expected.evidence == Evidence::kValue) start_again(expected);
  }
  unconfirmed_.reset();
}

void Trials::count_run(const std::string& purpose) {
  if (settings_.max_runs != 0 && runs_ >= settings_.max_runs) {
    throw HuntStopped("the hunt reached --max_runs=" + std::to_string(runs_) + ".");
  }
  settings_.on_start(++runs_, purpose);
}

Run Trials::run(const FillPlan& plan, const std::string& purpose) {
  count_run(purpose);
  return subject_.run(plan);
}

Trials::Answer Trials::judge(std::uint8_t poison, const std::vector<SiteRule>& rules,
                             const std::string& purpose, LaunchProbe probe) {
  const FillPlan plan{fills_[0], poison, rules, probe};
  Run result = run(plan, "fill " + format_fill(poison) + ", " + purpose);
  Answer answer{plan, baseline_->compare(result.outcome), {}};
  settings_.on_result(answer.difference ? "differs" : "same");
  note_sites_left_out(result, rules);
  if (probe.lists) answer.launches = std::move(result.launches);
  if (!answer.difference) {
    ++unchanged_runs_;
    return answer;
  }
  if (answer.difference->evidence == Evidence::kValue && is_worth_keeping(result.outcome)) {
    answer.outcome = result.outcome;
  }
  for (const SiteRecord& site : result.sites) {
    const auto names_it_alone = [&](const SiteRule& rule) {
      return rule.sites.first == site.id && rule.sites.last == site.id;
    };
    if (std::any_of(rules.begin(), rules.end(), names_it_alone)) {
      answer.chosen_bytes[site.id] = site.chosen_bytes;
    }
  }
  return answer;
}

void Trials::note_sites_left_out(const Run& run, const std::vector<SiteRule>& rules) {
  std::size_t left_out = 0;
  for (const SiteRecord& site : run.sites) {
    if (site.chosen_bytes != 0 || !covers(rules, {whole_site(site.id)})) continue;
    sites_left_out_.insert(site.id);
    ++left_out;
  }
  if (left_out == 0 || left_out < run.sites.size() || !covers(rules, {SiteRule{}})) return;
  throw HuntStopped(
      "no block was poisoned. Check alloc_fill_places, alloc_fill_min_bytes and "
      "alloc_fill_max_bytes with `strata info`, and that the program does not set "
      "alloc_fill_value itself.");
}

Run Trials::first_run() {
  Run first = run({fills_[0], fills_[0]}, "baseline " + format_fill(fills_[0]));
  settings_.on_result(describe(first.outcome.ending) + ", " + std::to_string(first.sites.size()) +
                      (first.sites.size() == 1 ? " site" : " sites"));
  return first;
}

bool Trials::repeat_baseline() {
  Run again = run({fills_[0], fills_[0]}, "baseline again");
  baseline_was_repeated_ = true;
  ++unchanged_runs_;
  const auto by_id = [](const SiteRecord& a, const SiteRecord& b) { return a.id < b.id; };
  std::vector<SiteRecord> all;
  std::set_union(sites_.begin(), sites_.end(), again.sites.begin(), again.sites.end(),
                 std::back_inserter(all), by_id);
  sites_ = std::move(all);

  const bool is_noisy = baseline_->compare(again.outcome).has_value();
  settings_.on_result(is_noisy ? "varies by itself" : "same");
  if (!is_noisy) return false;
  ++noisy_runs_;
  baseline_->learn(again.outcome);
  if (const auto left = baseline_->compare(again.outcome)) throw TooNoisy(describe(*left));
  judge_again();
  return true;
}

void Trials::judge_again() {
  std::erase_if(answers_, [](const auto& entry) {
    const Answer& answer = entry.second;
    return answer.difference && answer.difference->evidence == Evidence::kValue && !answer.outcome;
  });
  for (auto& [key, answer] : answers_) {
    if (!answer.difference || !answer.outcome) continue;
    answer.difference = baseline_->compare(*answer.outcome);
    if (!answer.difference) ++unchanged_runs_;
  }
}

void Trials::start_again(const Difference& cause) {
  if (++restarts_ > kMaxRestarts) {
    throw TooNoisy("its results keep changing in new ways, such as " + describe(cause));
  }
  unconfirmed_.reset();
  throw StartAgain{};
}

}  // namespace strata::detail::hunting
