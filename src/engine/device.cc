#include "engine/device.h"

#include <map>
#include <string>
#include <utility>

#include "facade/access.h"
#include "platform/per_process.h"

namespace strata::detail {

namespace {

void refuse_capture(Driver& driver, StreamHandle stream) {
  CaptureStatus capture = CaptureStatus::kNone;
  check(driver.capture_status(stream, &capture), "Checking a stream");
  if (capture != CaptureStatus::kNone) {
    fail(Status::kCaptureUnsupported,
         "futures and collectives cannot use a stream that is capturing a graph");
  }
}

}  // namespace

// A failure here is reported by the first call that needs the context.
Device::Scope::Scope(const Device& device) noexcept : driver_(device.driver()), relaxed_(driver_) {
  ContextHandle own = device.context_.handle();
  ContextHandle current = nullptr;
  driver_.current_context(&current);
  pushed_ = current != own && driver_.push_context(own) == Status::kSuccess;
}

Device::Scope::~Scope() {
  if (pushed_) driver_.pop_context();
}

std::shared_ptr<Device> Device::open(const Allocator& allocator, int ordinal) {
  struct Registry {
    std::mutex mutex;
    std::map<std::pair<Driver*, int>, std::weak_ptr<Device>> devices;
  };
  auto& registry = per_process<Registry>();

  const std::shared_ptr<Driver> driver = Access::driver(allocator);
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.devices, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Device>& slot = registry.devices[{driver.get(), ordinal}];
  std::shared_ptr<Device> device = slot.lock();
  if (device == nullptr || !device->alive()) {
    device = std::make_shared<Device>(driver, ordinal);
    slot = device;
  }
  return device;
}

std::shared_ptr<Device> Device::of(const Allocator& allocator, StreamHandle stream) {
  const std::shared_ptr<Driver> driver = Access::driver(allocator);
  if (is_default_stream(stream)) return open(allocator, current_device(*driver));
  ContextHandle context = nullptr;
  check(driver->stream_context(stream, &context), "Finding a stream's device");
  const ContextScope scope(*driver, context);
  return open(allocator, current_device(*driver));
}

Device::Device(const std::shared_ptr<Driver>& driver, int ordinal)
    : context_(driver, primary_context(*driver, ordinal)) {}

// The context stays retained, because the allocator's memory may be in it.
Device::~Device() {
  if (!alive()) return;  // A reset has destroyed the events and streams.
  const Scope scope(*this);
  for (EventHandle event : idle_events_) driver().destroy_event(event);
  for (StreamHandle stream : streams_) {
    if (stream != nullptr) driver().destroy_stream(stream);
  }
}

void Device::check_alive() const {
  if (alive()) return;
  if (birth_.inherited()) fail(Status::kIllegalState, "a forked child cannot use its parent's GPU");
  fail(Status::kContextDestroyed,
       to_string(place()) + " was reset or shut down under a future, engine or communicator");
}

void Device::check_stream(StreamHandle stream) const {
  check_alive();
  refuse_capture(driver(), stream);
  if (is_default_stream(stream)) return;
  ContextHandle context = nullptr;
  check(driver().stream_context(stream, &context), "Checking a stream");
  if (context != context_.handle()) {
    fail(Status::kInvalidHandle,
         "the stream does not belong to the primary context of " + to_string(place()));
  }
}

FencePtr Device::record(StreamHandle stream) {
  return std::make_shared<Fence>(shared_from_this(), stream);
}

StreamHandle Device::pooled_stream() {
  check_alive();
  const std::lock_guard lock(mutex_);
  StreamHandle& stream = streams_[next_stream_++ % streams_.size()];
  if (stream == nullptr) check(driver().create_stream(&stream), "Creating a callback's stream");
  return stream;
}

void Device::copy(void* to, const void* from, std::size_t bytes, StreamHandle stream) const {
  if (bytes == 0 || to == from) return;
  check(driver().copy_async(address_of(to), address_of(from), bytes, stream), "Queueing a copy");
}

Fence::Fence(std::shared_ptr<Device> device, StreamHandle stream) : device_(std::move(device)) {
  {
    const std::lock_guard lock(device_->mutex_);
    if (!device_->idle_events_.empty()) {
      event_ = device_->idle_events_.back();
      device_->idle_events_.pop_back();
    }
  }
  if (event_ == nullptr) check(device_->driver().create_event(&event_), "Creating an event");
  if (const Status status = device_->driver().record_event(event_, stream);
      status != Status::kSuccess) {
    recycle();
    fail_call(status, "Recording an event");
  }
}

// A wait takes the event's state when it is queued, so the event can be recorded again at once.
void Fence::recycle() noexcept {
  if (device_->birth_.inherited()) return;  // A thread of the parent may hold the lock.
  const std::lock_guard lock(device_->mutex_);
  try {
    device_->idle_events_.push_back(event_);
  } catch (const std::bad_alloc&) {
    device_->driver().destroy_event(event_);
  }
}

void Fence::order(StreamHandle stream) const {
  device_->check_alive();
  refuse_capture(device_->driver(), stream);
  check(device_->driver().wait_for_event(stream, event_), "Ordering a stream after a result");
}

bool Fence::reached() const {
  device_->check_alive();
  const Device::Scope scope(*device_);
  const Status status = device_->driver().query_event(event_);
  if (status == Status::kNotReady) return false;
  check(status, "The GPU's work");
  return true;
}

void Fence::synchronize() const {
  device_->check_alive();
  const Device::Scope scope(*device_);
  check(device_->driver().synchronize_event(event_), "The GPU's work");
}

OwnedStream::OwnedStream(std::shared_ptr<Device> device) : device_(std::move(device)) {
  const Device::Scope scope(*device_);
  check(device_->driver().create_stream(&handle_), "Creating a stream");
}

OwnedStream::~OwnedStream() {
  if (!device_->alive()) return;
  const Device::Scope scope(*device_);
  device_->driver().destroy_stream(handle_);
}

void OwnedStream::synchronize() const {
  const Device::Scope scope(*device_);
  check(device_->driver().synchronize_stream(handle_), "The GPU's work");
}

void record_use(Allocator& allocator, const BlockInfo& buffer, StreamRef stream) {
  if (buffer.place.kind == Place::Kind::kCpu || buffer.bytes == 0) return;
  if (allocator.find(buffer.address)) allocator.record_stream(buffer.address, stream);
}

}  // namespace strata::detail
