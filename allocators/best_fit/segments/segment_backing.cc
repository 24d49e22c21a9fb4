#include "allocators/best_fit/segments/segment_backing.h"

#include <utility>

namespace strata::detail {

SegmentBacking::SegmentBacking(std::unique_ptr<Source> source, Account& account, SegmentSizes sizes)
    : source_(std::move(source)), account_(account), sizes_(std::move(sizes)) {}

SegmentBacking::~SegmentBacking() {
  for (const auto& [address, segment] : segments_) {
    account_.refund_sharing(segment.charge);
    release(Range{address, segment.bytes});
  }
}

Block* SegmentBacking::grow(HeapParts heap, std::size_t bytes, const Placement& placement,
                            const Growth& growth) {
  if (!has_budget()) return grow_without_budget(heap, bytes, growth.exact);
  if (placement.is_chunk || (bytes <= tuning::kLargestPacked && !growth.exact)) {
    Block* shared = add_shared_segment(heap, shared_segment_bytes(bytes));
    if (shared != nullptr || placement.is_chunk) return shared;
  }
  return add_segment(heap, own_segment_bytes(bytes), Zone::kLarge);
}

Block* SegmentBacking::grow_without_budget(HeapParts heap, std::size_t bytes, bool exact) {
  const std::size_t needed = round_up(bytes, sizes_.granularity);
  std::size_t wish = exact ? 0 : sizes_.least;
  if (!exact && segments_.empty() && sizes_.first) {
    const BiasedLock::Unlocked unlocked(heap.guard);
    wish = sizes_.first();
  }
  wish = round_down(std::min(wish, account_.room()), sizes_.granularity);
  Block* block = wish > needed ? add_segment(heap, wish, Zone::kSmall) : nullptr;
  return block != nullptr ? block : add_segment(heap, needed, Zone::kSmall);
}

// Null too if the budget is spent.
Block* SegmentBacking::add_shared_segment(HeapParts heap, std::size_t bytes) {
  if (account_.sharing() + bytes > budget()) recount();
  if (!account_.charge_sharing(bytes, budget())) return nullptr;
  Block* block = nullptr;
  try {
    block = add_segment(heap, bytes, Zone::kSmall, bytes);
  } catch (...) {
    account_.refund_sharing(bytes);
    throw;
  }
  if (block == nullptr) account_.refund_sharing(bytes);
  return block;
}

Block* SegmentBacking::add_segment(HeapParts heap, std::size_t bytes, Zone zone,
                                   std::size_t charge) {
  Range segment;
  {
    const BiasedLock::Unlocked unlocked(heap.guard);
    segment = acquire(bytes);
  }
  if (segment.empty()) return nullptr;
  Block* block = nullptr;
  try {
    heap.blocks.reserve();
    if (charge != 0) charged_.insert(segment.address);
    Segment& entry = segments_[segment.address];
    block = heap.blocks.add_segment(segment, zone);
    entry = {segment.bytes, block, charge};
  } catch (const std::bad_alloc&) {
    charged_.erase(segment.address);
    const BiasedLock::Unlocked unlocked(heap.guard);
    release(segment);
    throw;
  }
  if (const auto released = released_sizes_.find(bytes); released != released_sizes_.end()) {
    released_sizes_.erase(released);
    regretted_bytes_ += bytes;
  }
  held_bytes_ += segment.bytes;
  include(segment);
  return heap.blocks.add_free(block, heap.idle, 0);
}

// Empty if memory is out.
Range SegmentBacking::acquire(std::size_t bytes) {
  assert_no_lock_held();
  const std::size_t span = round_up(bytes, kMinAlignment);
  const std::size_t footprint = source_->footprint(span);
  if (!account_.charge(footprint, is_sparable())) return {};
  account_.growths().note_progress();
  Address address = 0;
  try {
    account_.count_driver_call();
    address = source_->acquire(bytes);
  } catch (...) {
    account_.refund(footprint, is_sparable());
    throw;
  }
  if (address == 0) {
    account_.refund(footprint, is_sparable());
    return {};
  }
  account_.count_growth();
  return {address, span};
}

std::size_t SegmentBacking::slack_above(std::size_t peak) const {
  const std::size_t capacity = has_budget() ? sizes_.capacity : SIZE_MAX;
  return peak / tuning::kSegmentSlackDivisor +
         std::min({regretted_bytes_, peak * tuning::kMostSegmentSlackPerByte,
                   (capacity - std::min(capacity, peak)) / 2});
}

// Those that have gone unused since the last release go first.
std::vector<Block*> SegmentBacking::choose_to_release(FreeList& idle, Shrinkage shrinkage) {
  std::vector<Block*> chosen;
  std::size_t total = 0;
  for (const bool aged : {true, false}) {
    idle.for_each([&](Block* block) {
      if (!block->fills_segment() || block->is_aged() != aged) return;
      if (total < shrinkage.bytes) {
        chosen.push_back(block);
        total += block->bytes;
      }
      block->mark_aged();
    });
  }
  return chosen;
}

std::size_t SegmentBacking::shrink(HeapParts heap, Shrinkage shrinkage) {
  if (shrinkage.bytes == SIZE_MAX) regretted_bytes_ = 0;
  if (shrinkage.bytes == SIZE_MAX || released_sizes_.size() > tuning::kMostReleasedSizes) {
    released_sizes_.clear();
  }
  const std::vector<Block*> chosen = choose_to_release(heap.idle, shrinkage);
  if (chosen.empty()) return 0;
  std::vector<Range> ranges;
  for (const Block* block : chosen) {
    ranges.push_back(block->range());
    if (shrinkage.is_surplus) released_sizes_.insert(block->bytes);
  }
  std::size_t total = 0;
  for (Block* block : chosen) {
    total += block->bytes;
    refund(block->address, segments_.extract(block->address).mapped());
    heap.idle.remove(block);
    heap.blocks.remove_segment(block);
  }
  held_bytes_ -= total;
  const BiasedLock::Unlocked unlocked(heap.guard);
  for (const Range segment : ranges) release(segment);
  return total;
}

void SegmentBacking::release(Range segment) noexcept {
  assert_no_lock_held();
  account_.growths().note_progress();
  account_.count_driver_call();
  source_->release(segment.address);
  account_.refund(source_->footprint(segment.bytes), is_sparable());
}

void SegmentBacking::add_held_ranges(std::vector<HeldRange>& ranges) const {
  for (const auto& [address, segment] : segments_) {
    const std::size_t bytes = source_->footprint(segment.bytes);
    if (bytes != 0) ranges.push_back({{address, bytes}, true});
  }
}

Block* SegmentBacking::segment_of(Address address) const {
  auto above = segments_.upper_bound(address);
  if (above == segments_.begin()) return nullptr;
  const auto& [start, segment] = *--above;
  return Range{start, segment.bytes}.contains(address) ? segment.first : nullptr;
}

}  // namespace strata::detail
