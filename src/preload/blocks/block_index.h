// Finds the block that holds an address in a fixed number of steps, however many there are.
//
// Addresses are cut into regions, which a hash table finds. Each has a trie of three levels over
// the starts of its blocks, in which a node has a bitmap of its 64 children. Only may_have_held()
// is thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <deque>
#include <vector>

#include "base/bytes.h"

namespace strata::detail::preload {

class BlockIndex {
 public:
  /// Starts are multiples of this.
  static constexpr std::size_t kGranule = 512;

  /// Two words, so that it is passed in registers.
  struct Entry {
    Address start = 0;
    std::uint64_t size_and_tag = 0;  ///< 0 for no block.

    static Entry of(Range range, std::uint16_t tag) {
      return {range.address, range.bytes << 16U | tag};
    }
    [[nodiscard]] bool empty() const { return size_and_tag == 0; }
    [[nodiscard]] Range range() const { return {start, size_and_tag >> 16U}; }
    [[nodiscard]] std::uint16_t tag() const { return static_cast<std::uint16_t>(size_and_tag); }
  };

  /// Returns the block that had the same start, if any. If it throws, no block has changed.
  Entry insert(Entry entry) {
    const Address start = entry.start;
    if (spare_count_ < 2) add_spares();
    Region& region = add_region(start);
    // The byte after the block counts as touched too, since an overrun would start there.
    const Address end = entry.range().end();
    const bool spills = end >> kRegionBits != start >> kRegionBits;
    if (spills) add_spills(entry);
    region.touch(digit_of<2>(start), spills ? 63 : digit_of<2>(end));
    Node& leaf = child_of(child_of(region.top, digit_of<2>(start)), digit_of<1>(start));
    const Entry replaced = leaf.has(digit_of<0>(start)) ? entry_in(leaf, start) : Entry{};
    leaf.slots[digit_of<0>(start)].value = entry.size_and_tag;
    leaf.present |= bit(digit_of<0>(start));
    return replaced;
  }

  Entry erase(Address start) {
    Region* region = region_of(start);
    if (region == nullptr || start % kGranule != 0 || !region->top.has(digit_of<2>(start)))
      return {};
    Node& middle = *region->top.slots[digit_of<2>(start)].child;
    if (!middle.has(digit_of<1>(start))) return {};
    Node& leaf = *middle.slots[digit_of<1>(start)].child;
    if (!leaf.has(digit_of<0>(start))) return {};
    const Entry erased = entry_in(leaf, start);
    if (remove_from(leaf, digit_of<0>(start)) && remove_from(middle, digit_of<1>(start))) {
      region->top.present &= ~bit(digit_of<2>(start));
    }
    if (erased.range().end() >> kRegionBits != start >> kRegionBits) remove_spills(erased.range());
    return erased;
  }

  /// The block with the highest start that is not above `address`, if it holds the address.
  [[nodiscard]] Entry around(Address address) const {
    const Region* region = region_of(address);
    if (region == nullptr) return {};
    Entry found = at_or_below<2>(region->top, address);
    if (found.empty()) found = region->spill;
    return found.range().contains(address) ? found : Entry{};
  }

  /// False means that no block, present or erased, has had `address`.
  [[nodiscard]] bool may_have_held(Address address) const {
    const Region* region = region_of(address);
    return region != nullptr &&
           (region->touched.load(std::memory_order_relaxed) & bit(digit_of<2>(address))) != 0;
  }

  [[nodiscard]] std::vector<Entry> all() const;

 private:
  static constexpr unsigned kRegionBits = 27;
  static constexpr std::size_t kRegionBytes = std::size_t{1} << kRegionBits;

  struct Node {
    union Slot {
      Node* child;
      std::uint64_t value;  // In a leaf.
    };
    std::uint64_t present = 0;
    std::array<Slot, 64> slots{};

    [[nodiscard]] bool has(unsigned digit) const { return (present & bit(digit)) != 0; }
  };

  /// It is never removed, so it can be found with no lock.
  struct Region {
    Address start = 0;
    Region* next = nullptr;  // In its bucket.
    std::atomic<std::uint64_t> touched{0};
    Entry spill;  // The block that reaches in from the region before.
    Node top;

    void touch(unsigned first, unsigned last) {
      const std::uint64_t bits = (bit(last) - bit(first)) | bit(last);
      const std::uint64_t before = touched.load(std::memory_order_relaxed);
      if ((before & bits) != bits) touched.store(before | bits, std::memory_order_relaxed);
    }
  };

  static constexpr std::uint64_t bit(unsigned digit) { return std::uint64_t{1} << digit; }
  template <unsigned kLevel>
  static constexpr std::size_t kSlotBytes = kGranule << (6 * kLevel);
  template <unsigned kLevel>
  static unsigned digit_of(Address address) {
    return address / kSlotBytes<kLevel> % 64;
  }

  static Entry entry_in(const Node& leaf, Address start) {
    return {start, leaf.slots[digit_of<0>(start)].value};
  }

  template <unsigned kLevel>
  static Entry at_or_below(const Node& node, Address address) {
    const unsigned digit = digit_of<kLevel>(address);
    std::uint64_t candidates = node.present & (bit(digit) - 1);
    if constexpr (kLevel == 0) {
      candidates |= node.present & bit(digit);
    } else if (node.has(digit)) {
      const Entry found = at_or_below<kLevel - 1>(*node.slots[digit].child, address);
      if (!found.empty()) return found;
    }
    return candidates != 0
               ? highest<kLevel>(node, candidates, round_down(address, kSlotBytes<kLevel + 1>))
               : Entry{};
  }

  /// `start` is the node's own. No node below the top is empty.
  template <unsigned kLevel>
  static Entry highest(const Node& node, std::uint64_t candidates, Address start) {
    const unsigned digit = std::bit_width(candidates) - 1;
    start += digit * kSlotBytes<kLevel>;
    if constexpr (kLevel == 0) {
      return entry_in(node, start);
    } else {
      const Node& child = *node.slots[digit].child;
      return highest<kLevel - 1>(child, child.present, start);
    }
  }

  [[nodiscard]] Region* region_of(Address address) const {
    Region* region = buckets_[bucket_of(address)].load(std::memory_order_acquire);
    while (region != nullptr && region->start != round_down(address, kRegionBytes))
      region = region->next;
    return region;
  }
  Region& add_region(Address address) {
    Region* known = region_of(address);
    return known != nullptr ? *known : make_region(address);
  }
  static std::size_t bucket_of(Address address) { return (address >> kRegionBits) % kBuckets; }

  // Empty nodes form a list through their first slots.
  Node& child_of(Node& parent, unsigned digit) {
    if (!parent.has(digit)) {
      parent.slots[digit].child = spares_;
      parent.present |= bit(digit);
      spares_ = spares_->slots[0].child;
      --spare_count_;
    }
    return *parent.slots[digit].child;
  }
  /// Returns whether that has emptied the node.
  bool remove_from(Node& node, unsigned digit) {
    node.present &= ~bit(digit);
    if (node.present != 0) return false;
    add_spare(node);
    return true;
  }
  void add_spare(Node& node) {
    node.slots[0].child = spares_;
    spares_ = &node;
    ++spare_count_;
  }

  void add_spares();
  Region& make_region(Address address);
  void add_spills(Entry entry);
  void remove_spills(Range block);

  static constexpr std::size_t kBuckets = 4096;

  std::array<std::atomic<Region*>, kBuckets> buckets_{};
  Node* spares_ = nullptr;
  int spare_count_ = 0;
  std::deque<Node> nodes_;
  std::deque<Region> regions_;
};

}  // namespace strata::detail::preload
