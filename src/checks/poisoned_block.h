// A block that got a hunt's poison, and the parts of it that may still hold some.
//
// Only a whole aligned word counts as poison, or as much of one as was poisoned, since written data
// often has the poison's byte in it. Nothing here waits for the device: the work that may touch the
// block must have finished.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "checks/tracked_block.h"

namespace strata::detail {

class PoisonedBlock {
 public:
  /// `parts` may overlap, and come in any order.
  PoisonedBlock(TrackedBlock block, std::vector<Range> parts, std::uint8_t poison,
                std::uint8_t baseline);

  [[nodiscard]] const TrackedBlock& block() const { return block_; }
  /// From the first to the last byte that may be poison. Empty if none is.
  [[nodiscard]] Range extent() const;
  [[nodiscard]] bool may_have_poison_in(Range range) const;

  /// Whatever `written` holds from now on is data.
  void exclude(Range written);
  /// Reads inwards from both ends until the extent is exact. Returns how many bytes it read.
  std::size_t narrow();
  /// Replaces the poison that is left with the baseline.
  void heal();

 private:
  enum class End : bool { kFront, kBack };

  [[nodiscard]] std::vector<Range>::const_iterator first_that_ends_after(Address address) const;
  std::size_t narrow_from(End end);

  TrackedBlock block_;
  std::vector<Range> parts_;  // In order, and none is empty or touches another.
  std::uint8_t poison_;
  std::uint8_t baseline_;
};

}  // namespace strata::detail
