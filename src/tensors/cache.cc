// The memory under the tensors: describing it, and giving it back.
#include <algorithm>

#include "tensors/tensors.h"

namespace strata::detail {
namespace {

/// Adds the parts of `held` that are in none of `pools`, which are in address order.
void add_outside_pools(TensorSegment held, const std::vector<TensorSegment>& pools,
                       std::vector<TensorSegment>& to) {
  const Address end = held.address + held.bytes;
  const auto add_up_to = [&](Address stop) {
    if (stop <= held.address) return;
    held.bytes = stop - held.address;
    to.push_back(held);
  };
  for (auto pool = std::ranges::lower_bound(pools, held.address, {}, &TensorSegment::address);
       pool != pools.end() && pool->address < end; ++pool) {
    add_up_to(pool->address);
    held.address = pool->address + pool->bytes;
  }
  add_up_to(end);
}

}  // namespace

TensorInfo Tensors::describe(const Tensor& tensor) {
  return {tensor.pointer,      tensor.bytes,
          tensor.padded_bytes, tensor.home->place,
          tensor.home->handle, tensor.pool != nullptr ? tensor.pool->name : PoolName{}};
}

Account& Tensors::account_of(Place place) {
  if (place.kind == Place::Kind::kCpu) fail(Status::kInvalidValue, "CPU memory has no tensors");
  return facade_.router().account(place);
}

std::optional<TensorInfo> Tensors::find(const void* pointer) {
  const BiasedLock::Guard guard(lock_);
  const auto found = table_.find(pointer);
  return found != table_.end() ? std::optional(describe(found->second)) : std::nullopt;
}

std::vector<TensorInfo> Tensors::tensors(Place place, PoolName pool) {
  std::vector<TensorInfo> found;
  {
    const BiasedLock::Guard guard(lock_);
    for (const auto& [pointer, tensor] : table_) {
      const TensorInfo info = describe(tensor);
      if (info.place == place && (pool == PoolName{} || info.pool == pool)) found.push_back(info);
    }
  }
  std::ranges::sort(found, {}, &TensorInfo::address);
  return found;
}

std::vector<TensorSegment> Tensors::segments(Place place, PoolName pool) {
  std::vector<TensorSegment> pools = pools_.segments(place, pool);
  if (pool != PoolName{}) return pools;
  std::vector<TensorSegment> all = pools;
  for (const HeldRange& held : facade_.held_ranges(place)) {
    add_outside_pools({held.range.address, held.range.bytes, place, !held.is_segment}, pools, all);
  }
  std::ranges::sort(all, {}, &TensorSegment::address);
  return all;
}

Address Tensors::end_of_joined_blocks(Place place, Address address) {
  for (const TensorSegment& segment : pools_.segments(place, {})) {
    const Range range{segment.address, segment.bytes};
    if (range.contains(address)) return range.end();
  }
  return 0;
}

void Tensors::empty_cache(Place place, PoolName pool) {
  const Account& account = account_of(place);
  settle_captures();
  const bool may_wait = may_wait_for(place) && !is_current_stream_capturing(place);
  const std::size_t from_pools = may_wait ? pools_.release_dead(place, pool) : 0;
  const Pools pools = facade_.router().pools_of(place);
  if (pool != PoolName{}) {
    const std::size_t goal = account.reserved() - std::min(account.reserved(), from_pools);
    for (const auto& each : pools) {
      if (account.reserved() > goal) each->trim(Waiting::kNever, {}, account.reserved() - goal);
    }
  } else if (may_wait && (facade_.debug().inspector() != nullptr ||
                          std::ranges::any_of(pools, &Pool::has_memory_to_release))) {
    // Programs count on cudaFree's wait for the streams that they did not record.
    for (const auto& each : pools) {
      const Context& context = *each->context();
      if (place == Place::pinned() ||
          reclaim::unless_captured(context, [&] { context.synchronize(); }))
        break;
    }
    facade_.trim(place);
    if (place == Place::pinned()) pinned_growth_.start_over();
  } else if (may_wait && place != Place::pinned()) {
    const auto contexts = facade_.router().devices().contexts();
    for (const auto& stacks : *contexts) {
      if (stacks->context().device() == place.device) stacks->trim_for_host();
    }
  }
  const BiasedLock::Guard guard(lock_);
  books_of(place).note_reserved(account.unspared());
  if (pool == PoolName{}) books_of(place).count_emptying();
}

TensorStats Tensors::stats(Place place) {
  const Account& account = account_of(place);
  const std::vector<TensorSegment> all = segments(place, {});
  const BiasedLock::Guard guard(lock_);
  books_of(place).note_reserved(account.unspared());
  return books_of(place).stats(all, account.peak_unspared());
}

std::pair<std::size_t, std::size_t> Tensors::usage(Place place) {
  const std::size_t reserved = account_of(place).unspared();
  const BiasedLock::Guard guard(lock_);
  return {books_of(place).padded_bytes(), reserved};
}

void Tensors::reset_peaks(Place place) {
  stats(place);
  facade_.reset_peaks(place);
  const BiasedLock::Guard guard(lock_);
  books_of(place).reset_peaks();
}

void Tensors::reset_totals(Place place) {
  stats(place);
  const BiasedLock::Guard guard(lock_);
  books_of(place).reset_totals();
}

}  // namespace strata::detail
