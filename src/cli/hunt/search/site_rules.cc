#include "cli/hunt/search/site_rules.h"

#include <algorithm>
#include <set>

namespace strata::detail::hunting {
namespace {

/// `rule` twice, with its `field` set to what lies before it and after it within `all`.
std::vector<SiteRule> around(SiteRule rule, Interval SiteRule::*field, Interval all) {
  const Interval middle = rule.*field;
  std::vector<SiteRule> rules;
  if (middle.first > all.first) rules.emplace_back(rule).*field = {all.first, middle.first - 1};
  if (middle.last < all.last) rules.emplace_back(rule).*field = {middle.last + 1, all.last};
  return rules;
}

bool holds(Interval outer, Interval inner) {
  return outer.contains(inner.first) && outer.contains(inner.last);
}

}  // namespace

SiteRule whole_site(SiteId id) { return {.sites = {id, id}}; }

SiteRule part_read(const WatchedRead& read) {
  return {{read.site, read.site}, {read.allocation, read.allocation}, read.bytes};
}

std::vector<SiteRule> all_but(const std::vector<SiteRule>& rules) {
  std::set<SiteId> named;
  for (const SiteRule& rule : rules) named.insert(rule.sites.first);
  std::vector<SiteRule> others;
  SiteId next = 0;
  for (const SiteId id : named) {
    if (id > next) others.push_back({.sites = {next, id - 1}});
    next = id + 1;
  }
  if (next <= kLastSiteId) others.push_back({.sites = {.first = next}});
  return others;
}

std::vector<SiteRule> bytes_around(const SiteRule& part, std::uint64_t block_bytes) {
  return around(part, &SiteRule::bytes, {0, block_bytes - 1});
}

std::vector<SiteRule> allocations_around(const SiteRule& part, std::uint64_t count) {
  return around({part.sites, part.allocations}, &SiteRule::allocations, {1, count});
}

bool covers(const std::vector<SiteRule>& outer, const std::vector<SiteRule>& inner) {
  return std::ranges::all_of(inner, [&](const SiteRule& small) {
    return std::ranges::any_of(outer, [&](const SiteRule& large) {
      return holds(large.sites, small.sites) && holds(large.allocations, small.allocations) &&
             holds(large.bytes, small.bytes);
    });
  });
}

}  // namespace strata::detail::hunting
