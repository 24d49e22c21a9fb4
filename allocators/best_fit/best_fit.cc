#include "allocators/best_fit/best_fit.h"

#include "allocators/best_fit/pages/page_backing.h"
#include "allocators/best_fit/segment_backing.h"
#include "base/status.h"

namespace strata::detail {

std::unique_ptr<Backing> BestFit::over_segments(std::unique_ptr<Source> source, Account& account,
                                                SegmentSizes sizes) {
  return std::make_unique<SegmentBacking>(std::move(source), account, std::move(sizes));
}

std::unique_ptr<Backing> BestFit::over_pages(PageSource source, std::size_t least_growth) {
  return std::make_unique<PageBacking>(std::move(source), least_growth);
}

BestFit::GrowthTurn::GrowthTurn(BestFit& heap, Guard& guard)
    : ticket_(heap.backing_->account().growths(), GrowthQueue::Purpose::kGrowth, &heap),
      waited_(!ticket_.has_turn()) {
  if (!waited_) return;
  const BiasedLock::Unlocked unlocked(guard);
  ticket_.wait_for_turn();
}

void* BestFit::allocate(std::size_t bytes, std::size_t alignment, bool reuse) {
  const auto search = [&] { return Run{reuse ? find(padded(bytes, alignment), idle_) : nullptr}; };
  const auto attempt = [&](bool may_grow) -> void* {
    Guard guard(lock_);
    check_now_and_then();
    Run run = search();
    if (run.first == nullptr && may_grow) {
      const GrowthTurn turn(*this, guard);
      if (turn.waited()) run = search();
      if (run.first == nullptr) {
        run = grow(guard, {.bytes = bytes + alignment - kMinAlignment, .exact = !reuse});
      }
    }
    if (run.first == nullptr) return nullptr;
    Block* block = take(run, round_up(bytes, kMinAlignment), alignment);
    block->set(BlockState::kLive, bytes);
    table_.insert(block);
    return pointer_to(block->address);
  };
  if (void* pointer = attempt(true)) return pointer;
  // The source's callback may have freed a block, or another thread may be releasing memory.
  // Releases to a user's layer take turns with growths, so that layer is not asked twice for
  // nothing. A failure past a stall is reported: a layer above may have other ways to find memory.
  GrowthQueue& growths = backing_->account().growths();
  const GrowthQueue::Ticket ticket(growths);
  const bool waited = ticket.wait_for_turn() != GrowthQueue::Turn::kAtOnce;
  return attempt(waited || !growths.has_users_code());
}

void BestFit::deallocate(Address address) {
  const Guard guard(lock_);
  check_now_and_then();
  Block*& link = table_.find(address);
  Block* block = link;
  if (block == nullptr) fail_bad_free(address, block_at(address));
  table_.erase(link);
  put_back(block, idle_, 0);
}

std::size_t BestFit::shrink(Shrinkage shrinkage) {
  const GrowthQueue::Ticket ticket(backing_->account().growths(), GrowthQueue::Purpose::kRelease);
  ticket.wait_for_turn();
  Guard guard(lock_);
  // After a full trim, an old peak says nothing about what the heap should grow to.
  if (shrinkage.bytes == SIZE_MAX) peak_taken_bytes_ = taken_bytes_;
  return backing_->shrink({blocks_, idle_, guard}, shrinkage);
}

void BestFit::share_with(int peer) {
  Guard guard(lock_);
  backing_->share_with({blocks_, idle_, guard}, peer);
}

Block* BestFit::take(Run run, std::size_t bytes, std::size_t alignment) {
  Block* taken = blocks_.carve_across(run.first, {round_up(run.first->address, alignment), bytes});
  count_taken(bytes);
  return taken;
}

Block* BestFit::take_stitched(Guard& guard, const StitchRequest& request) {
  Block* block = backing_->stitch({blocks_, idle_, guard}, request);
  if (block != nullptr) count_taken(block->bytes);
  return block;
}

Run BestFit::grow(Guard& guard, const Growth& growth) {
  const GrowthTurn turn(*this, guard);
  Block* added = backing_->grow({blocks_, idle_, guard}, growth);
  if (added == nullptr) return {};
  const Run run = Run::around(added, [&](const Block& block) {
    return block.free_list == &idle_ || block.free_list == growth.own;
  });
  STRATA_ASSERT(run.bytes >= growth.bytes);
  return run;
}

Block* BestFit::block_at(Address address) {
  if (Block* block = table_.find(address)) return block;
  Block* first = backing_->segment_of(address);
  return first == nullptr ? nullptr : finder_.walk_to(first, address);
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
