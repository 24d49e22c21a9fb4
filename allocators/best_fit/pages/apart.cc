// The part of PageBacking that places huge and growable blocks, on handles of their own.
#include "allocators/best_fit/pages/page_backing.h"

namespace strata::detail {

bool PageBacking::is_huge(const Placement& placement) const {
  return placement.apart != Apart::kNothing && placement.bytes >= tuning::kLeastHugeBlock &&
         placement.alignment <= pages_.source.page_bytes();
}

bool PageBacking::covers_whole_handles(const Block& free, const Placement& placement) const {
  if (!is_huge(placement)) return false;
  const Range pages{free.address, round_up(placement.bytes, pages_.source.page_bytes())};
  return pages.bytes <= free.bytes && pages_.table.whole_handles(pages).bytes == pages.bytes;
}

// Such handles cannot be released anyway.
bool PageBacking::fits_on_cut_handles(const Block& free, const Placement& placement) const {
  return has_cut_apart_ && placement.fits_in(free.range()) && releasable_part(free) == 0;
}

bool PageBacking::admits_apart(const Block& free, const Placement& placement) const {
  return shares_apart_ || placement.apart == Apart::kAnyPart ||
         covers_whole_handles(free, placement) || fits_on_cut_handles(free, placement);
}

// After one cut, later requests do not each wait in vain for the same work.
std::size_t PageBacking::claim(Block* large, const Placement& placement) {
  if (large->zone() != Zone::kApart || fits_on_cut_handles(*large, placement))
    return placement.bytes;
  if (covers_whole_handles(*large, placement))
    return round_up(placement.bytes, pages_.source.page_bytes());
  if (!admits_apart(*large, placement)) return 0;
  shares_apart_ = has_cut_apart_ = true;
  return placement.bytes;
}

// Nobody has waited for this block yet, so an earlier cut is no reason to cut its handles.
void PageBacking::note_free_apart(const Block& block) {
  if (block.bytes >= tuning::kLeastHugeBlock && releasable_part(block) == block.bytes)
    shares_apart_ = false;
}

Range PageBacking::huge_addresses() const {
  return {pages_.apart().address, pages_.apart().bytes / tuning::kHugeAddressDivisor};
}

Range PageBacking::growable_addresses() const {
  return {huge_addresses().end(), pages_.apart().bytes - huge_addresses().bytes};
}

Window PageBacking::window_for_huge(std::size_t bytes) const {
  Window window;
  pages_.holes.for_each_in(huge_addresses(), [&](Block* hole) {
    const bool fits = overlap_of(hole->range(), huge_addresses()).bytes >= bytes;
    if (fits && window.hole == nullptr) window = {{hole->address, bytes}, bytes, hole};
  });
  return window;
}

// Nothing tells which block will grow the most, so a new one halves the largest hole.
Window PageBacking::window_for_growable(std::size_t bytes, Address at) const {
  const Range all = growable_addresses();
  Window window;
  std::size_t most_room = 0;
  pages_.holes.for_each_in(all, [&](Block* hole) {
    const Range free = overlap_of(hole->range(), all);
    if (at != 0 && at != hole->address) return;
    const bool is_halved = at == 0 && free.address != all.address;
    const std::size_t skipped =
        is_halved ? round_up(free.bytes / 2, pages_.source.page_bytes()) : 0;
    const std::size_t room = free.bytes - skipped;
    if (room < bytes || room <= most_room || (at != 0 && at != free.address)) return;
    most_room = room;
    window = {{free.address + skipped, bytes}, bytes, hole};
  });
  return window;
}

// Work that needs a huge block's memory for other blocks is likely to do so again. It gets ordinary
// handles from then on, which all blocks can share, so it is not remapped in each round.
bool PageBacking::release_apart(HeapParts heap) {
  bool has_huge = false;
  heap.idle.for_each(Zone::kApart, [&](const Block* block) {
    has_huge |= huge_addresses().contains(block->address) && releasable_part(*block) > 0;
  });
  regrets_huge_handles_ |= has_huge;
  return release_idle(heap, Zone::kApart, SIZE_MAX) > 0;
}

// Trades idle pages for what would pass the target. False if memory is out.
bool PageBacking::make_room_apart(HeapParts heap, std::size_t bytes, Allowance allowance) {
  std::size_t released = 0;
  for (const Zone zone : {Zone::kLarge, Zone::kSmall}) {
    released += release_idle(heap, zone, bytes - std::min(bytes, allowance.wish + released));
  }
  return bytes - std::min(bytes, released) <= allowance.most;
}

Block* PageBacking::take_new_pages(HeapParts heap, Window window, std::size_t handle_bytes) {
  Block* mapped = window.hole != nullptr ? pages_.fill(heap, window, handle_bytes) : nullptr;
  return mapped != nullptr ? heap.blocks.carve(mapped, window.range) : nullptr;
}

// Null where the block is better made of the pages that the heap has.
Block* PageBacking::add_huge(HeapParts heap, const Placement& placement, Allowance allowance) {
  const bool is_allowed = !sizes_.single_pages && largest_small() != 0 && !allowance.exact;
  if (!is_huge(placement) || !is_allowed || regrets_huge_handles_ || shares_apart_) return nullptr;
  const auto whole_handles_on = [&](const FreeList& list) {
    std::size_t total = 0;
    list.for_each(Zone::kLarge, [&](const Block* block) { total += releasable_part(*block); });
    return total;
  };
  const std::size_t bytes = round_up(placement.bytes, pages_.source.page_bytes());
  const std::size_t idle = whole_handles_on(heap.idle);
  const std::size_t own = &placement.own != &heap.idle ? whole_handles_on(placement.own) : 0;
  const bool would_pass_target = own > 0 && bytes > allowance.wish + idle;
  const bool is_fresh = idle + own <= bytes / tuning::kHugeTradeDivisor && !would_pass_target;
  huge_growth_ = is_fresh ? huge_growth_ + bytes : 0;
  if (!is_fresh || huge_growth_ < capacity_ / tuning::kHugeGrowthDivisor) return nullptr;

  if (bytes - idle > allowance.most || !pages_.reserve_apart(heap)) return nullptr;
  include(pages_.apart());
  if (!make_room_apart(heap, bytes, allowance)) return nullptr;
  const std::size_t handle = round_up(tuning::kHugeHandle, pages_.source.page_bytes());
  return take_new_pages(heap, window_for_huge(bytes), handle);
}

Block* PageBacking::add_growable(HeapParts heap, const Placement& placement, const Growth& growth) {
  const std::size_t bytes = placement.bytes;
  if (bytes % pages_.source.page_bytes() != 0 || !pages_.reserve_apart(heap)) return nullptr;
  include(pages_.apart());
  release_apart(heap);  // What the owner has freed at its end is a hole again.
  const auto window = [&] { return window_for_growable(bytes, growth.growable_at.value_or(0)); };
  if (window().hole == nullptr) return nullptr;
  if (!make_room_apart(heap, bytes, allowance_for(heap, placement, growth))) return nullptr;
  return take_new_pages(heap, window(), handle_bytes(Zone::kLarge));
}

}  // namespace strata::detail
