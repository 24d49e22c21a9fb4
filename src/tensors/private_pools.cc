#include "tensors/private_pools.h"

#include <algorithm>
#include <bit>

#include "base/backoff.h"
#include "base/scoped_count.h"

namespace strata::detail {
namespace {

// PyTorch's sizes, which sources of its users expect.
constexpr std::size_t kSegmentUnit = 2 * kMiB;
constexpr std::size_t kSharedSegment = 20 * kMiB;

std::size_t separate_segment_bytes(std::size_t bytes) {
  const bool shares = bytes > kLargestSmallTensor && bytes < kSharedSegment / 2;
  return shares ? kSharedSegment : round_up(bytes, kSegmentUnit);
}

/// Only Strata's own device memory can have one.
TagName tag_for(const PrivatePool& pool) {
  return pool.source == nullptr && pool.place != Place::pinned() ? this_thread().tag : nullptr;
}

Arena::Kind kind_of(const PrivatePool& pool, std::size_t bytes, const Home& home) {
  return {address_of(home.handle), bytes <= kLargestSmallTensor, address_of(tag_for(pool))};
}

TensorSegment describe(const PrivatePool& pool, Address address, const Arena::Segment& segment) {
  return {.address = address,
          .bytes = segment.bytes,
          .place = pool.place,
          .grows = segment.grows,
          .pool = pool.name,
          .stream = static_cast<StreamHandle>(pointer_to(segment.kind.stream)),
          .small = segment.kind.small,
          .serial = segment.serial};
}

void collect_finished(PrivatePool& pool) {
  pool.deferred.remove_if([&](const PrivatePool::Deferred& entry) {
    const auto is_over = [](const Wait& wait) {
      return wait.over() || wait.timeline->has_finished(wait.epoch);
    };
    if (!std::ranges::all_of(entry.waits, is_over)) return false;
    pool.arena.give_back(entry.range);
    return true;
  });
}

Arena::Kind spilled(Arena::Kind kind) {
  kind.spilled = true;
  return kind;
}

Range take_free(PrivatePool& pool, std::size_t bytes, Arena::Kind kind) {
  collect_finished(pool);
  return pool.arena.take(bytes, kind, pool.has(PoolTrait::kWholeSegments));
}

/// Whether a stream's fence, which is sure to complete, still keeps some of `range` from reuse.
bool awaits_fence(const PrivatePool& pool, Range range) {
  return std::ranges::any_of(pool.deferred, [&](const PrivatePool::Deferred& entry) {
    const auto is_fenced = [](const Wait& wait) { return wait.timeline->cover(wait.epoch); };
    return entry.range.address < range.end() && range.address < entry.range.end() &&
           std::ranges::all_of(entry.waits, is_fenced);
  });
}

/// Under injection a source's cudaMalloc is Strata's. Then this is the pool that has been charged.
const Pool* charged_pool(Facade& facade, const void* segment, const Account& account) {
  const Pool* holder = facade.router().holder_of(address_of(segment)).pool;
  return holder != nullptr && &holder->account() == &account ? holder : nullptr;
}

}  // namespace

PrivatePool& PrivatePools::named(Place place, PoolName name) {
  const auto found = pools_.find(key_of(place, name));
  if (found == pools_.end()) {
    fail(Status::kInvalidValue, "There is no private pool (" + std::to_string(name.first) + ", " +
                                    std::to_string(name.second) + ") on " + to_string(place));
  }
  return found->second;
}

PrivatePool& PrivatePools::named_or_new(Place place, PoolName name) {
  const auto [entry, is_new] = pools_.try_emplace(key_of(place, name));
  if (is_new) std::tie(entry->second.place, entry->second.name) = std::pair(place, name);
  return entry->second;
}

void PrivatePools::retain(Place place, PoolName name, std::shared_ptr<SegmentSource> source) {
  const std::lock_guard lock(mutex_);
  const bool is_new = !pools_.contains(key_of(place, name));
  PrivatePool& pool = named_or_new(place, name);
  if (is_new) pool.source = std::move(source);
  ++pool.users;
}

void PrivatePools::release(Place place, PoolName name) {
  const std::lock_guard lock(mutex_);
  PrivatePool& pool = named(place, name);
  if (pool.users == 0) {
    fail(Status::kIllegalState, "A private pool was released more often than it was retained");
  }
  --pool.users;
}

int PrivatePools::users(Place place, PoolName name) {
  const std::lock_guard lock(mutex_);
  const auto found = pools_.find(key_of(place, name));
  return found != pools_.end() ? found->second.users : 0;
}

void PrivatePools::set_trait(Place place, PoolName name, PoolTrait trait, bool has) {
  const std::lock_guard lock(mutex_);
  named(place, name).traits[static_cast<std::size_t>(trait)] = has;
  if (trait == PoolTrait::kLends && has) has_had_lender_ = true;
}

bool PrivatePools::has_trait(Place place, PoolName name, PoolTrait trait) {
  const std::lock_guard lock(mutex_);
  const auto found = pools_.find(key_of(place, name));
  return found != pools_.end() && found->second.has(trait);
}

void PrivatePools::begin_diverting(Place place, PoolName name,
                                   std::function<bool(StreamHandle)> filter) {
  const std::lock_guard lock(mutex_);
  PrivatePool& pool = named_or_new(place, name);
  diversions_.push_back({&pool, std::move(filter), std::this_thread::get_id()});
  ++pool.users;
  diverting_ = true;
}

// Several threads may divert to one pool, so each ends its own latest diversion if it has one.
void PrivatePools::end_diverting(Place place, PoolName name) {
  const std::lock_guard lock(mutex_);
  for (const bool must_be_own : {true, false}) {
    const auto found =
        std::find_if(diversions_.rbegin(), diversions_.rend(), [&](const auto& each) {
          return each.pool->place == place && each.pool->name == name &&
                 (!must_be_own || each.opener == std::this_thread::get_id());
        });
    if (found == diversions_.rend()) continue;
    diversions_.erase(std::next(found).base());
    diverting_ = !diversions_.empty();
    return;
  }
  fail(Status::kIllegalState, "Nothing is being allocated to that private pool");
}

PrivatePool* PrivatePools::pool_for(const Home& home) {
  const std::lock_guard lock(mutex_);
  for (auto each = diversions_.rbegin(); each != diversions_.rend(); ++each) {
    if (each->pool->place == home.place && each->filter(home.handle)) return each->pool;
  }
  return nullptr;
}

Range PrivatePools::take(PrivatePool& pool, std::size_t bytes, const Home& home) {
  if (TagName tag = tag_for(pool);
      tag != nullptr && !facade_.router().tags().find_or_add(tag).is_awake()) {
    refuse_sleeping_tag(tag);
  }
  const Arena::Kind kind = kind_of(pool, bytes, home);
  std::unique_lock lock(mutex_);
  Range taken = take_free(pool, bytes, kind);
  // Spilled memory is used again only if the device has nothing, and then before more is spilled.
  if (taken.empty() && pool.arena.has_gap(bytes, spilled(kind))) {
    try {
      const ScopedCount ban(this_thread().spill_bans);
      return take_new(pool, bytes, home, lock);
    } catch (const OutOfMemory&) {
      if (!lock.owns_lock()) lock.lock();
      taken = take_free(pool, bytes, spilled(kind));
    }
  }
  return taken.empty() ? take_new(pool, bytes, home, lock) : taken;
}

Range PrivatePools::take_new(PrivatePool& pool, std::size_t bytes, const Home& home,
                             std::unique_lock<std::mutex>& lock) {
  const Arena::Kind kind = kind_of(pool, bytes, home);
  Range taken;
  // Another thread may take the tail that a growth was meant to extend.
  while (taken.empty()) {
    const Want want{bytes, pool.arena.tail(kind), !pool.has(PoolTrait::kWholeSegments),
                    pool.arena.has_gap(bytes / 2, kind)};
    const ScopedCount growing(pool.growths);
    lock.unlock();
    const NewSegment fresh = new_segment(pool, want, home);
    const bool has_spilled = pool.source == nullptr && !home.is_pinned() &&
                             home.stacks->spill_at(fresh.range.address) != nullptr;
    lock.lock();
    const Arena::Segment added = pool.arena.add_segment(
        fresh.range.address, {fresh.range.bytes, has_spilled ? spilled(kind) : kind,
                              fresh.grows && !has_spilled, next_serial_++});
    taken = take_free(pool, bytes, added.kind);
    lock.unlock();
    try {
      framework_.pool_has_grown(describe(pool, fresh.range.address, added));
    } catch (...) {
      if (!taken.empty()) give_back({&pool, taken}, {});
      throw;
    }
    lock.lock();
  }
  return taken;
}

PrivatePools::NewSegment PrivatePools::new_segment(const PrivatePool& pool, const Want& want,
                                                   const Home& home) {
  const std::size_t bytes = want.bytes;
  const Range tail = want.tail;
  if (pool.source != nullptr) {
    const std::size_t size = separate_segment_bytes(bytes);
    return {{from_source(*pool.source, size, home), size}};
  }
  if (home.is_pinned()) {
    // A pinned segment cannot grow, so sizes that outgrow one another are rounded up.
    const Attributes attributes{.unpooled = pool.has(PoolTrait::kFreshMemory)};
    const std::size_t size = round_up(want.has_outgrown ? std::bit_ceil(bytes) : bytes,
                                      attributes.unpooled ? kSegmentUnit : kMinAlignment);
    return {{address_of(facade_.allocate(home.place, size, {}, attributes)), size}};
  }
  if (tail.address != 0) {
    const std::size_t missing = round_up(bytes - tail.bytes, kSegmentUnit);
    if (facade_.allocate_growable(home.place, missing, pointer_to(tail.end())) != nullptr) {
      return {{tail.end(), missing}, true};
    }
  }
  // Where segments cannot be joined, or a run has just met an obstacle, tensors share larger ones.
  const std::size_t size =
      tail.address != 0 ? separate_segment_bytes(bytes) : round_up(bytes, kSegmentUnit);
  return {{address_of(facade_.allocate_growable(home.place, size, nullptr)), size}, want.may_grow};
}

// The place is charged first, so that its limit holds.
Address PrivatePools::from_source(SegmentSource& source, std::size_t bytes, const Home& home) {
  const RelaxedCapture relaxed(home.stacks->context().driver());
  for (const bool trims : {false, true}) {
    if (trims) facade_.trim(home.place);
    if (!home.account.charge(bytes)) continue;
    void* segment = nullptr;
    try {
      segment = source.acquire(bytes, home.handle);
    } catch (...) {
      home.account.refund(bytes);
      throw;
    }
    const Pool* charged = charged_pool(facade_, segment, home.account);
    if (segment == nullptr || charged != nullptr) home.account.refund(bytes);
    if (charged != nullptr && charged->is_sparable()) home.account.claim_sparable(bytes);
    if (segment == nullptr) continue;
    home.account.count_growth();
    return address_of(segment);
  }
  throw OutOfMemory(bytes > home.account.room()
                        ? "A private pool needs " + format_bytes(bytes) +
                              " more, and the limit of " + format_bytes(home.account.limit()) +
                              " leaves " + format_bytes(home.account.room()) + "."
                        : "The private pool's own allocator returned no memory.");
}

PoolBlock PrivatePools::borrow(std::size_t bytes, const Home& home) {
  const std::lock_guard lock(mutex_);
  for (auto& [key, pool] : pools_) {
    if (pool.place != home.place || !pool.has(PoolTrait::kLends)) continue;
    const Range taken = take_free(pool, bytes, kind_of(pool, bytes, home));
    if (!taken.empty()) return {&pool, taken};
  }
  return {};
}

PoolBlock PrivatePools::take_at(Range range, const Home& home) {
  for (Backoff backoff;; backoff.pause()) {
    const std::lock_guard lock(mutex_);
    bool must_wait = false;
    for (auto& [key, pool] : pools_) {
      if (pool.place != home.place) continue;
      collect_finished(pool);
      for (const bool small : {true, false}) {
        if (pool.arena.take_at(range, {address_of(home.handle), small})) return {&pool, range};
      }
      must_wait |= awaits_fence(pool, range);
    }
    if (!must_wait) return {};
  }
}

void PrivatePools::give_back(PoolBlock block, std::vector<Wait> waits) {
  const std::lock_guard lock(mutex_);
  if (waits.empty()) return block.pool->arena.give_back(block.range);
  block.pool->deferred.push_back({block.range, std::move(waits)});
}

void PrivatePools::give_back_when_dead(PoolBlock block) {
  const std::lock_guard lock(mutex_);
  block.pool->kept_for_graphs.push_back(block.range);
}

std::size_t PrivatePools::release_dead(Place place, PoolName only) {
  const auto is_chosen = [&](const PrivatePool& pool) {
    return pool.place == place && pool.users == 0 && (only == PoolName{} || pool.name == only);
  };
  std::unique_lock lock(mutex_);
  const auto has_fences = [&](const auto& entry) {
    return is_chosen(entry.second) && awaits_fence(entry.second, {0, SIZE_MAX});
  };
  for (Backoff backoff; std::ranges::any_of(pools_, has_fences); lock.lock()) {
    for (auto& [key, pool] : pools_) collect_finished(pool);
    lock.unlock();
    backoff.pause();
  }

  std::vector<std::pair<std::shared_ptr<SegmentSource>, TensorSegment>> leaving;
  std::vector<decltype(pools_)::node_type> forgotten;  // A source may call back as it dies.
  for (auto next = pools_.begin(); next != pools_.end();) {
    const auto entry = next++;
    PrivatePool& pool = entry->second;
    if (!is_chosen(pool)) continue;
    for (const Range kept : std::exchange(pool.kept_for_graphs, {})) pool.arena.give_back(kept);
    for (const auto& [address, segment] : pool.arena.remove_idle_segments()) {
      leaving.emplace_back(pool.source, describe(pool, address, segment));
    }
    if (pool.arena.segments().empty() && pool.growths == 0 &&
        std::ranges::count(diversions_, &pool, &Diversion::pool) == 0) {
      forgotten.push_back(pools_.extract(entry));
    }
  }
  lock.unlock();

  std::size_t released = 0;
  for (const auto& [source, segment] : leaving) {
    framework_.pool_will_shrink(segment);
    release_segment(source.get(), segment);
    released += segment.bytes;
  }
  return released;
}

void PrivatePools::release_segment(SegmentSource* source, const TensorSegment& segment) {
  void* pointer = pointer_to(segment.address);
  Devices& devices = facade_.router().devices();
  if (source == nullptr) {
    try {
      return facade_.deallocate(pointer, {});  // That waits for the device.
    } catch (const Error& error) {
      if (error.code() != static_cast<int>(Status::kCaptureUnsupported)) throw;
      const Holder holder = devices.holder_of(segment.address);
      return facade_.deallocate_after(pointer, Wait::until_now(holder.stacks->all_work()));
    }
  }
  const std::shared_ptr<ContextStacks> stacks = devices.on(segment.place.device);
  reclaim::unless_captured(stacks->context(), [&] { stacks->context().synchronize(); });
  Account& account = devices.account(segment.place.device);
  const Pool* charged = charged_pool(facade_, pointer, account);
  if (charged != nullptr && charged->is_sparable()) account.unclaim_sparable(segment.bytes);
  const ContextScope scope(stacks->context());
  source->release(pointer);
  if (charged == nullptr) account.refund(segment.bytes);
}

std::vector<TensorSegment> PrivatePools::segments(Place place, PoolName only) {
  std::vector<TensorSegment> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [key, pool] : pools_) {
    if (pool.place != place || (only != PoolName{} && pool.name != only)) continue;
    for (const auto& [address, segment] : pool.arena.segments()) {
      if (segment.continues) {
        found.back().bytes += segment.bytes;
      } else {
        found.push_back(describe(pool, address, segment));
      }
    }
  }
  std::ranges::sort(found, {}, &TensorSegment::address);
  return found;
}

}  // namespace strata::detail
