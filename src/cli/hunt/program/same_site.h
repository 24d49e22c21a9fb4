// Matches a watched run's sites with those of the other runs.
//
// A site's id is a hash of its whole stack, and the innermost frames of a CUDA runtime's allocation
// are not the same under the watch. The program's own frames are.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "checks/report/finding_report.h"
#include "checks/watch/run_files.h"
#include "sites/site_file.h"

namespace strata::detail::hunting {

/// The position of the one stack among `known` that is `stack` but for its innermost library
/// frames.
std::optional<std::size_t> same_stack(const SourceStack& stack, std::span<const SourceStack> known);

/// Gives each read the id that its site has in `sites`, where that can be told. The stacks of the
/// reads' allocations come from the watched run's `findings`.
void match_sites(std::vector<WatchedRead>& reads, std::span<const FindingReport> findings,
                 std::span<const SiteRecord> sites);

}  // namespace strata::detail::hunting
