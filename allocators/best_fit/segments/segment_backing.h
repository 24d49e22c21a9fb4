// Growth by segments from a Source. Blocks never merge across segments.
//
// A segment can be released only when all of it is free, so one small survivor can strand the rest.
// What could be stranded, whatever is freed next, is therefore charged to the place's sharing
// budget:
//   - A shared segment, in the small zone, is cut freely. It is charged in full.
//   - A whole segment, in the large zone, has one block at a time. It is charged for what it has
//     beyond the segment that the source would give that block, which is nothing for an exact fit.
// So the segments that cannot be released never take more than the budget beyond what the same
// blocks would take straight from the source. Only a placement of last resort may break that.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "allocators/best_fit/backing.h"

namespace strata::detail {

class SegmentBacking final : public Backing {
 public:
  SegmentBacking(std::unique_ptr<Source> source, Account& account, SegmentSizes sizes);
  ~SegmentBacking() override;

  [[nodiscard]] Zoning zoning() const override;
  [[nodiscard]] bool admits(const Block& large, const Placement& placement) const override {
    return large.fills_segment() && terms_for(large, placement).has_value();
  }
  std::size_t claim(Block* large, const Placement& placement) override;
  bool recount() override;
  [[nodiscard]] bool can_grow_for_chunk() const override;

  Block* grow(HeapParts heap, std::size_t bytes, const Placement& placement,
              const Growth& growth) override;
  std::size_t shrink(HeapParts heap, Shrinkage shrinkage) override;
  [[nodiscard]] std::size_t slack_above(std::size_t peak) const override;

  [[nodiscard]] std::size_t releasable_part(const Block& idle) const override {
    return idle.fills_segment() ? idle.bytes : 0;
  }
  [[nodiscard]] std::size_t lent_bytes() const override;
  [[nodiscard]] bool holds(Address address) const override {
    return segment_of(address) != nullptr;
  }
  [[nodiscard]] Block* segment_of(Address address) const override;
  [[nodiscard]] std::size_t held_bytes() const override { return held_bytes_; }
  void add_held_ranges(std::vector<HeldRange>& ranges) const override;
  [[nodiscard]] bool is_sparable() const override { return sizes_.is_sparable; }
  [[nodiscard]] bool grows_in_place() const override { return false; }
  [[nodiscard]] Account& account() const override { return account_; }
  void check_invariants(const BlockList& blocks, Census& census) const override;

 private:
  struct Segment {
    std::size_t bytes = 0;
    Block* first = nullptr;
    /// Frees do not refund it. It stays until the segment is seen to be free.
    std::size_t charge = 0;
  };
  /// How a segment may serve a block.
  struct Terms {
    Zone zone = Zone::kLarge;
    std::size_t charge = 0;
    std::size_t ceiling = SIZE_MAX;  ///< The most that the place's charges may then add up to.
  };

  [[nodiscard]] bool has_budget() const { return sizes_.capacity != 0; }
  [[nodiscard]] std::size_t budget() const;
  [[nodiscard]] std::size_t own_segment_bytes(std::size_t bytes) const;
  [[nodiscard]] std::size_t shared_segment_bytes(std::size_t bytes) const;
  [[nodiscard]] std::optional<Terms> terms_for(const Block& whole,
                                               const Placement& placement) const;
  void refund(Address address, Segment& segment);

  Block* grow_without_budget(HeapParts heap, std::size_t bytes, bool exact);
  Block* add_shared_segment(HeapParts heap, std::size_t bytes);
  Block* add_segment(HeapParts heap, std::size_t bytes, Zone zone, std::size_t charge = 0);
  [[nodiscard]] static std::vector<Block*> choose_to_release(FreeList& idle, Shrinkage shrinkage);
  Range acquire(std::size_t bytes);
  void release(Range segment) noexcept;

  std::unique_ptr<Source> source_;
  Account& account_;
  const SegmentSizes sizes_;
  std::map<Address, Segment> segments_;
  std::size_t held_bytes_ = 0;

  std::set<Address> charged_;  // The segments that have a charge, and perhaps a few more.
  Address next_to_recount_ = 0;

  // Work that repeats asks again for the sizes that were released as surplus, and earns slack.
  std::multiset<std::size_t> released_sizes_;
  std::size_t regretted_bytes_ = 0;
};

}  // namespace strata::detail
