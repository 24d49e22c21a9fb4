#include "checks/watch/block_history.h"

#include <algorithm>
#include <utility>

namespace strata::detail {
namespace {

/// A host runs at most a few thousand launches ahead of its device.
constexpr std::size_t kMostReplaced = 16384;
constexpr std::size_t kMostParts = std::size_t{1} << 18;

}  // namespace

void BlockHistory::add(WatchedBlock block) {
  forget(block.whole, block.born);
  const Address start = block.whole.address;
  current_.emplace(start, std::move(block));
}

void BlockHistory::add_part(WatchedBlock part) {
  std::deque<WatchedBlock>& parts = parts_[part.words.fresh];
  parts.push_back(std::move(part));
  // A site makes room among its own, so that a graph keeps its blocks beside a pool in constant
  // use.
  if (part_count_ >= kMostParts && parts.size() > 1) {
    parts.pop_front();
  } else {
    ++part_count_;
  }
}

void BlockHistory::forget(Range range, Moment now) {
  auto next = current_.upper_bound(range.address);
  if (next != current_.begin() && std::prev(next)->second.whole.end() > range.address) --next;
  for (; next != current_.end() && next->first < range.end(); next = current_.erase(next)) {
    next->second.replaced = now;
    replaced_.push_back(std::move(next->second));
    if (replaced_.size() > kMostReplaced) replaced_.pop_front();
  }
}

WatchedBlock* BlockHistory::at(Address address) {
  auto above = current_.upper_bound(address);
  if (above == current_.begin()) return nullptr;
  WatchedBlock& block = (--above)->second;
  return block.whole.contains(address) ? &block : nullptr;
}

const WatchedBlock* BlockHistory::seen_by(Moment launch, Address address,
                                          const std::function<bool(const WatchedBlock&)>& fits) {
  if (const WatchedBlock* block = at(address); block != nullptr && fits(*block)) return block;
  for (auto old = replaced_.rbegin(); old != replaced_.rend() && old->replaced >= launch; ++old) {
    if (old->whole.contains(address) && fits(*old)) return &*old;
  }
  return nullptr;
}

const WatchedBlock* BlockHistory::part_at(Address address, poison::Word word) const {
  const auto parts = parts_.find(word);
  if (parts == parts_.end()) return nullptr;
  const auto found =
      std::find_if(parts->second.rbegin(), parts->second.rend(),
                   [&](const WatchedBlock& part) { return part.whole.contains(address); });
  return found != parts->second.rend() ? &*found : nullptr;
}

}  // namespace strata::detail
