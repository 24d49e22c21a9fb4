#include "platform/context.h"

#include <chrono>
#include <string>
#include <utility>

namespace strata::detail {
namespace {

/// It may be null, or dead.
ContextHandle handle_of_current(Driver& driver) {
  ContextHandle current = nullptr;
  check(driver.current_context(&current), "Finding the current CUDA context");
  return current;
}

}  // namespace

Context::Context(std::shared_ptr<Driver> driver, ContextHandle handle)
    : driver_(std::move(driver)), handle_(handle) {
  check(driver_->context_id(handle_, &id_), "Identifying the CUDA context");
  const ContextScope scope(*driver_, handle_);
  check(driver_->current_device(&device_), "Finding the context's device");
  check(driver_->device_info(device_, &device_info_), "Describing the device");
}

Context::~Context() {
  if (private_stream_ != nullptr && alive()) driver_->destroy_stream(private_stream_);
}

bool Context::alive() const {
  if (destroyed_) return false;
  std::uint64_t id = 0;
  const Status status = driver_->context_id(handle_, &id);
  if (status == Status::kSuccess) return id == id_;
  // Any other error, such as a kernel's fault, leaves the context and its memory in place.
  return status != Status::kContextDestroyed && status != Status::kInvalidContext &&
         status != Status::kDeinitialized && status != Status::kNotInitialized;
}

bool Context::includes(ContextHandle other) const {
  return other == handle_ || (other != nullptr && owner_of(*driver_, other) == handle_);
}

DeviceMemory Context::memory() const {
  const DriverScope scope(*this);
  DeviceMemory memory;
  check(driver_->memory_info(&memory.free_bytes, &memory.total_bytes),
        "Reading the device's free memory");
  return memory;
}

void Context::synchronize() const {
  const ContextScope scope(*driver_, handle_);
  check(driver_->synchronize_context(), "Waiting for the device");
}

Status Context::with_event_behind_all_work(const std::function<Status(EventHandle)>& use) const {
  const DriverScope scope(*this);
  EventHandle event = nullptr;
  Status status = driver_->create_event(&event);
  if (status != Status::kSuccess) return status;
  status = driver_->record_context_event(handle_, event);
  if (status == Status::kSuccess) status = use(event);
  driver_->destroy_event(event);
  return status;
}

bool Context::is_idle() const {
  const auto watch_briefly = [&](EventHandle event) {
    constexpr std::chrono::microseconds kLongestLook{50};
    const auto deadline = std::chrono::steady_clock::now() + kLongestLook;
    Status progress = Status::kNotReady;
    do {
      progress = driver_->query_event(event);
    } while (progress == Status::kNotReady && std::chrono::steady_clock::now() < deadline);
    return progress;
  };
  Status status = Status::kCaptureUnsupported;
  unless_capturing([&] { status = with_event_behind_all_work(watch_briefly); });
  return status == Status::kSuccess;
}

StreamHandle Context::private_stream() {
  StreamHandle known = private_stream_;
  if (known != nullptr) return known;
  StreamHandle fresh = nullptr;
  check(driver_->create_stream(&fresh), "Creating a stream for the fill");
  if (private_stream_.compare_exchange_strong(known, fresh)) return fresh;
  driver_->destroy_stream(fresh);  // Another thread was first.
  return known;
}

void Context::fill_now(Range range, std::uint8_t value) {
  const DriverScope scope(*this);
  StreamHandle stream = private_stream();
  check(driver_->fill_async(range, value, stream), "Filling the new block");
  check(driver_->synchronize_stream(stream), "Filling the new block");
}

ContextHandle current_context(Driver& driver) {
  ContextHandle context = handle_of_current(driver);
  std::uint64_t id = 0;
  const bool dead =
      context != nullptr && driver.context_id(context, &id) == Status::kContextDestroyed;
  return dead ? nullptr : context;
}

ContextHandle owner_of(Driver& driver, ContextHandle context) {
  const ContextScope scope(driver, context);
  // As measured, asking the legacy stream for its context invalidates a blocking stream's capture.
  CaptureStatus capture = CaptureStatus::kNone;
  const bool is_usable = driver.capture_status(legacy_stream(), &capture) == Status::kSuccess;
  ContextHandle owner = nullptr;
  const Status status =
      driver.stream_context(is_usable ? legacy_stream() : per_thread_stream(), &owner);
  if (status == Status::kSuccess) return owner;
  // Only a green context has no per-thread stream. It holds a reference to its primary context.
  int device = 0;
  if (is_usable || status != Status::kInvalidHandle ||
      driver.current_device(&device) != Status::kSuccess ||
      driver.retain_primary_context(device, &owner) != Status::kSuccess) {
    return context;
  }
  driver.release_primary_context(device);
  return owner;
}

int current_device(Driver& driver) {
  int device = 0;
  return driver.current_device(&device) == Status::kSuccess ? device : 0;
}

std::vector<int> possible_peers(Driver& driver, int device) {
  int devices = 0;
  driver.device_count(&devices);
  std::vector<int> peers;
  for (int peer = 0; peer < devices; ++peer) {
    bool possible = false;
    if (peer != device) driver.can_access_peer(peer, device, &possible);
    if (possible) peers.push_back(peer);
  }
  return peers;
}

ContextHandle primary_context(Driver& driver, int device) {
  const RelaxedCapture relaxed(driver);
  ContextHandle context = nullptr;
  const Status status = driver.retain_primary_context(device, &context);
  if (status != Status::kSuccess) fail_call(status, "Opening device " + std::to_string(device));
  return context;
}

ContextScope::ContextScope(Driver& driver, ContextHandle context) {
  if (handle_of_current(driver) != context) push(driver, context);
}

ContextScope::ContextScope(const Context& context) {
  if (!context.includes(handle_of_current(context.driver()))) {
    push(context.driver(), context.handle());
  }
}

void ContextScope::push(Driver& driver, ContextHandle context) {
  check(driver.push_context(context), "Switching CUDA context");
  pushed_on_ = &driver;
}

ContextScope::~ContextScope() {
  if (pushed_on_ != nullptr) pushed_on_->pop_context();
}

}  // namespace strata::detail
