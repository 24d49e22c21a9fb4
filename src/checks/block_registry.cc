#include "checks/block_registry.h"

#include <algorithm>
#include <utility>

namespace strata::detail {
namespace {

constexpr std::size_t kFreesRemembered = 65536;

/// At CUDA's shutdown every context looks dead, but what was left in it has still leaked.
bool was_reset(const std::shared_ptr<Context>& context) {
  ContextHandle current = nullptr;
  return !context->alive() && context->driver().current_context(&current) == Status::kSuccess;
}

}  // namespace

void BlockRegistry::add(TrackedBlock block) {
  if (block.context != nullptr &&
      std::find(contexts_.begin(), contexts_.end(), block.context) == contexts_.end()) {
    contexts_.push_back(block.context);
  }
  if (block.is_counted()) {
    Tally& books = tally(block.place);
    books.live_bytes += block.range.bytes;
    books.peak_live_bytes = std::max(books.peak_live_bytes, books.live_bytes);
  }
  block.serial = ++serial_;
  const Address address = block.range.address;
  live_[address] = std::move(block);
}

std::optional<TrackedBlock> BlockRegistry::remove(Address address, const Site* freed_at) {
  auto entry = live_.extract(address);
  if (!entry) return std::nullopt;
  TrackedBlock& block = entry.mapped();
  if (block.is_counted()) {
    Tally& books = tally(block.place);
    books.live_bytes -= block.range.bytes;
    ++books.frees;
  }
  block.freed_at = freed_at;
  block.serial = ++serial_;

  freed_[address] = block;
  freed_order_.emplace_back(address, block.serial);
  if (freed_order_.size() > kFreesRemembered) {
    const auto oldest = freed_.find(freed_order_.front().first);
    if (oldest->second.serial == freed_order_.front().second) freed_.erase(oldest);
    freed_order_.pop_front();
  }
  return std::move(block);
}

std::vector<TrackedBlock> BlockRegistry::remove_dead() {
  std::vector<TrackedBlock> dead;
  if (std::erase_if(contexts_, was_reset) == 0) return dead;
  for (const auto& [address, block] : live_) {
    if (!block.exists()) dead.push_back(block);
  }
  for (const TrackedBlock& block : dead) remove(block.range.address, nullptr);
  return dead;
}

const TrackedBlock* BlockRegistry::live_around(Address address) const {
  auto above = live_.upper_bound(address);
  if (above == live_.begin()) return nullptr;
  const TrackedBlock& block = (--above)->second;
  return block.range.contains(address) ? &block : nullptr;
}

const TrackedBlock* BlockRegistry::live_beside(Address address) const {
  auto next = live_.upper_bound(address);
  if (next != live_.end() && next->second.whole.contains(address)) return &next->second;
  return next != live_.begin() && (--next)->second.whole.contains(address) ? &next->second
                                                                           : nullptr;
}

const TrackedBlock* BlockRegistry::freed_at(Address address) const {
  const auto found = freed_.find(address);
  return found != freed_.end() ? &found->second : nullptr;
}

const TrackedBlock* BlockRegistry::freed_around(Address address) const {
  const TrackedBlock* latest = nullptr;
  for (const auto& [start, block] : freed_) {
    if (block.range.contains(address) && (latest == nullptr || block.serial > latest->serial)) {
      latest = &block;
    }
  }
  return latest;
}

}  // namespace strata::detail
