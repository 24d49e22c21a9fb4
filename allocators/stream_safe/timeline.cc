#include "allocators/stream_safe/timeline.h"

#include <algorithm>
#include <utility>

#include "base/backoff.h"
#include "base/scoped_count.h"

namespace strata::detail {

Timeline::Timeline(Kind kind, std::shared_ptr<Context> context)
    : open_(kind == Kind::kHost ? 0 : 1), kind_(kind), context_(std::move(context)) {}

Timeline::~Timeline() {
  if (kind_ != Kind::kStream || !context_->alive()) return;
  guests_.destroy_events(context_->driver());
  for (const Fence& fence : fences_) {
    if (fence.event != nullptr) context_->driver().destroy_event(fence.event);
  }
}

std::shared_ptr<Timeline> Timeline::of_all_work(const std::shared_ptr<Context>& context) {
  const std::lock_guard lock(context->all_work_mutex_);
  std::shared_ptr<Timeline> timeline = context->all_work_.lock();
  if (timeline == nullptr) {
    context->all_work_ = timeline = std::make_shared<Timeline>(Kind::kStream, context);
  }
  return timeline;
}

// When all are unfinished the newest is recorded again, which merges two epochs. The older events
// stay, so a GPU that is far behind still shows progress. Null if other threads have them all.
Timeline::Fence* Timeline::fence_to_reuse() {
  const Epoch done = finished();
  Fence* newest = nullptr;
  for (Fence& fence : fences_) {
    if (fence.recording) continue;
    if (fence.epoch <= done) return &fence;
    if (newest == nullptr || fence.epoch > newest->epoch) newest = &fence;
  }
  return newest;
}

bool Timeline::record(EventHandle& event, StreamHandle stream) const noexcept {
  Driver& driver = context_->driver();
  if (event == nullptr) {
    try {
      const DriverScope scope(*context_);
      if (driver.create_event(&event) != Status::kSuccess) return false;
    } catch (const std::exception&) {
      return false;
    }
  }
  return (stream != nullptr
              ? driver.record_event(event, stream)
              : driver.record_context_event(context_->handle(), event)) == Status::kSuccess;
}

void Timeline::fence(StreamHandle stream) noexcept {
  wanted_.store(false, std::memory_order_relaxed);
  if (kind_ != Kind::kStream) return;

  // The legacy stream answers with an error while a blocking stream captures, and an event on it
  // would then invalidate that capture. A green context's can itself be drawn into one.
  CaptureStatus capture = CaptureStatus::kNone;
  if (stream == legacy_stream() &&
      (context_->driver().capture_status(stream, &capture) != Status::kSuccess ||
       capture != CaptureStatus::kNone)) {
    return;
  }

  BiasedLock::Guard guard(lock_);
  // If nobody has polled for long, merging would hide all that has finished behind the newest work.
  if (const Fence* next = fence_to_reuse(); next != nullptr && next->epoch > finished()) {
    const BiasedLock::Unlocked unlocked(guard);
    try {
      poll();
    } catch (const std::exception&) {
      // The next caller who needs the answer gets the error.
    }
  }
  Fence* fence = nullptr;
  for (Backoff backoff; (fence = fence_to_reuse()) == nullptr;) {
    const BiasedLock::Unlocked unlocked(guard);
    backoff.pause();
  }
  fence->recording = true;
  EventHandle event = fence->event;
  // Closing comes first: whoever read the old epoch had already queued their work.
  const Epoch closed = close();
  bool recorded = false;
  {
    const BiasedLock::Unlocked unlocked(guard);
    recorded = record(event, stream);
  }
  *fence = {event, recorded ? closed : fence->epoch};
  if (!recorded) return;
  if (closed > fenced()) fenced_.store(closed, std::memory_order_release);
  context_->fences.fetch_add(1, std::memory_order_relaxed);
}

void Timeline::fence_on_demand() {
  BiasedLock::Guard guard(lock_);
  if (!is_registered() || captures_ > 0) return;
  StreamHandle stream = handle_;
  const ScopedCount using_handle(handle_users_);
  const BiasedLock::Unlocked unlocked(guard);
  // The owner promised to declare captures. Asking costs little, and forgives most lapses.
  CaptureStatus capture = CaptureStatus::kNone;
  if (context_->driver().capture_status(stream, &capture) == Status::kSuccess &&
      capture == CaptureStatus::kNone) {
    fence(stream);
  }
}

void Timeline::wait_for_fences_on_demand() const {
  for (Backoff backoff; handle_users_ > 0;) backoff.pause();
}

bool Timeline::cover(Epoch epoch) {
  if (epoch <= fenced() || epoch <= finished()) return true;
  if (kind_ != Kind::kStream) return false;
  if (!context_->alive()) {
    finish(close());
    return true;
  }
  if (is_registered()) fence_on_demand();
  if (epoch <= fenced()) return true;
  want_fence();
  return false;
}

std::size_t Timeline::copy_pending(Fences& pending) {
  const BiasedLock::Guard guard(lock_);
  const Epoch done = finished();
  std::size_t count = 0;
  for (const Fence& fence : fences_) {
    if (fence.epoch <= done) continue;
    std::size_t place = count++;
    for (; place > 0 && pending[place - 1].epoch > fence.epoch; --place) {
      pending[place] = pending[place - 1];
    }
    pending[place] = fence;
  }
  return count;
}

Epoch Timeline::poll() {
  if (!has_pending_fence()) return finished();
  if (!context_->alive()) {
    finish(close());
    return finished();
  }
  Fences pending;
  const std::size_t count = copy_pending(pending);
  const RelaxedCapture relaxed(context_->driver());
  const auto completed = [&](const Fence& fence) {
    const Status status = context_->driver().query_event(fence.event);
    if (status == Status::kNotReady) return false;
    check(status, "Checking a stream's progress");
    finish(guests_.finished_up_to(context_->driver(), fence.epoch));
    return true;
  };
  // One query settles the common case, in which the stream has caught up.
  if (count == 0 || completed(pending[count - 1])) return finished();
  for (std::size_t next = 0; next + 1 < count && completed(pending[next]);) ++next;
  return finished();
}

void Timeline::order_before(StreamHandle waiter, Epoch epoch) {
  Fences pending;
  const std::size_t count = copy_pending(pending);
  if (epoch <= finished()) return;
  std::size_t next = 0;
  while (next + 1 < count && pending[next].epoch < epoch) ++next;
  STRATA_ASSERT(pending[next].epoch >= epoch);
  std::vector<EventHandle> events = guests_.events_up_to(epoch);
  events.push_back(pending[next].event);
  for (EventHandle event : events) {
    check(context_->driver().wait_for_event(waiter, event), "Ordering one stream behind another");
  }
}

// The fence is claimed meanwhile, so that nobody records it again for a later epoch.
bool Timeline::order_before_at_most(StreamHandle waiter, Epoch epoch, Epoch latest) {
  if (epoch > finished() && !guests_.events_up_to(epoch).empty()) return false;
  BiasedLock::Guard guard(lock_);
  if (epoch <= finished()) return true;
  const auto fence = std::find_if(fences_.begin(), fences_.end(), [&](const Fence& each) {
    return !each.recording && each.epoch >= epoch && each.epoch <= latest;
  });
  if (fence == fences_.end()) return false;
  fence->recording = true;
  EventHandle event = fence->event;
  Status status = Status::kSuccess;
  {
    const BiasedLock::Unlocked unlocked(guard);
    status = context_->driver().wait_for_event(waiter, event);
  }
  fence->recording = false;
  return status == Status::kSuccess;
}

void Timeline::finish(Epoch epoch) noexcept {
  Epoch known = finished_.load();
  while (known < epoch && !finished_.compare_exchange_weak(known, epoch)) {
  }
}

void Timeline::finish_own_work(Epoch epoch) {
  const RelaxedCapture relaxed(context_->driver());
  finish(guests_.finished_up_to(context_->driver(), epoch));
}

void Timeline::register_handle(StreamHandle stream) {
  const BiasedLock::Guard guard(lock_);
  handle_ = stream;
  ++registrations_;
}

void Timeline::unregister() noexcept {
  cover(now());
  {
    const BiasedLock::Guard guard(lock_);
    if (--registrations_ > 0) return;
  }
  wait_for_fences_on_demand();
}

void Timeline::begin_capture() {
  const Epoch epoch = now();
  cover(epoch);
  context_->expect_capture();
  {
    const BiasedLock::Guard guard(lock_);
    epoch_at_capture_ = epoch;
    ++captures_;
  }
  wait_for_fences_on_demand();
}

Epoch Timeline::epoch_before_capture() {
  const BiasedLock::Guard guard(lock_);
  return captures_ > 0 ? epoch_at_capture_ : now();
}

void Timeline::end_capture() {
  const BiasedLock::Guard guard(lock_);
  STRATA_ASSERT(captures_ > 0);
  --captures_;
  --context_->open_captures;
}

}  // namespace strata::detail
