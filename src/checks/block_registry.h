// The live blocks by address, and the latest freed ones. The inspector's mutex guards it.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "checks/tracked_block.h"

namespace strata::detail {

class BlockRegistry {
 public:
  /// A place's pooled blocks as their user sees them: with no red zones and no quarantine.
  struct Tally {
    std::uint64_t live_bytes = 0;
    std::uint64_t peak_live_bytes = 0;
    std::uint64_t frees = 0;
  };

  void add(TrackedBlock block);
  /// Moves the live block that starts at `address`, if there is one, to the freed ones.
  std::optional<TrackedBlock> remove(Address address, const Site* freed_at);
  /// Removes the blocks of contexts that have been reset or destroyed.
  std::vector<TrackedBlock> remove_dead();

  [[nodiscard]] const TrackedBlock* live_around(Address address) const;
  /// The same, but its red zones count.
  [[nodiscard]] const TrackedBlock* live_beside(Address address) const;
  [[nodiscard]] const TrackedBlock* freed_at(Address address) const;
  /// The one that was freed last. It reads them all.
  [[nodiscard]] const TrackedBlock* freed_around(Address address) const;
  [[nodiscard]] const std::map<Address, TrackedBlock>& live() const { return live_; }
  /// `change` may not move a block.
  template <typename Change>
  void for_each_live(const Change& change) {
    for (auto& [address, block] : live_) change(block);
  }
  Tally& tally(Place place) { return tallies_[{place.kind, place.device}]; }
  [[nodiscard]] std::uint64_t last_serial() const { return serial_; }

 private:
  std::map<Address, TrackedBlock> live_;
  std::unordered_map<Address, TrackedBlock> freed_;
  std::deque<std::pair<Address, std::uint64_t>> freed_order_;  // With the free's serial.
  std::map<std::pair<Place::Kind, int>, Tally> tallies_;
  std::vector<std::shared_ptr<Context>> contexts_;
  std::uint64_t serial_ = 0;
};

}  // namespace strata::detail
