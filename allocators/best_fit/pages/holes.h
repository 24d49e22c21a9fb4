// The unmapped stretches of a heap's address range, and the choice of where to map more.
//
// A hole is a block like any other, so holes and free blocks can be read together in address order.
// No two holes are adjacent. The heap's lock protects all this.
#pragma once

#include <map>

#include "allocators/best_fit/backing.h"
#include "allocators/best_fit/pages/pieces.h"

namespace strata::detail {

/// Adjacent holes and free blocks that would make one free run if the holes were mapped.
struct Window {
  Range range;
  std::size_t unmapped_bytes = SIZE_MAX;
  Block* hole = nullptr;  ///< One of the holes that it overlaps.
};

class Holes {
 public:
  explicit Holes(std::size_t page_bytes) : page_bytes_(page_bytes) {}

  /// Makes a block that is on no list a hole, and merges it with those beside it.
  void add(BlockList& blocks, Block* block);
  /// Takes the lowest unmapped stretch of `range` out of its hole. Null if there is none.
  Block* take_first(BlockList& blocks, Range range);

  /// The window of `bytes` in `zone`, through usable blocks, that needs the fewest new pages.
  [[nodiscard]] Window cheapest_window(std::size_t bytes, Range zone, const Usable& usable) const;
  /// Extends a window that ends inside a hole, so that it maps `least` bytes if there is room.
  [[nodiscard]] Window widened(Window window, std::size_t least) const;
  /// The lowest hole in `zone`, or null.
  [[nodiscard]] Block* first_in(Range zone) const {
    const auto entry = holes_.lower_bound(zone.address);
    return entry != holes_.end() && zone.contains(entry->first) ? entry->second : nullptr;
  }

  /// Calls `visit` with each hole that overlaps `range`, from the lowest.
  template <typename Visit>
  void for_each_in(Range range, Visit visit) const {
    for (auto entry = first_reaching(range.address);
         entry != holes_.end() && entry->first < range.end(); ++entry) {
      visit(entry->second);
    }
  }

  /// It lists the census's holes, each of whole pages and beside no other.
  void check_invariants(const Census& census) const;

 private:
  using Entries = std::map<Address, Block*>;

  /// The lowest hole that ends above `address`.
  [[nodiscard]] Entries::const_iterator first_reaching(Address address) const;
  Window window_through(Block* hole, bool upward, std::size_t bytes, const Usable& usable) const;

  const std::size_t page_bytes_;
  Entries holes_;
};

}  // namespace strata::detail
