// Sets of bytes, as the rules of --alloc_fill_sites.
#pragma once

#include <vector>

#include "checks/watch/run_files.h"
#include "flags/site_filter.h"

namespace strata::detail::hunting {

SiteRule whole_site(SiteId id);

/// The bytes that the watch saw being read, in the one allocation.
SiteRule part_read(const WatchedRead& read);

/// Every site that `rules` does not name. Each of them names one.
std::vector<SiteRule> all_but(const std::vector<SiteRule>& rules);

/// The bytes before and after `part`'s in its blocks, which have `block_bytes`.
std::vector<SiteRule> bytes_around(const SiteRule& part, std::uint64_t block_bytes);

/// The whole of the allocations before and after `part`'s, of `count`.
std::vector<SiteRule> allocations_around(const SiteRule& part, std::uint64_t count);

/// Whether each of `inner` lies within one of `outer`.
bool covers(const std::vector<SiteRule>& outer, const std::vector<SiteRule>& inner);

}  // namespace strata::detail::hunting
