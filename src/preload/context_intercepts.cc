// The intercepts that only watch: captures, events, peer access and the ends of contexts.
#include "preload/blocks/survivors.h"
#include "preload/intercepts.h"
#include "preload/streams/capture_watch.h"
#include "preload/streams/default_pool.h"
#include "preload/streams/event_order.h"
#include "preload/streams/stream_registry.h"

namespace strata::detail::preload {
namespace {

/// The last chance to read the red zones and the quarantine of a context that is about to end.
void verify_blocks() noexcept {
  catching([] {
    if (facade().router().open_devices() != nullptr) facade().debug().verify();
    return Status::kSuccess;
  });
}

/// `call` is given the contexts that there were before it.
template <typename Call>
Status may_end_context(const Call& call) noexcept {
  return catching([&] {
    Devices* devices = facade().router().open_devices();
    if (devices == nullptr) return call(Devices::Contexts());
    // They are listed first, since another thread's new context may get the handle at once.
    const auto earlier = devices->contexts();
    const StreamRegistry::Pause pause;
    const Status status = call(*earlier);
    catching([&] {
      DefaultPool::reconsider_all();
      stream_registry().remove_those_of_dead_contexts();
      // Virtual memory outlives its context, so it is released now and not at the next allocation.
      devices->drop_dead_contexts();
      keep_survivors_of(*earlier);
      release_behind_survivors();
      return status;
    });
    return status;
  });
}

Status end_primary_context(int device, Status (*call)(int)) noexcept {
  return may_end_context([&](const Devices::Contexts& /*earlier*/) { return call(device); });
}

Status destroy_stream(StreamHandle stream, Status (*call)(StreamHandle)) noexcept {
  return end_watched_capture(or_legacy(stream), [&] {
    stream_registry().remove(stream);
    return call(stream);
  });
}

Status after_wait(Status status, StreamHandle stream, EventHandle event) noexcept {
  if (status == Status::kSuccess) {
    note_join(stream);
    note_wait(stream, event);
  }
  return status;
}

void share_with_current_context(ContextHandle peer) {
  const std::shared_ptr<ContextStacks> user = stacks_of_stream(legacy_stream());
  if (user == nullptr) return;
  const std::shared_ptr<ContextStacks> owner = facade().router().devices().of(peer);
  owner->has_peers = true;
  if (facade().settings().get()->options.malloc_uses_virtual_memory) {
    owner->share_with(user->context().device());
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

// Each of these has a second form, in which a null stream is the per-thread one.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define STRATA_DEFINE(watch, symbol, parameters, arguments, ...)                               \
  Status intercepts::symbol parameters noexcept {                                              \
    return watch(                                                                              \
        or_legacy(stream), __VA_ARGS__ __VA_OPT__(, )[&] { return real().symbol arguments; }); \
  }                                                                                            \
  Status intercepts::symbol##_ptsz parameters noexcept {                                       \
    return watch(                                                                              \
        or_per_thread(stream),                                                                 \
        __VA_ARGS__ __VA_OPT__(, )[&] { return real().symbol##_ptsz arguments; });             \
  }
// NOLINTEND(bugprone-macro-parentheses)

STRATA_DEFINE(begin_watched_capture, cuStreamBeginCapture, (StreamHandle stream), (stream),
              CaptureMode::kGlobal)
STRATA_DEFINE(begin_watched_capture, cuStreamBeginCapture_v2,
              (StreamHandle stream, CaptureMode mode), (stream, mode), mode)
STRATA_DEFINE(begin_watched_capture, cuStreamBeginCaptureToGraph,
              (StreamHandle stream, void* graph, void* nodes, void* edges, std::size_t count,
               CaptureMode mode),
              (stream, graph, nodes, edges, count, mode), mode)
STRATA_DEFINE(begin_watched_capture, cuStreamBeginRecaptureToGraph,
              (StreamHandle stream, CaptureMode mode, GraphHandle graph, void* callback,
               void* data),
              (stream, mode, graph, callback, data), mode)
STRATA_DEFINE(begin_watched_capture, cuStreamBeginCaptureToCig,
              (StreamHandle stream, void* settings), (stream, settings), CaptureMode::kRelaxed)
STRATA_DEFINE(end_watched_capture, cuStreamEndCapture, (StreamHandle stream, GraphHandle* graph),
              (stream, graph), )
STRATA_DEFINE(end_watched_capture, cuStreamEndCaptureToCig, (StreamHandle stream), (stream), )
#undef STRATA_DEFINE

Status intercepts::cuStreamDestroy_v2(StreamHandle stream) noexcept {
  return destroy_stream(stream, real().cuStreamDestroy_v2);
}

Status intercepts::cuStreamDestroy(StreamHandle stream) noexcept {
  return destroy_stream(stream, real().cuStreamDestroy);
}

Status intercepts::cuEventRecord(EventHandle event, StreamHandle stream) noexcept {
  note_record(event, or_legacy(stream));
  return real().cuEventRecord(event, stream);
}

Status intercepts::cuEventRecord_ptsz(EventHandle event, StreamHandle stream) noexcept {
  note_record(event, or_per_thread(stream));
  return real().cuEventRecord_ptsz(event, stream);
}

Status intercepts::cuEventRecordWithFlags(EventHandle event, StreamHandle stream,
                                          unsigned flags) noexcept {
  note_record(event, or_legacy(stream));
  return real().cuEventRecordWithFlags(event, stream, flags);
}

Status intercepts::cuEventRecordWithFlags_ptsz(EventHandle event, StreamHandle stream,
                                               unsigned flags) noexcept {
  note_record(event, or_per_thread(stream));
  return real().cuEventRecordWithFlags_ptsz(event, stream, flags);
}

Status intercepts::cuStreamWaitEvent(StreamHandle stream, EventHandle event,
                                     unsigned flags) noexcept {
  return after_wait(real().cuStreamWaitEvent(stream, event, flags), or_legacy(stream), event);
}

Status intercepts::cuStreamWaitEvent_ptsz(StreamHandle stream, EventHandle event,
                                          unsigned flags) noexcept {
  return after_wait(real().cuStreamWaitEvent_ptsz(stream, event, flags), or_per_thread(stream),
                    event);
}

Status intercepts::cuCtxEnablePeerAccess(ContextHandle peer, unsigned flags) noexcept {
  const Status status = real().cuCtxEnablePeerAccess(peer, flags);
  if (status != Status::kSuccess) return status;
  return catching([&] {
    share_with_current_context(peer);
    return status;
  });
}

Status intercepts::cuCtxDestroy_v2(ContextHandle context) noexcept {
  verify_blocks();
  return may_end_context([&](const Devices::Contexts& earlier) {
    const Status status = real().cuCtxDestroy_v2(context);
    for (const auto& stacks : earlier) {
      if (status == Status::kSuccess && stacks->context().handle() == context) {
        stacks->context().note_destroyed();
      }
    }
    return status;
  });
}

Status intercepts::cuDevicePrimaryCtxReset_v2(int device) noexcept {
  verify_blocks();
  return end_primary_context(device, real().cuDevicePrimaryCtxReset_v2);
}

Status intercepts::cuDevicePrimaryCtxReset(int device) noexcept {
  verify_blocks();
  return end_primary_context(device, real().cuDevicePrimaryCtxReset);
}

Status intercepts::cuDevicePrimaryCtxRelease_v2(int device) noexcept {
  return end_primary_context(device, real().cuDevicePrimaryCtxRelease_v2);
}

// It holds a reference to its primary context, which may be the last.
Status intercepts::cuGreenCtxDestroy(void* partition) noexcept {
  return may_end_context(
      [&](const Devices::Contexts& /*earlier*/) { return real().cuGreenCtxDestroy(partition); });
}

// Other threads may still be in the stacks, so nothing is destroyed.
Status intercepts::cuDevicePrimaryCtxRelease(int device) noexcept {
  return catching([&] {
    Devices* devices = facade().router().open_devices();
    if (devices == nullptr || !DefaultPool::any_is_in_use()) {
      return real().cuDevicePrimaryCtxRelease(device);
    }
    const auto earlier = devices->contexts();
    const StreamRegistry::Pause pause;
    const Status status = real().cuDevicePrimaryCtxRelease(device);
    DefaultPool::reconsider_all();
    keep_survivors_of(*earlier);
    return status;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
