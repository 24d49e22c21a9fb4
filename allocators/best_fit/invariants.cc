// What is true of each best-fit structure whenever its heap's lock is free.
#include <algorithm>

#include "allocators/best_fit/best_fit.h"
#include "allocators/best_fit/pages/page_backing.h"
#include "allocators/best_fit/segments/segment_backing.h"

namespace strata::detail {

void FreeList::check_invariants() const {
  std::size_t total = 0;
  Block* const* heads = heads_.data();
  for (unsigned word = 0; word < occupied_.size(); ++word) {
    std::uint64_t classes = 0;
    const unsigned end = std::min((word + 1) * kWordBits, kClasses);
    for (unsigned index = word * kWordBits; index < end; ++index) {
      for (Block* const* slot = heads + index; *slot != nullptr; slot = &(*slot)->next) {
        const Block& block = **slot;
        STRATA_INVARIANT(block.listed_at == slot);
        STRATA_INVARIANT(block.free_list == this && block.state() == BlockState::kFree);
        STRATA_INVARIANT(class_of(block.bytes, block.zone()) == index);
        classes |= bit(index % kWordBits);
        total += block.bytes;
      }
    }
    STRATA_INVARIANT(occupied_.at(word) == classes);
    STRATA_INVARIANT(((occupied_words_ & bit(word)) != 0) == (classes != 0));
  }
  STRATA_INVARIANT(total == bytes_);
}

void BlockTable::check_invariants() const {
  std::size_t count = 0;
  for (std::size_t index = 0; index < buckets_.size(); ++index) {
    for (const Block* block = buckets_[index]; block != nullptr; block = block->link) {
      STRATA_INVARIANT(index_of(block->address) == index);
      STRATA_INVARIANT(block->is_users() || block->state() == BlockState::kBinned);
      STRATA_INVARIANT(++count <= count_);
    }
  }
  STRATA_INVARIANT(count == count_);
}

void BlockList::check_segment(const Block* first, Range segment, Census& census) const {
  STRATA_INVARIANT(first->before == &edge_);
  Address next = segment.address;
  for (const Block* block = first; block != &edge_; block = block->after) {
    STRATA_INVARIANT(block->address == next);
    STRATA_INVARIANT(block->bytes != 0 && block->bytes % kMinAlignment == 0);
    STRATA_INVARIANT(block->after == &edge_ || block->after->before == block);
    STRATA_INVARIANT(block->is_free() == (block->state() == BlockState::kFree));
    STRATA_INVARIANT(!block->is_users() || block->requested() - 1 < block->bytes);
    STRATA_INVARIANT(block->zone() == first->zone());
    // Only sealing keeps two neighbours on one list apart.
    STRATA_INVARIANT(!block->is_free() || block->after->free_list != block->free_list ||
                     block->free_list->merge_from > 0);
    census.add(*block);
    next += block->bytes;
  }
  STRATA_INVARIANT(next == segment.end());
}

void BlockList::check_records(const Census& census) const {
  std::size_t records = 0;
  for (const auto& batch : records_) records += batch.size();
  std::size_t unused = 0;
  for (const Block* record = unused_; record != nullptr; record = record->next) {
    STRATA_INVARIANT(record->bytes == 0 && ++unused <= records);
  }
  STRATA_INVARIANT(unused + census.blocks() == records);
}

void SegmentBacking::check_invariants(const BlockList& blocks, Census& census) const {
  std::size_t total = 0;
  std::size_t charges = 0;
  Address previous_end = 0;
  for (const auto& [address, segment] : segments_) {
    STRATA_INVARIANT(address >= previous_end && may_hold(address));
    blocks.check_segment(segment.first, {address, segment.bytes}, census);
    previous_end = address + segment.bytes;
    total += segment.bytes;
    charges += segment.charge;
    STRATA_INVARIANT(segment.charge == 0 || charged_.contains(address));
    if (!has_budget()) continue;
    // An aligned block may leave a free one below it.
    const Block* last = segment.first->fills_segment() ? segment.first : segment.first->after;
    if (last->zone() == Zone::kSmall) {
      STRATA_INVARIANT(segment.charge == segment.bytes);
    } else {
      STRATA_INVARIANT(last->range().end() == previous_end && last->state() != BlockState::kChunk);
      const std::size_t used = last->address - address + round_up(last->requested(), kMinAlignment);
      STRATA_INVARIANT(!last->is_users() ||
                       own_segment_bytes(used) + segment.charge >= segment.bytes);
    }
  }
  STRATA_INVARIANT(charges <= account_.sharing());
  STRATA_INVARIANT(total == held_bytes_ && total <= account_.reserved_or_away());
}

void Holes::check_invariants(const Census& census) const {
  STRATA_INVARIANT(holes_.size() == census.blocks(BlockState::kHole));
  for (const auto& [address, hole] : holes_) {
    STRATA_INVARIANT(hole->address == address && hole->state() == BlockState::kHole);
    STRATA_INVARIANT(address % page_bytes_ == 0 && hole->bytes % page_bytes_ == 0);
    STRATA_INVARIANT(hole->after->state() != BlockState::kHole);
  }
}

std::size_t Stitches::check_invariants(const BlockList& blocks, Census& census) const {
  std::size_t in_use = 0;
  for (const auto& [key, stitch] : stitches_) {
    const Range room = stitch.reservation->range();
    STRATA_INVARIANT(key == room.address && key <= stitch.mapped.address);
    STRATA_INVARIANT(stitch.mapped.end() <= room.end());
    std::size_t bytes = 0;
    for (const Piece& piece : stitch.pieces) {
      const Range handles = table_.covering(piece.range);
      const std::size_t skipped = bytes == 0 ? stitch.start - stitch.mapped.address : 0;
      STRATA_INVARIANT(handles.address + skipped == piece.range.address);
      STRATA_INVARIANT(handles.end() == piece.range.end());
      bytes += piece.range.bytes;
    }
    STRATA_INVARIANT(bytes == stitch.bytes());

    std::size_t taken = 0;
    for (const Block* piece : stitch.taken) {
      STRATA_INVARIANT(piece->state() == BlockState::kStitched);
      taken += piece->bytes;
    }
    STRATA_INVARIANT(taken <= bytes && (taken != 0) == (stitch.block != nullptr));
    if (stitch.block != nullptr) blocks.check_segment(stitch.block, {stitch.start, taken}, census);
    in_use += taken;
  }
  std::size_t mappings = 0;
  for (const Stitch* stitch : unused_) {
    STRATA_INVARIANT(stitch->block == nullptr && !stitch->pieces.empty());
    mappings += stitch->mappings;
  }
  STRATA_INVARIANT(mappings == unused_mappings_);
  STRATA_INVARIANT(std::ranges::is_sorted(unused_, {}, &Stitch::born));
  return in_use;
}

void PageSpace::check_invariants(const BlockList& blocks, Census& census) const {
  if (home_ == nullptr) return;
  blocks.check_segment(small_first_, range_of(Zone::kSmall), census);
  blocks.check_segment(large_first_, range_of(Zone::kLarge), census);
  if (apart_ != nullptr) blocks.check_segment(apart_first_, apart(), census);
  holes.check_invariants(census);

  // Handles cover every block that is no hole. What is set aside may be either.
  std::size_t mapped = 0;
  const Block* block = small_first_;
  Address previous_end = 0;
  for (const auto& [address, handle] : table.mappings()) {
    STRATA_INVARIANT(address >= previous_end && holds(address));
    previous_end = address + handle.bytes;
    if (segment_of(address)->zone() != block->zone()) block = segment_of(address);
    STRATA_INVARIANT(previous_end <= range_of(block->zone()).end());
    STRATA_INVARIANT(block->zone() == Zone::kApart ||
                     handle.bytes <= std::max(tuning::kLargestHandle, source.page_bytes()));
    for (; block->range().end() < previous_end; block = block->after) {
      STRATA_INVARIANT(block->state() != BlockState::kHole || block->range().end() <= address);
    }
    STRATA_INVARIANT(block->state() != BlockState::kHole);
    mapped += handle.bytes;
  }
  const std::size_t most = home().bytes + apart().bytes - census.bytes(BlockState::kHole);
  const std::size_t least = most - census.bytes(BlockState::kSetAside);
  STRATA_INVARIANT(least <= mapped && mapped <= held_bytes() && held_bytes() <= most);
  STRATA_INVARIANT(mapped <= source.account().reserved_or_away());

  const std::size_t stitched = stitches.check_invariants(blocks, census);
  STRATA_INVARIANT(stitched == census.bytes(BlockState::kStitched));
}

void PageBacking::check_invariants(const BlockList& blocks, Census& census) const {
  pages_.check_invariants(blocks, census);
  if (pages_.apart().empty() || has_cut_apart_) return;
  for (const Block* block = pages_.segment_of(pages_.apart().address);
       block->state() != BlockState::kEdge; block = block->after) {
    if (block->state() == BlockState::kHole || block->state() == BlockState::kSetAside) continue;
    STRATA_INVARIANT(pages_.table.covering(block->range()).bytes == block->bytes);
  }
}

Census BestFit::check_invariants() const {
  using enum BlockState;
  Census census;
  backing_->check_invariants(blocks_, census);
  blocks_.check_records(census);
  idle_.check_invariants();
  STRATA_INVARIANT(idle_.bytes() == census.bytes_on(idle_));
  table_.check_invariants();
  STRATA_INVARIANT(table_.size() == census.findable_blocks() && census.blocks(kBinned) == 0);
  // A stitched block stands for its pieces.
  STRATA_INVARIANT(taken_bytes_ == census.bytes(kLive) + census.bytes(kLiveSlowFree) +
                                       census.bytes(kDeferred) + census.bytes(kChunk));
  STRATA_INVARIANT(taken_bytes_ <= peak_taken_bytes_);
  return census;
}

}  // namespace strata::detail
