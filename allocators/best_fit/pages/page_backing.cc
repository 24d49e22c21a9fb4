#include "allocators/best_fit/pages/page_backing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/backoff.h"
#include "base/scoped_count.h"

namespace strata::detail {

// On a full device, the free parts of handles can serve a small block only where they are.
bool PageBacking::admits(const Block& large, const Placement& placement) const {
  if (large.zone() == Zone::kApart) return admits_apart(large, placement);
  if (may_use_large_zone(placement)) return true;
  return account().reserved() + placement.bytes > capacity_ &&
         large.bytes < 2 * tuning::kLargestHandle && releasable_part(large) == 0;
}

// Work that keeps the driver busy earns more slack, which trades memory for time.
std::size_t PageBacking::slack_above(std::size_t peak) const {
  if (sizes_.single_pages) return kMaxBytes;
  const std::size_t earned =
      std::min(remapped_bytes_ / tuning::kRemappedPerSlackByte, peak / tuning::kEarnedSlackDivisor);
  return peak / tuning::kPageSlackDivisor + earned + sizes_.least_growth;
}

// The free parts of handles are lost to stitches, so handles shrink as the memory fills. Work that
// has had to stitch much gets single pages for its small blocks.
std::size_t PageBacking::handle_bytes(Zone zone) const {
  const std::size_t page = pages_.source.page_bytes();
  if (sizes_.single_pages || (zone == Zone::kSmall && remapped_bytes_ > held_bytes() / 2))
    return page;
  const std::size_t capacity = std::min(capacity_, account().limit());
  const std::size_t room = capacity - std::min(capacity, account().reserved());
  const std::size_t most =
      zone == Zone::kLarge ? tuning::kLargestHandle
                           : std::min(tuning::kLargestSmallHandle,
                                      pages_.held_in(Zone::kSmall) / tuning::kHandlesPerSmallZone);
  const std::size_t wish =
      std::min({most, capacity / tuning::kHandlesPerDevice, room / tuning::kHandlesPerRoom});
  return std::max(page, std::bit_floor(wish));
}

PageBacking::Allowance PageBacking::allowance_for(HeapParts heap, const Placement& placement,
                                                  const Growth& growth) {
  const Zone zone = zone_for(placement);
  const bool looks = growth.exact || held_bytes() >= next_look_at_;
  std::size_t free_bytes = SIZE_MAX;
  if (looks) {
    {
      const BiasedLock::Unlocked unlocked(heap.guard);
      free_bytes = pages_.source.free_bytes();
    }
    capacity_ = free_bytes + account().reserved();
    next_look_at_ = held_bytes() + capacity_ / tuning::kLooksPerDevice;
  }
  const std::size_t most = std::min(free_bytes, account().room());
  const bool has_grace = zone == Zone::kSmall && !growth.exact && !sizes_.single_pages;
  const std::size_t held =
      held_bytes() - (has_grace ? held_bytes() / tuning::kSmallZoneGraceDivisor : 0);
  const std::size_t wish = std::min({most, growth.target - std::min(growth.target, held),
                                     capacity_ - std::min(capacity_, account().reserved())});
  std::size_t handle = handle_bytes(zone);
  if (growth.fine_handles) {
    const std::size_t fine = std::bit_floor(placement.bytes / tuning::kFineHandlesPerBlock);
    handle = std::clamp(fine, pages_.source.page_bytes(), handle);
  }
  return {wish, growth.must_meet_target ? wish : most, growth.exact, handle};
}

// Whole handles are the cheapest to map, now and in every later stitch.
std::size_t PageBacking::with_surplus(std::size_t bytes, Allowance allowance) const {
  if (allowance.exact || bytes == 0) return bytes;
  const std::size_t whole = round_up(bytes, allowance.handle_bytes);
  const std::size_t least = std::min(sizes_.least_growth, allowance.wish);
  return std::max(whole <= allowance.wish ? whole : bytes,
                  round_down(least, pages_.source.page_bytes()));
}

Block* PageBacking::grow(HeapParts heap, std::size_t bytes, const Placement& placement,
                         const Growth& growth) {
  bytes = round_up(bytes, kMinAlignment);
  pages_.reserve_home(heap);
  include_home(pages_.home());
  if (growth.growable_at) return add_growable(heap, placement, growth);
  const Zone zone = zone_for(placement);
  const auto cheapest_window = [&] {
    return pages_.holes.cheapest_window(bytes, pages_.range_of(zone), {placement.own, heap.idle});
  };
  Allowance allowance = allowance_for(heap, placement, growth);
  // Small blocks cannot have the large zone's idle pages within the target either.
  const bool is_owed_apart =
      zone == Zone::kLarge || cheapest_window().unmapped_bytes > allowance.wish;
  if (is_owed_apart && release_apart(heap)) allowance = allowance_for(heap, placement, growth);
  if (Block* huge = add_huge(heap, placement, allowance)) return huge;
  const auto trade_idle_pages = [&](Zone from) {
    const std::size_t needed = std::min(cheapest_window().unmapped_bytes, bytes);
    if (needed <= allowance.wish) return;
    const std::size_t released = release_idle(heap, from, needed - allowance.wish);
    allowance.wish += released;
    allowance.most += released;
    remapped_bytes_ += released;
  };

  if (growth.target != SIZE_MAX) {
    if (zone == Zone::kSmall && !may_use_large_zone(placement)) trade_idle_pages(Zone::kLarge);
    const std::size_t plain = cheapest_window().unmapped_bytes;
    // Any free page would hold a smaller block, so only the parts of pages are left to stitch.
    const bool is_worth_a_plan = growth.exact || bytes > pages_.source.page_bytes();
    if (plain > allowance.wish && is_worth_a_plan && !placement.is_chunk) {
      SetAside kept(heap.blocks);
      Plan plan = plan_stitch(heap, placement, allowance, kept);
      if (plan.fresh_bytes < plain) {
        if (plan.fresh_bytes > allowance.most) return nullptr;
        plan.fresh_bytes = with_surplus(plan.fresh_bytes, allowance);
        Block* stitched = carry_out(heap, placement, plan, kept);
        if (stitched != nullptr || !lacks_addresses_) return stitched;
        kept.put_back();
        for (const Zone from : {Zone::kLarge, Zone::kSmall}) trade_idle_pages(from);
      }
    }
  }
  const Window window = cheapest_window();
  if (window.unmapped_bytes > allowance.most) return nullptr;
  const std::size_t wish = with_surplus(window.unmapped_bytes, allowance);
  return pages_.fill(heap, pages_.holes.widened(window, wish), allowance.handle_bytes);
}

std::size_t PageBacking::shrink(HeapParts heap, Shrinkage shrinkage) {
  if (shrinkage.bytes == SIZE_MAX) {
    remapped_bytes_ = own_stitch_mappings_ = longest_stitch_ = huge_growth_ = 0;
    regrets_huge_handles_ = shares_apart_ = false;
  }
  std::size_t total = 0;
  for (const Zone zone : {Zone::kApart, Zone::kLarge, Zone::kSmall}) {
    total += release_idle(heap, zone, shrinkage.bytes - std::min(shrinkage.bytes, total));
  }
  if (pages_.held_in(Zone::kApart) == 0) shares_apart_ = has_cut_apart_ = false;
  if (peers_joining_ == 0) pages_.stitches.unmap_dead_aliases(heap.guard);
  return total;
}

// From the top down, where the loss is least likely to split a run.
std::size_t PageBacking::release_idle(HeapParts heap, Zone zone, std::size_t bytes) {
  if (peers_joining_ > 0 || bytes == 0) return 0;
  std::vector<Piece> idle;
  heap.idle.for_each(zone, [&](Block* block) {
    if (block->bytes < pages_.source.page_bytes()) return;
    const Range handles = pages_.table.whole_handles(block->range());
    if (!handles.empty()) idle.push_back({block, handles});
  });
  std::ranges::sort(idle, std::greater(), [](const Piece& piece) { return piece.range.address; });
  std::size_t total = 0;
  auto piece = idle.begin();
  for (; piece != idle.end() && total < bytes; ++piece) {
    const std::size_t part = std::min(piece->range.bytes, bytes - total);
    piece->range = pages_.table.covering({piece->range.end() - part, part});
    total += piece->range.bytes;
  }
  idle.erase(piece, idle.end());
  if (total > 0) pages_.release(heap, std::move(idle));
  return total;
}

std::size_t PageBacking::stranded_pages(const Block& idle) const {
  const Address start = round_up(idle.address, pages_.source.page_bytes());
  const Address end = round_down(idle.range().end(), pages_.source.page_bytes());
  return end > start ? end - start - releasable_part(idle) : 0;
}

Block* PageBacking::segment_of(Address address) const {
  if (pages_.holds(address)) return pages_.segment_of(address);
  const Stitch* stitch = pages_.stitches.at(address);
  Block* block = stitch != nullptr ? stitch->block : nullptr;
  return block != nullptr && block->range().contains(address) ? block : nullptr;
}

void PageBacking::share_with(HeapParts heap, int peer) {
  const auto is_in = [&](const std::vector<int>& list) { return std::ranges::count(list, peer); };
  if (peer == pages_.source.device() || is_in(shared_with_)) return;
  // Mappings that begin from now on include the peer. Those under way have to finish first.
  const GrowthQueue::Ticket ticket(account().growths());
  if (!is_in(pages_.devices)) pages_.devices.push_back(peer);
  try {
    {
      const BiasedLock::Unlocked unlocked(heap.guard);
      for (Backoff backoff; ticket.wait_for_turn() == GrowthQueue::Turn::kPastStall;)
        backoff.sleep();
    }
    std::vector<Range> mappings = pages_.stitches.usable_ranges();
    for (const auto& [address, handle] : pages_.table.mappings()) {
      mappings.push_back({address, handle.bytes});
    }
    const ScopedCount joining(peers_joining_);
    const BiasedLock::Unlocked unlocked(heap.guard);
    pages_.source.open_to_peer(mappings, peer);
  } catch (...) {
    if (!is_in(shared_with_)) std::erase(pages_.devices, peer);
    throw;
  }
  // Another thread's attempt may have failed meanwhile.
  if (!is_in(pages_.devices)) pages_.devices.push_back(peer);
  shared_with_.push_back(peer);
}

}  // namespace strata::detail
