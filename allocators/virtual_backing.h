// Growth in place over one address range, and defragmentation by moving idle pages within it.
//
// The range is a single segment in which unmapped stretches are blocks too, called holes. To grow
// is to choose the window of holes and free blocks that needs the fewest pages, and map them. When
// memory is short, the pages come from idle blocks elsewhere. Live blocks never move.
#pragma once

#include <map>

#include "allocators/backing.h"
#include "allocators/stitches.h"
#include "allocators/virtual_source.h"

namespace strata::detail {

class VirtualBacking final : public Backing {
 public:
  VirtualBacking(std::unique_ptr<VirtualSource> source, Account& account, std::size_t least_growth);

  Block* grow(HeapParts heap, const Growth& growth) override;
  Block* stitch(HeapParts heap, const Growth& growth, Stitching which) override;
  [[nodiscard]] bool can_stitch() const override { return !source_->alias_addresses().empty(); }
  std::vector<Block*> unstitch(HeapParts heap, Block* block) override;
  std::size_t shrink(HeapParts heap, Shrinkage shrinkage, std::vector<Range>& detached) override;
  void release(const std::vector<Range>& /*detached*/) noexcept override {}
  [[nodiscard]] std::size_t releasable_part(const Block& idle) const override {
    return source_->whole_handles(idle.range(), SIZE_MAX).bytes;
  }
  [[nodiscard]] Block* segment_of(Address address) const override;
  [[nodiscard]] std::size_t held_bytes() const override { return held_bytes_; }
  [[nodiscard]] bool grows_in_place() const override { return true; }
  void share_with(int peer) override { source_->share_with(peer); }

 private:
  struct Window {
    Range range;
    std::size_t unmapped_bytes = SIZE_MAX;
  };
  struct Donor {
    Block* block;
    Range handles;
  };

  [[nodiscard]] Window cheapest_window(const Shelf& idle, const Growth& growth) const;
  [[nodiscard]] Window window_through(const Block* hole, bool upward, const Shelf& idle,
                                      const Growth& growth) const;
  [[nodiscard]] Window widened(Window window, std::size_t least) const;
  [[nodiscard]] std::vector<Donor> donors(const Shelf& idle, std::size_t bytes, Range spare) const;
  Block* stitch_own_pages(HeapParts heap, const Growth& growth);
  bool add_stitch(HeapParts heap, const Growth& growth);
  std::size_t unmap(HeapParts heap, const std::vector<Donor>& donors);
  Block* map_window(HeapParts heap, Range window);

  std::unique_ptr<VirtualSource> source_;
  Stitches stitches_{*source_};
  Account& account_;
  const std::size_t least_growth_;
  std::size_t held_bytes_ = 0;
  Block* first_ = nullptr;
  std::map<Address, Block*> holes_;  // No two are adjacent.
};

}  // namespace strata::detail
