#include "allocators/best_fit/pages/page_space.h"

#include <algorithm>

#include "allocators/best_fit/pages/set_aside.h"

namespace strata::detail {
namespace {

/// Either zone may come to hold all the memory, so each needs addresses for that much at least.
std::shared_ptr<PageSource::Reservation> reserve_most_of_home(const PageSource& source) {
  std::size_t bytes = 0;
  for (std::size_t times = tuning::kAddressesPerByte; times >= 2; times /= 2) {
    bytes = source.most_bytes() * times;
    if (auto reservation = source.reserve(bytes)) return reservation;
  }
  throw OutOfMemory("Reserving " + format_bytes(bytes) +
                    " of addresses failed. A heap needs that many, and each tag keeps a heap for "
                    "good. Use fewer tags, or raise `ulimit -v`.");
}

/// The heap can do without these, so it takes them only if it leaves twice as many.
std::shared_ptr<PageSource::Reservation> reserve_spare_addresses(const PageSource& source) {
  for (std::size_t times = tuning::kApartAddressesPerByte; times >= tuning::kHugeAddressDivisor;
       times /= 2) {
    const std::size_t bytes = source.most_bytes() * times;
    if (source.reserve(3 * bytes) == nullptr) continue;
    return source.reserve(bytes);
  }
  return nullptr;
}

}  // namespace

void PageSpace::reserve_home(HeapParts heap) {
  if (home_ != nullptr) return;
  std::shared_ptr<PageSource::Reservation> reservation;
  {
    const BiasedLock::Unlocked unlocked(heap.guard);
    reservation = reserve_most_of_home(source);
  }
  if (home_ != nullptr) {  // A thread that gave up waiting for its turn was quicker.
    const BiasedLock::Unlocked unlocked(heap.guard);
    reservation = nullptr;
    return;
  }
  const Range all = reservation->range();
  const Range small{all.address, std::min(all.bytes / 2, 2 * source.most_bytes())};
  heap.blocks.reserve();
  small_first_ = heap.blocks.add_segment(small, Zone::kSmall);
  large_first_ = heap.blocks.add_segment({small.end(), all.bytes - small.bytes}, Zone::kLarge);
  home_ = std::move(reservation);
  for (Block* first : {small_first_, large_first_}) holes.add(heap.blocks, first);
}

bool PageSpace::reserve_apart(HeapParts heap) {
  if (apart_ != nullptr) return true;
  std::shared_ptr<PageSource::Reservation> reservation;
  {
    const BiasedLock::Unlocked unlocked(heap.guard);
    reservation = reserve_spare_addresses(source);
  }
  if (apart_ != nullptr || reservation == nullptr) {
    const BiasedLock::Unlocked unlocked(heap.guard);
    reservation = nullptr;
  } else {
    apart_first_ = heap.blocks.add_segment(reservation->range(), Zone::kApart);
    apart_ = std::move(reservation);
    holes.add(heap.blocks, apart_first_);
  }
  return apart_ != nullptr;
}

void PageSpace::add_held_ranges(std::vector<HeldRange>& ranges) const {
  std::vector<Range> lent;
  stitches.for_each_in_use([&](const Stitch& stitch) {
    ranges.push_back({stitch.block->range()});
    for (const Block* piece : stitch.taken) lent.push_back(piece->range());
  });
  std::ranges::sort(lent, {}, &Range::address);
  auto piece = lent.begin();
  const auto add = [&](Address start, Address end) {
    if (start < end) ranges.push_back({{start, end - start}});
  };
  const PageTable::Mappings& handles = table.mappings();
  for (auto handle = handles.begin(); handle != handles.end();) {
    Address start = handle->first;
    Address end = start;
    for (; handle != handles.end() && handle->first == end; ++handle) end += handle->second.bytes;
    for (; piece != lent.end() && piece->address < end; ++piece) {
      add(start, piece->address);
      start = piece->end();
    }
    add(start, end);
  }
}

Range PageSpace::range_of(Zone zone) const {
  if (zone == Zone::kApart) return apart();
  const Address border = large_first_->address;
  return zone == Zone::kSmall ? Range{home().address, border - home().address}
                              : Range{border, home().end() - border};
}

Block* PageSpace::fill(HeapParts heap, Window window, std::size_t handle_bytes) {
  SetAside kept(heap.blocks);
  std::vector<Stretch> targets;
  // The last target is mapped only if all are.
  const auto settle_all = [&] {
    kept.put_back();
    Block* last = nullptr;
    for (Stretch& target : targets) {
      last = settle(heap, target);
      if (last == nullptr) held_in_zone_of(target.range) -= target.range.bytes;
    }
    return last;
  };
  try {
    Block* first = window.hole;
    while (first->address > window.range.address) first = first->before;
    kept.add(first, window.range);
    for (;;) {
      targets.reserve(targets.size() + 1);
      Block* block = holes.take_first(heap.blocks, window.range);
      if (block == nullptr) break;
      targets.push_back({block, block->range(), {}});
      held_in_zone_of(block->range()) += block->bytes;
    }
    const PageSource::Devices users = devices;
    const BiasedLock::Unlocked unlocked(heap.guard);
    for (Stretch& target : targets) {
      target.mappings = source.map(target.range, handle_bytes, users);
      if (target.mappings.empty()) break;
    }
  } catch (...) {
    settle_all();
    throw;
  }
  Block* mapped = settle_all();
  if (mapped != nullptr) source.account().count_growth();
  return mapped;
}

void PageSpace::release(HeapParts heap, std::vector<Piece> handles) {
  std::ranges::sort(handles, {}, [](const Piece& piece) { return piece.range.address; });
  stitches.cut_short_of(handles);
  std::vector<Stretch> leaving;
  leaving.reserve(handles.size());
  const auto settle_all = [&] {
    for (Stretch& stretch : leaving) {
      if (settle(heap, stretch) != nullptr) held_in_zone_of(stretch.range) += stretch.range.bytes;
    }
  };
  try {
    for (const Piece piece : handles) {
      Block* block = heap.blocks.carve(piece.first, piece.range);
      block->set(BlockState::kSetAside);
      leaving.push_back({block, piece.range, table.extract(piece.range)});
      held_in_zone_of(piece.range) -= block->bytes;
    }
    // A handle that still had a second mapping would not give its memory back.
    stitches.unmap_dead_aliases(heap.guard);
    const BiasedLock::Unlocked unlocked(heap.guard);
    for (Stretch& stretch : leaving) {
      source.unmap(stretch.range);
      source.release(stretch.mappings);
    }
  } catch (...) {
    settle_all();
    throw;
  }
  settle_all();
}

// Returns the idle block that it has become part of, or null if it is a hole.
Block* PageSpace::settle(HeapParts heap, Stretch& stretch) {
  if (stretch.mappings.empty()) {
    holes.add(heap.blocks, stretch.block);
    return nullptr;
  }
  table.insert(stretch.mappings);
  return heap.blocks.add_free(stretch.block, heap.idle, 0);
}

}  // namespace strata::detail
