// How a best-fit heap gets more memory and gives it back: by segments, or in place.
#pragma once

#include <memory>
#include <vector>

#include "allocators/block_list.h"
#include "base/address_hull.h"

namespace strata::detail {

/// The parts of a heap that a backing changes.
struct HeapParts {
  BlockList& blocks;
  Shelf& idle;  ///< Free blocks that no queued work can touch.
};

struct Growth {
  std::size_t bytes = 0;          ///< The contiguous size needed.
  const Shelf* own = nullptr;     ///< Blocks on this shelf count toward it, as idle ones do.
  bool exact = false;             ///< Memory is short, so take no more than is needed.
  std::size_t target = SIZE_MAX;  ///< Move idle pages rather than let held_bytes() pass this.
  bool must_meet_target = false;
  bool streams_overlap = false;
};

/// Which stitch may serve a request.
enum class Stitching : std::uint8_t {
  kKnown,     ///< Only one that is mapped already.
  kToSave,    ///< A new one too, where plain growth would pass the target.
  kOwnPages,  ///< A known or a new one that takes what it can from the own shelf. It never grows.
};

/// Stitching::kOwnPages is worth its mappings only for a request of at least this size, and only if
/// this share of it can come from the own shelf.
inline constexpr std::size_t kLeastOwnStitch = 8 * kMiB;
inline constexpr std::size_t kOwnShareDivisor = 4;

struct Shrinkage {
  std::size_t bytes = SIZE_MAX;           ///< Stop after this many.
  std::size_t segments_below = SIZE_MAX;  ///< Leave larger segments alone.
};

/// The heap's lock covers every call but may_hold() and release().
class Backing {
 public:
  Backing() = default;
  Backing(const Backing&) = delete;
  Backing& operator=(const Backing&) = delete;
  virtual ~Backing() = default;

  /// Adds idle memory. Returns an idle block in a run of free blocks that is large enough, or null
  /// if memory is out. The heap is sound after an exception.
  virtual Block* grow(HeapParts heap, const Growth& growth) = 0;

  /// Makes a block out of scattered free pages that are mapped again side by side.
  virtual Block* stitch(HeapParts /*heap*/, const Growth& /*growth*/, Stitching /*which*/) {
    return nullptr;
  }
  [[nodiscard]] virtual bool can_stitch() const { return false; }
  virtual std::vector<Block*> unstitch(HeapParts /*heap*/, Block* /*block*/) { return {}; }

  /// Takes idle memory out of the heap and returns its size. Whatever could block while it is freed
  /// is added to `detached`, for the caller to release() once it has dropped its lock.
  virtual std::size_t shrink(HeapParts heap, Shrinkage shrinkage, std::vector<Range>& detached) = 0;
  virtual void release(const std::vector<Range>& detached) noexcept = 0;

  /// How much of an idle block shrink() could return.
  [[nodiscard]] virtual std::size_t releasable_part(const Block& idle) const {
    return idle.fills_segment() ? idle.bytes : 0;
  }

  /// The first block of the segment that holds `address`, or null.
  [[nodiscard]] virtual Block* segment_of(Address address) const = 0;

  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
  [[nodiscard]] virtual bool grows_in_place() const = 0;
  virtual void share_with(int /*peer*/) {}

  /// False means that `address` is certainly not this heap's.
  [[nodiscard]] bool may_hold(Address address) const { return hull_.contains(address); }

 protected:
  void include(Range range) { hull_.include(range); }

 private:
  AddressHull hull_;
};

}  // namespace strata::detail
