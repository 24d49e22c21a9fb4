// Best fit within the segments of one private pool. Not thread-safe.
//
// The shared heap cannot serve here: torch.compile rewinds a pool to an earlier state, which needs
// blocks at given addresses, and the pool's free memory is still written by its graphs.
//
// A segment may continue the one before it, and blocks then span both. So a pool that grows at its
// end needs no more than its largest graph, whatever the order of the captures.
#pragma once

#include <map>
#include <set>

#include "base/bytes.h"
#include "strata/types.h"

namespace strata::detail {

class Arena {
 public:
  /// A segment serves only requests of its own kind.
  struct Kind {
    Address stream = 0;
    bool small = false;
    Address tag = 0;  ///< The address of its name.
    bool spilled = false;
    auto operator<=>(const Kind&) const = default;  // NOLINT(*-use-nullptr)
  };

  struct Segment {
    std::size_t bytes = 0;
    Kind kind;
    bool grows = false;  ///< It continues its kind's growing run if it is adjacent, or starts one.
    int serial = 0;
    bool continues = false;
  };

  /// Returns the segment as it was added.
  Segment add_segment(Address address, Segment segment);
  /// The free end of the kind's growing run. Its address is 0 if there is no such run.
  [[nodiscard]] Range tail(Kind kind) const;

  /// Empty if no gap is large enough. With `whole_gap`, the result may be larger than `bytes`.
  Range take(std::size_t bytes, Kind kind, bool whole_gap = false);
  [[nodiscard]] bool has_gap(std::size_t bytes, Kind kind) const {
    const auto gap = by_size_.lower_bound({kind, bytes});
    return gap != by_size_.end() && gap->kind == kind;
  }
  /// False unless the whole range is free, and of that kind. It may be tagged or spilled.
  bool take_at(Range range, Kind kind);
  void give_back(Range range);

  /// Forgets the segments that hold no block, and returns them.
  std::map<Address, Segment> remove_idle_segments();
  [[nodiscard]] const std::map<Address, Segment>& segments() const { return segments_; }

 private:
  using Gaps = std::map<Address, std::size_t>;

  /// Among equals the oldest segment wins, so ranks that allocate alike choose alike.
  struct SizeKey {
    Kind kind;
    std::size_t bytes = 0;
    int serial = 0;
    Address address = 0;
    auto operator<=>(const SizeKey&) const = default;  // NOLINT(*-use-nullptr)
  };

  [[nodiscard]] SizeKey key_of(Range gap) const;
  [[nodiscard]] bool is_border(Address address) const;
  void add_gap(Range gap);
  Range remove_gap(Gaps::iterator gap);

  std::map<Address, Segment> segments_;
  std::map<Kind, Address> growing_ends_;
  Gaps gaps_;
  std::set<SizeKey> by_size_;
};

}  // namespace strata::detail
