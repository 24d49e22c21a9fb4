#include "allocators/best_fit.h"

#include "base/status.h"

namespace strata::detail {

Block* BestFit::take(Run run, std::size_t bytes, std::size_t alignment) {
  Block* taken = blocks_.carve_across(run.first, {round_up(run.first->address, alignment), bytes});
  count_taken(bytes);
  return taken;
}

Block* BestFit::take_stitched(const Growth& growth, Stitching which) {
  Block* block = backing_->stitch({blocks_, idle_}, growth, which);
  if (block != nullptr) count_taken(block->bytes);
  return block;
}

std::optional<Run> BestFit::grow(const Growth& growth) {
  Block* added = backing_->grow({blocks_, idle_}, growth);
  if (added == nullptr) return std::nullopt;
  return run_around(added, [&](const Block& block) {
    return block.shelf == &idle_ || block.shelf == growth.own;
  });
}

Block* BestFit::block_at(Address address) {
  if (Block* block = table_.find(address)) return block;
  Block* first = backing_->segment_of(address);
  return first == nullptr ? nullptr : waypoints_.walk_to(first, address);
}

void fail_bad_free(Address address, const Block* holder) {
  std::string message = "Cannot free " + format_address(address) + ": ";
  if (holder == nullptr) {
    message += "it is a foreign pointer, which Strata did not allocate or has already released";
  } else if (holder->is_users()) {
    message += "it is an interior pointer, " + std::to_string(address - holder->address) +
               " bytes into the block of " + std::to_string(holder->requested()) + " bytes at " +
               format_address(holder->address);
  } else {
    message += "it is already free (a double free)";
  }
  fail(Status::kInvalidValue, message);
}

}  // namespace strata::detail
