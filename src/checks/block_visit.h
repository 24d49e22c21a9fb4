// Leave to read or write what the checks have painted on a block.
#pragma once

#include "allocators/tags/tag_heap.h"
#include "checks/tracked_block.h"

namespace strata::detail {

/// It is refused while the block's tag sleeps, and if the tag has dropped the paint since.
class [[nodiscard]] BlockVisit {
 public:
  explicit BlockVisit(const TrackedBlock& block)
      : visit_(block.tag),
        has_paint_(block.tag == nullptr || block.tag->blankings() == block.tag_blankings) {}

  explicit operator bool() const { return visit_ && has_paint_; }

 private:
  const Tag::Visit visit_;
  const bool has_paint_;
};

}  // namespace strata::detail
