#include "tensors/homes.h"

#include <algorithm>

namespace strata::detail {

Homes::Homes(Facade& facade)
    : facade_(facade),
      driver_(*facade.router().devices().driver()),
      has_siblings_(facade.router().devices().count() > 1),
      pinned_{Place::pinned(), facade.router().account(Place::pinned())} {}

Homes::~Homes() {
  for (const Capture& capture : captures_) --capture.origin->stacks->context().open_captures;
}

Home& Homes::look_up(TensorStream stream) {
  const std::lock_guard lock(mutex_);
  auto known = homes_.find({stream.device, stream.handle});
  if (known == homes_.end()) {
    Devices& devices = facade_.router().devices();
    const bool is_legacy = stream.handle == nullptr || stream.handle == legacy_stream();
    std::unique_ptr<Home> fresh(new Home{Place::gpu(stream.device), devices.account(stream.device),
                                         devices.on(stream.device), stream.handle, is_legacy});
    fresh->account.set_spares(fresh->stacks->stream_ordered().pool().grows_in_place());
    if (is_legacy) {
      const ContextScope scope(driver_, fresh->stacks->context().handle());
      fresh->legacy = devices.streams().resolve(legacy_stream()).stream;
    }
    known = homes_.emplace(std::pair(stream.device, stream.handle), std::move(fresh)).first;
  }
  Home& home = *known->second;
  if (!needs_registration(home, stream)) return home;
  home.lasts = true;
  // Another library may be capturing it.
  if (captures_.empty() && !is_capturing(stream.handle)) {
    registrations_.push_back(facade_.router().register_stream(facade_, stream.handle));
    home.registration = registrations_.back().get();
  }
  return home;
}

void Homes::bind_context(const Home& home) const {
  if (current_context(driver_) != nullptr) return;
  const auto stacks = home.is_pinned() ? facade_.router().devices().nearest() : home.stacks;
  // Pinning must not move the thread to another device.
  if (home.is_pinned() && stacks->context().device() != current_device(driver_)) return;
  driver_.set_current_context(stacks->context().handle());
}

Wait Homes::fence(const Home& home) {
  Route route;
  facade_.router().route_stream(route, home.place, ref_of(home));
  const Caller& caller = route.caller;
  Wait wait = Wait::until_now(caller.stream->timeline());
  if (caller.raw) {
    caller.stream->fence(caller.handle);
  } else {
    wait.timeline->cover(wait.epoch);
  }
  return wait;
}

bool Homes::add_guest(const Home& home, const Home& guest) {
  const HomeScope scope = scope_for(guest);
  Route route;
  facade_.router().route_stream(route, home.place, ref_of(home));
  return route.caller.stream->timeline()->add_guest(ref_of(guest).handle());
}

// A green context's legacy stream can be drawn into a capture too.
bool Homes::is_capturing(StreamHandle stream) const {
  CaptureStatus status = CaptureStatus::kNone;
  return driver_.capture_status(stream != nullptr ? stream : legacy_stream(), &status) ==
             Status::kSuccess &&
         status != CaptureStatus::kNone;
}

CaptureInfo Homes::capture_of(const Home& home) const {
  CaptureInfo info;
  const bool is_known =
      is_capturing(home.handle) && driver_.capture_info(home.handle, &info) == Status::kSuccess;
  return is_known && info.status == CaptureStatus::kActive ? info : CaptureInfo{};
}

std::optional<std::uint64_t> Homes::identity_of(const Home& home) const {
  const HomeScope scope = scope_for(home);
  if (is_capturing(home.handle)) return std::nullopt;
  std::uint64_t id = 0;
  driver_.stream_id(home.handle, &id);  // After a failure, 0 matches no stream.
  return id;
}

void Homes::expect_capture(Home& origin) {
  if (origin.handle == nullptr || origin.handle == legacy_stream()) return;
  const std::lock_guard lock(mutex_);
  thread_local const auto life = std::make_shared<char>();
  const Capture capture{&origin, std::this_thread::get_id(), life, is_capturing(origin.handle)};
  if (const auto known = std::ranges::find(captures_, &origin, &Capture::origin);
      known != captures_.end()) {
    *known = capture;
    return;
  }
  captures_.push_back(capture);
  any_capture_ = true;
  for (const auto& registration : registrations_) registration->suspend();
  origin.stacks->context().expect_capture();
}

// The framework does not report a capture that failed, and reports ends that are only pauses. Until
// a capture has been seen, only its own thread can tell that it is over from that it has not begun.
void Homes::drop_finished_captures() {
  const std::lock_guard lock(mutex_);
  for (auto capture = captures_.begin(); capture != captures_.end();) {
    const bool is_opener = capture->opener == std::this_thread::get_id();
    const bool can_ask = is_opener || capture->origin->lasts;
    const bool is_abandoned = capture->opener_lives.expired();
    const bool is_open = can_ask ? is_capturing(capture->origin->handle) : !is_abandoned;
    capture->has_begun |= can_ask && is_open;
    if (is_open || !(is_opener || capture->has_begun || is_abandoned)) {
      ++capture;
      continue;
    }
    --capture->origin->stacks->context().open_captures;
    capture = captures_.erase(capture);
  }
  if (!captures_.empty() || !any_capture_.exchange(false)) return;
  for (const auto& registration : registrations_) registration->resume();
}

}  // namespace strata::detail
