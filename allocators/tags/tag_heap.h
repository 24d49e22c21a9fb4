// One tag's memory in one context: an ordinary stack over pages that can sleep. Thread-safe.
#pragma once

#include "allocators/stacks.h"
#include "allocators/tags/tag.h"

namespace strata::detail {

class TagHeap {
 public:
  /// `spill_pages` may be null. Throws Error if the device has no virtual memory.
  TagHeap(Tag& tag, const StackParts& parts, Account& pinned, HostPageCache* spill_pages);

  [[nodiscard]] Tag& tag() const { return tag_; }
  [[nodiscard]] SleepablePages& pages() const { return *pages_; }
  [[nodiscard]] Stack& stack() const { return *stack_; }
  [[nodiscard]] Spill* spill() const { return spill_.get(); }
  [[nodiscard]] Account& account() const { return pages_->account(); }

  template <typename Visit>
  void for_each_pool(const Visit& visit) const {
    visit(stack_->pool());
    if (spill_ != nullptr) spill_->for_each_pool(visit);
  }
  /// Null if the address is not the tag's.
  [[nodiscard]] Pool* holder_of(Address address) const {
    if (stack_->pool().holds(address)) return &stack_->pool();
    return spill_ != nullptr ? spill_->holder_of(address) : nullptr;
  }

  /// For blocks that stand in for segments, which a program can open to a peer behind Strata's
  /// back.
  void open_to_possible_peers();

  /// Gives up the idle pages, be they asleep or not.
  void trim() const;
  /// The device memory whose bytes a sleep has to keep.
  [[nodiscard]] std::vector<Range> ranges_in_use() const;
  [[nodiscard]] std::vector<Range> live_blocks() const;
  [[nodiscard]] std::size_t live_bytes() const;

 private:
  Tag& tag_;
  const std::shared_ptr<SleepablePages> pages_;
  const std::unique_ptr<Spill> spill_;
  std::unique_ptr<Stack> stack_;
  std::atomic<bool> is_open_to_peers_{false};
};

}  // namespace strata::detail
