// How far one stream has got, known without an event for each free.
//
// The stream's life is cut into epochs. A free is stamped with the open epoch. A fence closes that
// epoch and records an event, so when the event completes, every free stamped with that epoch or an
// earlier one is finished.
//
// A raw stream can be fenced only by a call that brings its handle. A registered one can be fenced
// on demand. Thread-safe. Its lock nests with no other, and is dropped before each driver call. The
// destructor calls the driver too, so let go of a timeline with no lock held.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "allocators/best_fit/best_fit.h"
#include "allocators/biased_lock.h"
#include "allocators/stream_safe/guest_work.h"

namespace strata::detail {

class Timeline final : public Progress {
 public:
  enum class Kind : std::uint8_t {
    kStream,
    kGraph,  ///< Never fenced. Its one epoch finishes when the graph can no longer run.
    kHost,   ///< Always finished.
  };

  /// Only a stream's timeline needs a context.
  explicit Timeline(Kind kind, std::shared_ptr<Context> context = nullptr);
  ~Timeline() override;

  /// The one timeline that stands for all of a context's streams, known to Strata or not. Only a
  /// wait for the whole device, or a fence behind it, moves it on.
  static std::shared_ptr<Timeline> of_all_work(const std::shared_ptr<Context>& context);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }

  /// The stamp for work that was queued before this call.
  [[nodiscard]] Epoch now() const { return open_.load(); }
  /// The latest epoch known to be finished. poll() refreshes it.
  [[nodiscard]] Epoch finished() const { return finished_.load(); }
  [[nodiscard]] Epoch fenced() const { return fenced_.load(); }
  /// Whether poll() can learn anything before the next fence.
  [[nodiscard]] bool has_pending_fence() const { return fenced() > finished(); }
  [[nodiscard]] bool is_live_graph() const { return kind_ == Kind::kGraph && finished() < now(); }

  /// Asks the stream's next caller for a fence.
  void want_fence() { wanted_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool fence_wanted() const { return wanted_.load(std::memory_order_relaxed); }

  /// Closes the open epoch. On failure the epoch stays unfenced, which delays reuse and no more.
  /// A null `stream` stands for all the context's work, and that fence invalidates any capture.
  void fence(StreamHandle stream) noexcept;

  /// Makes the open epoch wait for what `guest`, a stream of the same context, has now. False if
  /// that stream cannot be fenced.
  bool add_guest(StreamHandle guest) {
    return kind_ == Kind::kStream && guests_.add(*context_, guest, open_);
  }

  /// Makes sure that a fence covers `epoch`. If that is not possible now, asks for one and returns
  /// false.
  bool cover(Epoch epoch);

  /// Throws Error if the device has failed.
  Epoch poll();
  bool has_finished(Epoch epoch) override { return cover(epoch) && poll() >= epoch; }

  /// Makes `waiter`'s future work wait on the GPU for `epoch`, which must be covered.
  void order_before(StreamHandle waiter, Epoch epoch);
  /// The same, if that can be done without waiting for any work after `latest`.
  bool order_before_at_most(StreamHandle waiter, Epoch epoch, Epoch latest);

  /// For waits that bypass fences: close() before the wait, and finish() its result after.
  Epoch close() { return open_.fetch_add(1); }
  void finish(Epoch epoch) noexcept;
  /// The same after a wait for this stream alone, which says nothing of its guests.
  void finish_own_work(Epoch epoch);

  /// Allows fences on demand, until as many calls of unregister(). That fences the stream, and no
  /// thread uses the handle after the last one has returned.
  void register_handle(StreamHandle stream);
  void unregister() noexcept;
  [[nodiscard]] bool is_registered() const { return registrations_ > 0; }
  /// Suspends fences on demand around a capture.
  void begin_capture();
  void end_capture();
  /// The epoch of the work that the stream, which is capturing, was given before it began to.
  Epoch epoch_before_capture();

  /// No epoch is fenced before it is closed, and an event stands for the latest fenced one.
  void check_invariants();

 private:
  /// An event is only ever recorded again for a later epoch. So a copy of this stays true: if the
  /// event is complete, so is the stream's own work in the copy's epoch.
  struct Fence {
    EventHandle event = nullptr;  // Created at first use and kept.
    Epoch epoch = 0;
    bool recording = false;  // A thread has claimed it and is in the driver.
  };
  using Fences = std::array<Fence, tuning::kMostPendingFences>;

  Fence* fence_to_reuse();
  [[nodiscard]] bool record(EventHandle& event, StreamHandle stream) const noexcept;
  /// Copies the unfinished fences, oldest first, and returns their number.
  std::size_t copy_pending(Fences& pending);
  void fence_on_demand();
  void wait_for_fences_on_demand() const;

  std::atomic<Epoch> open_;
  std::atomic<Epoch> fenced_{0};
  std::atomic<Epoch> finished_{0};
  std::atomic<bool> wanted_{false};
  const Kind kind_;
  const std::shared_ptr<Context> context_;

  BiasedLock lock_;
  Fences fences_;
  StreamHandle handle_ = nullptr;
  std::atomic<int> registrations_{0};
  std::atomic<int> handle_users_{0};
  int captures_ = 0;
  Epoch epoch_at_capture_ = 0;
  GuestWork guests_;
};

/// A point that some memory must not be reused before.
struct Wait {
  std::shared_ptr<Timeline> timeline;
  Epoch epoch = 0;

  [[nodiscard]] bool over() const { return timeline->finished() >= epoch; }

  /// For all that `timeline` has been given so far.
  static Wait until_now(std::shared_ptr<Timeline> timeline) {
    const Epoch epoch = timeline->now();
    return {std::move(timeline), epoch};
  }
};

}  // namespace strata::detail
