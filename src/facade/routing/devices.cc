#include "facade/routing/devices.h"

#include <string>
#include <utility>

namespace strata::detail {

Devices::Devices(const Options& options, std::shared_ptr<Driver> driver, Account& pinned,
                 Surroundings& surroundings)
    : options_(options),
      driver_(std::move(driver)),
      pinned_(pinned),
      surroundings_(surroundings),
      streams_(*driver_, [this](ContextHandle context) {
        const std::shared_ptr<ContextStacks> stacks = of(context);
        return std::shared_ptr<StreamTable>(stacks,
                                            &stream_safe_of(stacks->stream_ordered()).streams());
      }) {
  int count = 0;
  check(driver_->device_count(&count), "Counting the CUDA devices");
  const std::size_t limit = options.gpu_memory_limit_mb * kMiB;
  for (int device = 0; device < count; ++device) {
    accounts_.emplace_back(Place::gpu(device), limit != 0 ? limit : Account::kNoLimit);
    managed_accounts_.emplace_back(Place::gpu(device));
  }
}

Devices::~Devices() {
  // Unmapping does not wait for queued work.
  for (const auto& stacks : *contexts_) {
    try {
      if (stacks->context().alive()) stacks->synchronize();
    } catch (const Error&) {
      // A device that has failed runs nothing more.
    }
  }
}

Account& Devices::account(int device) {
  if (device < 0 || static_cast<std::size_t>(device) >= accounts_.size()) {
    fail(Status::kInvalidDevice, "There is no device " + std::to_string(device) + ": " +
                                     std::to_string(accounts_.size()) + " are visible");
  }
  return accounts_[device];
}

Account& Devices::managed_account(int device) {
  account(device);
  return managed_accounts_[device];
}

std::shared_ptr<const Devices::Contexts> Devices::contexts() {
  const std::lock_guard lock(mutex_);
  return contexts_;
}

std::shared_ptr<ContextStacks> Devices::known(ContextHandle context) {
  const auto matches = [&](const ContextStacks& stacks) {
    return stacks.context().handle() == context && stacks.context().alive();
  };
  std::weak_ptr<ContextStacks>& last = last_used_.of(this_thread());
  if (auto stacks = last.lock(); stacks != nullptr && matches(*stacks)) return stacks;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    if (!matches(*stacks)) continue;
    last = stacks;
    return stacks;
  }
  return nullptr;
}

std::shared_ptr<ContextStacks> Devices::of(ContextHandle context) {
  if (auto stacks = known(context)) return stacks;
  if (ContextHandle owner = owner_of(*driver_, context); owner != context) return of(owner);
  drop_dead_contexts();
  auto fresh = std::make_shared<Context>(driver_, context);
  const int device = fresh->device();
  auto stacks = std::make_shared<ContextStacks>(options_, std::move(fresh), account(device),
                                                managed_account(device), pinned_, surroundings_);

  const std::lock_guard lock(mutex_);
  for (const auto& rival : *contexts_) {
    if (rival->context().id() == stacks->context().id()) return rival;
  }
  auto extended = std::make_shared<Contexts>(*contexts_);
  extended->push_back(stacks);
  contexts_ = std::move(extended);
  return stacks;
}

std::shared_ptr<ContextStacks> Devices::current() {
  ContextHandle handle = nullptr;
  check(driver_->current_context(&handle), "Finding the current CUDA context");
  if (auto stacks = known(handle)) return stacks;
  handle = current_context(*driver_);
  return handle != nullptr ? of(handle) : nullptr;
}

std::shared_ptr<ContextStacks> Devices::on(int device) {
  account(device);
  if (auto stacks = current(); stacks != nullptr && stacks->context().device() == device)
    return stacks;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    if (stacks->is_primary && stacks->context().device() == device && stacks->context().alive()) {
      return stacks;
    }
  }
  auto stacks = of(primary_context(*driver_, device));
  stacks->is_primary = true;
  return stacks;
}

