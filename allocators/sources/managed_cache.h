// The source of managed memory, which keeps freed allocations and gives them out again whole.
//
// Advice, prefetches and stream attachments belong to a driver allocation, so blocks never share
// one. An allocation is reused only once it has been made to look new, and is otherwise released.
// Thread-safe. The mutex is dropped before each driver call.
#pragma once

#include <list>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "allocators/sources/account.h"
#include "base/mutex.h"
#include "platform/context.h"

namespace strata::detail {

class Source;

class ManagedCache {
 public:
  /// What a program has done to an allocation. A prefetch is the one that cannot be undone.
  enum class Change : std::uint8_t { kNone, kAdvice, kPrefetch };

  /// It charges `account` for all that it holds. Without `keeps`, nothing is reused.
  ManagedCache(std::shared_ptr<Context> context, Account& account, bool keeps);
  ManagedCache(const ManagedCache&) = delete;
  ManagedCache& operator=(const ManagedCache&) = delete;
  ~ManagedCache();

  /// For a pool that never reuses, and that the cache outlives. Its releases do not wait.
  std::unique_ptr<Source> make_source();

  /// Promises that the process will note() every change, and give attachments the allocation's own
  /// range. Reuse then costs no driver call, and a block may get a somewhat larger allocation.
  static void rely_on_notes();
  static bool relies_on_notes();
  void note(Range range, Change change);
  std::optional<Range> allocation_at(Address address);

  // These wait for the device if they release anything. They return its size.
  /// What cannot be reused, and the longest idle of what is over the limit.
  std::size_t release_surplus();
  std::size_t release_idle();
  bool has_idle();

 private:
  class AsSource;
  using IdleOrder = std::list<Address>;
  struct Allocation {
    std::size_t bytes = 0;
    Change change = Change::kNone;
    IdleOrder::iterator in_order{};  // While it is idle.
  };

  Address acquire(std::size_t bytes);
  void put_back(Address address) noexcept;
  /// 0 if none suits.
  Address take_idle(std::size_t bytes);
  bool make_like_new(Range allocation);
  std::size_t release_above(std::size_t kept_bytes);

  const std::shared_ptr<Context> context_;
  Account& account_;
  const bool keeps_;
  const std::unique_ptr<Source> driver_;

  Mutex mutex_;
  std::map<Address, Allocation> allocations_;
  std::set<std::pair<std::size_t, Address>> idle_by_size_;
  IdleOrder idle_order_;  // The oldest first.
  std::vector<Address> spent_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace strata::detail
