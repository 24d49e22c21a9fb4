// The intercepts that allocate and free in a stream's order.
#include "preload/blocks/block_life.h"
#include "preload/streams/default_pool.h"
#include "preload/streams/event_order.h"
#include "preload/streams/stream_registry.h"

namespace strata::detail::preload {
namespace {

Status hand_out_ordered(Address* out, Range range, int device, ThreadRecord& me) {
  const PooledBlock gone = pooled_blocks().add({range, CallKind::kStreamOrdered, device}, me);
  DefaultPool::of(device).count_allocation(range.bytes, me);
  if (gone && gone.kind == CallKind::kStreamOrdered) [[unlikely]] {
    DefaultPool::of(gone.device).count_free(gone.range.bytes, me);
  }
  count_pooled(CallKind::kStreamOrdered);
  *out = range.address;
  return Status::kSuccess;
}

bool is_pooled(const StreamSafe& heap) {
  const int device = heap.account().place().device;
  return device < PooledBlocks::kMostDevices && DefaultPool::of(device).uses(heap);
}

/// The stream as the facade should have it, or nothing if a capture has a say in the call.
std::optional<StreamRef> outside_captures(StreamHandle stream) {
  if (Registration* known = stream_registry().find(stream, this_thread())) {
    return Access::stream_of(*known);
  }
  CaptureStatus capture = CaptureStatus::kNone;
  const Status status = facade().router().devices().driver()->capture_status(stream, &capture);
  if (status != Status::kSuccess || capture != CaptureStatus::kNone) return std::nullopt;
  Registration* added = stream_registry().add(stream);
  return added != nullptr ? Access::stream_of(*added) : StreamRef(stream);
}

/// Spares the driver's own calls the search for their stream's context.
bool is_surely_the_drivers(std::optional<void*> pool) {
  return facade().first_options().leave_async_to_driver ||
         (pool && facade().router().open_devices() != nullptr &&
          DefaultPool::named(*pool) == nullptr);
}

/// `pool` is the one that the call names, if it names one.
[[gnu::noinline]] Status allocate_slowly(Address* out, std::size_t bytes, StreamHandle stream,
                                         std::optional<void*> pool,
                                         const std::function<Status()>& call) noexcept {
  return catching([&] {
    const bool may_pool = out != nullptr && bytes != 0 && !is_surely_the_drivers(pool);
    const auto stacks = may_pool ? stacks_of_stream(stream) : nullptr;
    const int device = stacks != nullptr ? stacks->context().device() : PooledBlocks::kMostDevices;
    const bool pooled = device < PooledBlocks::kMostDevices &&
                        (!pool || DefaultPool::named(*pool) == &DefaultPool::of(device)) &&
                        DefaultPool::of(device).decide(stacks);
    const std::optional<StreamRef> on = pooled ? outside_captures(stream) : std::nullopt;
    if (!on) return allocate_in_driver(out, bytes, stream, call);
    const auto attempt = [&] {
      return facade().allocate_for_intercept(Place::gpu(device), bytes, *on, {});
    };
    void* pointer = nullptr;
    try {
      pointer = attempt();
    } catch (const OutOfMemory&) {
      if (!DefaultPool::of(device).trim_drivers_own()) throw;
      pointer = attempt();
    }
    return hand_out_ordered(out, {address_of(pointer), bytes}, device, this_thread());
  });
}

template <typename Call>
[[gnu::flatten]] Status allocate(Address* out, std::size_t bytes, StreamHandle stream,
                                 const Call& call) noexcept {
  if (out == nullptr || !DefaultPool::any_is_in_use()) {
    return allocate_slowly(out, bytes, stream, std::nullopt, std::cref(call));
  }
  return catching([&] {
    ThreadRecord& me = this_thread();
    Missed missed = nullptr;
    void* pointer = nullptr;
    int device = 0;
    if (const Registration* on = stream_registry().find(stream, me)) [[likely]] {
      device = on->device;
      if (is_pooled(on->pool)) pointer = Facade::try_allocate(bytes, *on, missed);
    } else if (Facade& heap = facade(); heap.settings().allow_fast_paths()) {
      const StreamHold* raw = heap.router().try_resolve(stream, me);
      if (raw != nullptr && is_pooled((*raw)->pool)) {
        device = (*raw)->pool.account().place().device;
        pointer = (*raw)->pool.try_allocate(bytes, **raw, stream, me);
      }
    }
    return pointer != nullptr ? hand_out_ordered(out, {address_of(pointer), bytes}, device, me)
                              : allocate_slowly(out, bytes, stream, std::nullopt, std::cref(call));
  });
}

/// Only a large block can go straight to another stream. See event_order.h.
void note_free_on(StreamState* stream, const PooledBlock& block) {
  if (stream != nullptr && block.range.bytes > tuning::kLargestSmall) {
    stream->has_freed_since_event.store(true, std::memory_order_relaxed);
  }
}

[[gnu::noinline]] Status free_slowly(void* pointer, const PooledBlock& block, StreamHandle stream,
                                     const std::function<Status()>& call) {
  const auto refuse = [&](Status status) {
    pooled_blocks().add(block);
    return status;
  };
  if (block && block.kind == CallKind::kManaged && facade().holds(pointer)) {
    return refuse(Status::kNotSupported);
  }
  if (!block || block.kind != CallKind::kStreamOrdered) {
    return free_block(pointer, block, stream, kDeviceOnly, call);
  }
  StreamRef on(stream);
  const Status verdict = catching([&] {
    if (const std::optional<StreamRef> outside = outside_captures(stream)) {
      on = *outside;
      return Status::kSuccess;
    }
    // A graph can free only what a graph has allocated.
    CaptureStatus capture = CaptureStatus::kNone;
    facade().router().devices().driver()->capture_status(stream, &capture);
    return capture != CaptureStatus::kNone ? Status::kInvalidValue : Status::kSuccess;
  });
  if (verdict != Status::kSuccess) return refuse(verdict);
  const Status status = free_block(pointer, block, on, kDeviceOnly, call);
  if (status == Status::kSuccess) note_free_on(known_state_of(stream), block);
  return status;
}

template <typename Call>
[[gnu::flatten]] Status free(Address address, StreamHandle stream, const Call& call) noexcept {
  return catching([&] {
    ThreadRecord& me = this_thread();
    void* pointer = pointer_to(address);
    const PooledBlock block = pooled_blocks().remove(address, me);
    if (!block || block.kind != CallKind::kStreamOrdered) {
      return free_slowly(pointer, block, stream, std::cref(call));
    }
    Missed missed = nullptr;
    const Registration* on = stream_registry().find(stream, me);
    if (!(on != nullptr ? Facade::try_free(pointer, *on, missed)
                        : facade().try_free(pointer, stream, missed))) {
      return free_slowly(pointer, block, stream, std::cref(call));
    }
    note_free_on(missed->get(), block);
    DefaultPool::of(block.device).count_free(block.range.bytes, me);
    count_free();
    return Status::kSuccess;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

Status intercepts::cuMemAllocAsync(Address* out, std::size_t bytes, StreamHandle stream) noexcept {
  return allocate(out, bytes, or_legacy(stream),
                  [&] { return real().cuMemAllocAsync(out, bytes, stream); });
}

Status intercepts::cuMemAllocAsync_ptsz(Address* out, std::size_t bytes,
                                        StreamHandle stream) noexcept {
  return allocate(out, bytes, or_per_thread(stream),
                  [&] { return real().cuMemAllocAsync_ptsz(out, bytes, stream); });
}

Status intercepts::cuMemAllocFromPoolAsync(Address* out, std::size_t bytes, void* pool,
                                           StreamHandle stream) noexcept {
  return allocate_slowly(out, bytes, or_legacy(stream), pool,
                         [&] { return real().cuMemAllocFromPoolAsync(out, bytes, pool, stream); });
}

Status intercepts::cuMemAllocFromPoolAsync_ptsz(Address* out, std::size_t bytes, void* pool,
                                                StreamHandle stream) noexcept {
  return allocate_slowly(out, bytes, or_per_thread(stream), pool, [&] {
    return real().cuMemAllocFromPoolAsync_ptsz(out, bytes, pool, stream);
  });
}

Status intercepts::cuMemFreeAsync(Address address, StreamHandle stream) noexcept {
  return free(address, or_legacy(stream), [&] { return real().cuMemFreeAsync(address, stream); });
}

Status intercepts::cuMemFreeAsync_ptsz(Address address, StreamHandle stream) noexcept {
  return free(address, or_per_thread(stream),
              [&] { return real().cuMemFreeAsync_ptsz(address, stream); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
