// The part of PageBacking that plans stitches and has them made.
#include "allocators/best_fit/pages/page_backing.h"

namespace strata::detail {

Block* PageBacking::stitch(HeapParts heap, const Placement& placement, StitchKind kind) {
  if (placement.is_chunk) return nullptr;
  if (kind == StitchKind::kOwnPages) return stitch_own_pages(heap, placement);
  return pages_.stitches.reuse(heap, placement, usable_for(heap, placement));
}

std::vector<Block*> PageBacking::unstitch(BlockList& blocks, Block* block, LastUse& last_use) {
  if (block->zone() == Zone::kApart) note_free_apart(*block);
  if (pages_.holds(block->address)) return {};
  return pages_.stitches.dissolve(blocks, block, last_use);
}

Block* PageBacking::stitch_own_pages(HeapParts heap, const Placement& placement) {
  Plan plan{nullptr, {pages_.table, pages_.source.page_bytes(), placement.bytes}};
  plan.pieces.prefer_large_gaps();
  if (placement.alignment <= pages_.source.page_bytes()) {
    plan.pieces.allow_partial_ends(placement.alignment);
  }
  plan.pieces.gather({placement.own, placement.own}, Zone::kLarge);
  const std::size_t owned = placement.bytes - plan.pieces.missing();
  if (owned < placement.bytes / tuning::kOwnStitchShareDivisor) return nullptr;
  // A known stitch that is nearly as good saves the mappings.
  const std::size_t least_owned = owned - owned / tuning::kOwnStitchShareDivisor;
  const Usable usable = usable_for(heap, placement);
  if (Block* block = pages_.stitches.reuse(heap, placement, usable, least_owned)) return block;

  if (own_stitch_mappings_ > tuning::kMostOwnStitchMappings) return nullptr;
  plan.pieces.gather({heap.idle, heap.idle}, Zone::kLarge);
  if (plan.pieces.missing() > 0) return nullptr;
  for (const Piece piece : plan.pieces.list()) {
    own_stitch_mappings_ += pages_.table.count_handles(pages_.table.covering(piece.range));
  }
  SetAside kept(heap.blocks);
  return carry_out(heap, placement, plan, kept);
}

// The small zone's pages are the dearest to replace, so new ones within the target come before
// them.
PageBacking::Plan PageBacking::plan_stitch(HeapParts heap, const Placement& placement,
                                           Allowance allowance, SetAside& kept) {
  const Usable usable = usable_for(heap, placement);
  Stitch* base = pages_.stitches.extendable(heap, placement, usable);
  // One that starts inside a handle would leave the front of that unused, though it may be free.
  if (allowance.exact && base != nullptr && base->start != base->mapped.address) base = nullptr;
  Plan plan{base,
            {pages_.table, pages_.source.page_bytes(),
             placement.bytes - (base != nullptr ? base->bytes() : 0)}};
  if (base != nullptr) {
    for (const Piece piece : base->pieces) kept.add(piece.first, piece.range);
  }
  // A stitch that shares handles with other blocks can seldom be extended, which one that is longer
  // than all before it may have to be. And a long one gains little by them.
  const std::size_t handles = placement.bytes / handle_bytes(Zone::kLarge);
  const bool is_short = zone_for(placement) == Zone::kLarge && handles < tuning::kHandlesToSkipEnds;
  if (base == nullptr && placement.alignment <= pages_.source.page_bytes() &&
      placement.bytes <= longest_stitch_ && (is_short || allowance.exact)) {
    plan.pieces.allow_partial_ends(placement.alignment);
  }
  if (handles >= tuning::kHandlesForLargeGaps) plan.pieces.prefer_large_gaps();
  plan.pieces.gather(usable, Zone::kLarge);
  plan.pieces.gather(usable, Zone::kSmall, round_down(allowance.wish, pages_.source.page_bytes()));
  plan.fresh_bytes = round_up(plan.pieces.missing(), pages_.source.page_bytes());
  plan.fresh_handle_bytes = allowance.handle_bytes;
  return plan;
}

// Any hole will do, so a zone never lacks the addresses for them.
bool PageBacking::add_fresh_pages(HeapParts heap, Zone zone, Plan& plan, SetAside& kept) {
  for (std::size_t missing = plan.fresh_bytes; missing > 0;) {
    Block* hole = pages_.holes.first_in(pages_.range_of(zone));
    if (hole == nullptr) return false;
    const Range pages{hole->address, std::min(hole->bytes, missing)};
    Block* mapped = pages_.fill(heap, {pages, pages.bytes, hole}, plan.fresh_handle_bytes);
    if (mapped == nullptr) return false;
    kept.add(mapped, pages);
    plan.pieces.add(pages);
    missing -= pages.bytes;
  }
  return true;
}

Block* PageBacking::carry_out(HeapParts heap, const Placement& placement, Plan& plan,
                              SetAside& kept) {
  Stitches& stitches = pages_.stitches;
  const GrowthQueue::Ticket ticket(account().growths(), GrowthQueue::Purpose::kMove);
  for (const Piece piece : plan.pieces.list()) kept.add(piece.first, piece.range);
  Stitch* stitch = plan.base;
  if (stitch != nullptr) {
    stitches.withhold(*stitch);
  } else {
    if (stitches.are_too_many()) evict_stitches(heap, tuning::kEvictionsPerStitch);
    stitch = stitches.create(heap.guard, placement);
    if (stitch == nullptr) {
      evict_stitches(heap, SIZE_MAX);
      stitch = stitches.create(heap.guard, placement);
    }
    lacks_addresses_ = stitch == nullptr;
    if (stitch == nullptr) return nullptr;
    include(stitch->reservation->range());
  }
  const std::size_t added = placement.bytes - stitch->bytes();
  bool mapped = false;
  try {
    mapped = add_fresh_pages(heap, zone_for(placement), plan, kept) &&
             stitches.extend(heap.guard, *stitch, plan.pieces.list(), placement, pages_.devices);
  } catch (...) {
    stitches.abandon(*stitch);
    throw;
  }
  if (!mapped) {
    stitches.abandon(*stitch);
    return nullptr;
  }
  remapped_bytes_ += added;
  longest_stitch_ = std::max(longest_stitch_, placement.bytes);
  kept.put_back();
  return stitches.take(heap, *stitch, placement.bytes);
}

void PageBacking::evict_stitches(HeapParts heap, std::size_t count) {
  if (peers_joining_ == 0) pages_.stitches.evict(heap.guard, count);
  if (peers_joining_ == 0) pages_.stitches.unmap_dead_aliases(heap.guard);
}

}  // namespace strata::detail
