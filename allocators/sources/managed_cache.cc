#include "allocators/sources/managed_cache.h"

#include <utility>

#include "allocators/sources/source.h"
#include "allocators/tuning.h"

namespace strata::detail {
namespace {

constinit std::atomic<bool> changes_are_noted{false};

std::size_t charge_for(std::size_t bytes) { return round_up(bytes, kMinAlignment); }

}  // namespace

class ManagedCache::AsSource final : public Source {
 public:
  explicit AsSource(ManagedCache& cache) : cache_(cache) {}

  Address acquire(std::size_t bytes) override { return cache_.acquire(bytes); }
  [[nodiscard]] std::size_t footprint(std::size_t /*bytes*/) const override { return 0; }
  void release(Address segment) noexcept override { cache_.put_back(segment); }

 private:
  ManagedCache& cache_;
};

ManagedCache::ManagedCache(std::shared_ptr<Context> context, Account& account, bool keeps)
    : context_(std::move(context)),
      account_(account),
      keeps_(keeps),
      driver_(make_managed_source(context_)) {}

ManagedCache::~ManagedCache() {
  for (const auto& [address, allocation] : allocations_) {
    driver_->release(address);
    account_.refund(charge_for(allocation.bytes));
  }
}

std::unique_ptr<Source> ManagedCache::make_source() { return std::make_unique<AsSource>(*this); }

void ManagedCache::rely_on_notes() { changes_are_noted = true; }
bool ManagedCache::relies_on_notes() { return changes_are_noted; }

Address ManagedCache::acquire(std::size_t bytes) {
  if (const Address idle = take_idle(bytes)) {
    account_.count_reuse();
    return idle;
  }
  const Address address = driver_->acquire(bytes);
  if (address == 0) return 0;
  const std::lock_guard lock(mutex_);
  allocations_[address] = {bytes};
  static_cast<void>(account_.charge(charge_for(bytes)));  // The account has no limit.
  return address;
}

// An attachment must name all of an allocation, so without notes only the same size will do.
Address ManagedCache::take_idle(std::size_t bytes) {
  const std::size_t most = relies_on_notes() ? bytes * tuning::kLargestManagedRatio : bytes;
  const std::lock_guard lock(mutex_);
  const auto found = idle_by_size_.lower_bound({bytes, 0});
  if (found == idle_by_size_.end() || found->first > most) return 0;
  const Range range{found->second, found->first};
  Allocation& allocation = allocations_.at(range.address);
  idle_order_.erase(allocation.in_order);
  idle_by_size_.erase(found);
  idle_bytes_ -= charge_for(range.bytes);
  allocation.change = Change::kNone;
  return range.address;
}

bool ManagedCache::make_like_new(Range allocation) {
  Driver& driver = context_->driver();
  const DriverScope scope(*context_);
  // The driver tells only of a prefetch that covers all of the range that it is asked about.
  for (const Address end : {allocation.address, allocation.end() - 1}) {
    bool prefetched = false;
    if (driver.was_prefetched({end, 1}, &prefetched) != Status::kSuccess || prefetched) {
      return false;
    }
  }
  StreamHandle stream = context_->private_stream();
  return driver.clear_advice(allocation) == Status::kSuccess &&
         driver.attach_globally(allocation.address, stream) == Status::kSuccess &&
         driver.synchronize_stream(stream) == Status::kSuccess;
}

// The reset cannot wait for the reuse: a new small allocation may share this one's page.
void ManagedCache::put_back(Address address) noexcept {
  try {
    std::unique_lock lock(mutex_);
    Allocation& allocation = allocations_.at(address);
    const Change change = relies_on_notes() ? allocation.change : Change::kAdvice;
    bool is_reusable = keeps_ && change == Change::kNone;
    if (keeps_ && change == Change::kAdvice) {
      lock.unlock();
      is_reusable = context_->alive() && make_like_new({address, allocation.bytes});
      lock.lock();
    }
    if (!is_reusable) return spent_.push_back(address);
    IdleOrder entry{address};
    idle_by_size_.emplace(allocation.bytes, address);
    allocation.in_order = entry.begin();
    idle_order_.splice(idle_order_.end(), entry);
    idle_bytes_ += charge_for(allocation.bytes);
  } catch (const std::exception&) {
    // It stays out of use until the cache ends.
  }
}

void ManagedCache::note(Range range, Change change) {
  const std::lock_guard lock(mutex_);
  for (auto next = allocations_.lower_bound(range.end()); next != allocations_.begin();) {
    auto& [address, allocation] = *--next;
    if (address + allocation.bytes <= range.address) break;
    allocation.change = std::max(allocation.change, change);
  }
}

std::optional<Range> ManagedCache::allocation_at(Address address) {
  const std::lock_guard lock(mutex_);
  const auto above = allocations_.upper_bound(address);
  if (above == allocations_.begin()) return std::nullopt;
  const Range range{std::prev(above)->first, std::prev(above)->second.bytes};
  return range.contains(address) ? std::optional(range) : std::nullopt;
}

std::size_t ManagedCache::release_surplus() {
  return release_above(context_->device_info().total_bytes / tuning::kIdleManagedDivisor);
}

std::size_t ManagedCache::release_idle() { return release_above(0); }

bool ManagedCache::has_idle() {
  const std::lock_guard lock(mutex_);
  return idle_bytes_ != 0 || !spent_.empty();
}

std::size_t ManagedCache::release_above(std::size_t kept_bytes) {
  std::vector<Address> doomed;
  std::size_t total = 0;
  {
    const std::lock_guard lock(mutex_);
    while (idle_bytes_ > kept_bytes) {
      const Address oldest = idle_order_.front();
      const std::size_t bytes = allocations_.at(oldest).bytes;
      spent_.push_back(oldest);
      idle_order_.pop_front();
      idle_by_size_.erase({bytes, oldest});
      idle_bytes_ -= charge_for(bytes);
    }
    doomed.swap(spent_);
    for (const Address address : doomed) {
      total += charge_for(allocations_.extract(address).mapped().bytes);
    }
  }
  for (const Address address : doomed) driver_->release(address);
  if (total != 0) account_.refund(total);
  return total;
}

}  // namespace strata::detail
