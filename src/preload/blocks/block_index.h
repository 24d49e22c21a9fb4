// Finds the block that holds an address in a fixed number of steps, however many there are.
//
// It is a trie over the blocks' starts, in which each node has a bitmap of its 64 children. Not
// thread-safe.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <deque>

#include "base/bytes.h"

namespace strata::detail::preload {

class BlockIndex {
 public:
  /// Starts are multiples of this.
  static constexpr std::size_t kGranule = 512;

  struct Entry {
    Address start = 0;  ///< 0 for none.
    std::uint64_t value = 0;
  };

  /// Replaces what `start` had. If it throws, nothing has changed.
  void insert(Address start, std::uint64_t value) {
    if (spare_count_ < kLevels) add_spares();
    Node* node = &root_;
    for (int level = kLevels - 1; level > 0; --level) {
      const unsigned digit = digit_of(start, level);
      if (!node->has(digit)) {
        node->slots[digit].child = take_spare();
        node->present |= bit(digit);
      }
      node = node->slots[digit].child;
    }
    node->slots[digit_of(start, 0)].value = value;
    node->present |= bit(digit_of(start, 0));
  }

  Entry erase(Address start) {
    if (!can_hold(start)) return {};
    std::array<Node*, kLevels> path;
    Node* node = &root_;
    for (int level = kLevels - 1;; --level) {
      path[level] = node;
      if (!node->has(digit_of(start, level))) return {};
      if (level == 0) break;
      node = node->slots[digit_of(start, level)].child;
    }
    const Entry erased{start, node->slots[digit_of(start, 0)].value};
    for (int level = 0; level < kLevels; ++level) {
      path[level]->present &= ~bit(digit_of(start, level));
      if (path[level]->present != 0 || level == kLevels - 1) break;
      add_spare(path[level]);
    }
    return erased;
  }

  /// The entry with the highest start that is not above `address`.
  [[nodiscard]] Entry at_or_below(Address address) const {
    address = std::min(address, kEnd - 1);
    // The deepest node on the way down that has a lower child, in case the way ends.
    const Node* fork = nullptr;
    int fork_level = 0;
    const Node* node = &root_;
    for (int level = kLevels - 1;; --level) {
      const unsigned digit = digit_of(address, level);
      if ((node->present & (bit(digit) - 1)) != 0) {
        fork = node;
        fork_level = level;
      }
      if (!node->has(digit)) break;
      if (level == 0) return {round_down(address, kGranule), node->slots[digit].value};
      node = node->slots[digit].child;
    }
    return fork != nullptr ? highest_below(*fork, fork_level, address) : Entry{};
  }

  static bool can_hold(Address start) { return start < kEnd && start % kGranule == 0; }

 private:
  static constexpr int kDigitBits = 6;
  static constexpr int kLevels = 7;
  static constexpr Address kEnd = Address{kGranule} << (kDigitBits * kLevels);

  struct Node {
    union Slot {
      Node* child;
      std::uint64_t value;  // At level 0.
    };
    std::uint64_t present = 0;
    std::array<Slot, 64> slots{};

    [[nodiscard]] bool has(unsigned digit) const { return (present & bit(digit)) != 0; }
  };

  static constexpr std::uint64_t bit(unsigned digit) { return std::uint64_t{1} << digit; }
  static constexpr int shift_of(int level) {
    return std::countr_zero(kGranule) + kDigitBits * level;
  }
  static unsigned digit_of(Address address, int level) { return address >> shift_of(level) & 63U; }

  static Entry highest_below(const Node& fork, int level, Address address) {
    Address start = round_down(address, Address{1} << shift_of(level + 1));
    const Node* node = &fork;
    std::uint64_t candidates = node->present & (bit(digit_of(address, level)) - 1);
    for (;; --level) {
      const unsigned digit = 63 - std::countl_zero(candidates);
      start |= Address{digit} << shift_of(level);
      if (level == 0) return {start, node->slots[digit].value};
      node = node->slots[digit].child;
      candidates = node->present;
    }
  }

  // Empty nodes form a list through their first slots.
  void add_spare(Node* node) {
    node->slots[0].child = spares_;
    spares_ = node;
    ++spare_count_;
  }
  Node* take_spare() {
    Node* node = spares_;
    spares_ = node->slots[0].child;
    --spare_count_;
    return node;
  }
  [[gnu::noinline]] void add_spares() {
    while (spare_count_ < kLevels) add_spare(&nodes_.emplace_back());
  }

  Node root_;
  Node* spares_ = nullptr;
  int spare_count_ = 0;
  std::deque<Node> nodes_;
};

}  // namespace strata::detail::preload
