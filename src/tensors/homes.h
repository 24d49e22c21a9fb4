// A framework's streams, and the captures that are open on them.
//
// A stream that lasts is registered. Any stream may be drawn into a capture, so while one is open
// all are treated as raw handles. Thread-safe. The mutex is held across calls to the driver.
#pragma once

#include <map>
#include <mutex>
#include <thread>

#include "facade/facade.h"
#include "strata/detail/tensor_heap.h"

namespace strata::detail {

/// What a tensor was allocated on: a stream or, for pinned memory, none. It is never destroyed.
struct Home {
  Place place;
  Account& account;
  std::shared_ptr<ContextStacks> stacks{};  ///< Null for pinned memory.
  StreamHandle handle = nullptr;            ///< As the framework gives it.
  std::atomic<bool> lasts{true};
  std::atomic<Registration*> registration{nullptr};
  StreamHold
      legacy{};  ///< Of the legacy stream, if that is the stream, in the context of `stacks`.

  [[nodiscard]] bool is_pinned() const { return stacks == nullptr; }
  [[nodiscard]] bool is(TensorStream stream) const {
    return handle == stream.handle && place == Place::gpu(stream.device);
  }
};

/// A default stream means that of the current device, so this makes the home's device current.
class [[nodiscard]] HomeScope {
 public:
  HomeScope(const Home& home, bool has_siblings) {
    if (has_siblings && is_default_stream(home.handle)) scope_.emplace(home.stacks->context());
  }

 private:
  std::optional<ContextScope> scope_;
};

class Homes {
 public:
  explicit Homes(Facade& facade);
  Homes(const Homes&) = delete;
  Homes& operator=(const Homes&) = delete;
  ~Homes();

  Home& of(TensorStream stream, ThreadRecord& me = this_thread()) {
    Home*& latest = latest_.of(me);
    if (latest == nullptr || !latest->is(stream) || needs_registration(*latest, stream))
        [[unlikely]] {
      latest = &look_up(stream);
    }
    return *latest;
  }
  /// Null unless the home is the legacy stream, and a call on that may take the fast path. This
  /// spares asking for the context's id, since no framework survives a reset.
  StreamState* legacy_state(const Home& home) const {
    ContextHandle current = nullptr;
    const bool is_quick = home.legacy != nullptr && facade_.settings().allow_fast_paths() &&
                          driver_.current_context(&current) == Status::kSuccess &&
                          current == home.stacks->context().handle();
    return is_quick ? home.legacy.get() : nullptr;
  }
  /// Nobody declares another library's capture, so a registered stream is asked too.
  [[nodiscard]] StreamRef ref_of(const Home& home) const {
    Registration* registered = home.registration.load(std::memory_order_acquire);
    if (registered != nullptr && !is_capturing(home.handle)) return Access::stream_of(*registered);
    return home.is_pinned() ? StreamRef() : StreamRef(home.handle, false);
  }
  Home& pinned() { return pinned_; }
  HomeScope scope_for(const Home& home) const { return {home, has_siblings_}; }

  /// Gives a thread that has no context the home's, as cudaMalloc would. Some code counts on it.
  void bind_context(const Home& home) const;

  /// All the work that the stream has now. A fence follows it unless the stream is capturing.
  Wait fence(const Home& home);
  /// See Timeline::add_guest().
  bool add_guest(const Home& home, const Home& guest);
  [[nodiscard]] bool is_capturing(StreamHandle stream) const;
  /// Its id is 0 unless the stream is in a capture that is still valid.
  [[nodiscard]] CaptureInfo capture_of(const Home& home) const;
  /// What tells a stream from an earlier one with its handle. A capturing stream has none to give.
  [[nodiscard]] std::optional<std::uint64_t> identity_of(const Home& home) const;

  void expect_capture(Home& origin);
  void drop_finished_captures();
  [[nodiscard]] bool any_capture() const { return any_capture_.load(std::memory_order_relaxed); }

 private:
  struct Capture {
    Home* origin = nullptr;
    std::thread::id opener;
    std::weak_ptr<void> opener_lives;
    bool has_begun = false;
  };

  static bool needs_registration(const Home& home, TensorStream stream) {
    return stream.lasts && !is_default_stream(stream.handle) &&
           home.registration.load(std::memory_order_relaxed) == nullptr;
  }
  Home& look_up(TensorStream stream);

  Facade& facade_;
  Driver& driver_;
  const bool has_siblings_;
  Home pinned_;
  PerThread<Home*> latest_;

  std::mutex mutex_;
  std::map<std::pair<int, StreamHandle>, std::unique_ptr<Home>> homes_;
  std::vector<std::unique_ptr<Registration>> registrations_;
  std::vector<Capture> captures_;
  std::atomic<bool> any_capture_{false};
};

}  // namespace strata::detail
