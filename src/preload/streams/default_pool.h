// Stands in for a device's default memory pool.
//
// The blocks come from Strata's heap. This class decides whether they may, and keeps the figures
// that the pool's attributes report. What the pool would give back to the driver goes back to the
// heap's cache instead, up to a bound, unless the program has set a threshold or asked for a trim.
// Thread-safe.
#pragma once

#include <mutex>

#include "facade/routing/router.h"
#include "platform/per_process.h"
#include "preload/blocks/pooled_blocks.h"

namespace strata::detail::preload {

class DefaultPool {
 public:
  /// A current figure, and the most that it has been since a reset.
  struct Gauge {
    std::uint64_t now = 0;
    std::uint64_t high = 0;

    void set(std::uint64_t value) {
      now = value;
      high = std::max(high, value);
    }
  };
  struct Books {
    Gauge used;
    Gauge reserved;
    std::uint64_t most_ever_reserved = 0;
  };

  /// `device` is less than PooledBlocks::kMostDevices.
  static DefaultPool& of(int device) { return per_process<All>()[device]; }
  /// Null unless `handle` is some device's default pool.
  static DefaultPool* named(void* handle);
  /// Those that have served a block.
  static std::vector<DefaultPool*> in_use();
  static bool any_is_in_use() { return any_in_use.load(std::memory_order_relaxed); }
  /// Call it when any pool's settings may have changed, or a context has ended.
  static void reconsider_all();

  /// Whether the device's requests go to `heap`. False until decide() has said so.
  [[nodiscard]] bool uses(const StreamSafe& heap) const {
    return heap_.load(std::memory_order_relaxed) == &heap;
  }
  /// The same for `stacks`, which are the device's. It asks the driver if need be.
  bool decide(const std::shared_ptr<ContextStacks>& stacks);
  /// The driver's handle, once a block has been served.
  [[nodiscard]] void* handle() const { return handle_; }
  /// Null unless a context that has served blocks is alive.
  std::shared_ptr<ContextStacks> stacks();

  void count_allocation(std::size_t bytes, ThreadRecord& me) {
    const BiasedLock::Guard guard(books_lock_, me);
    books_.used.set(books_.used.now + bytes);
    if (books_.used.now <= books_.reserved.now) return;
    books_.reserved.set(pages_for(books_.used.now));
    books_.most_ever_reserved = std::max(books_.most_ever_reserved, books_.reserved.now);
  }
  void count_free(std::size_t bytes, ThreadRecord& me) {
    const BiasedLock::Guard guard(books_lock_, me);
    books_.used.now -= bytes;
    has_new_frees_ = true;
    freed_since_release_ += bytes;
  }
  Books books();
  void reset_high(Gauge Books::*gauge);
  /// Whether a block has been freed since the last call.
  bool take_new_frees();

  void set_threshold(std::uint64_t bytes) {
    const BiasedLock::Guard guard(books_lock_);
    freed_since_release_ += pages_for(1);  // The new threshold may be lower.
    threshold_ = bytes;
    threshold_is_set_ = true;
  }
  void apply_threshold();
  void trim_to(std::uint64_t bytes);
  /// The driver's own pool may keep memory from a time when it served the calls. False if not.
  bool trim_drivers_own();
  /// Opens the heap to the devices that the program has opened the pool to.
  void copy_access();

 private:
  using All = std::array<DefaultPool, PooledBlocks::kMostDevices>;

  static std::uint64_t pages_for(std::uint64_t bytes) { return round_up(bytes, 2 * kMiB); }
  bool can_stand_in(ContextStacks& stacks);
  void share_access(ContextStacks& stacks);
  /// Returns how much that leaves the pool beyond what is used.
  std::uint64_t shrink_books_to(std::uint64_t bytes);
  /// Returns whether unfinished work keeps more than that.
  bool release_above(std::uint64_t spare_bytes);
  void keep_to_threshold(std::uint64_t spare_bytes);
  void bound_cache();

  static inline std::atomic<bool> any_in_use{false};

  std::atomic<const StreamSafe*> heap_{nullptr};
  std::atomic<void*> handle_{nullptr};
  std::atomic<bool> has_served_{false};
  std::atomic<std::uint64_t> threshold_{0};
  std::atomic<bool> threshold_is_set_{false};
  std::atomic<std::size_t> reserved_when_bounded_{0};

  BiasedLock books_lock_;
  Books books_;
  bool has_new_frees_ = false;
  std::uint64_t freed_since_release_ = 0;

  std::mutex mutex_;
  bool decided_ = false;
  std::weak_ptr<ContextStacks> stacks_;
};

}  // namespace strata::detail::preload
