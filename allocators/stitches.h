// Stitches: second addresses for scattered free pages, under which they form one block.
//
// Mapping a page again needs no wait, because its first mapping stays. The stream that freed it can
// therefore use it at once, as it could at the old address. While a stitch is in use its pieces are
// taken out of the heap, so no page ever has two users.
//
// A stitch outlives its block, and serves any later request that finds its leading pieces free. A
// repeating workload soon makes no driver call. The number of mappings is capped, which caps the
// time that a workload with no pattern can waste here. Overlapping streams have little pattern, so
// they get a cap of their own and cannot use up the other. The heap's lock guards all this.
#pragma once

#include <map>
#include <vector>

#include "allocators/backing.h"
#include "allocators/virtual_source.h"

namespace strata::detail {

class Stitches {
 public:
  explicit Stitches(VirtualSource& source) : source_(source) {}

  /// A block of `bytes` over a known stitch whose pieces are on `own` or the idle shelf, or null.
  /// At least `least_owned` bytes of it are in pieces that lie wholly on `own`.
  Block* reuse(HeapParts heap, const Shelf& own, std::size_t bytes, std::size_t least_owned = 0);

  /// Whole handles on the two shelves, which may be the same, that add up to `bytes`, or to as much
  /// as there is.
  [[nodiscard]] std::vector<Range> gather(const Shelf& idle, const Shelf& own,
                                          std::size_t bytes) const;

  [[nodiscard]] bool has_room_for(const Growth& growth, const std::vector<Range>& pieces,
                                  std::size_t bytes) const;

  /// Maps a new stitch for reuse() to find. Does nothing if the driver has no memory for it.
  void add(const Growth& growth, std::vector<Range> pieces);

  /// Ends a block that came from reuse(), and returns its pieces for the caller to free.
  std::vector<Block*> dissolve(HeapParts heap, Block* block);

  /// Cuts each stitch short of `handles`, which are idle and about to be unmapped.
  void forget(Range handles);

  /// The block of the stitch in use that holds `address`, or null.
  [[nodiscard]] Block* block_at(Address address) const;

 private:
  struct Tally {
    std::size_t stitches = 0;
    std::size_t mappings = 0;
  };
  struct Stitch {
    Tally* tally = nullptr;
    std::vector<Range> pieces;
    std::size_t bytes = 0;
    Block* block = nullptr;     // Set while the stitch is in use.
    std::vector<Block*> taken;  // Likewise.
  };

  [[nodiscard]] Address next_address() const;

  VirtualSource& source_;
  std::map<Address, Stitch> stitches_;  // Oldest first.
  Tally usual_;
  Tally in_overlap_;
};

}  // namespace strata::detail
