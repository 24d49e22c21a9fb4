// How a best-fit heap gets more memory and gives it back: by segments, or by pages.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "allocators/best_fit/block_finder.h"
#include "allocators/best_fit/block_list.h"
#include "allocators/best_fit/last_use.h"
#include "allocators/biased_lock.h"
#include "allocators/sources/source.h"
#include "base/address_hull.h"

namespace strata::detail {

/// The parts of a heap that a backing changes, and the caller's hold on the heap's lock.
struct HeapParts {
  BlockList& blocks;
  FreeList& idle;
  BlockFinder& finder;
  BiasedLock::Guard& guard;
};

/// Which free blocks a request may take with no word from the backing. Any may be cut from the
/// small zone.
struct Zoning {
  std::size_t largest_small = SIZE_MAX;  ///< A larger request looks in the large zone first.
  /// If not 0, the large zone has whole segments, each for a request that rounds up to its size in
  /// this unit.
  std::size_t whole_unit = 0;
};

/// What a request may have of the zone apart.
enum class Apart : std::uint8_t {
  kNothing,
  kWholeHandles,  ///< If it is huge.
  kAnyPart,       ///< The last resort of all, since the rest of a huge handle is then stranded.
};

/// Memory that a place holds, at the addresses where its blocks are.
struct HeldRange {
  Range range;
  bool is_segment = false;  ///< One allocation from a source. Otherwise it is mapped pages.
};

/// A block that a miss is looking for.
struct Placement {
  std::size_t bytes = 0;  ///< A multiple of kMinAlignment.
  std::size_t alignment = kMinAlignment;
  const FreeList& own;       ///< Blocks on this list serve it, as idle ones do.
  bool is_chunk = false;     ///< It will be cut up, and any part may outlive the rest.
  bool last_resort = false;  ///< Any free block will do, whatever it then keeps from release.
  std::size_t requested =
      bytes;  ///< Before rounding. A source that keeps nothing is asked for this.
  Apart apart = Apart::kNothing;

  [[nodiscard]] bool fits_in(Range range) const {
    return round_up(range.address, alignment) + bytes <= range.end();
  }
};

struct Growth {
  bool exact = false;  ///< Memory is short, so take no more than is needed.
  /// Stitch or release free pages rather than let held_bytes() pass this.
  std::size_t target = SIZE_MAX;
  bool must_meet_target = false;
  bool fine_handles = false;  ///< Parts of the block will be wanted for stitches.
  /// What new memory is expected to have. Padding a request for it could cost a whole granule.
  std::size_t expected_alignment = kMinAlignment;
  /// Asks a heap of pages for a growable block: at this address or, for 0, with room behind it.
  std::optional<Address> growable_at{};
};

/// The stitches that need no new memory.
enum class StitchKind : std::uint8_t {
  kKnown,     ///< One that is mapped already.
  kOwnPages,  ///< A known or a new one that takes what it can from the placement's own list.
};

struct Shrinkage {
  std::size_t bytes = SIZE_MAX;  ///< Stop after this many.
  bool is_surplus = false;       ///< Nobody is short of memory, so the release may be regretted.
};

struct SegmentSizes {
  std::size_t granularity = 1;  ///< A power of two. With 1, the source sees the exact request.
  std::size_t least = 0;
  /// The size of the memory that the source draws on, which sets the sharing budget. With 0 there
  /// is no budget, and any segment may be cut.
  std::size_t capacity = 0;
  /// If set, the size to try for when the heap has no segment.
  std::function<std::size_t()> first = nullptr;
  bool is_sparable = false;  ///< See Account.
};

struct PageSizes {
  std::size_t least_growth = 0;
  /// Every handle is one page: slow to grow, but a block then keeps the least from others.
  bool single_pages = false;
  /// For a heap that knows of no queued work, and so can neither stitch nor trade between zones.
  bool one_zone = false;
};

/// The heap's lock covers every call but may_hold(), surely_holds() and grows_in_place(). A call
/// that is given HeapParts may drop the lock while it is in its source, so the heap may have
/// changed when it returns. The heap is sound whenever the lock is free, and after an exception.
class Backing {
 public:
  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  [[nodiscard]] virtual Zoning zoning() const = 0;
  /// Whether `placement` may have a free block that is not of the small zone.
  [[nodiscard]] virtual bool admits(const Block& large, const Placement& placement) const = 0;
  /// Readies such a block for `placement`. Returns how much of it to take, or 0 if it
  /// is not admitted after all.
  virtual std::size_t claim(Block* /*large*/, const Placement& placement) {
    return placement.bytes;
  }
  /// Looks for a way to admit more, and returns whether it found one.
  virtual bool recount() { return false; }
  [[nodiscard]] virtual bool can_grow_for_chunk() const { return true; }

