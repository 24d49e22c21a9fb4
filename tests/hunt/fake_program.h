// Programs for the hunt's search that are functions of the fill.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/hunt/search/search.h"

namespace strata::detail::hunting {

using Verdict = HuntResult::Verdict;

inline constexpr std::uint64_t kAllocations = 50;
inline constexpr std::uint64_t kBlockBytes = 4096;

inline SiteId id_of(std::size_t site) { return 1000 * (site + 1); }

/// What a fake program sees of its memory.
struct Memory {
  const FillPlan& plan;

  /// The byte that reading this part of the site's blocks finds, if any of it is poisoned.
  [[nodiscard]] int read(std::size_t site, Interval allocations = {1, 1},
                         Interval bytes = {0, 3}) const {
    const auto overlap = [](Interval a, Interval b) {
      return a.first <= b.last && b.first <= a.last;
    };
    for (const SiteRule& rule : plan.rules) {
      if (rule.sites.contains(id_of(site)) && overlap(rule.allocations, allocations) &&
          overlap(rule.bytes, bytes)) {
        return plan.poison;
      }
    }
    return plan.baseline;
  }

  /// Whether the poison is still there for this launch, or for the host just after it.
  [[nodiscard]] bool reaches(std::uint64_t launch, bool host_after_it = false) const {
    const LaunchProbe& probe = plan.probe;
    return (probe.heal_before == 0 || launch < probe.heal_before) &&
           (probe.heal_after == 0 || launch + (host_after_it ? 1 : 0) <= probe.heal_after);
  }
};

/// Its body returns what it prints, or "hang", "crash" or "fail".
class FakeProgram final : public Subject {
 public:
  FakeProgram(std::size_t sites, std::function<std::string(const Memory&)> body)
      : sites_(sites), body_(std::move(body)) {}

  Run run(const FillPlan& plan) override {
    Run run{outcome_of(plan), {}};
    for (std::size_t site = 0; site < sites_; ++site) {
      run.sites.push_back({.id = id_of(site),
                           .allocations = allocations,
                           .least_bytes = kBlockBytes,
                           .most_bytes = kBlockBytes,
                           .chosen_bytes = kBlockBytes});
    }
    if (plan.probe.lists) run.launches = launches;
    return run;
  }

  [[nodiscard]] std::optional<std::string> why_not_watched() const override {
    return reads ? std::nullopt : std::optional<std::string>("it is a fake.");
  }

  /// The watch's poison is a NaN too.
  WatchedRun watch(const std::vector<SiteRecord>& /*sites*/) override {
    Outcome outcome = outcome_of({0, 0xff, {SiteRule{}}});
    if (watched_ending) outcome.ending = *watched_ending;
    return {outcome, reads.value(), {.watched_launches = 1}};
  }

  std::uint64_t allocations = kAllocations;
  std::optional<std::vector<WatchedRead>> reads;  ///< Without them there is no watch.
  std::optional<Ending> watched_ending;
  std::vector<SuspectLaunch> launches;

 private:
  Outcome outcome_of(const FillPlan& plan) {
    const std::string output = body_({plan});
    Outcome outcome{{}, {{std::string(kStandardOutput), output}}, "the last words"};
    if (output == "hang") outcome.ending = {Ending::Kind::kTimedOut};
    if (output == "crash") outcome.ending = {Ending::Kind::kSignalled, 11};
    if (output == "fail") outcome.ending = {Ending::Kind::kExited, 1};
    return outcome;
  }

  std::size_t sites_;
  std::function<std::string(const Memory&)> body_;
};

inline HuntResult hunt_in(std::size_t sites, std::function<std::string(const Memory&)> body,
                          std::uint64_t max_runs = 0) {
  FakeProgram program(sites, std::move(body));
  return hunt(program, {.max_runs = max_runs});
}

inline std::set<SiteId> blamed(const HuntResult& result) {
  std::set<SiteId> ids;
  for (const Finding& finding : result.findings) ids.insert(finding.site.id);
  return ids;
}

inline std::string sum(int value) { return "sum " + std::to_string(value) + "\n"; }

inline std::string text(const std::optional<Interval>& interval) {
  return interval ? std::to_string(interval->first) + "-" + std::to_string(interval->last) : "none";
}

}  // namespace strata::detail::hunting
