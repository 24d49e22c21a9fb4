#include "preload/streams/default_pool.h"

#include <utility>

#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

constexpr std::uint64_t kLeastCache = 64 * kMiB;

int device_count() {
  const Devices* devices = facade().router().open_devices();
  return devices != nullptr ? std::min(devices->count(), PooledBlocks::kMostDevices) : 0;
}

bool is_on(void* pool, int attribute) {
  int value = 0;
  return real().cuMemPoolGetAttribute(pool, attribute, &value) == Status::kSuccess && value != 0;
}

}  // namespace

DefaultPool* DefaultPool::named(void* handle) {
  Driver& driver = *facade().router().devices().driver();
  for (int device = 0; device < device_count(); ++device) {
    DefaultPool& pool = of(device);
    if (pool.handle_ == nullptr) {
      const RelaxedCapture relaxed(driver);
      void* own = nullptr;
      if (real().cuDeviceGetDefaultMemPool(&own, device) == Status::kSuccess) pool.handle_ = own;
    }
    if (handle != nullptr && pool.handle_ == handle) return &pool;
  }
  return nullptr;
}

std::vector<DefaultPool*> DefaultPool::in_use() {
  std::vector<DefaultPool*> pools;
  for (int device = 0; device < device_count(); ++device) {
    if (of(device).has_served_) pools.push_back(&of(device));
  }
  return pools;
}

void DefaultPool::reconsider_all() {
  for (int device = 0; device < device_count(); ++device) {
    DefaultPool& pool = of(device);
    const std::lock_guard lock(pool.mutex_);
    pool.heap_ = nullptr;
    pool.decided_ = false;
    if (!pool.has_served_) pool.handle_ = nullptr;
  }
}

bool DefaultPool::decide(const std::shared_ptr<ContextStacks>& stacks) {
  const StreamSafe& heap = stream_safe_of(stacks->stream_ordered());
  if (uses(heap)) return true;
  {
    const std::lock_guard lock(mutex_);
    if (decided_) return uses(heap);
    // A device's further contexts stay with the driver, so that one heap answers for the pool.
    const std::shared_ptr<ContextStacks> earlier = stacks_.lock();
    if (earlier != nullptr && earlier != stacks && earlier->context().alive()) return false;
    decided_ = true;
    if (!can_stand_in(*stacks)) return false;
    stacks_ = stacks;
    has_served_ = true;
    any_in_use = true;
    share_access(*stacks);
    heap_ = &heap;
  }
  return true;
}

bool DefaultPool::can_stand_in(ContextStacks& stacks) {
  // Segments die with their context, and releasing one waits for the device. The pool's do neither.
  if (!stacks.stream_ordered().pool().grows_in_place()) {
    return false;
  }
  const int device = stacks.context().device();
  const RelaxedCapture relaxed(stacks.context().driver());
  void* own = nullptr;
  void* current = nullptr;
  if (real().cuDeviceGetDefaultMemPool(&own, device) != Status::kSuccess ||
      real().cuDeviceGetMemPool(&current, device) != Status::kSuccess || current != own) {
    return false;
  }
  // A program that rules out a kind of reuse wants the driver's exact behaviour.
  using namespace cuda_abi;
  for (const int reuse : {kPoolFollowsEvents, kPoolReusesFinished, kPoolAddsDependencies}) {
    if (!is_on(own, reuse)) return false;
  }
  handle_ = own;
  return true;
}

std::shared_ptr<ContextStacks> DefaultPool::stacks() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<ContextStacks> known = stacks_.lock();
  return known != nullptr && known->context().alive() ? known : nullptr;
}

void DefaultPool::copy_access() {
  if (const std::shared_ptr<ContextStacks> owner = stacks()) share_access(*owner);
}

