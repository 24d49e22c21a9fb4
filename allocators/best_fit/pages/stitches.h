// Stitches: second addresses for scattered free pages, under which they form one block.
//
// Mapping a page again needs no wait, because its first mapping stays. The stream that freed it can
// therefore use it at once, as it could at the old address. While a stitch is in use its pieces are
// taken out of the heap, so no page ever has two users.
//
// Each stitch has addresses of its own from the driver, so no pattern of blocks can leave a request
// without a place. It outlives its block, and serves any later request that finds its leading
// pieces free, so repeating work soon makes no driver call. Those that go unused are evicted.
//
// A block always starts where its stitch does. So each use of a stitch comes after all its earlier
// ones, and work that could touch anything past an idle handle would have covered that handle too.
//
// The heap's lock protects all this. Calls that are given its guard drop it around the driver.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "allocators/best_fit/backing.h"
#include "allocators/best_fit/pages/pieces.h"

namespace strata::detail {

struct Stitch {
  std::shared_ptr<PageSource::Reservation> reservation;
  Range mapped;
  Address start = 0;  ///< Of its blocks. It lies in the first handle.
  /// What lies under it from `start` on. Each `first` is only a hint, and may be out of date.
  std::vector<Piece> pieces{};
  std::size_t mappings = 0;

  std::uint64_t born = 0;  ///< On a clock that counts the uses of all stitches, as is the next.
  std::uint64_t used = 0;
  LastUse last_use{};
  Block* block = nullptr;       ///< Set while it is in use.
  std::vector<Block*> taken{};  ///< Likewise.

  /// The largest block that it can hold.
  [[nodiscard]] std::size_t bytes() const { return mapped.end() - start; }
};

class Stitches {
 public:
  /// Addresses that are in no stitch any more, and are still mapped.
  struct DeadAlias {
    Range mapped;
    std::shared_ptr<PageSource::Reservation> reservation;
    LastUse last_use{};  ///< It is over, and is only here to be let go of with no lock held.
  };
  using DeadAliases = std::list<DeadAlias>;

  /// `home` finds the first block of the heap's segment that holds an address.
  Stitches(const PageSource& source, const PageTable& table, std::function<Block*(Address)> home)
      : source_(source), table_(table), home_(std::move(home)) {}

  /// A block over the oldest known stitch whose leading pieces are usable, or null. At least
  /// `least_owned` bytes of it are on the placement's own list.
  Block* reuse(HeapParts heap, const Placement& placement, const Usable& usable,
               std::size_t least_owned = 0);
  /// The longest stitch that is usable throughout, and has addresses to grow into `placement`.
  /// Its pieces' hints are then up to date.
  Stitch* extendable(HeapParts heap, const Placement& placement, const Usable& usable);

  /// Reserves addresses for a stitch that has nothing mapped yet. Null if there are none.
  Stitch* create(BiasedLock::Guard& guard, const Placement& placement);
  /// Keeps a stitch from reuse and eviction, as create() does, until take() or abandon().
  void withhold(Stitch& stitch);
  /// Maps pieces, which the caller has set aside, at the end of a withheld stitch. False if the
  /// driver has no memory for that.
  bool extend(BiasedLock::Guard& guard, Stitch& stitch, const std::vector<Piece>& pieces,
              const Placement& placement, const PageSource::Devices& devices);
  /// Makes a block of `bytes` over a withheld stitch, whose leading pieces are free.
  Block* take(HeapParts heap, Stitch& stitch, std::size_t bytes);
  void abandon(Stitch& stitch);

  /// Ends a stitched block, and returns its pieces for the caller to free.
  std::vector<Block*> dissolve(BlockList& blocks, Block* block, LastUse& last_use);

  /// Whether so many are unused that the oldest should go.
  [[nodiscard]] bool are_too_many() const;
  /// Looks at the `count` that were used longest ago, and drops those that no work can touch.
  void evict(BiasedLock::Guard& guard, std::size_t count);
  /// Cuts each stitch short of `handles`, which are idle, in address order and about to be
  /// unmapped.
  void cut_short_of(const std::vector<Piece>& handles);
  /// Unmaps what has been evicted, abandoned or cut off.
  void unmap_dead_aliases(BiasedLock::Guard& guard);

  /// The stitch whose addresses hold `address`, or null.
  [[nodiscard]] const Stitch* at(Address address) const;
  /// Calls `visit` with each stitch that has a block.
  template <typename Visit>
  void for_each_in_use(Visit visit) const {
    for (const auto& [key, stitch] : stitches_) {
      if (stitch.block != nullptr) visit(stitch);
    }
  }
  [[nodiscard]] std::vector<Range> usable_ranges() const;
  /// The dead aliases too.
  [[nodiscard]] std::vector<Range> mapped_ranges() const;

  /// Pieces are mapped and meet at the edges of handles, and the totals add up. Adds the stitched
  /// blocks to `census`, and returns their bytes.
  std::size_t check_invariants(const BlockList& blocks, Census& census) const;

 private:
  Block* locate(HeapParts heap, Piece& piece) const;
  /// How many of a stitch's first `bytes` are on `usable.own`, if all of them are usable.
  std::optional<std::size_t> owned_if_usable(HeapParts heap, Stitch& stitch, std::size_t bytes,
                                             const Usable& usable) const;
  void add_unused(Stitch& stitch);
  void cut(Stitch& stitch, std::size_t pieces, Address from);

  const PageSource& source_;
  const PageTable& table_;
  const std::function<Block*(Address)> home_;
  std::map<Address, Stitch> stitches_;  // By their reservations.
  std::vector<Stitch*> unused_;         // Oldest first. It has capacity for all.
  std::size_t unused_mappings_ = 0;
  std::uint64_t clock_ = 0;
  DeadAliases dead_;
};

}  // namespace strata::detail
