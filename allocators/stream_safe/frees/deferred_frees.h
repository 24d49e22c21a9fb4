// Freed blocks that must wait for other streams or for a graph before anyone reuses them.
//
// A block queues on the first timeline that it waits for, and moves to the next when that wait is
// over. Thread-safe. Streams are asked, and blocks go back to their owners, with the lock dropped.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <vector>

#include "allocators/stream_safe/heaps/block_owner.h"

namespace strata::detail {

class DeferredFrees {
 public:
  struct Entry {
    std::shared_ptr<BlockOwner> owner{};
    Block* block = nullptr;                  ///< Null if the entry only keeps something alive.
    std::vector<Wait> waits{};               ///< The last is the one that it queues on.
    std::shared_ptr<StreamFreeList> home{};  ///< Where it then goes, if not to the idle list.
    std::shared_ptr<void> kept_alive{};
    /// Later blocks with the same owner and wait, chained by `next`.
    Block* followers = nullptr;

    [[nodiscard]] std::size_t bytes() const;
  };

  /// Fences are asked for in batches, unless `fence_now` is set or there are several waits.
  void add(Entry entry, bool fence_now);
  /// The same for a block that waits only for what `stream` has been given so far. A run of such
  /// blocks shares one entry.
  void add_behind(const std::shared_ptr<Timeline>& stream, const std::shared_ptr<BlockOwner>& owner,
                  Block* block, ThreadRecord& me);

  /// Puts back the blocks whose waits are over, looking at about `most` timelines. Returns whether
  /// any wait was over.
  bool collect(std::size_t most = tuning::kStreamsPerMiss);
  [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_relaxed); }

  void add_waits(std::vector<Wait>& waits);
  void add_usage(PoolUsage& usage);

  /// Each entry is in the queue of its last wait, and holds deferred blocks. Returns their number.
  std::size_t check_invariants();

 private:
  struct Queue {
    std::shared_ptr<Timeline> timeline;
    std::deque<Entry> entries;
    Epoch newest = 0;
    std::size_t unfenced_bytes = 0;
    bool parked = false;
  };
  using Queues = std::list<Queue>;

  Queue& enqueue(Entry& entry);
  void note_arrival(Queues::iterator queue, std::size_t bytes);
  static bool completes_batch(Queue& queue);
  void send_to_back(Queues::iterator queue, bool parked);
  bool visit_next(Queues& from, std::vector<Entry>& finished);
  void visit(std::size_t most, std::vector<Entry>& finished);
  void settle(std::vector<Entry>& finished);

  std::atomic<bool> empty_{true};
  BiasedLock lock_;
  // Each in the order of its next visits. A queue is parked while its timeline has no fence to ask
  // about, as that of a live graph or a destroyed stream never has. It must not hide the others.
  Queues moving_;
  Queues parked_;
  std::map<const Timeline*, Queues::iterator> queues_;
};

}  // namespace strata::detail
