#include "cli/hunt/program/same_site.h"

#include <algorithm>
#include <set>

#include "sites/frame_names.h"

namespace strata::detail::hunting {
namespace {

using Frames = std::span<const Location>;

bool is_same_call(const Location& first, const Location& second) {
  return first.module == second.module && first.module_offset == second.module_offset &&
         first.file == second.file && first.line == second.line;
}

/// How many of the innermost frames may be the runtime's. One that is linked in has no lines.
std::size_t frames_to_spare(Frames frames) {
  const auto own = std::ranges::find_if(
      frames, [](const Location& frame) { return frame.line != 0 && !is_library(frame); });
  return own - frames.begin();
}

/// The most frames that agree from some call outwards. A deep stack has lost its outer end.
std::size_t frames_in_common(Frames first, Frames second) {
  std::size_t most = 0;
  const std::size_t spare_in_first = frames_to_spare(first);
  const std::size_t spare_in_second = frames_to_spare(second);
  for (std::size_t i = 0; i <= spare_in_first; ++i) {
    for (std::size_t j = 0; j <= spare_in_second; ++j) {
      const std::size_t count = std::min(first.size() - i, second.size() - j);
      if (count > most &&
          std::ranges::equal(first.subspan(i, count), second.subspan(j, count), is_same_call)) {
        most = count;
      }
    }
  }
  return most;
}

}  // namespace

std::optional<std::size_t> same_stack(const SourceStack& stack,
                                      std::span<const SourceStack> known) {
  std::optional<std::size_t> best;
  std::size_t most = 0;
  for (std::size_t index = 0; index < known.size(); ++index) {
    const std::size_t common = frames_in_common(stack.frames, known[index].frames);
    if (common == most) best.reset();
    if (common > most) best = index;
    most = std::max(most, common);
  }
  return best;
}

void match_sites(std::vector<WatchedRead>& reads, std::span<const FindingReport> findings,
                 std::span<const SiteRecord> sites) {
  const auto is_known = [&](const WatchedRead& read) {
    return std::ranges::find(sites, read.site, &SiteRecord::id) != sites.end();
  };
  if (std::ranges::all_of(reads, is_known)) return;
  std::vector<CallStack> stacks;
  for (const SiteRecord& site : sites) stacks.push_back(site.stack);
  const std::vector<SourceStack> known = symbolize(stacks);
  for (WatchedRead& read : reads) {
    const auto finding =
        std::ranges::find(findings, std::optional(read.site), &FindingReport::site);
    if (is_known(read) || finding == findings.end()) continue;
    const auto index = same_stack(finding->allocated_at.value_or(SourceStack{}), known);
    if (index) read.site = sites[*index].id;
  }
  // The search expects one read for each site.
  std::set<SiteId> seen;
  std::erase_if(reads, [&](const WatchedRead& read) { return !seen.insert(read.site).second; });
}

}  // namespace strata::detail::hunting
