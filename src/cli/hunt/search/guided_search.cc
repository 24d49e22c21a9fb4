#include "cli/hunt/search/guided_search.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "cli/hunt/search/bisect.h"
#include "cli/hunt/search/proof.h"
#include "cli/hunt/search/site_rules.h"

namespace strata::detail::hunting {
namespace {

/// The most runs from before a suspect was named that count as its controls. The rest must come
/// among its poisoned runs, or noise that sets in late would pass.
constexpr std::size_t kEarlierControls = 2;

/// The baseline's second run is put off until a change could be noise, since it often is not
/// needed.
std::optional<Difference> effect_of(Trials& trials, std::uint8_t poison,
                                    const std::vector<SiteRule>& rules,
                                    const std::string& purpose) {
  std::optional<Difference> seen = trials.ask(poison, rules, purpose).difference;
  if (!seen || seen->evidence != Evidence::kValue || bears_poisons_mark(*seen)) return seen;
  trials.repeat_baseline_once();
  return trials.ask(poison, rules, purpose).difference;
}

/// Switches one suspect's poison on and off until chance is ruled out, or throws StartAgain.
class Confirmation {
 public:
  /// `controls` are what a run may poison in place of the suspect, the widest first.
  Confirmation(Trials& trials, const SiteRule& part, Change first,
               std::vector<std::vector<SiteRule>> controls)
      : trials_(trials),
        part_{part},
        changes_{std::move(first)},
        choices_(std::move(controls)),
        noisy_runs_(trials.noisy_runs()),
        uncounted_runs_(trials.unchanged_runs() -
                        std::min<std::uint64_t>(trials.unchanged_runs(), kEarlierControls)) {}

  /// Returns the change to report.
  Change run(const Outcome& watched) {
    if (proof_needed(changes_) == kFullProof) try_next_poison();
    count_if_alike(watched);
    // Two in a row must be the same, or noise that alternates would keep in step.
    const std::span<const std::uint8_t> poisons = trials_.poisons();
    control(poisons.front());
    poisons.size() > 1 ? control(poisons[1]) : baseline();
    if (failed_controls_ != 0) {
      baseline();
      baseline();
    }
    for (;;) {
      const Proof needed = proof_needed(changes_);
      const auto lacking = [&](std::size_t wanted, std::size_t made) {
        // A control that differed was let off, which gave noise a second chance.
        return std::max(wanted + 2 * failed_controls_, made) - made;
      };
      const std::size_t changes = lacking(needed.changes, changes_.size());
      const std::size_t controls =
          lacking(needed.controls, trials_.unchanged_runs() - uncounted_runs_);
      if (changes + controls == 0) return changes_.front();
      changes > controls ? repeat() : baseline();
    }
  }

 private:
  /// It may leave a plainer mark, or a result of its own.
  void try_next_poison() {
    const std::span<const std::uint8_t> poisons = trials_.poisons();
    const auto next = std::ranges::find(poisons, changes_.front().poison) + 1;
    if (next == poisons.end()) return;
    const std::optional<Difference> seen = effect_of(trials_, *next, part_, "the same bytes");
    if (!seen) return;
    if (bears_poisons_mark(*seen)) changes_.clear();
    changes_.push_back({*next, *seen});
  }

  /// The watched run had these bytes poisoned too. Any change of its own says nothing, but the very
  /// same change is one more repeat.
  void count_if_alike(const Outcome& watched) {
    if (watched.outputs.empty()) return;
    const std::optional<Difference> seen = trials_.baseline().compare(watched);
    const Change first = changes_.front();
    if (seen && are_alike(*seen, first.difference)) changes_.push_back(first);
  }

  /// With the poison that has been tried least.
  void repeat() {
    const Change expected = std::ranges::min(changes_, {}, [&](const Change& change) {
      return std::ranges::count(changes_, change.poison, &Change::poison);
    });
    changes_.push_back(
        {expected.poison, trials_.repeat(expected.poison, part_, expected.difference)});
  }

  void control(std::uint8_t poison) {
    for (; failed_controls_ < choices_.size(); ++failed_controls_) {
      const std::vector<SiteRule>& rules = choices_[failed_controls_];
      trials_.forget(poison, rules);
      const bool differs = effect_of(trials_, poison, rules, "all but the suspect").has_value();
      check_for_new_noise();
      if (!differs) return;
    }
    baseline();
  }

  void baseline() {
    trials_.repeat_baseline();
    check_for_new_noise();
  }

  /// Noise is only ever in values, so it explains no NaN and no crash.
  void check_for_new_noise() {
    for (const Change& change : changes_) {
      if (trials_.noisy_runs() != noisy_runs_ && change.difference.evidence == Evidence::kValue) {
        trials_.start_again(change.difference);
      }
    }
  }