  /// Adds idle memory, so that `bytes` in a row are free for `placement`. Returns an idle block
  /// among them, or else a taken block that meets the placement. Null if memory is out.
  virtual Block* grow(HeapParts heap, std::size_t bytes, const Placement& placement,
                      const Growth& growth) = 0;
  /// Gives idle memory back to the source, and returns its size.
  virtual std::size_t shrink(HeapParts heap, Shrinkage shrinkage) = 0;
  /// How much more than its `peak` use the heap may hold before it works to stay small.
  [[nodiscard]] virtual std::size_t slack_above(std::size_t peak) const = 0;

  /// Makes a block out of scattered free pages that are mapped again side by side. A stitched block
  /// comes in the state kLiveSlowFree.
  virtual Block* stitch(HeapParts /*heap*/, const Placement& /*placement*/, StitchKind /*kind*/) {
    return nullptr;
  }
  /// The pieces of a stitched block, or none. `last_use` is swapped for the stitch's previous one.
  virtual std::vector<Block*> unstitch(BlockList& /*blocks*/, Block* /*block*/,
                                       LastUse& /*last_use*/) {
    return {};
  }

  /// How much of an idle block shrink() could return.
  [[nodiscard]] virtual std::size_t releasable_part(const Block& idle) const = 0;
  /// How much of the rest is whole pages, in handles that are partly taken.
  [[nodiscard]] virtual std::size_t stranded_pages(const Block& /*idle*/) const { return 0; }
  /// What live blocks have been lent beyond their own segments' sizes.
  [[nodiscard]] virtual std::size_t lent_bytes() const { return 0; }
  /// Whether `address` is this heap's, be it in a block or not.
  [[nodiscard]] virtual bool holds(Address address) const = 0;
  /// The first block of the segment that holds `address`, or null.
  [[nodiscard]] virtual Block* segment_of(Address address) const = 0;
  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
  /// Adds disjoint ranges, in any order, that make up what the account is charged for this heap.
  virtual void add_held_ranges(std::vector<HeldRange>& ranges) const = 0;
  [[nodiscard]] virtual bool grows_in_place() const = 0;
  [[nodiscard]] virtual bool is_sparable() const { return false; }
  [[nodiscard]] virtual Account& account() const = 0;
  /// Opens present and future memory to another device.
  virtual void share_with(HeapParts /*heap*/, int /*peer*/) {}

  /// Checks its own state and its segments, and adds their blocks to `census`.
  virtual void check_invariants(const BlockList& blocks, Census& census) const = 0;

  /// False means that `address` is certainly not this heap's.
  [[nodiscard]] bool may_hold(Address address) const { return hull_.contains(address); }
  /// True means that it certainly is.
  [[nodiscard]] bool surely_holds(Address address) const { return home_.contains(address); }

 protected:
  void include(Range range) { hull_.include(range); }
  /// For the one range that is the heap's for as long as it lives.
  void include_home(Range range) {
    hull_.include(range);
    home_.include(range);
  }

 private:
  AddressHull hull_;
  AddressHull home_;
};

}  // namespace strata::detail
