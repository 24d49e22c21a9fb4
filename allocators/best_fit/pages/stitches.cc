#include "allocators/best_fit/pages/stitches.h"

#include <algorithm>
#include <utility>

namespace strata::detail {
namespace {

/// Calls `visit` on each piece and its part of the first `bytes`, while that returns true.
template <typename List, typename Visit>
bool all_of_prefix(List& pieces, std::size_t bytes, Visit visit) {
  for (auto piece = pieces.begin(); bytes > 0; ++piece) {
    const Range part{piece->range.address, std::min(piece->range.bytes, bytes)};
    if (!visit(*piece, part)) return false;
    bytes -= part.bytes;
  }
  return true;
}

Address key_of(const Stitch& stitch) { return stitch.reservation->range().address; }

}  // namespace

// Records outlive their blocks, so a hint can always be read.
Block* Stitches::locate(HeapParts heap, Piece& piece) const {
  const Address address = piece.range.address;
  if (piece.first == nullptr || !piece.first->range().contains(address)) {
    piece.first = heap.finder.walk_to(home_(address), address);
  }
  return piece.first;
}

std::optional<std::size_t> Stitches::owned_if_usable(HeapParts heap, Stitch& stitch,
                                                     std::size_t bytes,
                                                     const Usable& usable) const {
  std::size_t owned = 0;
  const bool all_usable = all_of_prefix(stitch.pieces, bytes, [&](Piece& piece, Range part) {
    for (const Block* block = locate(heap, piece); usable(*block); block = block->after) {
      if (block->free_list == &usable.own) owned += overlap_of(block->range(), part).bytes;
      if (block->range().end() >= part.end()) return true;
    }
    return false;
  });
  return all_usable ? std::optional(owned) : std::nullopt;
}

// A new stitch never changes what an older one serves, so repeating work settles.
Block* Stitches::reuse(HeapParts heap, const Placement& placement, const Usable& usable,
                       std::size_t least_owned) {
  for (Stitch* stitch : unused_) {
    if (stitch->bytes() < placement.bytes || stitch->start % placement.alignment != 0) continue;
    const auto owned = owned_if_usable(heap, *stitch, placement.bytes, usable);
    if (!owned || *owned < least_owned) continue;
    withhold(*stitch);
    return take(heap, *stitch, placement.bytes);
  }
  return nullptr;
}

Stitch* Stitches::extendable(HeapParts heap, const Placement& placement, const Usable& usable) {
  Stitch* longest = nullptr;
  for (Stitch* stitch : unused_) {
    const bool has_dead_alias = stitch->reservation.use_count() > 1;
    const bool has_room = stitch->start + placement.bytes + tuning::kLargestHandle <=
                          stitch->reservation->range().end();
    if (has_room && !has_dead_alias && stitch->bytes() < placement.bytes &&
        stitch->start % placement.alignment == 0 &&
        (longest == nullptr || stitch->bytes() > longest->bytes()) &&
        owned_if_usable(heap, *stitch, stitch->bytes(), usable)) {
      longest = stitch;
    }
  }
  return longest;
}

Stitch* Stitches::create(BiasedLock::Guard& guard, const Placement& placement) {
  const std::size_t page = source_.page_bytes();
  // The handles at both ends may be mostly another block's.
  const std::size_t least = round_up(placement.bytes, page) + 2 * tuning::kLargestHandle +
                            (placement.alignment > page ? placement.alignment : 0);
  std::map<Address, Stitch> made;
  {
    const BiasedLock::Unlocked unlocked(guard);
    auto reservation = source_.reserve(least * tuning::kStitchRoom);
    if (reservation == nullptr) reservation = source_.reserve(least);
    if (reservation == nullptr) return nullptr;
    const Address key = reservation->range().address;
    const Address start = round_up(key, placement.alignment);
    made.emplace(key, Stitch{std::move(reservation), {start, 0}, start});
  }
  Stitch& stitch = stitches_.insert(made.extract(made.begin())).position->second;
  stitch.born = ++clock_;
  return &stitch;
}

void Stitches::withhold(Stitch& stitch) {
  unused_.erase(std::ranges::lower_bound(unused_, stitch.born, {}, &Stitch::born));
  unused_mappings_ -= stitch.mappings;
}

void Stitches::add_unused(Stitch& stitch) {
  unused_.insert(std::ranges::lower_bound(unused_, stitch.born, {}, &Stitch::born), &stitch);
  unused_mappings_ += stitch.mappings;
}

bool Stitches::extend(BiasedLock::Guard& guard, Stitch& stitch, const std::vector<Piece>& pieces,
                      const Placement& placement, const PageSource::Devices& devices) {
  std::vector<Piece> all = stitch.pieces;
  PageSource::Handles handles;
  Range added{stitch.mapped.end(), 0};
  Address start = stitch.start;
  all_of_prefix(pieces, placement.bytes - stitch.bytes(), [&](const Piece& /*whole*/, Range part) {
    const Range covering = table_.covering(part);
    STRATA_ASSERT(all.empty() || covering.address == part.address);
    start += part.address - covering.address;
    all.push_back({nullptr, {part.address, covering.end() - part.address}});
    table_.append_handles(covering, handles);
    added.bytes += covering.bytes;
    return true;
  });
  STRATA_ASSERT(added.end() <= stitch.reservation->range().end());
  if (unused_.capacity() < stitches_.size()) unused_.reserve(2 * stitches_.size());
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the lock guards the original.
  const PageSource::Devices users = devices;
  {
    const BiasedLock::Unlocked unlocked(guard);
    if (!source_.map_handles(added.address, handles, users)) return false;
  }
  stitch.start = start;
  stitch.mapped.bytes += added.bytes;
  stitch.pieces = std::move(all);
  stitch.mappings += handles.size();
  return true;
}

Block* Stitches::take(HeapParts heap, Stitch& stitch, std::size_t bytes) {
  stitch.taken.reserve(stitch.pieces.size());
  stitch.block = heap.blocks.add_segment({stitch.start, bytes});
  stitch.block->set(BlockState::kLiveSlowFree);
  stitch.used = ++clock_;
  all_of_prefix(stitch.pieces, bytes, [&](Piece& piece, Range part) {
    piece.first = heap.blocks.carve_across(locate(heap, piece), part);
    piece.first->set(BlockState::kStitched);
    stitch.taken.push_back(piece.first);
    return true;
  });
  return stitch.block;
}

void Stitches::abandon(Stitch& stitch) {
  if (!stitch.mapped.empty()) return add_unused(stitch);
  dead_.push_back({{}, stitch.reservation});
  stitches_.erase(key_of(stitch));
}

std::vector<Block*> Stitches::dissolve(BlockList& blocks, Block* block, LastUse& last_use) {
  Stitch& stitch = std::prev(stitches_.upper_bound(block->address))->second;
  STRATA_ASSERT(stitch.block == block);
  blocks.remove_segment(std::exchange(stitch.block, nullptr));
  std::swap(stitch.last_use, last_use);
  add_unused(stitch);
  return std::exchange(stitch.taken, {});
}

bool Stitches::are_too_many() const {
  return unused_.size() > tuning::kMostUnusedStitches ||
         unused_mappings_ > tuning::kMostUnusedMappings + table_.mappings().size();
}

void Stitches::evict(BiasedLock::Guard& guard, std::size_t count) {
  struct Candidate {
    Address key;
    std::uint64_t used;
    LastUse last_use;
  };
  std::vector<Stitch*> oldest(std::min(count, unused_.size()));
  std::ranges::partial_sort_copy(unused_, oldest, {}, &Stitch::used, &Stitch::used);
  std::vector<Candidate> candidates;
  candidates.reserve(oldest.size());
  for (Stitch* stitch : oldest) {
    stitch->used = ++clock_;  // One whose work never ends must not hide the others.
    candidates.push_back({key_of(*stitch), stitch->used, stitch->last_use});
  }
  {
    const BiasedLock::Unlocked unlocked(guard);
    std::vector<Candidate> asked = std::move(candidates);
    candidates.clear();
    for (const Candidate& each : asked) {
      if (each.last_use.is_over()) candidates.push_back({each.key, each.used, {}});
    }
  }
  for (const Candidate& candidate : candidates) {
    const auto found = stitches_.find(candidate.key);
    if (found == stitches_.end()) continue;
    Stitch& stitch = found->second;
    if (stitch.used == candidate.used && std::ranges::count(unused_, &stitch) != 0) {
      cut(stitch, 0, stitch.pieces.front().range.address);
    }
  }
}

// Keeps the first `pieces`, and the next one up to `from`.
void Stitches::cut(Stitch& stitch, std::size_t pieces, Address from) {
  DeadAlias& dead = dead_.emplace_back(DeadAlias{stitch.mapped, stitch.reservation});
  const bool is_unused = stitch.block == nullptr;
  if (is_unused) withhold(stitch);
  stitch.pieces[pieces].range.bytes = from - stitch.pieces[pieces].range.address;
  stitch.pieces.resize(stitch.pieces[pieces].range.empty() ? pieces : pieces + 1);
  if (stitch.pieces.empty()) {
    STRATA_ASSERT(is_unused);
    dead.last_use = std::move(stitch.last_use);
    stitches_.erase(key_of(stitch));
    return;
  }
  stitch.mapped.bytes = stitch.start - stitch.mapped.address;
  stitch.mappings = 0;
  for (const Piece& piece : stitch.pieces) {
    stitch.mapped.bytes += piece.range.bytes;
    stitch.mappings += table_.count_handles(table_.covering(piece.range));
  }
  dead.mapped = {stitch.mapped.end(), dead.mapped.end() - stitch.mapped.end()};
  STRATA_ASSERT(is_unused || stitch.block->bytes <= stitch.bytes());
  if (is_unused) add_unused(stitch);
}

// The pieces of a withheld stitch are set aside, so none of them is among `handles`.
void Stitches::cut_short_of(const std::vector<Piece>& handles) {
  const auto end_of = [](const Piece& piece) { return piece.range.end(); };
  for (auto entry = stitches_.begin(); entry != stitches_.end();) {
    Stitch& stitch = entry++->second;
    for (std::size_t index = 0; index < stitch.pieces.size(); ++index) {
      const Range piece = stitch.pieces[index].range;
      const auto next = std::ranges::upper_bound(handles, piece.address, {}, end_of);
      if (next == handles.end() || next->range.address >= piece.end()) continue;
      cut(stitch, index, std::max(piece.address, next->range.address));
      break;
    }
  }
}

void Stitches::unmap_dead_aliases(BiasedLock::Guard& guard) {
  if (dead_.empty()) return;
  DeadAliases mine = std::exchange(dead_, {});
  try {
    const BiasedLock::Unlocked unlocked(guard);
    for (; !mine.empty(); mine.pop_front()) {
      if (!mine.front().mapped.empty()) source_.unmap(mine.front().mapped);
    }
  } catch (...) {
    dead_.splice(dead_.end(), mine);
    throw;
  }
}

const Stitch* Stitches::at(Address address) const {
  const auto above = stitches_.upper_bound(address);
  if (above == stitches_.begin()) return nullptr;
  const Stitch& stitch = std::prev(above)->second;
  return stitch.reservation->range().contains(address) ? &stitch : nullptr;
}

std::vector<Range> Stitches::usable_ranges() const {
  std::vector<Range> ranges;
  for (const auto& [key, stitch] : stitches_) {
    if (!stitch.mapped.empty()) ranges.push_back(stitch.mapped);
  }
  return ranges;
}

std::vector<Range> Stitches::mapped_ranges() const {
  std::vector<Range> ranges = usable_ranges();
  for (const DeadAlias& dead : dead_) {
    if (!dead.mapped.empty()) ranges.push_back(dead.mapped);
  }
  return ranges;
}

}  // namespace strata::detail
