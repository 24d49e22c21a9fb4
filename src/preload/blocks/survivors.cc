#include "preload/blocks/survivors.h"

#include <list>
#include <mutex>
#include <set>

#include "preload/blocks/pooled_blocks.h"
#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

struct DeadHeap {
  std::shared_ptr<Pool> pool;  ///< It keeps its context's stacks.
  std::set<Address> survivors;
};

struct DeadHeaps {
  std::mutex mutex;
  std::list<DeadHeap> all;
};

constinit std::atomic<bool> any_dead_heap{false};

void keep_heap_of(const std::shared_ptr<ContextStacks>& stacks) {
  DeadHeap heap;
  stacks->stacks().for_each_pool([&](Pool& pool) {
    if (pool.grows_in_place()) heap.pool = {stacks, &pool};
  });
  for (const PooledBlock& block : pooled_blocks().all()) {
    const Address address = block.range.address;
    if (block.kind != CallKind::kStreamOrdered) {
      if (stacks->holder_of(address) != nullptr) pooled_blocks().remove(address);
    } else if (heap.pool != nullptr && heap.pool->holds(address)) {
      heap.survivors.insert(address);
    }
  }
  auto& dead = per_process<DeadHeaps>();
  const std::lock_guard lock(dead.mutex);
  const auto is_same = [&](const DeadHeap& known) { return known.pool == heap.pool; };
  if (heap.pool == nullptr || std::ranges::any_of(dead.all, is_same)) return;
  dead.all.push_back(std::move(heap));
  any_dead_heap = true;
}

/// Returns whether the heap can go.
bool release_unused(DeadHeap& heap) {
  heap.pool->pending_fences();  // Asking shows that the dead context's own streams are done.
  heap.pool->trim(Waiting::kNever);
  PoolUsage usage;
  heap.pool->add_usage(usage);
  return heap.survivors.empty() && usage.waiting_on_streams == 0;
}

}  // namespace

void keep_survivors_of(const Devices::Contexts& contexts) {
  for (const auto& stacks : contexts) {
    if (!stacks->context().alive()) keep_heap_of(stacks);
  }
}

bool free_survivor(Address address, StreamHandle stream) {
  auto& dead = per_process<DeadHeaps>();
  {
    const std::lock_guard lock(dead.mutex);
    const auto heap = std::ranges::find_if(
        dead.all, [&](const DeadHeap& each) { return each.survivors.contains(address); });
    if (heap == dead.all.end()) return false;
    Devices& devices = facade().router().devices();
    const Caller caller = stream != nullptr ? devices.streams().resolve_for_free(stream) : Caller{};
    // The block has left the statistics with its context, and is about to leave them again.
    devices.drop_dead_contexts();
    const Range whole = heap->pool->find(address).value_or(Range{address});
    heap->pool->account().live().add(whole.bytes, this_thread());
    heap->pool->deallocate(whole.address, caller);
    heap->survivors.erase(address);
    if (caller.can_fence()) caller.stream->fence(stream);
  }
  release_behind_survivors();
  return true;
}

void release_behind_survivors() {
  if (!any_dead_heap.load(std::memory_order_relaxed)) return;
  auto& dead = per_process<DeadHeaps>();
  const std::lock_guard lock(dead.mutex);
  dead.all.remove_if(release_unused);
  any_dead_heap = !dead.all.empty();
}

}  // namespace strata::detail::preload
