#include "cli/hunt/search/search.h"

#include <utility>

#include "base/text.h"
#include "cli/hunt/search/guided_search.h"
#include "cli/hunt/search/narrow.h"
#include "cli/hunt/search/site_search.h"
#include "strata/types.h"

namespace strata::detail::hunting {
namespace {

constexpr std::size_t kMaxNoisyPlaces = 5;

std::string method_with(const WatchedRun& watched) {
  const WatchCoverage& coverage = watched.coverage;
  std::string text = "A watched run saw ";
  if (!watched.reads.empty()) {
    text += "uninitialized reads from " + counted(watched.reads.size(), "site") +
            ", and the search started there.";
  } else {
    text += coverage.watched_launches == 0 ? "no kernel" : "no uninitialized read";
    text += ", so all sites were searched.";
  }
  if (!coverage.failure.empty()) text += " The watch failed: " + coverage.failure;
  if (watched.outcome.ending.kind != Ending::Kind::kExited) {
    text += " That run ended with " + describe(watched.outcome.ending) + ".";
  }
  if (coverage.tensor_maps != 0) text += " The watch cannot see the program's tensor-map loads.";
  if (coverage.unchosen_launches + coverage.unpatched_launches != 0) {
    text += " It left out " +
            std::to_string(coverage.unchosen_launches + coverage.unpatched_launches) +
            " of the launches.";
  }
  return text;
}

/// Without a watched run, the one that is returned has no reads.
WatchedRun watch_if_possible(const Subject& subject, Trials& trials, HuntResult& result) {
  if (const std::optional<std::string> reason = subject.why_not_watched()) {
    result.method = "All sites were searched, with no watched run: " + *reason;
    return {};
  }
  WatchedRun watched = trials.watch();
  result.was_watched = true;
  result.method = method_with(watched);
  return watched;
}

void find_sites(Trials& trials, const WatchedRun& watched, HuntResult& result) {
  for (Progress progress;;) {
    try {
      search_watched_reads(trials, watched, result, progress);
      search_all_sites(trials, result, progress);
      return;
    } catch (const StartAgain&) {
      // Noise is only ever in values, so a NaN or a crash that has been confirmed still stands.
      std::erase_if(result.findings, [](const Finding& finding) {
        return finding.difference.evidence == Evidence::kValue;
      });
      result.suspicion.reset();
    }
  }
}

/// Standard output is left out, since it often holds only timings when the results go to a file.
std::vector<std::string> files_of_noise(const Coverage& coverage) {
  std::vector<std::string> files = coverage.all_noise;
  std::erase(files, kStandardOutput);
  return files;
}

/// Finding nothing means little if there was nothing steady to compare.
void check_clean_verdict(const Trials& trials) {
  const std::optional<Difference>& unexplained = trials.unexplained();
  if (unexplained && unexplained->evidence != Evidence::kValue) {
    throw TooNoisy("only some runs showed this, which may be a race: " + describe(*unexplained));
  }
  const Ending ending = trials.baseline().ending();
  if (ending != Ending{}) {
    throw HuntStopped("the program ends with " + describe(ending) +
                      " whatever the fill, so it may stop before the code in question. If it uses "
                      "an uninitialized pointer or index, try other --fills, or `strata run "
                      "--check`. If that ending is normal, hunt a script that exits with 0.");
  }
  const Coverage coverage = trials.baseline().coverage();
  if (const std::vector<std::string> files = files_of_noise(coverage); !files.empty()) {
    throw TooNoisy("no result in " + files.front() + " holds steady");
  }
  if (coverage.has_wild_result && !coverage.has_steady_result) {
    throw TooNoisy("none of its results holds steady" +
                   (coverage.noisy.empty() ? "" : " (" + coverage.noisy.front() + ")"));
  }
}

std::vector<std::string> limits_of(const Trials& trials, bool is_clean) {
  std::vector<std::string> notes;
  const Coverage coverage = trials.baseline().coverage();
  if (trials.baseline().ending() != Ending{}) {
    notes.push_back("The program ends with " + describe(trials.baseline().ending()) +
                    " on the baseline fill, so it may stop before the code in question.");
  }
  if (!trials.sites_left_out().empty()) {
    notes.push_back("The alloc_fill flags left out " +
                    std::to_string(trials.sites_left_out().size()) + " of the sites.");
  }
  if (is_clean && !coverage.has_steady_result) {
    notes.emplace_back(
        "The output has no value to compare. Print the program's results, or name their files with "
        "--compare.");
  }
  for (const std::string& file : files_of_noise(coverage)) {
    notes.push_back("No result in " + file + " holds steady, so other culprits may hide there.");
  }
  if (trials.unexplained()) {
    notes.push_back("A change that did not repeat: " + describe(*trials.unexplained()));
  }
  return notes;
}

void note_noise(HuntResult& result) {
  const std::vector<std::string>& noise = result.noise;
  for (std::size_t i = 0; i < std::min(noise.size(), kMaxNoisyPlaces); ++i) {
    result.notes.push_back("Taken as noise: " + noise[i]);
  }
  if (noise.size() > kMaxNoisyPlaces) {
    result.notes.push_back("Taken as noise: " + std::to_string(noise.size() - kMaxNoisyPlaces) +
                           " more places, which --json lists");
  }
}

/// Whether a site that changed nothing would have been seen to, had it changed a result.
bool can_clear_sites(const Trials& trials) {
  const Coverage coverage = trials.baseline().coverage();
  return coverage.has_steady_result && files_of_noise(coverage).empty() && !trials.unexplained() &&
         trials.baseline().ending() == Ending{};
}

void list_other_reads(const Trials& trials, const WatchedRun& watched, bool others_are_cleared,
                      HuntResult& result) {
  for (const WatchedRead& read : watched.reads) {
    const auto site = std::ranges::find(trials.sites(), read.site, &SiteRecord::id);
    if (result.blames(read.site)) continue;
    // Only the watch's own poison may have led the program to a site that no other run has.
    const bool is_known = site != trials.sites().end();
    result.other_reads.push_back(
        {is_known ? *site : SiteRecord{.id = read.site}, read,
         others_are_cleared && is_known && !trials.sites_left_out().contains(read.site)});
  }
}

}  // namespace

HuntResult hunt(Subject& subject, const HuntSettings& settings) {
  Trials trials(subject, settings);
  HuntResult result;
  WatchedRun watched;
  bool has_baseline = false;
  bool others_are_cleared = false;
  try {
    trials.establish_baseline();
    has_baseline = true;
    watched = watch_if_possible(subject, trials, result);
    // Every culprit is named before any is narrowed, which makes the most of --max_runs.
    find_sites(trials, watched, result);
    if (result.findings.empty()) check_clean_verdict(trials);
    others_are_cleared = can_clear_sites(trials);
    for (Finding& finding : result.findings) narrow(finding, trials);
    result.notes = limits_of(trials, result.findings.empty());
    result.verdict = HuntResult::Verdict::kClean;
  } catch (const TooNoisy& stop) {
    result.stop_reason = stop.what();
    result.suspicion.reset();
  } catch (const HuntStopped& stop) {
    result.stop_reason = stop.what();
    if (trials.unconfirmed() && result.findings.empty() && !result.suspicion) {
      result.notes.push_back("A change that may be the fill's, or noise: " +
                             describe(*trials.unconfirmed()));
    }
  } catch (const Error& error) {
    // Hours of runs may lie behind the findings so far.
    result.stop_reason = error.what();
  }
  if (!result.findings.empty() || (result.suspicion && result.suspicion->is_confirmed)) {
    result.verdict = HuntResult::Verdict::kDependsOnFill;
  }
  if (has_baseline) result.noise = trials.baseline().coverage().noisy;
  note_noise(result);
  list_other_reads(trials, watched, others_are_cleared, result);
  result.fills = trials.fills();
  result.runs = trials.runs();
  result.sites = trials.sites().size();
  return result;
}

}  // namespace strata::detail::hunting
