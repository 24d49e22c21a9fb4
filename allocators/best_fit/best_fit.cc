#include "allocators/best_fit/best_fit.h"

#include <utility>

#include "allocators/best_fit/pages/page_backing.h"
#include "allocators/best_fit/segments/segment_backing.h"
#include "base/status.h"

namespace strata::detail {

std::unique_ptr<Backing> BestFit::over_segments(std::unique_ptr<Source> source, Account& account,
                                                SegmentSizes sizes) {
  return std::make_unique<SegmentBacking>(std::move(source), account, std::move(sizes));
}

std::unique_ptr<Backing> BestFit::over_pages(PageSource source, PageSizes sizes) {
  return std::make_unique<PageBacking>(std::move(source), sizes);
}

BestFit::GrowthTurn::GrowthTurn(BestFit& heap, Guard& guard)
    : ticket_(heap.backing_->account().growths(), GrowthQueue::Purpose::kGrowth, &heap),
      waited_(!ticket_.has_turn()) {
  if (!waited_) return;
  const BiasedLock::Unlocked unlocked(guard);
  ticket_.wait_for_turn();
}

Block* BestFit::take_idle(const Placement& placement) {
  Block* block = find(placement.bytes, idle_);
  if (block != nullptr && !placement.fits_in(block->range())) {
    block = find(padded(placement.bytes, placement.alignment), idle_);
  }
  return take(Run{block != nullptr ? block : find_further(placement)}, placement);
}

void* BestFit::allocate(std::size_t bytes, std::size_t alignment, bool reuse) {
  Placement placement{.bytes = round_up(bytes, kMinAlignment),
                      .alignment = std::max(alignment, kMinAlignment),
                      .own = idle_,
                      .requested = bytes};
  const auto attempt = [&](bool may_grow) -> void* {
    Guard guard(lock_);
    check_now_and_then();
    Block* block = reuse ? take_idle(placement) : nullptr;
    if (block == nullptr && may_grow) {
      const GrowthTurn turn(*this, guard);
      if (reuse && turn.waited()) block = take_idle(placement);
      if (block == nullptr) block = grow(guard, placement, {.exact = !reuse});
      has_grown_ = true;
    }
    if (block == nullptr) return nullptr;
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
  if (void* pointer = attempt(waited || !growths.has_users_code())) return pointer;
  if (zoning_.whole_unit == 0) return nullptr;
  // Whole segments of other sizes may be in the way.
  if (shrink() > 0) {
    if (void* pointer = attempt(true)) return pointer;
  }
  placement.last_resort = true;
  return attempt(false);
}

// Releasing a segment may wait for the device, which a free straight to the source would too.
void BestFit::deallocate(Address address) {
  std::size_t surplus = 0;
  {
    const Guard guard(lock_);
    check_now_and_then();
    Block*& link = table_.find(address);
    Block* block = link;
    if (block == nullptr) fail_bad_free(address, block_at(address));
    table_.erase(link);
    put_back(block, idle_, 0);
    if (std::exchange(has_grown_, false) && zoning_.whole_unit != 0) surplus = surplus_bytes(0);
  }
  if (surplus > 0) shrink({.bytes = surplus, .is_surplus = true});
}

std::size_t BestFit::surplus_bytes(std::size_t coming, std::size_t free_bytes) const {
  const std::size_t held = backing_->held_bytes() + coming;
  const std::size_t peak = std::max(peak_taken_bytes_, taken_bytes_ + coming);
  const std::size_t spare = held - std::min(held, peak);
  const std::size_t left = std::min(free_bytes, backing_->account().room());
  const std::size_t fair = (left - std::min(left, coming)) / 2 + spare / 2;
  return spare - std::min({spare, backing_->slack_above(peak), fair});
}

std::size_t BestFit::shrink(Shrinkage shrinkage) {
  const GrowthQueue::Ticket ticket(backing_->account().growths(), GrowthQueue::Purpose::kRelease);
  ticket.wait_for_turn();
  Guard guard(lock_);
  // After a full trim, an old peak says nothing about what the heap should grow to.
  if (shrinkage.bytes == SIZE_MAX) peak_taken_bytes_ = taken_bytes_;
  return backing_->shrink(parts(guard), shrinkage);
}

void BestFit::share_with(int peer) {
  Guard guard(lock_);
  backing_->share_with(parts(guard), peer);
}

Block* BestFit::find_apart(const Placement& placement) const {
  Block* best = nullptr;
  for (const FreeList* list : {&placement.own, &idle_}) {
    list->for_each(Zone::kApart, [&](Block* block) {
      if (!placement.fits_in(block->range()) || !admits(*block, placement)) return;
      if (best == nullptr || block->bytes < best->bytes) best = block;
    });
  }
  return best;
}

Block* BestFit::find_further(const Placement& placement) {
  if (Block* block = find_apart(placement)) return block;
  const auto tightest = [&](std::size_t bytes) {
    return find_in(Zone::kLarge, bytes, placement.own, false, tuning::kMissSearchDepth);
  };
  const auto candidate = [&] {
    Block* block = tightest(placement.bytes);
    if (block == nullptr || placement.fits_in(block->range())) return block;
    return tightest(padded(placement.bytes, placement.alignment));
  };
  Block* block = candidate();
  if (block == nullptr || admits(*block, placement)) return block;
  block = backing_->recount() ? candidate() : nullptr;
  return block != nullptr && admits(*block, placement) ? block : nullptr;
}

Block* BestFit::take(Run run, const Placement& placement) {
  if (run.first == nullptr) return nullptr;
  const std::size_t bytes =
      run.first->zone() == Zone::kSmall ? placement.bytes : backing_->claim(run.first, placement);
  if (bytes == 0) return nullptr;
  const Range range{round_up(run.first->address, placement.alignment), bytes};
  Block* taken = blocks_.carve_across(run.first, range);
  count_taken(bytes);
  return taken;
}

Block* BestFit::take_stitched(Guard& guard, const Placement& placement, StitchKind kind) {
  Block* block = backing_->stitch(parts(guard), placement, kind);
  if (block != nullptr) count_taken(block->bytes);
  return block;
}

// A block that the backing has taken is a run of its own.
Run BestFit::grow_run(Guard& guard, std::size_t bytes, const Placement& placement,
                      const Growth& growth) {
  Block* added = backing_->grow(parts(guard), bytes, placement, growth);
  if (added == nullptr) return {};
  if (!added->is_free()) return {added, added->bytes};
  const Run run = Run::around(added, [&](const Block& block) {
    return block.free_list == &idle_ || block.free_list == &placement.own;
  });
  STRATA_ASSERT(run.bytes >= bytes);
  return run;
}

Block* BestFit::grow(Guard& guard, const Placement& placement, const Growth& growth) {
  const GrowthTurn turn(*this, guard);
  const std::size_t with_padding = placement.requested + placement.alignment - kMinAlignment;
  const bool may_be_aligned = placement.alignment <= growth.expected_alignment;
  Run run = grow_run(guard, may_be_aligned ? placement.requested : with_padding, placement, growth);
  if (run.first != nullptr && !placement.fits_in({run.first->address, run.bytes})) {
    run = grow_run(guard, with_padding, placement, growth);
  }
  if (run.first != nullptr && !run.first->is_free()) {
    count_taken(run.bytes);
    return run.first;
  }
  Placement made_for = placement;
  made_for.last_resort = true;  // Unused padding must not get new memory refused.
  return take(run, made_for);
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
