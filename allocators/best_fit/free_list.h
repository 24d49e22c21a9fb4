// A list of free blocks, indexed by size for best fit in constant time.
//
// Each zone's sizes fall into classes, with a chain for each class and a two-level bitmap of the
// chains that are not empty. The zone apart has few blocks, and one chain for them all. The heap
// that owns the blocks provides the lock.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "allocators/best_fit/block.h"
#include "allocators/tuning.h"
#include "strata/types.h"

namespace strata::detail {

/// The class of `units` on a scale that is exact up to 2^(kBits+1) and then has 2^kBits classes to
/// each doubling.
template <unsigned kBits>
struct SizeScale {
  static constexpr unsigned shift(std::size_t units) {
    return static_cast<unsigned>(std::bit_width(units | (1U << kBits))) - (kBits + 1);
  }
  static constexpr unsigned class_of(std::size_t units) {
    return (shift(units) << kBits) + static_cast<unsigned>(units >> shift(units));
  }
};

class FreeList {
 public:
  FreeList() = default;
  FreeList(const FreeList&) = delete;
  FreeList& operator=(const FreeList&) = delete;

  [[nodiscard]] bool empty() const { return occupied_words_ == 0; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Blocks with an earlier epoch are sealed: newly freed neighbours do not merge with them.
  std::uint64_t merge_from = 0;

  void insert(Block* block) {
    STRATA_ASSERT(block->free_list == nullptr && block->state() == BlockState::kFree);
    STRATA_ASSERT(block->bytes != 0 && block->bytes % kMinAlignment == 0);
    const unsigned index = class_of(block->bytes, block->zone());
    Block* head = heads_[index];
    block->free_list = this;
    block->next = head;
    following(block)->listed_at = &block->next;
    block->listed_at = &heads_[index];
    heads_[index] = block;
    occupied_[index / kWordBits] |= bit(index % kWordBits);
    occupied_words_ |= bit(index / kWordBits);
    bytes_ += block->bytes;
  }

  void remove(Block* block) {
    STRATA_ASSERT(block->free_list == this && *block->listed_at == block);
    Block** slot = block->listed_at;
    const std::uint64_t was_last = block->next == nullptr ? 1 : 0;
    block->free_list = nullptr;
    bytes_ -= block->bytes;
    *slot = block->next;
    following(block)->listed_at = slot;
    // A head's place gives the class, which is cheaper than working it out from the size.
    const std::size_t index = (address_of(slot) - address_of(heads_.data())) / sizeof(void*);
    if (index >= kClasses) return;
    std::uint64_t& word = occupied_[index / kWordBits];
    word ^= was_last << (index % kWordBits);
    occupied_words_ ^= std::uint64_t{word == 0} << (index / kWordBits);
  }

  /// False if best_fit() is sure to find nothing, which is far quicker to tell.
  [[nodiscard]] bool may_fit(std::size_t bytes, Zone zone) const {
    return occupied_words_ >> (class_of(bytes, zone) / kWordBits) != 0;
  }

  /// The smallest block of at least `bytes` among the first `depth` of each class that it looks at.
  [[nodiscard]] Block* best_fit(std::size_t bytes, unsigned depth, Zone zone = Zone::kSmall) const {
    const unsigned index = class_of(bytes, zone);
    if (Block* block = smallest(heads_[index], bytes, depth)) return block;
    const unsigned larger = first_occupied(index + 1);
    return larger >= first_class(zone) + kZoneClasses ? nullptr
                                                      : smallest(heads_[larger], bytes, depth);
  }

  /// In ascending classes. `visit` must not change the list.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Zone zone : {Zone::kSmall, Zone::kLarge, Zone::kApart}) for_each(zone, visit);
  }

  template <typename Visit>
  void for_each(Zone zone, Visit visit) const {
    const unsigned end = std::min(first_class(zone) + kZoneClasses, kClasses);
    for (unsigned index = first_occupied(first_class(zone)); index < end;
         index = first_occupied(index + 1)) {
      for (Block* block = heads_[index]; block != nullptr; block = block->next) visit(block);
    }
  }

  /// The bitmaps match the chains, each block is in its class, and the bytes add up.
  void check_invariants() const;

 private:
  using Scale = SizeScale<tuning::kFreeListClassBits>;
  static constexpr unsigned kWordBits = 64;
  // Room for kMaxBytes with the largest alignment on top.
  static constexpr unsigned kZoneClasses = Scale::class_of(4 * kMaxBytes / kMinAlignment);
  static constexpr unsigned kClasses = 2 * kZoneClasses + 1;

  static constexpr std::uint64_t bit(unsigned index) { return std::uint64_t{1} << index; }
  static constexpr unsigned first_class(Zone zone) {
    return static_cast<unsigned>(zone) * kZoneClasses;
  }
  static constexpr unsigned class_of(std::size_t bytes, Zone zone) {
    return std::min(first_class(zone) + Scale::class_of(bytes / kMinAlignment), kClasses - 1);
  }

  /// Whether a chain ends is a coin toss to the branch predictor, so the last block stands in for
  /// its missing successor and takes a store that does no harm.
  static Block* following(Block* block) { return block->next != nullptr ? block->next : block; }

  /// Equal sizes go by address, which packs the heap toward its start.
  static Block* smallest(Block* block, std::size_t bytes, unsigned depth) {
    Block* best = nullptr;
    for (; block != nullptr && depth > 0; block = block->next, --depth) {
      if (block->bytes < bytes) continue;
      if (best == nullptr || block->bytes < best->bytes ||
          (block->bytes == best->bytes && block->address < best->address)) {
        best = block;
      }
    }
    return best;
  }

  [[nodiscard]] unsigned first_occupied(unsigned from) const {
    unsigned word = from / kWordBits;
    std::uint64_t classes = occupied_[word] & ~(bit(from % kWordBits) - 1);
    if (classes == 0) {
      const std::uint64_t words = occupied_words_ & ~(bit(word + 1) - 1);
      if (words == 0) return kClasses;
      word = static_cast<unsigned>(std::countr_zero(words));
      classes = occupied_[word];
    }
    return word * kWordBits + static_cast<unsigned>(std::countr_zero(classes));
  }

  std::size_t bytes_ = 0;
  std::uint64_t occupied_words_ = 0;
  std::array<std::uint64_t, kClasses / kWordBits + 1> occupied_{};
  std::array<Block*, kClasses> heads_{};
};

}  // namespace strata::detail
