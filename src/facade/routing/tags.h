// The tags that one allocator has been asked to allocate in. Thread-safe.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "allocators/tags/tag_heap.h"
#include "base/growing_list.h"

namespace strata::detail {

class Tags {
 public:
  Tag& find_or_add(TagName name) {
    return *tags_.find_or_add([&](const auto& tag) { return tag->name() == name; },
                              [&] { return std::make_unique<Tag>(name); });
  }

  /// From the oldest.
  [[nodiscard]] std::vector<Tag*> all() const {
    std::vector<Tag*> tags;
    tags_.for_each([&](const auto& tag) { tags.push_back(tag.get()); });
    std::ranges::reverse(tags);
    return tags;
  }

  /// Held for the whole of a sleep or a wake. No allocation or free takes it.
  std::mutex& move_mutex() { return move_mutex_; }

 private:
  GrowingList<std::unique_ptr<Tag>> tags_;
  std::mutex move_mutex_;
};

/// For an allocation.
[[noreturn]] inline void refuse_sleeping_tag(TagName name) {
  fail(Status::kIllegalState,
       "Cannot allocate in the tag " + in_quotes(name) + ": it is asleep. Wake it first.");
}

}  // namespace strata::detail
