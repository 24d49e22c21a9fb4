// Private pools: memory that serves only the tensors which are diverted to it, such as a graph's.
//
// A pool cuts its tensors from segments, which are Strata blocks or come from its own source. Both
// kinds count as the place's reserved memory. Thread-safe. The mutex is dropped to add or release
// a segment.
#pragma once

#include <bitset>
#include <list>

#include "tensors/arena.h"
#include "tensors/homes.h"

namespace strata::detail {

/// Only PrivatePools looks at more than the first two members.
struct PrivatePool {
  Place place;
  PoolName name;
  std::shared_ptr<SegmentSource> source{};
  std::bitset<3> traits{};
  int users = 0;
  std::atomic<int> growths{0};  ///< Under way. They keep a dead pool from being forgotten.
  Arena arena{};

  struct Deferred {
    Range range;
    std::vector<Wait> waits;
  };
  std::list<Deferred> deferred{};
  std::vector<Range> kept_for_graphs{};

  [[nodiscard]] bool has(PoolTrait trait) const { return traits[static_cast<std::size_t>(trait)]; }
};

struct PoolBlock {
  PrivatePool* pool = nullptr;  ///< Null for none.
  Range range;
};

class PrivatePools {
 public:
  PrivatePools(Facade& facade, Framework& framework) : facade_(facade), framework_(framework) {}

  // These are as in TensorHeap.
  void retain(Place place, PoolName name, std::shared_ptr<SegmentSource> source);
  void release(Place place, PoolName name);
  int users(Place place, PoolName name);
  void set_trait(Place place, PoolName name, PoolTrait trait, bool has);
  bool has_trait(Place place, PoolName name, PoolTrait trait);
  void begin_diverting(Place place, PoolName name, std::function<bool(StreamHandle)> filter);
  void end_diverting(Place place, PoolName name);

  [[nodiscard]] bool any_diversion() const { return diverting_.load(std::memory_order_relaxed); }
  /// The pool that the home's tensors are diverted to, or null.
  PrivatePool* pool_for(const Home& home);

  /// Grows the pool if need be.
  Range take(PrivatePool& pool, std::size_t bytes, const Home& home);
  [[nodiscard]] bool may_lend() const { return has_had_lender_.load(std::memory_order_relaxed); }
  /// From what a lending pool has free.
  PoolBlock borrow(std::size_t bytes, const Home& home);
  /// From whichever pool has that range free, once its recorded uses have finished.
  PoolBlock take_at(Range range, const Home& home);
  void give_back(PoolBlock block, std::vector<Wait> waits);
  /// For memory that a graph's launches use, and that nothing orders a later user behind.
  void give_back_when_dead(PoolBlock block);

  /// Frees the idle segments of one dead pool or, for {0, 0}, of all, and returns their size. If
  /// there are any it waits for the device, since a graph's last launch may still be running.
  std::size_t release_dead(Place place, PoolName only);
  /// By address. A segment and those that continue it are one.
  std::vector<TensorSegment> segments(Place place, PoolName only);

 private:
  using Key = std::pair<int, PoolName>;
  struct Diversion {
    PrivatePool* pool = nullptr;
    std::function<bool(StreamHandle)> filter;
    std::thread::id opener;
  };
  struct Want {
    std::size_t bytes = 0;
    Range tail;
    bool may_grow = false;
    bool has_outgrown = false;  ///< The pool has a gap of at least half the size.
  };
  struct NewSegment {
    Range range;
    bool grows = false;
  };

  static Key key_of(Place place, PoolName name) {
    return {place == Place::pinned() ? -1 : place.device, name};
  }
  PrivatePool& named(Place place, PoolName name);
  PrivatePool& named_or_new(Place place, PoolName name);
  Range take_new(PrivatePool& pool, std::size_t bytes, const Home& home,
                 std::unique_lock<std::mutex>& lock);
  NewSegment new_segment(const PrivatePool& pool, const Want& want, const Home& home);
  Address from_source(SegmentSource& source, std::size_t bytes, const Home& home);
  void release_segment(SegmentSource* source, const TensorSegment& segment);

  Facade& facade_;
  Framework& framework_;
  std::mutex mutex_;
  std::map<Key, PrivatePool> pools_;
  std::vector<Diversion> diversions_;
  std::atomic<bool> diverting_{false};
  std::atomic<bool> has_had_lender_{false};
  int next_serial_ = 0;
};

}  // namespace strata::detail