std::shared_ptr<ContextStacks> Devices::nearest() {
  if (auto stacks = current()) return stacks;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    if (stacks->context().alive()) return stacks;
  }
  return on(current_device(*driver_));
}

std::shared_ptr<ContextStacks> Devices::bind_current() {
  if (auto stacks = current()) return stacks;
  auto stacks = on(current_device(*driver_));
  check(driver_->set_current_context(stacks->context().handle()), "Selecting the device");
  return stacks;
}

Holder Devices::holder_of(Address address) {
  if (auto last = last_used_.of(this_thread()).lock()) {
    Pool* pool = last->holder_of(address);
    if (pool != nullptr && last->context().alive()) return {address, std::move(last), pool};
  }
  Holder holder{address, nullptr};
  const auto open = contexts();
  for (const auto& stacks : *open) {
    Pool* pool = stacks->holder_of(address);
    if (pool == nullptr) continue;
    if (stacks->context().alive()) return {address, stacks, pool};
    holder.died = true;
  }
  return holder;
}

std::vector<std::shared_ptr<TagHeap>> Devices::heaps_of(const Tag& tag) {
  drop_dead_contexts();
  std::vector<std::shared_ptr<TagHeap>> heaps;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    stacks->for_each_tag_heap([&](TagHeap& heap) {
      if (&heap.tag() == &tag) heaps.emplace_back(stacks, &heap);
    });
  }
  return heaps;
}

bool Devices::remove(const std::shared_ptr<ContextStacks>& stacks) {
  const std::lock_guard lock(mutex_);
  auto rest = std::make_shared<Contexts>(*contexts_);
  const bool found = std::erase(*rest, stacks) > 0;
  contexts_ = std::move(rest);
  return found;
}

void Devices::drop_dead_contexts() {
  // At CUDA's shutdown every context looks dead, but other threads may still be in its stacks.
  ContextHandle current = nullptr;
  if (driver_->current_context(&current) == Status::kDeinitialized) return;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    if (stacks->context().alive() || !remove(stacks)) continue;
    stacks->for_each_pool(true, [](Pool& pool) {
      const std::size_t lost = pool.live_bytes();
      if (lost > 0) pool.account().live().subtract(lost, this_thread());
    });
  }
}

Wait Devices::wait_before_free(const Holder& holder) {
  ContextStacks& owner = *holder.stacks;
  if (owner.has_peers || holder.pool->account().place() == Place::pinned() ||
      owner.is_managed(*holder.pool)) {
    current();  // Its work counts too, even if it has never allocated.
    const auto open = contexts();
    for (const auto& other : *open) {
      if (other.get() == &owner || !other->context().alive()) continue;
      if (!other->context().unless_capturing([&] { other->synchronize(); })) {
        holder.pool->record_use(holder.address, other->all_work());
      }
    }
  }
  return owner.wait_before_free();
}

bool Devices::synchronize_all() {
  bool all = true;
  const auto open = contexts();
  for (const auto& stacks : *open) {
    if (!stacks->context().alive()) continue;
    if (!stacks->context().unless_capturing([&] { stacks->synchronize(); })) all = false;
  }
  return all;
}

void Devices::enable_peer_access(int device, int peer) {
  account(device);
  account(peer);
  if (device == peer) return;
  const std::string action =
      "Opening device " + std::to_string(device) + " to device " + std::to_string(peer);
  bool possible = false;
  check(driver_->can_access_peer(peer, device, &possible), action);
  if (!possible) fail_call(Status::kPeerAccessUnsupported, action);

  const std::shared_ptr<ContextStacks> owner = on(device);
  const std::shared_ptr<ContextStacks> user = on(peer);
  {
    const DriverScope scope(user->context());
    const Status status = driver_->enable_peer_access(owner->context().handle());
    if (status != Status::kPeerAccessAlreadyEnabled) check(status, action);
  }
  owner->has_peers = true;
  owner->share_with(peer);
}

}  // namespace strata::detail
