// The device, managed and pinned stacks of one context. They die with it. Thread-safe.
#pragma once

#include <atomic>
#include <memory>

#include "facade/routing/lazy_stacks.h"
#include "facade/routing/tags.h"
#include "strata/allocator.h"

namespace strata::detail {

class ContextStacks {
 public:
  static constexpr unsigned kHostFlagCombinations = 8;  // Portable, mapped, write-combined.

  ContextStacks(const Options& options, std::shared_ptr<Context> context, Account& gpu,
                Account& managed, Account& pinned, Surroundings& surroundings);

  /// Holds the states of the context's streams.
  Stack& stream_ordered();
  Stack& stack_for(Place::Kind kind, bool has_stream, const Attributes& attributes);
  /// For --guard_pages.
  Stack& guard_pages();
  Stack& managed();
  TagHeap& heap_of(Tag& tag);
  ManagedCache& managed_cache() { return managed_cache_; }
  [[nodiscard]] bool is_managed(const Pool& pool) const { return &pool.account() == &managed_; }

  /// The pool that has `address`, in a live block or not. Null if there is none.
  Pool* holder_of(Address address) {
    Pool* pool = stacks_.holder_of(address);
    return pool != nullptr ? pool : holder_beside_stacks(address);
  }
  /// Null unless the address is a tag's.
  [[nodiscard]] TagHeap* tag_heap_at(Address address) const;
  [[nodiscard]] bool may_spill() const { return spill_ != nullptr; }
  /// Null unless the address is in a block from a spill.
  [[nodiscard]] const Spill* spill_at(Address address) const;

  /// Those of sleeping tags only if `with_sleeping`.
  void for_each_pool(bool with_sleeping, const std::function<void(Pool&)>& visit) const;
  template <typename Visit>
  void for_each_tag_heap(const Visit& visit) const {
    tag_heaps_.for_each([&](const auto& heap) { visit(*heap); });
  }
  /// Releases the spilled blocks that have been freed and that no stream is still using.
  void collect_spills() const;
  /// Releases the host pages that are kept for later spills, and what sleeping tags hold for blocks
  /// that have been freed.
  void trim_for_host();
  /// Opens present and future virtual memory to another device.
  void share_with(int peer);

  [[nodiscard]] Context& context() const { return *context_; }
  [[nodiscard]] const std::shared_ptr<Context>& shared_context() const { return context_; }
  /// Neither the tags' nor the spilled blocks' are among them.
  [[nodiscard]] const auto& stacks() const { return stacks_; }

  /// Stands for all the context's work. Frees that cannot wait for the device wait for this, and
  /// synchronize() moves it on.
  [[nodiscard]] const std::shared_ptr<Timeline>& all_work() const { return all_work_; }
  void synchronize();
  /// What memory that is freed now with no stream has to wait for. That is nothing if this call
  /// could wait for the device itself, which an open capture or --defer_free rules out.
  Wait wait_before_free();
  /// The same for a free that may never wait.
  Wait fence_all_work();

  std::atomic<bool> is_primary{false};
  /// Other devices can use the memory, so a free with no stream waits for them too.
  std::atomic<bool> has_peers{false};

 private:
  enum Slot : std::size_t { kVirtual, kSegments, kUnpooled, kGuardPages, kManaged, kFirstPinned };
  enum class Growing : std::uint8_t { kUndecided, kInPlace, kBySegments };

  Stack& segments(bool unpooled);
  Pool* holder_beside_stacks(Address address);
  [[nodiscard]] StackParts parts(Account& account) const {
    return {options_, account, surroundings_, context_, spill_.get()};
  }

  const Options& options_;
  const std::shared_ptr<Context> context_;
  const std::shared_ptr<Timeline> all_work_;
  Account& gpu_;
  Account& managed_;
  Account& pinned_;
  Surroundings& surroundings_;
  std::atomic<Growing> growing_{Growing::kUndecided};  // Of the stream-ordered stack.
  ManagedCache managed_cache_;
  const std::unique_ptr<HostPageCache>
      spill_pages_;                     // Null without --spill_to_host_mb, as is the next.
  const std::unique_ptr<Spill> spill_;  // For untagged blocks.
  GrowingList<int> peers_;
  GrowingList<std::unique_ptr<TagHeap>> tag_heaps_;
  LazyStacks<kFirstPinned + std::size_t{2} * kHostFlagCombinations> stacks_;
};

}  // namespace strata::detail
