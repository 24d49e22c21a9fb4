#include "facade/routing/router.h"

#include <string>

#include "base/host_memory.h"
#include "base/place.h"
#include "base/scoped_count.h"
#include "facade/access.h"
#include "platform/backend.h"

namespace strata::detail {
namespace {

std::size_t pinned_cap(const Options& options) {
  return static_cast<std::size_t>(static_cast<double>(host_memory_bytes()) *
                                  options.fraction_of_cuda_pinned_memory_to_use);
}

Caller caller_after_miss(Missed missed, StreamHandle handle) {
  return {.stream = *missed, .handle = handle, .raw = true, .missed = true};
}

}  // namespace

Router::Router(const Options& options, std::shared_ptr<Driver> driver, Surroundings& surroundings)
    : options_(options),
      given_driver_(std::move(driver)),
      surroundings_(surroundings),
      pinned_(Place::pinned(), pinned_cap(options)) {}

Devices& Router::open_backend_once() {
  if (cuda_is_parents_) {
    fail(Status::kNotInitialized,
         "GPU and pinned memory cannot be used in the child of a process that has used CUDA. Start "
         "the child with spawn or exec instead of a bare fork.");
  }
  Devices* open = nullptr;
  // New devices hold nothing, so it does not matter if two threads both make them.
  const ScopedCount opening(threads_opening_);
  auto fresh = std::make_unique<Devices>(
      options_, given_driver_ ? given_driver_ : open_backend(options_), pinned_, surroundings_);
  return devices_.compare_exchange_strong(open, fresh.get()) ? *fresh.release() : *open;
}

void Router::take_over(Router& parents) {
  // A thread that was opening the backend has left it half open.
  cuda_is_parents_ =
      parents.cuda_is_parents_ || parents.threads_opening_ > 0 || parents.open_devices() != nullptr;
  parents.cuda_is_parents_ = true;
}

const Registration* Router::usable_registration(StreamRef stream) const {
  const Registration* registration = Access::registration(stream);
  const bool usable =
      registration != nullptr && &registration->router == this && !registration->capturing();
  return usable ? registration : nullptr;
}

Stack& Router::route_allocation(Route& route, Place place, StreamRef stream,
                                const Attributes& attributes, Missed missed) {
  if (place.kind == Place::Kind::kCpu) {
    return cpu_stacks_.get(attributes.unpooled ? 1 : 0, [&] {
      return make_cpu_stack({options_, cpu_, surroundings_, nullptr}, attributes.unpooled);
    });
  }
  route_stream(route, place, stream, missed);
  return route.stacks->stack_for(place.kind, stream.handle() != nullptr, attributes);
}

void Router::route_stream(Route& route, Place place, StreamRef stream, Missed missed) {
  Devices& cuda = devices();
  const bool gpu = place.kind == Place::Kind::kGpu;
  const bool implied = gpu && place.device == kStreamsDevice;
  StreamHandle handle = stream.handle();
  if (const Registration* registration = usable_registration(stream)) {
    route.stacks = registration->stacks;
    route.caller = registration->caller;
    route.caller.missed = missed != nullptr;
  } else if (missed != nullptr || !is_default_stream(handle)) {
    route.caller =
        missed != nullptr ? caller_after_miss(missed, handle) : cuda.streams().resolve(handle);
    route.stacks = cuda.of(route.caller.stream->pool.context()->handle());
  } else {
    route.stacks = implied ? cuda.bind_current() : gpu ? cuda.on(place.device) : cuda.nearest();
    if (handle == nullptr) return;
    route.scope.emplace(route.stacks->context());
    route.caller = cuda.streams().resolve(handle);
  }
  const int device = route.stacks->context().device();
  if (gpu && !implied && device != place.device) {
    cuda.account(place.device);  // A device that does not exist is the better error.
    fail(Status::kInvalidValue, "Cannot allocate on " + to_string(place) +
                                    " with a stream of device " + std::to_string(device));
  }
}

Stack& Router::route_tag(Route& route, TagName name, bool has_stream) {
  Tag& tag = tags_.find_or_add(name);
  if (!route.visit.emplace(&tag)) refuse_sleeping_tag(name);
  route.tag_heap = &route.stacks->heap_of(tag);
  if (!has_stream || !route.stacks->stream_ordered().pool().grows_in_place()) {
    route.tag_heap->open_to_possible_peers();
  }
  return route.tag_heap->stack();
}

void Router::route_use(Route& route, const Holder& holder, StreamRef stream, Missed missed) {
  if (holder.stacks == nullptr) return;  // CPU memory asks CUDA nothing.
  if (const Registration* registration = usable_registration(stream)) {
    route.caller = registration->caller;
    route.caller.missed = missed != nullptr;
    return;
  }
  Devices& cuda = devices();
  StreamHandle handle = stream.handle();
  const Context& owner = holder.stacks->context();
  if (handle == nullptr) {
    route.caller.earlier_work = cuda.wait_before_free(holder);
    if (route.caller.earlier_work.timeline == nullptr) route.caller.idle_context = &owner;
    return;
  }
  if (missed != nullptr) route.caller = caller_after_miss(missed, handle);
  if (is_default_stream(handle)) {
    ContextHandle current = current_context(*cuda.driver());
    if (current == nullptr) {
      route.scope.emplace(owner);
    } else if (!owner.includes(current)) {
      // The caller may mean the current device's default stream or the block's. Honour both.
      const ContextScope scope(owner);
      holder.pool->record_use(holder.address,
                              cuda.streams().resolve_for_free(handle).stream->timeline());
    }
  }
  if (missed == nullptr) route.caller = cuda.streams().resolve_for_free(handle);
}

Pools Router::pools_of(std::optional<Place> place, bool with_sleeping) {
  Pools pools;
  const auto add = [&](const std::shared_ptr<ContextStacks>& owner, Pool& pool) {
    if (!place || pool.account().place() == *place) pools.emplace_back(owner, &pool);
  };
  cpu_stacks_.for_each_pool([&](Pool& pool) { add(nullptr, pool); });
  Devices* cuda = open_devices();
  if (cuda != nullptr && place != Place::cpu()) {
    cuda->drop_dead_contexts();
    const auto contexts = cuda->contexts();
    for (const auto& context : *contexts) {
      context->for_each_pool(with_sleeping, [&](Pool& pool) { add(context, pool); });
    }
  }
  return pools;
}

Account& Router::account(Place place) {
  if (place.kind == Place::Kind::kGpu) return devices().account(place.device);
  return place.kind == Place::Kind::kCpu ? cpu_ : pinned_;
}

Stats Router::stats(Place place) {
  Account& books = account(place);
  Devices* cuda = place.kind != Place::Kind::kCpu ? open_devices() : nullptr;
  if (cuda == nullptr) return books.stats();
  cuda->drop_dead_contexts();
  std::uint64_t fences = 0;
  const auto contexts = cuda->contexts();
  for (const auto& stacks : *contexts) {
    if (Place::gpu(stacks->context().device()) != place) continue;
    try {
      if (books.spilled() > 0) stacks->collect_spills();
    } catch (const Error&) {
      // A device that has failed still has figures.
    }
    fences += stacks->context().fences;
  }
  Stats stats = books.stats();
  stats.fences = fences;
  return stats;
}

std::unique_ptr<Registration> Router::register_stream(Facade& owner, StreamHandle stream) {
  if (is_default_stream(stream)) {
    fail(Status::kInvalidValue,
         "A default stream cannot be registered. Pass it as a raw handle, or create a stream.");
  }
  Devices& cuda = devices();
  CaptureStatus capture = CaptureStatus::kNone;
  check(cuda.driver()->capture_status(stream, &capture), "Registering the stream");
  if (capture != CaptureStatus::kNone) {
    fail(Status::kCaptureUnsupported, "A stream cannot be registered while it is capturing");
  }
  Caller caller = cuda.streams().resolve(stream);
  auto stacks = cuda.of(caller.stream->pool.context()->handle());
  return std::make_unique<Registration>(owner, *this, std::move(stacks), std::move(caller));
}

}  // namespace strata::detail
