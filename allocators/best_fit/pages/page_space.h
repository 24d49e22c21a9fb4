// A heap's addresses and the pages at them, and the two changes to those: mapping and releasing.
//
// Under the heap's lock, all that a change touches is set aside. The driver is called with the lock
// dropped. Under the lock again, each block becomes a hole or an idle block, according to how far
// the driver got.
#pragma once

#include <array>
#include <vector>

#include "allocators/best_fit/pages/holes.h"
#include "allocators/best_fit/pages/stitches.h"

namespace strata::detail {

/// The heap's lock protects all but the source.
class PageSpace {
 public:
  explicit PageSpace(PageSource from) : source(std::move(from)) {}
  PageSpace(const PageSpace&) = delete;
  PageSpace& operator=(const PageSpace&) = delete;
  ~PageSpace() { source.tear_down(table.mappings(), stitches.mapped_ranges()); }

  /// Reserves the small and the large zone, if no call has yet. Throws Error if there are no
  /// addresses.
  void reserve_home(HeapParts heap);
  /// The same for the zone apart, after those. False if the process has no addresses to spare.
  bool reserve_apart(HeapParts heap);
  /// The small and the large zone. Empty until they are reserved, as is the next.
  [[nodiscard]] Range home() const { return home_ != nullptr ? home_->range() : Range{}; }
  [[nodiscard]] Range apart() const { return apart_ != nullptr ? apart_->range() : Range{}; }
  [[nodiscard]] bool holds(Address address) const {
    return home().contains(address) || apart().contains(address);
  }
  [[nodiscard]] Range range_of(Zone zone) const;
  /// The first block of the segment that holds `address`, which is in a zone.
  [[nodiscard]] Block* segment_of(Address address) const {
    if (apart().contains(address)) return apart_first_;
    return address < large_first_->address ? small_first_ : large_first_;
  }

  /// Maps the window's holes. Returns an idle block in the window, or null if memory is out.
  Block* fill(HeapParts heap, Window window, std::size_t handle_bytes);
  /// Gives whole idle handles back to the driver.
  void release(HeapParts heap, std::vector<Piece> handles);

  /// As it will be once the changes under way have succeeded.
  [[nodiscard]] std::size_t held_bytes() const {
    return held_in(Zone::kSmall) + held_in(Zone::kLarge) + held_in(Zone::kApart);
  }
  [[nodiscard]] std::size_t held_in(Zone zone) const {
    return held_.at(static_cast<std::size_t>(zone));
  }
  /// The runs of mapped pages. What a stitched block has of them is given at its alias instead.
  void add_held_ranges(std::vector<HeldRange>& ranges) const;
  void check_invariants(const BlockList& blocks, Census& census) const;

  const PageSource source;
  PageTable table;
  Holes holes{source.page_bytes()};
  Stitches stitches{source, table, [this](Address address) { return segment_of(address); }};
  PageSource::Devices devices{source.device()};

 private:
  struct Stretch {
    Block* block = nullptr;  // Only for use under the lock.
    Range range;
    PageSource::Mappings mappings;  // Empty while it is unmapped.
  };
  Block* settle(HeapParts heap, Stretch& stretch);
  std::size_t& held_in_zone_of(Range range) {
    return held_.at(static_cast<std::size_t>(segment_of(range.address)->zone()));
  }

  std::shared_ptr<PageSource::Reservation> home_;
  std::shared_ptr<PageSource::Reservation> apart_;
  Block* small_first_ = nullptr;
  Block* large_first_ = nullptr;
  Block* apart_first_ = nullptr;
  std::array<std::size_t, 3> held_{};  // By zone.
};

}  // namespace strata::detail
