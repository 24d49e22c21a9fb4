// How many runs it takes to rule out chance, for a read that the watch has seen.
//
// The watch shows that the read happens, so the question is only whether a change is its effect or
// noise that fell in step with the poison. Noise that is a fair coin does so for n runs once in
// 2^(n-1) hunts. The less a change looks like such noise, the fewer runs are asked for.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/hunt/compare/outcome.h"

namespace strata::detail::hunting {

/// What one run with the suspect's bytes poisoned did to the results.
struct Change {
  std::uint8_t poison = 0;
  Difference difference;
};

struct Proof {
  std::size_t changes = 0;   ///< Runs with the poison, which must all differ.
  std::size_t controls = 0;  ///< Runs without it, which must not.

  bool operator==(const Proof&) const = default;
};

/// For a change that could well be a coin toss, such as one number that moves a little.
inline constexpr Proof kFullProof{7, 7};

Proof proof_needed(const std::vector<Change>& changes);

/// Whether a number became NaN or infinite, or as huge as the poisons are.
bool bears_poisons_mark(const Difference& difference);

/// Whether two runs changed the results in the same way.
bool are_alike(const Difference& first, const Difference& second);

}  // namespace strata::detail::hunting
