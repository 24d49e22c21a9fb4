#include "allocators/best_fit/pages/holes.h"

namespace strata::detail {
namespace {

bool is_hole(const Block* block) { return block->state() == BlockState::kHole; }

}  // namespace

void Holes::add(BlockList& blocks, Block* block) {
  if (!is_hole(block->before)) holes_[block->address] = block;
  block->set(BlockState::kHole);
  if (is_hole(block->after)) {
    holes_.erase(block->after->address);
    blocks.absorb_next(block);
  }
  if (is_hole(block->before)) blocks.absorb_next(block->before);
}

Holes::Entries::const_iterator Holes::first_reaching(Address address) const {
  auto entry = holes_.upper_bound(address);
  if (entry != holes_.begin() && std::prev(entry)->second->range().contains(address)) --entry;
  return entry;
}

Block* Holes::take_first(BlockList& blocks, Range range) {
  const auto entry = first_reaching(range.address);
  if (entry == holes_.end() || entry->first >= range.end()) return nullptr;
  Block* hole = entry->second;
  const Range pages = overlap_of(hole->range(), range);
  blocks.reserve();
  Block** rest = pages.end() < hole->range().end() ? &holes_[pages.end()] : nullptr;
  if (hole->address == pages.address) {
    holes_.erase(entry);
  } else {
    hole = blocks.split(hole, pages.address - hole->address);
  }
  if (rest != nullptr) *rest = blocks.split(hole, pages.bytes);
  hole->set(BlockState::kSetAside);
  return hole;
}

// The window that starts with the free blocks on one side of `hole` and runs through it.
Window Holes::window_through(Block* hole, bool upward, std::size_t bytes,
                             const Usable& usable) const {
  const auto forward = upward ? &Block::after : &Block::before;
  const auto backward = upward ? &Block::before : &Block::after;

  std::size_t total = 0;
  for (const Block* block = hole->*backward; usable(*block); block = block->*backward) {
    total += block->bytes;
  }
  const Address origin = upward ? hole->address - total : hole->range().end() + total;
  std::size_t unmapped = 0;
  // At least one page is mapped, so that the caller has a new block to start from.
  for (const Block* block = hole; total < bytes || block == hole; block = block->*forward) {
    const std::size_t missing = std::max(bytes - std::min(bytes, total), kMinAlignment);
    if (is_hole(block)) {
      const std::size_t pages = std::min(block->bytes, round_up(missing, page_bytes_));
      unmapped += pages;
      total += pages;
    } else if (usable(*block)) {
      total += std::min(block->bytes, missing);
    } else {
      return {};
    }
  }
  return {{upward ? origin : origin - total, total}, unmapped, hole};
}

Window Holes::cheapest_window(std::size_t bytes, Range zone, const Usable& usable) const {
  Window best;
  const auto last = holes_.lower_bound(zone.end());
  for (auto hole = holes_.lower_bound(zone.address); hole != last; ++hole) {
    for (const bool upward : {true, false}) {
      const Window window = window_through(hole->second, upward, bytes, usable);
      if (window.unmapped_bytes < best.unmapped_bytes) best = window;
    }
  }
  return best;
}

Window Holes::widened(Window window, std::size_t least) const {
  const Range hole = std::prev(holes_.lower_bound(window.range.end()))->second->range();
  if (least <= window.unmapped_bytes || !hole.contains(window.range.end())) return window;
  const std::size_t extra = std::min(round_down(least - window.unmapped_bytes, page_bytes_),
                                     hole.end() - window.range.end());
  window.range.bytes += extra;
  window.unmapped_bytes += extra;
  return window;
}

}  // namespace strata::detail
