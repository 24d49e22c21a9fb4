#include "allocators/stream_safe/guest_work.h"

namespace strata::detail {

bool GuestWork::add(const Context& context, StreamHandle guest, const std::atomic<Epoch>& open) {
  Driver& driver = context.driver();
  CaptureStatus capture = CaptureStatus::kNone;
  if (driver.capture_status(guest, &capture) != Status::kSuccess ||
      capture != CaptureStatus::kNone) {
    return false;
  }
  EventHandle event = nullptr;
  {
    // Nobody may ever poll the timeline, so this also keeps the list to the work in flight.
    const DriverScope scope(context);
    finished_up_to(driver, open);
    std::unique_lock lock(mutex_);
    if (!spare_events_.empty()) {
      event = spare_events_.back();
      spare_events_.pop_back();
    }
    lock.unlock();
    if (event == nullptr && driver.create_event(&event) != Status::kSuccess) return false;
  }
  const bool recorded = driver.record_event(event, guest) == Status::kSuccess;
  const std::lock_guard lock(mutex_);
  if (recorded) {
    guests_.push_back({event, open, next_serial_++});
    any_ = true;
  } else {
    spare_events_.push_back(event);
  }
  return recorded;
}

Epoch GuestWork::ask_driver(Driver& driver, Epoch epoch) {
  std::unique_lock lock(mutex_);
  while (!guests_.empty() && guests_.front().epoch <= epoch) {
    const Guest oldest = guests_.front();
    lock.unlock();
    const Status status = driver.query_event(oldest.event);
    if (status == Status::kNotReady) return oldest.epoch - 1;
    check(status, "Checking a stream's progress");
    lock.lock();
    if (guests_.empty() || guests_.front().serial != oldest.serial) continue;
    spare_events_.push_back(oldest.event);
    guests_.pop_front();
  }
  any_ = !guests_.empty();
  return epoch;
}

std::vector<EventHandle> GuestWork::events_up_to(Epoch epoch) {
  std::vector<EventHandle> events;
  if (!any_) return events;
  const std::lock_guard lock(mutex_);
  for (const Guest& guest : guests_) {
    if (guest.epoch <= epoch) events.push_back(guest.event);
  }
  return events;
}

void GuestWork::destroy_events(Driver& driver) {
  for (const Guest& guest : guests_) driver.destroy_event(guest.event);
  for (EventHandle event : spare_events_) driver.destroy_event(event);
}

}  // namespace strata::detail
