#include "allocators/virtual_backing.h"

#include <utility>

namespace strata::detail {
namespace {

// Growing by a share of the heap bounds the number of growths, and wastes at most that share.
constexpr std::size_t kGrowthDivisor = 256;
constexpr std::size_t kLargestAutomaticGrowth = 64 * kMiB;

// A stitch has to hold a few pages, and save this share of the heap, to be worth its mappings.
constexpr std::size_t kLeastStitchPages = 4;
constexpr std::size_t kLeastSavingDivisor = 128;

bool is_hole(const Block* block) { return block->state() == BlockState::kUnmapped; }

std::size_t total_bytes(const std::vector<Range>& pieces) {
  std::size_t total = 0;
  for (const Range piece : pieces) total += piece.bytes;
  return total;
}

/// Spares left over by a growth or a failure go back to the driver.
class SparesGuard {
 public:
  explicit SparesGuard(VirtualSource& source) : source_(source) {}
  SparesGuard(const SparesGuard&) = delete;
  SparesGuard& operator=(const SparesGuard&) = delete;
  ~SparesGuard() { source_.release_spares(); }

 private:
  VirtualSource& source_;
};

}  // namespace

VirtualBacking::VirtualBacking(std::unique_ptr<VirtualSource> source, Account& account,
                               std::size_t least_growth)
    : source_(std::move(source)), account_(account), least_growth_(least_growth) {}

Block* VirtualBacking::grow(HeapParts heap, const Growth& growth) {
  if (first_ == nullptr) {
    first_ = heap.blocks.add_segment(source_->addresses());
    first_->set(BlockState::kUnmapped);
    holes_[first_->address] = first_;
    include(first_->range());
    include(source_->alias_addresses());
  }
  Window window = cheapest_window(heap.idle, growth);
  if (window.range.empty()) return nullptr;

  const SparesGuard guard(*source_);
  const std::size_t allowed = growth.target - std::min(growth.target, held_bytes_);
  if (window.unmapped_bytes > allowed) {
    const auto moving = donors(heap.idle, window.unmapped_bytes - allowed, window.range);
    std::size_t movable = 0;
    for (const Donor& donor : moving) movable += donor.handles.bytes;
    const std::size_t fresh = window.unmapped_bytes - std::min(window.unmapped_bytes, movable);
    if (fresh > account_.room() || (growth.must_meet_target && fresh > allowed)) return nullptr;
    unmap(heap, moving);
  } else if (!growth.exact) {
    const std::size_t automatic = std::min(held_bytes_ / kGrowthDivisor, kLargestAutomaticGrowth);
    window =
        widened(window, std::min({std::max(least_growth_, automatic), allowed, account_.room()}));
  }
  Block* block = map_window(heap, window.range);
  if (block != nullptr) account_.count_growth();
  return block;
}

Block* VirtualBacking::stitch(HeapParts heap, const Growth& growth, Stitching which) {
  if (!can_stitch() || growth.bytes < kLeastStitchPages * source_->page_bytes()) return nullptr;
  if (which == Stitching::kOwnPages) return stitch_own_pages(heap, growth);
  if (which == Stitching::kToSave && !add_stitch(heap, growth)) return nullptr;
  return stitches_.reuse(heap, *growth.own, round_up(growth.bytes, kMinAlignment));
}

Block* VirtualBacking::stitch_own_pages(HeapParts heap, const Growth& growth) {
  const Shelf& own = *growth.own;
  const std::size_t bytes = round_up(growth.bytes, kMinAlignment);
  std::vector<Range> pieces = stitches_.gather(own, own, bytes);
  const std::size_t owned = std::min(total_bytes(pieces), bytes);
  if (owned < bytes / kOwnShareDivisor) return nullptr;
  // A known stitch that is nearly as good saves the mappings.
  const std::size_t least_owned = owned - owned / kOwnShareDivisor;
  if (Block* block = stitches_.reuse(heap, own, bytes, least_owned)) return block;

  for (const Range piece : stitches_.gather(heap.idle, heap.idle, bytes - owned)) {
    pieces.push_back(piece);
  }
  const std::size_t gathered = total_bytes(pieces);
  if (gathered < bytes || !stitches_.has_room_for(growth, pieces, gathered)) return nullptr;
  stitches_.add(growth, std::move(pieces));
  return stitches_.reuse(heap, own, bytes, least_owned);
}

bool VirtualBacking::add_stitch(HeapParts heap, const Growth& growth) {
  if (holes_.empty()) return false;
  const std::size_t plain = cheapest_window(heap.idle, growth).unmapped_bytes;
  if (plain <= growth.target - std::min(growth.target, held_bytes_)) return false;

  std::vector<Range> pieces = stitches_.gather(heap.idle, *growth.own, growth.bytes);
  const std::size_t gathered = total_bytes(pieces);
  const Range tail = holes_.rbegin()->second->range();
  const Range fresh{tail.address, round_up(growth.bytes - std::min(growth.bytes, gathered),
                                           source_->page_bytes())};
  if (fresh.bytes + held_bytes_ / kLeastSavingDivisor >= plain || fresh.bytes > tail.bytes ||
      !stitches_.has_room_for(growth, pieces, gathered + fresh.bytes)) {
    return false;
  }
  if (!fresh.empty()) {
    const SparesGuard guard(*source_);
    if (map_window(heap, fresh) == nullptr) return false;
    account_.count_growth();
    pieces.push_back(fresh);
  }
  stitches_.add(growth, std::move(pieces));
  return true;
}

std::vector<Block*> VirtualBacking::unstitch(HeapParts heap, Block* block) {
  if (!source_->alias_addresses().contains(block->address)) return {};
  return stitches_.dissolve(heap, block);
}

VirtualBacking::Window VirtualBacking::cheapest_window(const Shelf& idle,
                                                       const Growth& growth) const {
  Window best;
  for (const auto& [address, hole] : holes_) {
    for (const bool upward : {true, false}) {
      const Window window = window_through(hole, upward, idle, growth);
      if (window.unmapped_bytes < best.unmapped_bytes) best = window;
    }
  }
  return best;
}

// The window that starts with the free blocks on one side of `hole` and runs through it.
VirtualBacking::Window VirtualBacking::window_through(const Block* hole, bool upward,
                                                      const Shelf& idle,
                                                      const Growth& growth) const {
  const auto usable = [&](const Block* block) {
    return block->shelf != nullptr && (block->shelf == &idle || block->shelf == growth.own);
  };
  const auto forward = upward ? &Block::after : &Block::before;
  const auto backward = upward ? &Block::before : &Block::after;
  const std::size_t bytes = round_up(growth.bytes, kMinAlignment);

  std::size_t total = 0;
  for (const Block* block = hole->*backward; usable(block); block = block->*backward) {
    total += block->bytes;
  }
  const Address origin = upward ? hole->address - total : hole->range().end() + total;
  std::size_t unmapped = 0;
  // At least one page is mapped, so that the caller has a new block to start from.
  for (const Block* block = hole; total < bytes || block == hole; block = block->*forward) {
    const std::size_t missing = std::max(bytes - std::min(bytes, total), kMinAlignment);
    if (is_hole(block)) {
      const std::size_t pages = std::min(block->bytes, round_up(missing, source_->page_bytes()));
      unmapped += pages;
      total += pages;
    } else if (usable(block)) {
      total += std::min(block->bytes, missing);
    } else {
      return {};
    }
  }
  return {{upward ? origin : origin - total, total}, unmapped};
}

// Extends a window that ends inside a hole, so that it maps `least` bytes if there is room.
VirtualBacking::Window VirtualBacking::widened(Window window, std::size_t least) const {
  const Range hole = std::prev(holes_.lower_bound(window.range.end()))->second->range();
  if (least <= window.unmapped_bytes || !hole.contains(window.range.end())) return window;
  const std::size_t extra =
      std::min(round_down(least - window.unmapped_bytes, source_->page_bytes()),
               hole.end() - window.range.end());
  return {{window.range.address, window.range.bytes + extra}, window.unmapped_bytes + extra};
}

// The smallest blocks give first, since they are the least use where they are.
std::vector<VirtualBacking::Donor> VirtualBacking::donors(const Shelf& idle, std::size_t bytes,
                                                          Range spare) const {
  std::vector<Donor> found;
  idle.for_each([&](Block* block) {
    if (bytes == 0 || block->bytes < source_->page_bytes()) return;
    Address start = block->address;
    Address end = block->range().end();
    if (spare.contains(start)) start = spare.end();
    if (spare.contains(end - 1)) end = spare.address;
    if (start >= end) return;
    const Range handles = source_->whole_handles({start, end - start}, bytes);
    if (handles.empty()) return;
    found.push_back({block, handles});
    bytes -= std::min(bytes, handles.bytes);
  });
  return found;
}

std::size_t VirtualBacking::unmap(HeapParts heap, const std::vector<Donor>& donors) {
  std::size_t total = 0;
  for (const Donor& donor : donors) {
    heap.blocks.reserve();
    stitches_.forget(donor.handles);
    source_->unmap(donor.handles);
    total += donor.handles.bytes;
    held_bytes_ -= donor.handles.bytes;
    Block* hole = heap.blocks.carve(donor.block, donor.handles);
    hole->set(BlockState::kUnmapped);
    if (is_hole(hole->after)) {
      holes_.erase(hole->after->address);
      heap.blocks.absorb_next(hole);
    }
    if (is_hole(hole->before)) {
      heap.blocks.absorb_next(hole->before);
    } else {
      holes_[hole->address] = hole;
    }
  }
  return total;
}

Block* VirtualBacking::map_window(HeapParts heap, Range window) {
  Block* mapped = nullptr;
  auto entry = holes_.upper_bound(window.address);
  if (entry != holes_.begin() && std::prev(entry)->second->range().contains(window.address))
    --entry;
  while (entry != holes_.end() && entry->first < window.end()) {
    Block* hole = entry->second;
    const Address start = std::max(hole->address, window.address);
    const Range pages{start, std::min(hole->range().end(), window.end()) - start};
    heap.blocks.reserve();
    if (!source_->map(pages)) return nullptr;
    held_bytes_ += pages.bytes;

    if (hole->address == start) {
      entry = holes_.erase(entry);
    } else {
      hole = heap.blocks.split(hole, start - hole->address);
      ++entry;
    }
    if (hole->bytes != pages.bytes) holes_[pages.end()] = heap.blocks.split(hole, pages.bytes);
    mapped = heap.blocks.shelve(hole, heap.idle, 0);
  }
  return mapped;
}

std::size_t VirtualBacking::shrink(HeapParts heap, Shrinkage shrinkage,
                                   std::vector<Range>& /*detached*/) {
  const SparesGuard guard(*source_);
  return unmap(heap, donors(heap.idle, shrinkage.bytes, {}));
}

Block* VirtualBacking::segment_of(Address address) const {
  if (!may_hold(address)) return nullptr;
  return source_->alias_addresses().contains(address) ? stitches_.block_at(address) : first_;
}

}  // namespace strata::detail
