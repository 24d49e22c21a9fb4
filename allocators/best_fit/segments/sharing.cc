// The sharing budget: on what terms a segment may serve a block that is smaller than itself.
#include <utility>

#include "allocators/best_fit/segments/segment_backing.h"

namespace strata::detail {
namespace {

void move_to_zone(Block* free, Zone zone) {
  FreeList& list = *free->free_list;
  list.remove(free);
  free->set_zone(zone);
  list.insert(free);
}

/// If so, a segment with that padding is no worse than a new one.
bool is_padded_when_new(const Placement& placement) {
  return placement.alignment > (placement.bytes > tuning::kLargestPacked
                                    ? tuning::kSmallestDevicePage
                                    : kDriverAlignment);
}

}  // namespace

Zoning SegmentBacking::zoning() const {
  return has_budget() ? Zoning{tuning::kLargestPacked, sizes_.granularity} : Zoning{};
}

std::size_t SegmentBacking::budget() const {
  return std::min(sizes_.capacity, account_.limit()) / 100 * tuning::kSharingPercent;
}

std::size_t SegmentBacking::own_segment_bytes(std::size_t bytes) const {
  return round_up(bytes, bytes <= tuning::kLargestPacked ? kDriverAlignment : sizes_.granularity);
}

std::size_t SegmentBacking::shared_segment_bytes(std::size_t bytes) const {
  return round_up(std::max(bytes, sizes_.least), sizes_.granularity);
}

bool SegmentBacking::can_grow_for_chunk() const {
  return !has_budget() ||
         account_.sharing() + shared_segment_bytes(tuning::kLargestChunk) <= budget();
}

// Each kind of charge leaves some of the budget to the kinds that get more for it: small blocks
// first, and then loans.
std::optional<SegmentBacking::Terms> SegmentBacking::terms_for(const Block& whole,
                                                               const Placement& placement) const {
  const std::size_t skipped = round_up(whole.address, placement.alignment) - whole.address;
  const std::size_t due = own_segment_bytes(skipped + placement.bytes);
  const std::size_t excess = whole.bytes - std::min(whole.bytes, due);
  const std::size_t all = budget();
  Terms terms{Zone::kSmall, whole.bytes, all / 100 * tuning::kCutPercent};
  if (!placement.is_chunk && excess == 0) return Terms{};
  if (!placement.is_chunk && (placement.last_resort || is_padded_when_new(placement)) &&
      whole.bytes <= own_segment_bytes(padded(placement.bytes, placement.alignment))) {
    return Terms{Zone::kLarge, excess};
  }
  if (placement.last_resort) return Terms{Zone::kSmall, whole.bytes};
  if (!placement.is_chunk && whole.bytes <= due * tuning::kLargestLoanRatio) {
    terms = {Zone::kLarge, excess, all / 100 * tuning::kLoanPercent};
  } else if (whole.bytes <= shared_segment_bytes(tuning::kLargestChunk)) {
    terms.ceiling = all;
  } else if (due <= tuning::kLargestPacked || placement.is_chunk ||
             whole.bytes > all / tuning::kLargestCutDivisor) {
    return std::nullopt;
  }
  if (account_.sharing() + terms.charge > terms.ceiling) return std::nullopt;
  return terms;
}

std::size_t SegmentBacking::claim(Block* large, const Placement& placement) {
  STRATA_ASSERT(large->is_free() && large->fills_segment());
  Segment& segment = segments_.at(large->address);
  const std::optional<Terms> terms = terms_for(*large, placement);
  if (!terms) return 0;
  if (terms->charge != 0) charged_.insert(large->address);
  account_.refund_sharing(std::exchange(segment.charge, 0));
  if (!account_.charge_sharing(terms->charge, terms->ceiling)) return 0;  // Another pool has it.
  segment.charge = terms->charge;
  if (terms->zone == Zone::kLarge) {
    return large->range().end() - round_up(large->address, placement.alignment);
  }
  move_to_zone(large, Zone::kSmall);
  return placement.bytes;
}

std::size_t SegmentBacking::lent_bytes() const {
  std::size_t total = 0;
  for (const Address address : charged_) {
    const Block& block = *segments_.at(address).first;
    if (block.zone() == Zone::kSmall || !block.is_users()) continue;
    total += block.bytes - std::min(block.bytes, own_segment_bytes(block.requested()));
  }
  return total;
}

void SegmentBacking::refund(Address address, Segment& segment) {
  account_.refund_sharing(std::exchange(segment.charge, 0));
  charged_.erase(address);
}

bool SegmentBacking::recount() {
  bool refunded = false;
  for (std::size_t left = std::min(charged_.size(), tuning::kSegmentsPerRecount); left > 0;
       --left) {
    const auto next = charged_.lower_bound(next_to_recount_);
    const Address address = next != charged_.end() ? *next : *charged_.begin();
    next_to_recount_ = address + 1;
    Segment& segment = segments_.at(address);
    const bool is_free = segment.first->is_free() && segment.first->fills_segment();
    if (!is_free && segment.charge != 0) continue;
    refunded |= segment.charge != 0;
    refund(address, segment);
    if (is_free) move_to_zone(segment.first, Zone::kLarge);
  }
  return refunded;
}

}  // namespace strata::detail
