// A pool: memory of one kind that is not handed out while queued work may still touch it.
//
// This is what the stream-safe and the pinned layer share. Each adds its own rule for the stream
// that frees a block. Thread-safe.
#pragma once

#include <optional>

#include "allocators/stream_safe/reclaim.h"

namespace strata::detail {

class Pool {
 public:
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  virtual ~Pool() = default;

  /// Returns null if the request's way does not meet it.
  void* allocate(const Request& request) {
    const Caller& caller = request.caller;
    if (caller.raw && request.way == Way::kUsual) caller.stream->on_raw_allocation(caller.handle);
    return do_allocate(request);
  }

  /// With no stream, the block's only unfinished uses must be those that were recorded or that the
  /// caller names. Throws Error for a bad pointer.
  void deallocate(Address address, const Caller& caller);

  /// False if no live block holds `address`.
  bool record_use(Address address, const Caller& user);
  bool record_use(Address address, const std::shared_ptr<Timeline>& user);
  /// For the start of a live block.
  bool has_recorded_uses(Address block) { return parts_.uses.has(block); }

  // Getting memory back: see reclaim.h.
  void collect(const Caller& caller) { reclaim::collect(parts_, caller); }
  std::vector<Wait> pending_fences() { return reclaim::pending_fences(parts_); }
  bool wait_for_devices(const Caller& caller) { return reclaim::wait_for_devices(parts_, caller); }
  std::size_t trim(Waiting waiting, const Caller& caller = {}, std::size_t bytes = SIZE_MAX) {
    return reclaim::trim(parts_, waiting, caller, bytes);
  }
  void release_idle() { parts_.heap.shrink({}); }
  /// Whether a trim could release anything, even after waiting. This call does not wait.
  bool has_memory_to_release() {
    collect({});
    return !parts_.deferred.empty() || parts_.heap.has_releasable_run();
  }

  bool holds(Address address) { return parts_.heap.holds(address); }
  std::optional<Range> find(Address address);
  void add_usage(PoolUsage& usage);
  void add_held_ranges(std::vector<HeldRange>& ranges) { parts_.heap.add_held_ranges(ranges); }
  std::size_t live_bytes();
  void add_live_blocks(std::vector<Range>& blocks);
  /// Memory whose bytes nobody needs. A freed block that a graph may still read is not among it.
  void add_free_ranges(std::vector<Range>& ranges);

  /// No larger request can ever succeed.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] bool grows_in_place() const { return parts_.grows_in_place(); }
  [[nodiscard]] bool is_sparable() const { return parts_.heap.backing().is_sparable(); }
  [[nodiscard]] bool is_spared() const { return is_sparable() && account().spares(); }
  [[nodiscard]] Account& account() const { return parts_.account; }
  [[nodiscard]] const std::shared_ptr<Context>& context() const { return parts_.context; }

  /// Every part's, and that the parts agree. No other thread may be in the pool.
  void check_invariants();

 protected:
  /// A block that has been taken from the user.
  struct Freed {
    DeferredFrees::Entry entry;
    bool leaves_graph_pool = false;
  };

  /// `context` is the one that the memory dies with, or null.
  Pool(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context,
       const PoolPolicy& policy);

  virtual void* do_allocate(const Request& request) = 0;
  virtual void do_deallocate(Address address, const Caller& caller) = 0;

  // The fast paths. They make no driver call, and return null or false for whatever they cannot do
  // at once, bad arguments included. `list` is the cache's stream's, or null for the idle cache.

  void* try_allocate(std::size_t bytes, StreamCache& cache, StreamFreeList* list,
                     ThreadRecord& me) {
    void* pointer = nullptr;
    if (bytes - 1 < parts_.largest_small) {  // The subtraction sends 0 past both tests.
      pointer = cache.try_allocate(bytes, me);
    } else if (bytes - 1 < largest_fast_) {
      pointer = parts_.heap.try_allocate(bytes, list, me);
    }
    if (pointer != nullptr) [[likely]] {
      parts_.account.live().add(bytes, me);
    }
    return pointer;
  }

  bool try_free(Address address, StreamCache& cache, StreamFreeList* list, ThreadRecord& me) {
    std::size_t bytes = cache.try_free(address, me);
    if (bytes == 0) {
      if (largest_fast_ == 0) return false;
      bytes = parts_.heap.try_free(address, list, me);
      if (bytes == 0) return false;
    }
    parts_.account.live().subtract(bytes, me);
    return true;
  }

  // The steps that the layers build on. `own` is the stream whose freed memory the call may have at
  // once. With null, it has idle memory only.

  void* allocate_for(StreamState* own, const Request& request);
  /// False unless the block can go straight back to `own`, or become idle.
  bool try_free_to(StreamState* own, Address address, const Caller& caller);
  Freed take_back(Address address, const Caller& caller);
  /// Keeps the block from everyone until its waits and the caller's stream have finished.
  void put_back_when_finished(Freed freed, const Caller& caller, bool fence_now);

  PoolParts& parts() { return parts_; }

 private:
  void* allocate_after_miss(StreamState* own, const Request& request);

  const std::size_t largest_fast_;
  PoolParts parts_;
  const std::size_t capacity_;
};

using Pools = std::vector<std::shared_ptr<Pool>>;

}  // namespace strata::detail
