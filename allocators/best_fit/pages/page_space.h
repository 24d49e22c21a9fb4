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

  /// Reserves a segment for each zone, if no call has yet. Throws Error if there are no addresses.
  void reserve_home(HeapParts heap);
  /// Both segments. Empty until they are reserved.
  [[nodiscard]] Range home() const { return home_ != nullptr ? home_->range() : Range{}; }
  [[nodiscard]] Range range_of(Zone zone) const;
  /// The first block of the segment that holds `address`, which is in home().
  [[nodiscard]] Block* segment_of(Address address) const {
    return address < large_first_->address ? small_first_ : large_first_;
  }

  /// Maps the window's holes. Returns an idle block in the window, or null if memory is out.
  Block* fill(HeapParts heap, Window window, std::size_t handle_bytes);
  /// Gives whole idle handles back to the driver.
  void release(HeapParts heap, std::vector<Piece> handles);

  /// As it will be once the changes under way have succeeded.
  [[nodiscard]] std::size_t held_bytes() const { return small_bytes_ + large_bytes_; }
  [[nodiscard]] std::size_t small_zone_bytes() const { return small_bytes_; }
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
    return range.address < large_first_->address ? small_bytes_ : large_bytes_;
  }

  std::shared_ptr<PageSource::Reservation> home_;
  Block* small_first_ = nullptr;
  Block* large_first_ = nullptr;
  std::size_t small_bytes_ = 0;
  std::size_t large_bytes_ = 0;
};

}  // namespace strata::detail
