#include "cli/hunt/search/site_search.h"

#include <algorithm>
#include <span>
#include <utility>

#include "cli/hunt/search/bisect.h"
#include "cli/hunt/search/site_rules.h"

namespace strata::detail::hunting {
namespace {

/// If more sites than this are needed together, their ids are more likely to be unstable.
constexpr std::size_t kMaxGroup = 4;
/// With more changing places than this, a new one is no sign of noise.
constexpr std::size_t kMaxPlacesChecked = 4;

/// Positions in the sorted list of sites, in order.
using Selection = std::vector<std::size_t>;

/// A changed digit may be a coin toss, and a crash may be flaky. A NaN is rarely either.
int rounds_to_confirm(Evidence evidence) {
  if (evidence == Evidence::kNotFinite) return 1;
  return evidence == Evidence::kEnding ? 2 : 4;
}

Selection joined(std::span<const std::size_t> first, const Selection& second) {
  Selection all(first.begin(), first.end());
  all.insert(all.end(), second.begin(), second.end());
  std::sort(all.begin(), all.end());
  return all;
}

class SiteSearch {
 public:
  SiteSearch(Trials& trials, HuntResult& result, Progress& progress)
      : trials_(trials), result_(result), progress_(progress), sites_(trials.sites()) {
    for (std::size_t index = 0; index < sites_.size(); ++index) {
      if (!result.blames(sites_[index].id)) unblamed_.push_back(index);
    }
  }

  /// Takes out one culprit at a time, until poisoning all other sites changes nothing.
  void find_all(std::uint8_t poison) {
    poison_ = poison;
    while (!unblamed_.empty()) {
      const std::optional<Difference> difference = try_sites(unblamed_);
      if (!difference) return;
      check_that_it_repeats(unblamed_, *difference);
      result_.suspicion = {poison_, *difference, {}};
      blame(find_group());
    }
  }

 private:
  /// Neighbours become one range, which keeps the filter short however many sites there are.
  [[nodiscard]] std::vector<SiteRule> rules_for(const Selection& selection) const {
    if (selection.size() == sites_.size()) return {SiteRule{}};
    std::vector<SiteRule> rules;
    for (std::size_t i = 0; i < selection.size(); ++i) {
      const SiteId id = sites_[selection[i]].id;
      if (i == 0 || selection[i - 1] + 1 != selection[i]) rules.emplace_back().sites.first = id;
      rules.back().sites.last = id;
    }
    return rules;
  }

  std::optional<Difference> try_sites(const Selection& selection, LaunchProbe probe = {}) {
    const std::string total = std::to_string(sites_.size());
    return trials_
        .ask(poison_, rules_for(selection),
             selection.size() == sites_.size()
                 ? "every site"
                 : std::to_string(selection.size()) + " of " + total + " sites",
             probe)
        .difference;
  }

  /// A site that is tried alone may be the culprit, whose launches are wanted later.
  std::optional<Difference> try_part(const Selection& selection) {
    return try_sites(selection, {.lists = selection.size() == 1});
  }

  /// A value that changes in a new place is another culprit's doing, or noise that would send the
  /// bisection the wrong way.
  void check_that_it_repeats(const Selection& selection, const Difference& difference) {
    const bool is_value = difference.evidence == Evidence::kValue;
    if (is_value && progress_.repeatable.contains(difference.where)) return;
    trials_.confirm(poison_, rules_for(selection), 1);
    if (is_value) progress_.repeatable.insert(difference.where);
  }

  void suspect(std::span<const std::size_t> selection) {
    std::vector<SiteRecord>& suspects = result_.suspicion->suspects;
    suspects.clear();
    for (const std::size_t index : selection) suspects.push_back(sites_[index]);
  }

  /// The shortest prefix of the candidates that changes the results ends in a culprit. If that site
  /// is not enough by itself, the rest of its group is found among those before it in the same way.
  Selection find_group() {
    Selection group;
    const Evidence evidence = result_.suspicion->difference.evidence;
    std::span<const std::size_t> candidates = unblamed_;
    while (!candidates.empty() && group.size() < kMaxGroup) {
      std::size_t cleared = 0;
      std::size_t enough = candidates.size();
      suspect(candidates);
      least_that_holds(candidates.size(), [&](std::uint64_t count) {
        const Selection selection = joined(candidates.first(count), group);
        const std::optional<Difference> difference = try_part(selection);
        if (difference && evidence == Evidence::kValue && difference->evidence == evidence &&
            progress_.repeatable.size() < kMaxPlacesChecked) {
          check_that_it_repeats(selection, *difference);
        }
        const bool differs = shows(difference, evidence);
        (differs ? enough : cleared) = count;
        suspect(candidates.subspan(cleared, enough - cleared));
        return differs;
      });
      group = joined(candidates.subspan(enough - 1, 1), group);
      if (shows(try_part(group), evidence)) return group;
      candidates = candidates.first(enough - 1);
    }
    suspect(unblamed_);
    trials_.confirm(poison_, rules_for(unblamed_), rounds_to_confirm(evidence));
    result_.suspicion->is_confirmed = true;
    throw HuntStopped(
        "no site, and no few sites, change the results by themselves. The program's call stacks "
        "may differ from run to run, as they do in code that is generated under a new name.");
  }

  void blame(const Selection& group) {
    const Difference difference = try_sites(group).value();
    result_.suspicion->difference = difference;
    suspect(group);
    std::vector<SiteRule> rules;
    for (const std::size_t index : group) {
      rules.push_back(whole_site(sites_[index].id));
      progress_.named_after_runs.emplace(sites_[index].id, trials_.runs());
    }
    trials_.confirm(poison_, rules_for(group), rounds_to_confirm(difference.evidence));
    result_.suspicion.reset();
    for (const std::size_t index : group) {
      const std::uint64_t named = progress_.named_after_runs.at(sites_[index].id);
      Finding finding{.site = sites_[index],
                      .poison = poison_,
                      .difference = difference,
                      .rules = rules,
                      .named_after_runs = named,
                      .runs_to_confirm = trials_.runs() - named};
      for (const std::size_t other : group) {
        if (other != index) finding.accomplices.push_back(sites_[other].id);
      }
      result_.findings.push_back(std::move(finding));
      std::erase(unblamed_, index);
    }
  }

  Trials& trials_;
  HuntResult& result_;
  Progress& progress_;
  const std::vector<SiteRecord> sites_;
  Selection unblamed_;
  std::uint8_t poison_ = 0;
};

}  // namespace

void search_all_sites(Trials& trials, HuntResult& result, Progress& progress) {
  std::vector<SiteRule> blamed;
  for (const Finding& finding : result.findings) blamed.push_back(whole_site(finding.site.id));
  std::vector<std::uint8_t> poisons;
  for (const std::uint8_t poison : trials.poisons()) {
    if (blamed.empty() || !trials.is_cleared(poison, all_but(blamed))) poisons.push_back(poison);
  }
  if (poisons.empty()) return;
  trials.repeat_baseline_once();
  SiteSearch search(trials, result, progress);
  for (const std::uint8_t poison : poisons) search.find_all(poison);
}

}  // namespace strata::detail::hunting
