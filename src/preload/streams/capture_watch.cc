#include "preload/streams/capture_watch.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "preload/intercepts.h"
#include "preload/streams/stream_registry.h"

namespace strata::detail::preload {
namespace {

/// Counts as one of a context's open captures for as long as it lives.
class Mark {
 public:
  Mark(const std::shared_ptr<ContextStacks>& stacks, StreamHandle origin, CaptureMode mode)
      : stacks_(stacks), origin_(origin), mode_(mode) {
    stacks->context().expect_capture();
  }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark() {
    if (const auto stacks = stacks_.lock()) --stacks->context().open_captures;
  }

  /// False for the mark of a context that was drawn into another's capture.
  [[nodiscard]] bool is_origin() const { return origin_ != nullptr; }
  [[nodiscard]] bool is_dead() const { return stacks_.expired(); }
  [[nodiscard]] bool is_on(const std::shared_ptr<ContextStacks>& stacks) const {
    return stacks_.lock() == stacks;
  }
  [[nodiscard]] bool restricts_this_thread() const {
    return mode_ != CaptureMode::kRelaxed && thread_ == std::this_thread::get_id() && !is_dead();
  }
  /// `current` is the current context's stacks, which only a default stream needs.
  [[nodiscard]] bool began_on(StreamHandle stream,
                              const std::shared_ptr<ContextStacks>& current) const {
    if (stream != origin_) return false;
    return !is_default_stream(stream) || (thread_ == std::this_thread::get_id() && is_on(current));
  }

 private:
  StreamRegistry::Pause pause_;  // Any stream may be drawn into the capture.
  std::weak_ptr<ContextStacks> stacks_;
  StreamHandle origin_;
  CaptureMode mode_;
  std::thread::id thread_ = std::this_thread::get_id();
};

// A mark is made outside the lock, since that may wait for the device, and then spliced in.
using Marks = std::list<Mark>;

constinit std::mutex mutex;
constinit std::atomic<bool> any_open{false};

Marks& marks() {
  static auto* const all = new Marks;  // Streams are destroyed from exit handlers.
  return *all;
}

/// Puts `kept` back among the marks.
void settle(Marks& kept) {
  const std::lock_guard lock(mutex);
  Marks& all = marks();
  all.splice(all.end(), kept);
  all.remove_if([](const Mark& mark) { return mark.is_dead(); });
  // Which capture a context joined is not known, so it stays marked until none is left.
  if (std::none_of(all.begin(), all.end(), [](const Mark& mark) { return mark.is_origin(); })) {
    all.clear();
  }
  any_open = !all.empty();
}

/// In a forked child the backend is closed, and another thread may have been holding the lock.
bool is_watching() { return any_open && facade().router().open_devices() != nullptr; }

bool is_capturing(StreamHandle stream) {
  CaptureStatus capture = CaptureStatus::kNone;
  facade().router().open_devices()->driver()->capture_status(stream, &capture);
  return capture != CaptureStatus::kNone;
}

}  // namespace

Status begin_watched_capture(StreamHandle stream, CaptureMode mode,
                             const std::function<Status()>& begin) noexcept {
  return catching([&] {
    const std::shared_ptr<ContextStacks> stacks = stacks_of_stream(stream);
    if (stacks == nullptr) return begin();
    Marks fresh;
    fresh.emplace_back(stacks, stream, mode);
    const Status status = begin();
    if (status == Status::kSuccess) settle(fresh);
    return status;
  });
}

bool any_capture_is_open() { return is_watching(); }

bool own_capture_forbids_allocation() {
  if (!is_watching()) return false;
  {
    const std::lock_guard lock(mutex);
    const auto restricts = [](const Mark& mark) { return mark.restricts_this_thread(); };
    if (std::none_of(marks().begin(), marks().end(), restricts)) return false;
  }
  // The thread may have relaxed its own mode, which can be read only by changing it.
  Driver& driver = *facade().router().open_devices()->driver();
  CaptureMode mode = CaptureMode::kRelaxed;
  if (driver.exchange_capture_mode(&mode) != Status::kSuccess) return true;
  const bool relaxed = mode == CaptureMode::kRelaxed;
  driver.exchange_capture_mode(&mode);
  return !relaxed;
}

void note_join(StreamHandle stream) noexcept {
  catching([&] {
    const auto stacks = is_watching() && is_capturing(stream) ? stacks_of_stream(stream) : nullptr;
    if (stacks == nullptr) return Status::kSuccess;
    {
      const std::lock_guard lock(mutex);
      const auto joined = [&](const Mark& mark) { return !mark.is_origin() && mark.is_on(stacks); };
      if (std::any_of(marks().begin(), marks().end(), joined)) return Status::kSuccess;
    }
    Marks fresh;
    fresh.emplace_back(stacks, nullptr, CaptureMode::kRelaxed);
    settle(fresh);
    return Status::kSuccess;
  });
}

Status end_watched_capture(StreamHandle stream, const std::function<Status()>& end) noexcept {
  return catching([&] {
    if (!is_watching()) return end();
    // The mark is taken out first, because a destroyed stream's handle is given out again at once.
    Marks own;
    const auto current = is_default_stream(stream) ? stacks_of_stream(stream) : nullptr;
    {
      const std::lock_guard lock(mutex);
      const auto found = std::find_if(marks().begin(), marks().end(), [&](const Mark& mark) {
        return mark.began_on(stream, current);
      });
      if (found != marks().end()) own.splice(own.end(), marks(), found);
    }
    const Status status = end();
    if (own.empty()) return status;
    // A failed call ends a capture too, unless it came from the wrong thread.
    if (status == Status::kSuccess || !is_capturing(stream)) own.clear();
    settle(own);
    return status;
  });
}

}  // namespace strata::detail::preload
