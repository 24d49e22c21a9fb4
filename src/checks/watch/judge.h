// Decides whether a hit is a fault, and whose. Any word can also be data, so a hit counts only if
// the blocks' history explains how that poison came to be at that address. The watch's mutex
// guards it.
#pragma once

#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "checks/watch/block_history.h"
#include "checks/watch/hit_log.h"

namespace strata::detail {

struct Fault {
  enum class Kind : std::uint8_t { kUninitialized, kOverflow, kUnderflow, kAfterFree };

  Kind kind = Kind::kUninitialized;
  Hit hit{};
  Origin origin{};  ///< The block to blame.
  const Site* freed_at = nullptr;
  bool was_copied = false;
  std::optional<Origin> copy{};  ///< The block in which the copy was read, if it is Strata's.
  bool recurs = false;           ///< It may be padding, and its launch met the like elsewhere.
};

class Judge {
 public:
  /// Chooses the words for a block from `site`.
  BlockPatterns words_for(const Site* site, std::size_t bytes);

  /// `host_can_copy` is for memory whose copies by the host go unseen.
  void add_block(WatchedBlock block, bool host_can_copy);
  void add_part(WatchedBlock part);
  void note_free(Address address, const Site* freed_at, Moment now);
  void forget(Range range, Moment now) { blocks_.forget(range, now); }
  /// `is_dense` is false for a copy with a pitch, which leaves gaps in `to`.
  void note_copy(Range to, Address from, bool is_dense, Moment now);
  /// The latest copy has reached `to` on the host, which shows what poison it really took along.
  void note_arrival(Range to);
  /// From now on kernels may copy poison unseen.
  void note_unwatched_launch() { any_unwatched_launch_ = true; }

  std::optional<Fault> judge(const Hit& hit);
  /// The block at `from`, if a copy has brought all of it to `to` on the host, and nothing but
  /// poison. Padding is never the whole of a block.
  std::optional<Origin> judge_arrival(Range to, Address from);

  /// A wide read that takes poison along with data, or a read of part of a lone word, may just be
  /// copying a struct with its padding. That is known only when its launch is over.
  static bool may_be_padding(const Fault& fault);
  /// Whether such a read's launch stored the poison again.
  bool was_only_carried(const Fault& fault);

 private:
  /// What is known of one fresh word.
  struct Trail {
    Origin latest{};
    bool left_unseen = false;    ///< It may have gone to memory that is not followed.
    bool was_carried = false;    ///< A kernel has copied it as padding.
    Moment stored = UINT32_MAX;  ///< The first launch that wrote it.
    bool stored_in_own = false;  ///< That was to a block which has it for its poison.
    bool has_been_read = false;
  };

  /// What `range` may hold.
  Inheritance poison_in(Range range);
  void note_store(const Hit& hit);
  std::optional<Fault> judge_forbidden(const Hit& hit, Moment launch);
  std::optional<Fault> judge_fresh(const Hit& hit, Moment launch);
  std::optional<Fault> judge_in_own_block(const Hit& hit, Moment launch, const WatchedBlock& block);
  std::optional<Fault> judge_copied(const Hit& hit, Moment launch);

  BlockHistory blocks_;
  std::deque<std::pair<Range, Inheritance>> outside_copies_;  // To pageable memory, latest first.
  std::unordered_map<const Site*, unsigned> tags_;
  std::unordered_map<poison::Word, Trail> trails_;
  std::set<std::pair<unsigned, poison::Word>> stores_;  // By line of launch.
  bool any_unwatched_launch_ = false;
};

}  // namespace strata::detail
