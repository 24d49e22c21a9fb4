#include "preload/streams/event_order.h"

#include "preload/intercepts.h"
#include "preload/streams/default_pool.h"
#include "preload/streams/stream_registry.h"

namespace strata::detail::preload {
namespace {

/// The fence that lies just before each event. A newer event may push an older one out.
class RecentEvents {
 public:
  void set(EventHandle event, FollowedStreams::Fence fence) {
    const std::lock_guard lock(mutex_);
    slot_of(event) = {event, std::move(fence)};
  }
  FollowedStreams::Fence get(EventHandle event) {
    const std::lock_guard lock(mutex_);
    const auto& [known, fence] = slot_of(event);
    return known == event ? fence : FollowedStreams::Fence{};
  }

 private:
  using Slot = std::pair<EventHandle, FollowedStreams::Fence>;
  Slot& slot_of(EventHandle event) { return slots_.at(address_of(event) % slots_.size()); }

  std::mutex mutex_;
  std::array<Slot, 1021> slots_;  // A prime, since handles are evenly spaced.
};

}  // namespace

StreamState* known_state_of(StreamHandle stream) {
  ThreadRecord& me = this_thread();
  if (const Registration* registration = stream_registry().find(stream, me)) {
    return &registration->stream;
  }
  const StreamHold* raw = facade().router().try_resolve(stream, me);
  return raw != nullptr ? raw->get() : nullptr;
}

void note_record(EventHandle event, StreamHandle stream) noexcept {
  if (!DefaultPool::any_is_in_use()) return;
  catching([&] {
    FollowedStreams::Fence fence;
    if (StreamState* state = known_state_of(stream)) {
      if (state->has_freed_since_event.exchange(false)) state->fence(stream);
      fence = {state->timeline(), state->timeline()->fenced()};
    }
    per_process<RecentEvents>().set(event, std::move(fence));
    return Status::kSuccess;
  });
}

void note_wait(StreamHandle stream, EventHandle event) noexcept {
  if (!DefaultPool::any_is_in_use()) return;
  catching([&] {
    const FollowedStreams::Fence fence = per_process<RecentEvents>().get(event);
    StreamState* state = fence.epoch != 0 ? known_state_of(stream) : nullptr;
    if (state != nullptr) state->followed.add(fence);
    return Status::kSuccess;
  });
}

}  // namespace strata::detail::preload
