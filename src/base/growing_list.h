// A list that only grows, and that any thread reads or adds to without a lock.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace strata::detail {

template <typename Value>
class GrowingList {
 public:
  GrowingList() = default;
  GrowingList(const GrowingList&) = delete;
  GrowingList& operator=(const GrowingList&) = delete;
  ~GrowingList() {
    for (Node* node = newest_; node != nullptr;) delete std::exchange(node, node->older);
  }

  /// Null if there is none.
  template <typename Matches>
  const Value* find(const Matches& matches) const {
    for (const Node* node = newest_; node != nullptr; node = node->older) {
      if (matches(node->value)) return &node->value;
    }
    return nullptr;
  }

  /// If two threads both make the value, one of the two is dropped.
  template <typename Matches, typename Make>
  const Value& find_or_add(const Matches& matches, const Make& make) {
    std::unique_ptr<Node> fresh;
    for (;;) {
      Node* newest = newest_;
      if (const Value* found = find(matches)) return *found;
      if (fresh == nullptr) fresh = std::make_unique<Node>(Node{make()});
      fresh->older = newest;
      if (newest_.compare_exchange_strong(newest, fresh.get())) return fresh.release()->value;
    }
  }

  /// From the newest.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const Node* node = newest_; node != nullptr; node = node->older) visit(node->value);
  }

 private:
  struct Node {
    Value value;
    Node* older = nullptr;
  };

  std::atomic<Node*> newest_{nullptr};
};

}  // namespace strata::detail
