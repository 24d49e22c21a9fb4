#include "cli/hunt/search/bisect.h"

#include <algorithm>

namespace strata::detail::hunting {

std::uint64_t least_that_holds(std::uint64_t count,
                               const std::function<bool(std::uint64_t)>& holds) {
  std::uint64_t low = 1;
  while (low < count) {
    const std::uint64_t middle = low + (count - low) / 2;
    if (holds(middle)) {
      count = middle;
    } else {
      low = middle + 1;
    }
  }
  return count;
}

Interval extent_that_matters(std::uint64_t count, const std::function<bool(Interval)>& differs) {
  if (count == 1) return {0, 0};
  const auto shortest = [count](const std::function<bool(std::uint64_t)>& holds) -> std::uint64_t {
    return holds(1) ? 1 : 1 + least_that_holds(count - 1, [&](auto n) { return holds(n + 1); });
  };
  const std::uint64_t first = shortest([&](auto n) { return differs({0, n - 1}); }) - 1;
  // Often one item is the whole story, and then the search from the other end can be saved.
  if (first + 1 == count) {
    if (differs({first, first})) return {first, first};
  } else if (!differs({first + 1, count - 1}) && differs({first, first})) {
    return {first, first};
  }
  const std::uint64_t last = count - shortest([&](auto n) {
                               return differs({count - n, count - 1});
                             });
  // The two cross if it takes several items to change the results.
  return {std::min(first, last), std::max(first, last)};
}

}  // namespace strata::detail::hunting
