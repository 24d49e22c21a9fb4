// Growth in place over reserved addresses, and defragmentation by stitching.
//
// Each zone is one segment. Small blocks lie on small handles, so that a survivor keeps little from
// release. Large blocks lie on handles of many pages, which cost the driver no more than one. A
// large block may use the small zone's pages. A small block gets the large zone's memory by having
// it released and mapped anew, unless the device is full.
//
// The heap grows where that needs the fewest pages, until it would pass its target. From there it
// stitches, which can join any free handles. So a request fails only if the handles that no block
// touches and the device's free pages are too few together. Live blocks never move.
//
// Huge and growable blocks lie in a third zone, apart, where a block has its handles to itself.
// That lets the handles of a huge block be huge, which is what makes it quick to map. Other blocks
// get that memory only by having it released, so no survivor ever keeps a huge handle.
//
// This class decides, and PageSpace and Stitches carry out.
#pragma once

#include "allocators/best_fit/pages/page_space.h"
#include "allocators/best_fit/pages/set_aside.h"

namespace strata::detail {

class PageBacking final : public Backing {
 public:
  PageBacking(PageSource source, PageSizes sizes) : pages_(std::move(source)), sizes_(sizes) {}

  [[nodiscard]] Zoning zoning() const override { return {largest_small()}; }
  [[nodiscard]] bool admits(const Block& large, const Placement& placement) const override;
  std::size_t claim(Block* large, const Placement& placement) override;

  Block* grow(HeapParts heap, std::size_t bytes, const Placement& placement,
              const Growth& growth) override;
  std::size_t shrink(HeapParts heap, Shrinkage shrinkage) override;
  [[nodiscard]] std::size_t slack_above(std::size_t peak) const override;
  Block* stitch(HeapParts heap, const Placement& placement, StitchKind kind) override;
  std::vector<Block*> unstitch(BlockList& blocks, Block* block, LastUse& last_use) override;

  [[nodiscard]] std::size_t releasable_part(const Block& idle) const override {
    return pages_.table.whole_handles(idle.range()).bytes;
  }
  [[nodiscard]] std::size_t stranded_pages(const Block& idle) const override;
  [[nodiscard]] bool holds(Address address) const override {
    return pages_.holds(address) || pages_.stitches.at(address) != nullptr;
  }
  [[nodiscard]] Block* segment_of(Address address) const override;
  [[nodiscard]] std::size_t held_bytes() const override { return pages_.held_bytes(); }
  void add_held_ranges(std::vector<HeldRange>& ranges) const override {
    pages_.add_held_ranges(ranges);
  }
  [[nodiscard]] bool grows_in_place() const override { return true; }
  [[nodiscard]] Account& account() const override { return pages_.source.account(); }
  void share_with(HeapParts heap, int peer) override;
  void check_invariants(const BlockList& blocks, Census& census) const override;

 private:
  /// A user who sets the size of growths wants everything to come out of them.
  [[nodiscard]] std::size_t largest_small() const {
    return sizes_.least_growth == 0 && !sizes_.one_zone ? tuning::kLargestInSmallZone : 0;
  }
  [[nodiscard]] Zone zone_for(const Placement& placement) const {
    return placement.bytes > largest_small() ? Zone::kLarge : Zone::kSmall;
  }
  [[nodiscard]] bool may_use_large_zone(const Placement& placement) const {
    return zone_for(placement) == Zone::kLarge || sizes_.single_pages || placement.last_resort;
  }
  [[nodiscard]] Usable usable_for(HeapParts heap, const Placement& placement) const {
    return {placement.own, heap.idle, may_use_large_zone(placement)};
  }

  /// What a growth may add.
  struct Allowance {
    std::size_t wish = 0;  ///< Within the target.
    std::size_t most = 0;  ///< Within the limit, and the device as far as is known.
    bool exact = false;
    std::size_t handle_bytes = 0;
  };
  /// A stitch that is about to be made or extended.
  struct Plan {
    Stitch* base = nullptr;
    Pieces pieces;
    std::size_t fresh_bytes = 0;
    std::size_t fresh_handle_bytes = 0;
  };

  Allowance allowance_for(HeapParts heap, const Placement& placement, const Growth& growth);
  [[nodiscard]] std::size_t handle_bytes(Zone zone) const;
  [[nodiscard]] std::size_t with_surplus(std::size_t bytes, Allowance allowance) const;
  std::size_t release_idle(HeapParts heap, Zone zone, std::size_t bytes);

  [[nodiscard]] bool is_huge(const Placement& placement) const;
  [[nodiscard]] bool covers_whole_handles(const Block& free, const Placement& placement) const;
  [[nodiscard]] bool fits_on_cut_handles(const Block& free, const Placement& placement) const;
  [[nodiscard]] bool admits_apart(const Block& free, const Placement& placement) const;
  void note_free_apart(const Block& block);
  /// The parts of the zone apart.
  [[nodiscard]] Range huge_addresses() const;
  [[nodiscard]] Range growable_addresses() const;
  [[nodiscard]] Window window_for_huge(std::size_t bytes) const;
  [[nodiscard]] Window window_for_growable(std::size_t bytes, Address at) const;
  bool release_apart(HeapParts heap);
  bool make_room_apart(HeapParts heap, std::size_t bytes, Allowance allowance);
  Block* add_huge(HeapParts heap, const Placement& placement, Allowance allowance);
  Block* add_growable(HeapParts heap, const Placement& placement, const Growth& growth);
  Block* take_new_pages(HeapParts heap, Window window, std::size_t handle_bytes);

  Plan plan_stitch(HeapParts heap, const Placement& placement, Allowance allowance, SetAside& kept);
  Block* stitch_own_pages(HeapParts heap, const Placement& placement);
  Block* carry_out(HeapParts heap, const Placement& placement, Plan& plan, SetAside& kept);
  bool add_fresh_pages(HeapParts heap, Zone zone, Plan& plan, SetAside& kept);
  void evict_stitches(HeapParts heap, std::size_t count);

  PageSpace pages_;
  const PageSizes sizes_;

  // What the place could hold at the last look at the device, and when to look again.
  std::size_t capacity_ = 0;
  std::size_t next_look_at_ = 0;

  // Since the last full trim.
  std::size_t remapped_bytes_ = 0;
  std::size_t own_stitch_mappings_ = 0;
  std::size_t longest_stitch_ = 0;
  std::size_t huge_growth_ = 0;        // By blocks of huge size in a row that found few free pages.
  bool regrets_huge_handles_ = false;  // Some had to be released for other blocks.
  bool shares_apart_ = false;  // A last resort has cut a handle there, so for now any block may.

  bool has_cut_apart_ = false;    // Since that zone was last found empty.
  bool lacks_addresses_ = false;  // The driver refused the last stitch its addresses.
  std::vector<int> shared_with_;
  unsigned peers_joining_ = 0;  // While any is being given access, nothing is unmapped.
};

}  // namespace strata::detail
