// The hunt: which sites, which of their allocations, and which bytes the results depend on, and
// which kernel reads them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/hunt/search/reader.h"
#include "cli/hunt/search/trials.h"

namespace strata::detail::hunting {

/// A culprit: the difference has come and gone with its poison often enough to rule out chance.
struct Finding {
  SiteRecord site;
  std::uint8_t poison = 0;
  /// The sites that must be poisoned as well for the results to change. Usually there are none.
  std::vector<SiteId> accomplices{};
  /// What `rules` does to the results.
  Difference difference{};
  std::vector<SiteRule> rules{};
  std::uint64_t named_after_runs = 0;  ///< Of the whole hunt, when this site was first named.
  std::uint64_t runs_to_confirm = 0;
  std::uint64_t runs_to_narrow = 0;
  /// The watch saw this read, and poisoning just its bytes changes the results.
  std::optional<WatchedRead> watched{};

  // Each of these is known only if the hunt got that far.
  std::optional<Interval> allocations{};  ///< The first and the last that matter, from 1.
  std::optional<Interval> bytes{};        ///< The first and the last that matter in `examined`.
  /// `bytes` are those of `watched`. No others matter, but the two at its ends were not tried
  /// alone.
  bool bytes_are_watched = false;
  Interval examined{};            ///< The allocations whose bytes were searched.
  std::uint64_t block_bytes = 0;  ///< Their size.
  std::optional<Reader> reader{};
};

/// The results changed with a fill, and the hunt has no culprit for that.
struct Suspicion {
  std::uint8_t poison = 0;
  Difference difference;
  std::vector<SiteRecord> suspects;
  bool is_confirmed = false;  ///< Otherwise the change may be chance.
};

/// A read that the watch saw, from a site that is no culprit.
struct OtherRead {
  SiteRecord site;
  WatchedRead read;
  bool is_harmless = false;  ///< Otherwise the hunt could not tell.
};

struct HuntResult {
  enum class Verdict : std::uint8_t { kClean, kDependsOnFill, kCannotTell };

  Verdict verdict = Verdict::kCannotTell;
  std::string stop_reason;  ///< Empty if the search was completed.
  std::vector<Finding> findings;
  std::optional<Suspicion> suspicion;
  std::vector<OtherRead> other_reads;
  bool was_watched = false;
  std::string method;               ///< Where the suspects came from, and why.
  std::vector<std::uint8_t> fills;  ///< The baseline first.
  std::uint64_t runs = 0;
  std::uint64_t sites = 0;
  std::vector<std::string> notes;  ///< What limits the verdict.
  std::vector<std::string> noise;  ///< Every place that was taken as noise, results first.

  [[nodiscard]] bool blames(SiteId site) const {
    return std::ranges::any_of(findings,
                               [&](const Finding& finding) { return finding.site.id == site; });
  }
};

/// What outlasts a new start of the search.
struct Progress {
  std::map<SiteId, std::uint64_t> named_after_runs;
  /// The places in the results whose change has come and gone with the poison once.
  std::set<std::string> repeatable;
};

HuntResult hunt(Subject& subject, const HuntSettings& settings);

}  // namespace strata::detail::hunting