void DefaultPool::share_access(ContextStacks& stacks) {
  const RelaxedCapture relaxed(stacks.context().driver());
  for (int peer = 0; peer < device_count(); ++peer) {
    cuda_abi::Location location{.id = peer};
    int access = 0;
    if (peer == stacks.context().device() ||
        real().cuMemPoolGetAccess(&access, handle_, &location) != Status::kSuccess || access == 0) {
      continue;
    }
    stacks.has_peers = true;
    stacks.share_with(peer);
  }
}

DefaultPool::Books DefaultPool::books() {
  const BiasedLock::Guard guard(books_lock_);
  return books_;
}

void DefaultPool::reset_high(Gauge Books::*gauge) {
  const BiasedLock::Guard guard(books_lock_);
  (books_.*gauge).high = (books_.*gauge).now;
}

bool DefaultPool::take_new_frees() {
  const BiasedLock::Guard guard(books_lock_);
  return std::exchange(has_new_frees_, false);
}

void DefaultPool::apply_threshold() {
  const std::uint64_t threshold = threshold_;
  if (threshold == UINT64_MAX) return;
  const std::uint64_t spare = shrink_books_to(threshold);
  if (threshold_is_set_) {
    keep_to_threshold(spare);
  } else {
    bound_cache();
  }
}

// A release reads the whole heap, so it waits until a page's worth has been freed.
void DefaultPool::keep_to_threshold(std::uint64_t spare_bytes) {
  std::uint64_t freed = 0;
  {
    const BiasedLock::Guard guard(books_lock_);
    if (freed_since_release_ < (books_.used.now == 0 ? 1 : pages_for(1))) return;
    freed = std::exchange(freed_since_release_, 0);
  }
  if (!release_above(spare_bytes)) return;
  const BiasedLock::Guard guard(books_lock_);
  freed_since_release_ += freed;
}

// A host that runs ahead of several streams can make the heap far larger than the program's peak.
void DefaultPool::bound_cache() {
  const std::shared_ptr<ContextStacks> owner = stacks();
  if (owner == nullptr || facade().has_direct_callers()) return;
  const Account& account = owner->stream_ordered().pool().account();
  if (account.reserved() <= reserved_when_bounded_) {
    reserved_when_bounded_ = account.reserved();
    return;
  }
  const Books now = books();
  const std::uint64_t bound = now.most_ever_reserved + now.most_ever_reserved / 4 + kLeastCache;
  if (!release_above(bound - now.used.now)) reserved_when_bounded_ = account.reserved();
}

bool DefaultPool::trim_drivers_own() {
  const auto reserved = [&] {
    std::uint64_t bytes = 0;
    real().cuMemPoolGetAttribute(handle_, cuda_abi::kPoolReserved, &bytes);
    return bytes;
  };
  const RelaxedCapture relaxed(*facade().router().devices().driver());
  const std::uint64_t before = reserved();
  return before != 0 && real().cuMemPoolTrimTo(handle_, 0) == Status::kSuccess &&
         reserved() < before;
}

void DefaultPool::trim_to(std::uint64_t bytes) { release_above(shrink_books_to(bytes)); }

std::uint64_t DefaultPool::shrink_books_to(std::uint64_t bytes) {
  const BiasedLock::Guard guard(books_lock_);
  const std::uint64_t used = books_.used.now;
  books_.reserved.now = std::min(books_.reserved.now, std::max(bytes, pages_for(used)));
  return bytes - std::min(bytes, used);
}

bool DefaultPool::release_above(std::uint64_t spare_bytes) {
  const std::shared_ptr<ContextStacks> owner = stacks();
  if (owner == nullptr) return false;
  Pool& heap = owner->stream_ordered().pool();
  const std::size_t held = heap.account().reserved();
  if (held - std::min(held, books().used.now) <= spare_bytes) return false;
  heap.collect({});
  PoolUsage usage;
  heap.add_usage(usage);
  if (usage.releasable > spare_bytes)
    heap.trim(Waiting::kNever, {}, usage.releasable - spare_bytes);
  return usage.waiting_on_streams != 0 && usage.releasable + usage.waiting_on_streams > spare_bytes;
}

}  // namespace strata::detail::preload
