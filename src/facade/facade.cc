#include "facade/facade.h"

#include <algorithm>
#include <map>
#include <string>

#include "checks/inspector.h"
#include "facade/instances.h"
#include "flags/process_options.h"

namespace strata::detail {
namespace {

constexpr std::size_t kGrowableUnit = 2 * kMiB;

const Options& validated(const Options& options) {
  validate(options);
  return options;
}

void validate_request(Place place, const Attributes& attributes) {
  validate_alignment(attributes.alignment);
  const unsigned allowed = place == Place::pinned() ? ContextStacks::kHostFlagCombinations : 1;
  if (attributes.host_flags >= allowed) {
    fail(Status::kInvalidValue, "The host flags " + std::to_string(attributes.host_flags) +
                                    " are not valid for " + to_string(place) + " memory");
  }
}

}  // namespace

Facade::Facade(const Options& options, std::shared_ptr<Driver> driver)
    : settings_(validated(options)),
      router_(options, std::move(driver), *this),
      debug_(options, router_, settings_),
      first_options_(options) {}

void* Facade::allocate(Place place, std::size_t bytes, StreamRef stream,
                       const Attributes& attributes, Missed missed) {
  validate_request(place, attributes);
  if (bytes == 0) return nullptr;
  if (place == Place::gpu(Router::kStreamsDevice)) router_.account(place);  // Refuses it.
  return allocate_validated(place, bytes, stream, attributes, missed);
}

void* Facade::allocate_validated(Place place, std::size_t bytes, StreamRef stream,
                                 const Attributes& attributes, Missed missed) {
  if (place.kind == Place::Kind::kGpu) {
    if (!has_direct_callers_) has_direct_callers_ = true;
    if (stream.handle() == nullptr && !has_streamless_callers_) has_streamless_callers_ = true;
    if (TagName tag = this_thread().tag; tag != nullptr && !attributes.unpooled) {
      Route route;
      router_.route_stream(route, place, stream, missed);
      Stack& stack = router_.route_tag(route, tag, stream.handle() != nullptr);
      return allocate_from(stack, bytes, route, stream, attributes);
    }
  }
  return allocate_for_intercept(place, bytes, stream, attributes, missed);
}

void* Facade::allocate_for_intercept(Place place, std::size_t bytes, StreamRef stream,
                                     const Attributes& attributes, Missed missed) {
  Route route;
  Stack& stack = router_.route_allocation(route, place, stream, attributes, missed);
  return allocate_from(stack, bytes, route, stream, attributes);
}

void* Facade::allocate_growable(Place place, std::size_t bytes, const void* after) {
  if (place.kind != Place::Kind::kGpu || bytes == 0 || bytes % kGrowableUnit != 0) {
    fail(Status::kInvalidValue,
         "A growable block is GPU memory in multiples of " + format_bytes(kGrowableUnit) +
             ", which " + std::to_string(bytes) + " bytes on " + to_string(place) + " are not");
  }
  if (!has_direct_callers_) has_direct_callers_ = true;
  Route route;
  router_.route_stream(route, place, {});
  TagName tag = this_thread().tag;
  Stack& stack =
      tag != nullptr ? router_.route_tag(route, tag, true) : route.stacks->stream_ordered();
  const Request request{bytes, kMinAlignment, route.caller, Way::kGrowable, address_of(after)};
  if (settings_.allow_fast_paths()) return stack.allocate(request);
  return debug_.allocate_growable(stack, request, route,
                                  [&](void* pointer) { deallocate_without_waiting(pointer); });
}

// Where the host may not touch managed memory while a kernel runs, even an idle block would matter.
void* Facade::allocate_managed(std::size_t bytes, unsigned flags) {
  if (bytes == 0 || flags != kAttachGlobal || first_options_.leave_managed_to_driver)
    return nullptr;
  Route route;
  route.stacks = router_.devices().bind_current();
  const DeviceInfo& device = route.stacks->context().device_info();
  if (!device.concurrent_managed_access || bytes > device.total_bytes / 2) return nullptr;
  // An attachment must name the start of an allocation, so a red zone may not come first.
  const Attributes attributes{.unpooled = !ManagedCache::relies_on_notes()};
  return allocate_from(route.stacks->managed(), bytes, route, {}, attributes);
}

void* Facade::allocate_managed_in_driver(std::size_t bytes, unsigned flags) {
  const std::shared_ptr<ContextStacks> stacks = router_.devices().bind_current();
  Driver& driver = stacks->context().driver();
  Address address = 0;
  check(driver.allocate_managed(bytes, flags, &address), "Allocating " + format_bytes(bytes) +
                                                             " of managed memory with the flags " +
                                                             std::to_string(flags));
  run_or_free([&] { debug_.note_allocation(pointer_to(address), bytes, {}, true); },
              [&] { driver.free_device(address); });
  return pointer_to(address);
}

void* Facade::allocate_from(Stack& stack, std::size_t bytes, const Route& route, StreamRef stream,
                            const Attributes& attributes) {
  if (settings_.allow_fast_paths()) {
    return stack.allocate({bytes, std::max(attributes.alignment, kMinAlignment), route.caller});
  }
  return debug_.allocate(stack, bytes, route, stream, attributes,
                         [&](void* pointer) { deallocate(pointer, stream); });
}

void Facade::deallocate(void* pointer, StreamRef stream, PlaceSet accepted, Missed missed) {
  if (pointer == nullptr) return;
  deallocate_from(router_.holder_of(address_of(pointer)), stream, accepted, missed);
}

void Facade::deallocate_any(void* pointer, StreamRef stream, PlaceSet accepted, Missed missed) {
  const Holder holder = router_.holder_of(address_of(pointer));
  if (holder.pool == nullptr && free_in_driver(pointer, stream, accepted)) return;
  deallocate_from(holder, stream, accepted, missed);
}

bool Facade::free_in_driver(void* pointer, StreamRef stream, PlaceSet accepted) {
  // The first block of a segment has the segment's address, which the driver would take.
  if (inherited_ || (!accepted.gpu && !accepted.pinned) || any_allocator_holds(pointer))
    return false;
  try {
    router_.devices();
  } catch (const Error&) {
    return false;  // With no driver, the pointer is nobody's.
  }
  Devices& cuda = router_.devices();
  if (is_default_stream(stream.handle())) cuda.bind_current();
  debug_.note_free(pointer, stream);
  const Status status =
      cuda.driver()->free_foreign(address_of(pointer), !accepted.gpu, stream.handle());
  if (status == Status::kInvalidValue) return false;
  check(status, "Freeing the driver's memory");
  return true;
}

void Facade::deallocate_from(const Holder& holder, StreamRef stream, PlaceSet accepted,
                             Missed missed) {
  const Address address = holder.address;
  void* pointer = pointer_to(address);
  Inspector* inspector = debug_.inspector();
  if (holder.pool == nullptr) {
    if (holder.died || inherited_) return debug_.note_free(pointer, stream);
    if (inspector != nullptr) fail(Status::kInvalidValue, inspector->refuse_free(address));
    fail_bad_free(address, nullptr);
  }
  const Place place = holder.pool->account().place();
  if (!includes(accepted, place)) {
    note_refused_free(pointer);
    fail(Status::kInvalidValue, "Cannot free " + format_address(address) +
                                    " with this call: it is " + to_string(place) + " memory");
  }
  Route route;
  try {
    router_.route_use(route, holder, stream, missed);
  } catch (const Error& error) {
    // A linked program may now abort or reset the device, unseen.
    if (inspector != nullptr && poisons_context(static_cast<Status>(error.code()))) {
      inspector->on_device_error(error);
    }
    throw;
  }
  give_back(holder, route.caller);
}

void Facade::deallocate_without_waiting(void* pointer) {
  const Holder holder = router_.holder_of(address_of(pointer));
  if (holder.stacks == nullptr) return deallocate_from(holder, {}, kAnyPlace, nullptr);
  give_back(holder, {.earlier_work = holder.stacks->fence_all_work()});
}

void Facade::deallocate_after(void* pointer, Wait earlier_work) {
  const Holder holder = router_.holder_of(address_of(pointer));
  if (holder.stacks == nullptr) return deallocate_from(holder, {}, kAnyPlace, nullptr);
  give_back(holder, {.earlier_work = std::move(earlier_work)});
}

void Facade::give_back(const Holder& holder, const Caller& caller) {
  if (Inspector* inspector = debug_.inspector()) {
    inspector->deallocate(holder.address, caller);
  } else {
    holder.pool->deallocate(holder.address, caller);
  }
  if (holder.stacks != nullptr && holder.stacks->is_managed(*holder.pool) && !caller.captures()) {
    ContextStacks& owner = *holder.stacks;
    owner.context().unless_capturing([&] { owner.managed_cache().release_surplus(); });
  }
}

void Facade::note_refused_free(void* pointer) {
  Inspector* inspector = debug_.inspector();
  if (inspector != nullptr && !inherited_) inspector->refuse_free(address_of(pointer));
}

void Facade::record_stream(const void* pointer, StreamRef stream) {
  if (pointer == nullptr) return;
  if (stream.handle() == nullptr) fail(Status::kInvalidValue, "record_stream needs a stream");
  const Address address = address_of(pointer);
  // To its pool, a block in quarantine is still live.
  Inspector* inspector = debug_.inspector();
  const bool freed = inspector != nullptr && !inspector->record_stream(address, stream.handle());
  const Holder holder = freed ? Holder{address, nullptr} : router_.holder_of(address);
  if (holder.pool != nullptr) {
    Route route;
    router_.route_use(route, holder, stream);
    // No stream can use CPU memory, so there is nothing to record for it.
    if (route.caller.stream != nullptr ? holder.pool->record_use(address, route.caller)
                                       : holder.pool->find(address).has_value()) {
      return;
    }
  }
  fail(Status::kInvalidValue,
       "Cannot record a stream for " + format_address(address) + ": it is in no live block");
}

std::optional<BlockInfo> Facade::find(const void* pointer) {
  if (Inspector* inspector = debug_.inspector()) return inspector->find(address_of(pointer));
  const Holder holder = router_.holder_of(address_of(pointer));
  const auto block = holder.pool != nullptr ? holder.pool->find(holder.address) : std::nullopt;
  if (!block) return std::nullopt;
  return BlockInfo{pointer_to(block->address), block->bytes, holder.pool->account().place()};
}

Stats Facade::stats(Place place) {
  Stats stats = router_.stats(place);
  if (Inspector* inspector = debug_.inspector()) inspector->correct(place, stats);
  return stats;
}

TagStats Facade::stats(const Tag& tag) {
  TagStats stats{*tag.name()};
  for (const auto& heap : router_.devices().heaps_of(tag)) {
    stats.live_bytes += heap->live_bytes();
    stats.resident_bytes += heap->pages().resident_bytes();
    stats.sleeping_bytes += heap->pages().sleeping_bytes();
    stats.host_bytes += heap->pages().host_bytes();
  }
  if (Inspector* inspector = debug_.inspector()) stats.live_bytes = inspector->live_bytes_of(tag);
  return stats;
}

void Facade::reset_peaks(Place place) {
  router_.account(place).reset_peaks();
  if (Inspector* inspector = debug_.inspector()) inspector->reset_peak(place);
}

std::size_t Facade::trim(std::optional<Place> place) {
  if (place) router_.account(*place);  // Refuses a device that does not exist.
  release_quarantine(place.value_or(Place::cpu()), Waiting::kForDevice);
  if (!place) release_quarantine(Place::pinned(), Waiting::kForDevice);
  std::size_t released = 0;
  for (const auto& pool : pools_of(place)) released += pool->trim(Waiting::kForDevice);
  if (Devices* cuda = router_.open_devices()) {
    const auto contexts = cuda->contexts();
    for (const auto& stacks : *contexts) {
      if (place && place != Place::gpu(stacks->context().device())) continue;
      stacks->context().unless_capturing(
          [&] { released += stacks->managed_cache().release_idle(); });
      stacks->trim_for_host();
    }
  }
  return released;
}

std::size_t Facade::releasable_bytes(Place place, bool only_spared) {
  PoolUsage usage;
  for (const auto& pool : pools_of(place)) {
    if (only_spared && !pool->is_spared()) continue;
    pool->collect({});  // The caches give back their chunks.
    pool->add_usage(usage);
  }
  return usage.releasable;
}

std::vector<HeldRange> Facade::held_ranges(Place place) {
  const Account& account = router_.account(place);  // Managed memory has another.
  std::vector<HeldRange> ranges;
  for (const auto& pool : pools_of(place)) {
    if (&pool->account() == &account && !pool->is_spared()) pool->add_held_ranges(ranges);
  }
  std::ranges::sort(ranges, {}, [](const HeldRange& held) { return held.range.address; });
  return ranges;
}

void Facade::check_invariants() {
  std::map<Account*, std::size_t> live_bytes;
  for (const auto& pool : router_.pools_of(std::nullopt, true)) {
    pool->check_invariants();
    live_bytes[&pool->account()] += pool->live_bytes();
  }
  for (const auto& [account, bytes] : live_bytes) {
    STRATA_INVARIANT(account->stats().live_bytes == bytes);
    STRATA_INVARIANT(bytes <= account->reserved_or_away());
  }
}

void Facade::release_quarantine(Place place, Waiting waiting) {
  if (Inspector* inspector = debug_.inspector()) inspector->release_quarantine(place, waiting);
}

Persistence Facade::persistence_for(Place place, std::size_t bytes) {
  const std::shared_ptr<const Settings> now = settings_.get();
  Persistence persistence{nullptr,
                          std::chrono::milliseconds(now->options.gpu_allocator_retry_time)};
  if (now->on_out_of_memory) {
    persistence.on_out_of_memory = [=] { return now->on_out_of_memory(place, bytes); };
  }
  return persistence;
}

bool Facade::free_frameworks_spares(Place place) {
  Tenant* framework = tenant();
  return framework != nullptr && framework->free_spare_memory(place);
}

void Facade::note_spill(Place place, std::size_t bytes, std::size_t host_bytes) {
  if (!has_spilled_.exchange(true)) debug_.warn_of_spill(place, bytes, host_bytes);
}

std::unique_ptr<Facade> Facade::successor_in_child() {
  auto successor = std::make_unique<Facade>(first_options_, router_.given_driver());
  successor->settings_.take_over(settings_);
  successor->router_.take_over(router_);
  successor->inherited_ = true;
  abandoned_ = true;
  return successor;
}

}  // namespace strata::detail