  Trials& trials_;
  const std::vector<SiteRule> part_;
  std::vector<Change> changes_;
  const std::vector<std::vector<SiteRule>> choices_;
  std::size_t failed_controls_ = 0;
  const std::uint64_t noisy_runs_;
  const std::uint64_t uncounted_runs_;
};

class GuidedSearch {
 public:
  GuidedSearch(Trials& trials, const WatchedRun& watched, HuntResult& result, Progress& progress)
      : trials_(trials), watched_(watched), result_(result), progress_(progress) {
    for (const WatchedRead& read : watched.reads) {
      const auto site = std::ranges::find(trials.sites(), read.site, &SiteRecord::id);
      // The watch's poison may have sent the program where no other run goes.
      const bool is_reached =
          site != trials.sites().end() &&
          Interval{1, site->allocations}.contains(read.allocation) &&
          Interval{site->least_bytes, site->most_bytes}.contains(read.block_bytes) &&
          read.bytes.first <= read.bytes.last && read.bytes.last < read.block_bytes;
      if (is_reached && !result.blames(read.site)) suspects_.push_back({*site, read});
    }
  }

  /// Takes out one suspect at a time, until poisoning the others changes nothing.
  void find_all(std::uint8_t poison) {
    while (const std::optional<Difference> together = try_reads(poison, suspects_)) {
      suspect(poison, *together, suspects_);
      const std::uint64_t enough = least_that_holds(suspects_.size(), [&](std::uint64_t count) {
        return shows(try_reads(poison, std::span(suspects_).first(count)), together->evidence);
      });
      const Suspect last = suspects_[enough - 1];
      // If it takes several together, the search over all sites finds them.
      if (const auto alone = try_reads(poison, {&last, 1})) blame(last, {poison, *alone});
      suspects_.erase(suspects_.begin() + static_cast<std::ptrdiff_t>(enough - 1));
      result_.suspicion.reset();
    }
  }

 private:
  struct Suspect {
    SiteRecord site;
    WatchedRead read;
  };

  std::optional<Difference> try_reads(std::uint8_t poison, std::span<const Suspect> suspects) {
    std::vector<SiteRule> rules;
    for (const Suspect& one : suspects) rules.push_back(part_read(one.read));
    if (trials_.is_cleared(poison, rules)) return std::nullopt;
    return effect_of(trials_, poison, rules,
                     "the bytes of " + counted(rules.size(), "watched read"));
  }

  void suspect(std::uint8_t poison, const Difference& difference,
               std::span<const Suspect> suspects) {
    result_.suspicion = {poison, difference, {}};
    for (const Suspect& one : suspects) result_.suspicion->suspects.push_back(one.site);
  }

  /// First all other sites and the rest of the read's block. If those matter too, only the sites
  /// that the watch did not name. The site's other blocks are left for the narrowing.
  [[nodiscard]] std::vector<std::vector<SiteRule>> controls_for(const WatchedRead& read) const {
    std::vector<SiteRule> spared{whole_site(read.site)};
    for (const Finding& finding : result_.findings) spared.push_back(whole_site(finding.site.id));
    std::vector<SiteRule> widest = all_but(spared);
    const std::vector<SiteRule> unread = bytes_around(part_read(read), read.block_bytes);
    widest.insert(widest.end(), unread.begin(), unread.end());
    if (unread.empty() && suspects_.size() == 1) return {widest};
    for (const Suspect& other : suspects_) spared.push_back(whole_site(other.site.id));
    return {widest, all_but(spared)};
  }

  void blame(const Suspect& culprit, const Change& first) {
    const WatchedRead& read = culprit.read;
    suspect(first.poison, first.difference, {&culprit, 1});
    const std::uint64_t named =
        progress_.named_after_runs.emplace(read.site, trials_.runs()).first->second;
    const Change change =
        Confirmation(trials_, part_read(read), first, controls_for(read)).run(watched_.outcome);
    result_.findings.push_back({.site = culprit.site,
                                .poison = change.poison,
                                .difference = change.difference,
                                .rules = {part_read(read)},
                                .named_after_runs = named,
                                .runs_to_confirm = trials_.runs() - named,
                                .watched = read,
                                .examined = {read.allocation, read.allocation},
                                .block_bytes = read.block_bytes,
                                .reader = reader_of(read)});
  }

  Trials& trials_;
  const WatchedRun& watched_;
  HuntResult& result_;
  Progress& progress_;
  std::vector<Suspect> suspects_;
};

}  // namespace

void search_watched_reads(Trials& trials, const WatchedRun& watched, HuntResult& result,
                          Progress& progress) {
  GuidedSearch search(trials, watched, result, progress);
  for (const std::uint8_t poison : trials.poisons()) search.find_all(poison);
}

}  // namespace strata::detail::hunting
