// Searches that take one run of the program for each question.
#pragma once

#include <cstdint>
#include <functional>

#include "flags/site_filter.h"

namespace strata::detail::hunting {

/// The least n in [1, count] for which `holds`, given that it does for count and from n on.
std::uint64_t least_that_holds(std::uint64_t count,
                               const std::function<bool(std::uint64_t)>& holds);

/// The first and the last of `count` items that matter, from 0. `differs` holds for all of them
/// together. Most faults reach an end of the range, so the ends are tried first.
Interval extent_that_matters(std::uint64_t count, const std::function<bool(Interval)>& differs);

}  // namespace strata::detail::hunting
