// One life of a CUDA context, and the scopes in which Strata calls the driver.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "platform/driver.h"

namespace strata::detail {

class Timeline;

struct DeviceMemory {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// A device reset keeps the handle but ends this object's life: see alive().
class Context {
 public:
  /// Throws Error if `handle` is not a live context.
  Context(std::shared_ptr<Driver> driver, ContextHandle handle);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  [[nodiscard]] Driver& driver() const { return *driver_; }
  [[nodiscard]] ContextHandle handle() const { return handle_; }
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] int device() const { return device_; }

  /// False after a reset, a destruction or CUDA's shutdown. Its streams, events and whole
  /// allocations are then gone and must not be named again.
  [[nodiscard]] bool alive() const;
  /// Tells of a cuCtxDestroy that succeeded, after which even asking about the handle is undefined.
  void note_destroyed() { destroyed_ = true; }

  /// Whether `other`, which may be null, is this context or one of its green contexts.
  [[nodiscard]] bool includes(ContextHandle other) const;

  [[nodiscard]] DeviceMemory memory() const;
  [[nodiscard]] const DeviceInfo& device_info() const { return device_info_; }

  /// Waits for all the context's work. It invalidates any open capture.
  void synchronize() const;
  /// Whether it has none, as far as a brief look can tell. That too invalidates a capture, unless
  /// the capture is known to be open.
  [[nodiscard]] bool is_idle() const;

  /// Records an event behind all the context's work, which invalidates any open capture, and
  /// returns what `use` makes of it. An early CUDA 12 driver gives kNotSupported.
  Status with_event_behind_all_work(const std::function<Status(EventHandle)>& use) const;

  /// Runs `action`, which would invalidate a capture, unless one is known to be open.
  template <typename Action>
  bool unless_capturing(const Action& action) const {
    if (open_captures != 0) return false;
    const std::shared_lock lock(capture_gate_);
    if (open_captures != 0) return false;
    action();
    return true;
  }
  bool try_synchronize() const {  // NOLINT(modernize-use-nodiscard)
    return unless_capturing([this] { synchronize(); });
  }
  /// Counts a capture that is about to begin, and waits for the actions that would invalidate it.
  void expect_capture() {
    ++open_captures;
    const std::lock_guard drained(capture_gate_);
  }

  /// Fills `range` on a private stream, and waits for that alone.
  void fill_now(Range range, std::uint8_t value);
  /// That stream. Call it inside a DriverScope.
  StreamHandle private_stream();

  /// Captures known to be open. While there are any, Strata does not synchronise of its own accord.
  std::atomic<int> open_captures{0};
  std::atomic<std::uint64_t> fences{0};

 private:
  friend class Timeline;

  std::shared_ptr<Driver> driver_;
  ContextHandle handle_;
  std::uint64_t id_ = 0;
  int device_ = 0;
  DeviceInfo device_info_;
  std::atomic<bool> destroyed_{false};
  mutable std::shared_mutex capture_gate_;
  std::atomic<StreamHandle> private_stream_{nullptr};
  std::mutex all_work_mutex_;
  std::weak_ptr<Timeline> all_work_;  // Weak, because a timeline owns its context.
};

/// The live context that is current on this thread, or null.
ContextHandle current_context(Driver& driver);

/// The context that owns what is allocated while `context` is current. A green context is only a
/// partition of its device's primary one, whose memory outlives it. Any other is its own owner.
ContextHandle owner_of(Driver& driver, ContextHandle context);

/// The device that a call with no explicit one refers to: the current context's, or 0.
int current_device(Driver& driver);

/// The other devices whose kernels could be given the memory of `device`.
std::vector<int> possible_peers(Driver& driver, int device);

/// Retains the device's primary context for the rest of the process, as the CUDA runtime does.
ContextHandle primary_context(Driver& driver, int device);

/// Makes a context current, and puts back what was there.
class [[nodiscard]] ContextScope {
 public:
  ContextScope(Driver& driver, ContextHandle context);
  /// One of its green contexts stays current, so that a default stream keeps its meaning.
  explicit ContextScope(const Context& context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  void push(Driver& driver, ContextHandle context);

  Driver* pushed_on_ = nullptr;
};

/// Lets this thread allocate and query events without invalidating anyone's capture.
class [[nodiscard]] RelaxedCapture {
 public:
  explicit RelaxedCapture(Driver& driver)
      : driver_(driver), changed_(driver.exchange_capture_mode(&mode_) == Status::kSuccess) {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (changed_) driver_.exchange_capture_mode(&mode_);
  }

 private:
  Driver& driver_;
  CaptureMode mode_ = CaptureMode::kRelaxed;
  bool changed_;
};

/// Both of the above: the scope for Strata's own housekeeping.
class [[nodiscard]] DriverScope {
 public:
  explicit DriverScope(const Context& context)
      : context_(context.driver(), context.handle()), relaxed_(context.driver()) {}

 private:
  ContextScope context_;
  RelaxedCapture relaxed_;
};

}  // namespace strata::detail
