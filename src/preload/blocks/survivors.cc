#include "preload/blocks/survivors.h"

#include <map>
#include <mutex>

#include "preload/blocks/pooled_blocks.h"
#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

struct Survivors {
  std::mutex mutex;
  std::map<Address, std::shared_ptr<ContextStacks>> blocks;
  /// Heaps with no block left, which a capture has kept from being released.
  std::vector<std::shared_ptr<ContextStacks>> emptied;
};

}  // namespace

void keep_survivors_of(const std::shared_ptr<ContextStacks>& stacks) {
  Pool* kept = nullptr;
  for (const PooledBlock& block : pooled_blocks().all()) {
    Pool* pool = stacks->stacks().holder_of(block.range.address);
    if (pool == nullptr) continue;
    if (block.kind != CallKind::kStreamOrdered) {
      pooled_blocks().remove(block.range.address);
    } else if (pool->grows_in_place()) {
      auto& survivors = per_process<Survivors>();
      const std::lock_guard lock(survivors.mutex);
      survivors.blocks[block.range.address] = stacks;
      kept = pool;
    }
  }
  if (kept != nullptr) kept->trim(Waiting::kForDevice);
}

bool free_survivor(Address address) {
  auto& survivors = per_process<Survivors>();
  const std::lock_guard lock(survivors.mutex);
  auto block = survivors.blocks.extract(address);
  if (!block) return false;
  const auto is_sibling = [&](const auto& other) { return other.second == block.mapped(); };
  if (std::any_of(survivors.blocks.begin(), survivors.blocks.end(), is_sibling)) return true;
  survivors.emptied.push_back(std::move(block.mapped()));
  // Unmapping does not wait for the work that later contexts have queued on the blocks.
  stacks_of_stream(legacy_stream());
  if (facade().router().devices().synchronize_all()) survivors.emptied.clear();
  return true;
}

}  // namespace strata::detail::preload
