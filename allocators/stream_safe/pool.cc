#include "allocators/stream_safe/pool.h"

#include <utility>

#include "allocators/stream_safe/frees/reuse_rules.h"
#include "allocators/stream_safe/miss_path.h"

namespace strata::detail {
namespace {

std::size_t largest_small_for(const PoolPolicy& policy) {
  if (policy.releases_at_once()) return 0;
  return policy.heap.tight ? tuning::kLargestTightSmall : tuning::kLargestSmall;
}

std::size_t capacity_of(const PoolParts& pool) {
  const bool on_device = pool.account.place().kind == Place::Kind::kGpu;
  return std::min(pool.account.ceiling(),
                  on_device ? pool.context->device_info().total_bytes : kMaxBytes);
}

}  // namespace

PoolParts::PoolParts(std::unique_ptr<Backing> backing, std::shared_ptr<Context> own_context,
                     const PoolPolicy& chosen)
    : largest_small(largest_small_for(chosen)),
      account(backing->account()),
      heap(std::move(backing), chosen.heap),
      policy(chosen),
      context(std::move(own_context)),
      idle_cache(std::make_shared<StreamCache>(host_timeline, heap, nullptr, chosen.heap.tight)) {}

bool PoolParts::collect_deferred(std::size_t most) {
  if (deferred.empty()) return false;
  const GrowthQueue::Ticket ticket(account.growths(), GrowthQueue::Purpose::kMove);
  ticket.wait_for_turn();
  return deferred.collect(most);
}

Pool::Pool(std::unique_ptr<Backing> backing, std::shared_ptr<Context> context,
           const PoolPolicy& policy)
    : largest_fast_(policy.releases_at_once() ? 0 : kMaxBytes),
      parts_(std::move(backing), std::move(context), policy),
      capacity_(capacity_of(parts_)) {}

[[gnu::flatten]] void* Pool::allocate_for(StreamState* own, const Request& request) {
  const Caller& caller = request.caller;
  void* pointer = nullptr;
  if (request.alignment == kMinAlignment && request.way == Way::kUsual && !caller.captures()) {
    if (own == nullptr) {
      pointer = try_allocate(request.bytes, *parts_.idle_cache, nullptr, this_thread());
    } else if (!caller.missed) {
      pointer = try_allocate(request.bytes, own->cache, &own->free_list, this_thread());
    }
  }
  return pointer != nullptr ? pointer : allocate_after_miss(own, request);
}

[[gnu::noinline]] void* Pool::allocate_after_miss(StreamState* own, const Request& request) {
  const Caller& caller = request.caller;
  void* pointer = MissPath(parts_, request, own).allocate();
  if (pointer == nullptr) return nullptr;
  parts_.account.live().add(request.bytes, this_thread());
  if (caller.captures()) {
    const Address address = address_of(pointer);
    parts_.heap.owner_of(address)->mark_for_slow_free(address);
    parts_.uses.add_birth(address, {caller.graph, caller.stream, own != nullptr});
  }
  return pointer;
}

void Pool::deallocate(Address address, const Caller& caller) {
  do_deallocate(address, caller);
  if (parts_.policy.releases_at_once() && !caller.captures()) {
    try {
      trim(Waiting::kNever, caller);
    } catch (const Error&) {
      // The free itself is done, and the memory is released at the next chance.
    }
  }
  if (caller.raw) caller.stream->on_raw_free(caller.handle);
}

[[gnu::flatten]] bool Pool::try_free_to(StreamState* own, Address address, const Caller& caller) {
  if (caller.captures() || caller.earlier_work.timeline != nullptr) return false;
  if (caller.stream == nullptr)
    return try_free(address, *parts_.idle_cache, nullptr, this_thread());
  return own != nullptr && !caller.missed &&
         try_free(address, own->cache, &own->free_list, this_thread());
}

Pool::Freed Pool::take_back(Address address, const Caller& caller) {
  std::shared_ptr<BlockOwner> owner = parts_.heap.owner_of(address);
  if (owner == nullptr) fail_bad_free(address, nullptr);
  const BlockOwner::TakenBack taken = owner->take_back(address);
  parts_.account.live().subtract(taken.requested, this_thread());
  ReuseRules rules(taken.was_marked ? parts_.uses.take(address) : Uses{}, caller);
  if (rules.prolongs_graph_pool) {
    parts_.deferred.add({.waits = {caller.earlier_work}, .kept_alive = caller.graph_pool}, false);
  }
  return {{std::move(owner), taken.block, std::move(rules.waits), std::move(rules.home)},
          rules.leaves_graph_pool};
}

void Pool::put_back_when_finished(Freed freed, const Caller& caller, bool fence_now) {
  DeferredFrees::Entry& entry = freed.entry;
  if (caller.stream != nullptr) entry.waits.push_back(Wait::until_now(caller.stream->timeline()));
  if (entry.waits.empty()) return entry.owner->put_back(entry.block, entry.home.get());
  parts_.deferred.add(std::move(entry), fence_now);
}

bool Pool::record_use(Address address, const std::shared_ptr<Timeline>& user) {
  const std::shared_ptr<BlockOwner> owner = parts_.heap.owner_of(address);
  const auto block = owner != nullptr ? owner->mark_for_slow_free(address) : std::nullopt;
  if (block) parts_.uses.add_use(block->address, user);
  return block.has_value();
}

bool Pool::record_use(Address address, const Caller& user) {
  const bool found = record_use(address, user.stream->timeline());
  // A capture's timeline is its graph's, and covers none of the stream's work outside it.
  if (user.earlier_work.timeline != nullptr) record_use(address, user.earlier_work.timeline);
  if (user.raw) user.stream->fence_if_wanted(user.handle);
  return found;
}

std::optional<Range> Pool::find(Address address) {
  const std::shared_ptr<BlockOwner> owner = parts_.heap.owner_of(address);
  return owner != nullptr ? owner->find(address) : std::nullopt;
}

void Pool::add_usage(PoolUsage& usage) {
  const std::size_t in_other_pools = usage.stranded_in_segments;
  parts_.heap.add_usage(usage);
  // With a segment for each block, what lies beside one is its own padding.
  if (!parts_.policy.reuses()) usage.stranded_in_segments = in_other_pools;
  parts_.deferred.add_usage(usage);
  std::size_t& stranded = grows_in_place() ? usage.stranded_in_handles : usage.stranded_in_segments;
  stranded += parts_.idle_cache->free_bytes();
  for (const auto& stream : parts_.all_streams()) {
    (stream->timeline()->is_live_graph() ? usage.held_by_graphs : stranded) +=
        stream->cache.free_bytes();
  }
}

std::size_t Pool::live_bytes() {
  std::size_t total = parts_.heap.live_bytes() + parts_.idle_cache->live_bytes();
  for (const auto& stream : parts_.all_streams()) total += stream->cache.live_bytes();
  return total;
}

void Pool::add_live_blocks(std::vector<Range>& blocks) {
  parts_.heap.add_live_blocks(blocks);
  parts_.idle_cache->add_live_blocks(blocks);
  for (const auto& stream : parts_.all_streams()) stream->cache.add_live_blocks(blocks);
}

void Pool::add_free_ranges(std::vector<Range>& ranges) {
  parts_.heap.add_free_ranges(ranges);
  parts_.idle_cache->add_free_ranges(ranges);
  for (const auto& stream : parts_.all_streams()) stream->cache.add_free_ranges(ranges);
}

}  // namespace strata::detail
