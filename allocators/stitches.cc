#include "allocators/stitches.h"

#include <algorithm>
#include <utility>

namespace strata::detail {
namespace {

// At about 45 microseconds a mapping, a fifth of a second in all.
constexpr std::size_t kMostMappings = 4096;
constexpr std::size_t kMostStitches = 256;

/// A stretch of adjacent free blocks.
struct Gap {
  Range range;
  Block* first = nullptr;
};

/// The gaps that have room for a page, by address.
std::vector<Gap> gaps_on(const Shelf& idle, const Shelf& own, std::size_t page_bytes) {
  const auto usable = [&](const Block* block) {
    return block->shelf == &idle || block->shelf == &own;
  };
  std::vector<Gap> gaps;
  const auto add_if_first = [&](Block* first) {
    if (usable(first->before)) return;
    Gap gap{{first->address, 0}, first};
    for (const Block* block = first; usable(block); block = block->after)
      gap.range.bytes += block->bytes;
    if (gap.range.bytes >= page_bytes) gaps.push_back(gap);
  };
  idle.for_each(add_if_first);
  if (&own != &idle) own.for_each(add_if_first);
  std::ranges::sort(gaps, {}, [](const Gap& gap) { return gap.range.address; });
  return gaps;
}

const Gap* gap_holding(const std::vector<Gap>& gaps, Range range) {
  const auto above = std::ranges::upper_bound(gaps, range.address, {},
                                              [](const Gap& gap) { return gap.range.address; });
  if (above == gaps.begin()) return nullptr;
  const Gap& gap = *std::prev(above);
  return range.end() <= gap.range.end() ? &gap : nullptr;
}

/// Calls `visit` on the parts of `pieces` that make up their first `bytes`, while it returns true.
template <typename Visit>
bool all_of_prefix(const std::vector<Range>& pieces, std::size_t bytes, Visit visit) {
  for (auto piece = pieces.begin(); bytes > 0; ++piece) {
    const Range part{piece->address, std::min(piece->bytes, bytes)};
    if (!visit(part)) return false;
    bytes -= part.bytes;
  }
  return true;
}

}  // namespace

Block* Stitches::reuse(HeapParts heap, const Shelf& own, std::size_t bytes,
                       std::size_t least_owned) {
  if (stitches_.empty()) return nullptr;
  const std::vector<Gap> gaps = gaps_on(heap.idle, own, source_.page_bytes());
  const std::vector<Gap> own_gaps =
      least_owned == 0 ? std::vector<Gap>() : gaps_on(own, own, source_.page_bytes());
  for (auto& [address, entry] : stitches_) {
    Stitch& stitch = entry;
    if (stitch.block != nullptr || stitch.bytes < bytes) continue;
    std::size_t owned = 0;
    const bool free = all_of_prefix(stitch.pieces, bytes, [&](Range part) {
      if (gap_holding(own_gaps, part) != nullptr) owned += part.bytes;
      return gap_holding(gaps, part) != nullptr;
    });
    if (!free || owned < least_owned) continue;

    stitch.taken.reserve(stitch.pieces.size());
    stitch.block = heap.blocks.add_segment({address, bytes});
    // Carving keeps a gap's first record in place, so the gaps stay good starting points.
    all_of_prefix(stitch.pieces, bytes, [&](Range part) {
      stitch.taken.push_back(heap.blocks.carve_across(gap_holding(gaps, part)->first, part));
      stitch.taken.back()->set(BlockState::kChunk);
      return true;
    });
    return stitch.block;
  }
  return nullptr;
}

std::vector<Range> Stitches::gather(const Shelf& idle, const Shelf& own, std::size_t bytes) const {
  std::vector<Range> candidates;
  for (const Gap& gap : gaps_on(idle, own, source_.page_bytes())) {
    const Range handles = source_.whole_handles(gap.range);
    if (!handles.empty()) candidates.push_back(handles);
  }
  // Large pieces first: fewer pieces are more often free together.
  std::ranges::stable_sort(candidates, std::greater{}, &Range::bytes);
  std::vector<Range> pieces;
  for (auto candidate = candidates.begin(); candidate != candidates.end() && bytes > 0;
       ++candidate) {
    pieces.push_back(source_.whole_handles(*candidate, bytes));
    bytes -= std::min(bytes, pieces.back().bytes);
  }
  return pieces;
}

Address Stitches::next_address() const {
  if (stitches_.empty()) return source_.alias_addresses().address;
  const auto& [address, last] = *stitches_.rbegin();
  return address + last.bytes;
}

bool Stitches::has_room_for(const Growth& growth, const std::vector<Range>& pieces,
                            std::size_t bytes) const {
  Tally tally = growth.streams_overlap ? in_overlap_ : usual_;
  for (const Range piece : pieces) tally.mappings += source_.count_handles(piece);
  return tally.mappings <= kMostMappings && tally.stitches < kMostStitches &&
         next_address() + bytes <= source_.alias_addresses().end();
}

void Stitches::add(const Growth& growth, std::vector<Range> pieces) {
  Tally& tally = growth.streams_overlap ? in_overlap_ : usual_;
  Stitch stitch;
  stitch.tally = &tally;
  std::size_t mappings = 0;
  for (const Range piece : pieces) {
    stitch.bytes += piece.bytes;
    mappings += source_.count_handles(piece);
  }
  const Address address = next_address();
  if (!has_room_for(growth, {}, stitch.bytes) || !source_.alias(address, pieces)) return;
  stitch.pieces = std::move(pieces);
  stitches_[address] = std::move(stitch);
  ++tally.stitches;
  tally.mappings += mappings;
}

std::vector<Block*> Stitches::dissolve(HeapParts heap, Block* block) {
  Stitch& stitch = stitches_.at(block->address);
  heap.blocks.remove_segment(std::exchange(stitch.block, nullptr));
  return std::exchange(stitch.taken, {});
}

// A block always covers a prefix of its stitch. Work that could touch anything past an idle handle
// would have covered that handle too, so there is none.
void Stitches::forget(Range handles) {
  for (auto entry = stitches_.begin(); entry != stitches_.end();) {
    Stitch& stitch = entry->second;
    std::size_t kept = 0;
    for (const Range piece : stitch.pieces) {
      if (piece.address < handles.end() && handles.address < piece.end()) {
        kept += std::max(piece.address, handles.address) - piece.address;
        break;
      }
      kept += piece.bytes;
    }
    if (kept < stitch.bytes) source_.unalias({entry->first + kept, stitch.bytes - kept});
    while (stitch.bytes > kept) {
      Range& last = stitch.pieces.back();
      const std::size_t cut = std::min(last.bytes, stitch.bytes - kept);
      last.bytes -= cut;
      stitch.bytes -= cut;
      stitch.tally->mappings -= source_.count_handles({last.end(), cut});
      if (last.empty()) stitch.pieces.pop_back();
    }
    if (kept == 0) --stitch.tally->stitches;
    entry = kept == 0 ? stitches_.erase(entry) : std::next(entry);
  }
}

Block* Stitches::block_at(Address address) const {
  const auto above = stitches_.upper_bound(address);
  if (above == stitches_.begin()) return nullptr;
  Block* block = std::prev(above)->second.block;
  return block != nullptr && block->range().contains(address) ? block : nullptr;
}

}  // namespace strata::detail
