// Which block an address belonged to when a kernel touched it. Hits arrive late, so this also keeps
// freed blocks, and those that newer ones have replaced. The watch's mutex guards it.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "checks/tracked_block.h"
#include "checks/watch/poison.h"

namespace strata::detail {

/// The number of the latest launch. What happens at a moment comes before all later launches.
using Moment = std::uint32_t;

/// A block, as the source of poison.
struct Origin {
  Range range{};
  std::string place{};
  const Site* allocated_at = nullptr;
  std::uint64_t allocation = 0;  ///< Which of the site's, from 1.
  /// What to add to an address in the block that holds the copy, to get one in this.
  Address shift = 0;
};

/// The poison that copies may have brought to some memory.
using Inheritance = std::map<poison::Word, Origin>;

struct WatchedBlock {
  struct Overwrite {
    Range range;
    Moment at = 0;
  };

  Origin self{};
  Range whole{};
  BlockPatterns words{};
  const Site* freed_at = nullptr;
  Moment born = 0;
  Moment freed = UINT32_MAX;
  Moment replaced = UINT32_MAX;
  std::vector<Overwrite> overwrites{};  ///< By the latest few copies.
  Inheritance inherited{};
};

class BlockHistory {
 public:
  /// It replaces the blocks that it overlaps.
  void add(WatchedBlock block);
  /// For a block inside another, or a graph's, which shares its addresses with others of the graph.
  /// Only its fresh word finds it again.
  void add_part(WatchedBlock part);
  /// The memory has another use from now on.
  void forget(Range range, Moment now);

  /// The latest block whose bytes or red zones hold `address`, live or freed.
  WatchedBlock* at(Address address);
  /// The latest that held `address` at some time after `launch` began, and that `fits`.
  const WatchedBlock* seen_by(Moment launch, Address address,
                              const std::function<bool(const WatchedBlock&)>& fits);
  /// The latest part that holds `address` and was filled with `word`.
  [[nodiscard]] const WatchedBlock* part_at(Address address, poison::Word word) const;

 private:
  std::map<Address, WatchedBlock> current_;  // By the start of `whole`. None overlap.
  std::deque<WatchedBlock> replaced_;
  std::unordered_map<poison::Word, std::deque<WatchedBlock>> parts_;
  std::size_t part_count_ = 0;
};

}  // namespace strata::detail
