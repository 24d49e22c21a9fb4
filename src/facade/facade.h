// The facade: sends each call to a stack of layers, and runs the hooks after an allocation.
//
// A call first tries its stream's fast path, inline, and otherwise takes the one general path. The
// facade holds no lock while it calls a stack, a hook or a callback.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/place.h"
#include "facade/access.h"
#include "facade/debug_path.h"
#include "facade/routing/router.h"
#include "facade/settings.h"

namespace strata::detail {

/// A framework whose tensors are the facade's blocks, or are cut from them.
class Tenant {
 public:
  virtual ~Tenant() = default;
  /// Where the adjacent blocks end that a tensor at `address` may span, or 0 if it spans none.
  virtual Address end_of_joined_blocks(Place place, Address address) = 0;
  /// Forgets the captures that have ended.
  virtual void settle_captures() = 0;
  /// Frees what it keeps only until memory is short, and returns whether there was any.
  virtual bool free_spare_memory(Place place) = 0;
};

class Facade final : private Surroundings {
 public:
  /// With a null `driver`, the options' backend is opened when it is first needed.
  Facade(const Options& options, std::shared_ptr<Driver> driver);

  // The fast paths for GPU memory. Null or false means "take the general path, with `missed`".

  static void* try_allocate(std::size_t bytes, const Registration& on, Missed& missed) {
    if (!on.facade.settings_.allow_fast_paths() || on.capturing()) return nullptr;
    ThreadRecord& me = this_thread();
    if (me.tag != nullptr) [[unlikely]] {
      return nullptr;
    }
    missed = &on.caller.stream;
    return on.pool.try_allocate(bytes, on.stream, me);
  }

  static bool try_free(void* pointer, const Registration& on, Missed& missed) {
    if (!on.facade.settings_.allow_fast_paths() || on.capturing()) return false;
    missed = &on.caller.stream;
    return on.pool.try_free(address_of(pointer), on.stream, this_thread());
  }

  /// `device` may be Router::kStreamsDevice.
  void* try_allocate(std::size_t bytes, StreamHandle handle, int device, Missed& missed) {
    if (!settings_.allow_fast_paths()) return nullptr;
    ThreadRecord& me = this_thread();
    if (me.tag != nullptr) [[unlikely]] {
      return nullptr;
    }
    const StreamHold* hold = router_.try_resolve(handle, me);
    if (hold == nullptr) return nullptr;
    StreamState& stream = **hold;
    if (device != Router::kStreamsDevice && device != stream.pool.account().place().device) {
      return nullptr;
    }
    missed = hold;
    return stream.pool.try_allocate(bytes, stream, handle, me);
  }

  bool try_free(void* pointer, StreamHandle handle, Missed& missed) {
    // Freeing CPU memory must not even ask CUDA about the stream.
    if (!settings_.allow_fast_paths() || router_.is_cpu_memory(address_of(pointer))) return false;
    ThreadRecord& me = this_thread();
    missed = router_.try_resolve(handle, me);
    if (missed == nullptr) return false;
    StreamState& stream = **missed;
    return stream.pool.try_free(address_of(pointer), stream, handle, me);
  }

  // The general paths.

  void* allocate(Place place, std::size_t bytes, StreamRef stream, const Attributes& attributes,
                 Missed missed = nullptr);
  /// For arguments that need no check. The device may be Router::kStreamsDevice.
  void* allocate_validated(Place place, std::size_t bytes, StreamRef stream,
                           const Attributes& attributes, Missed missed = nullptr);
  /// The same, for a call that the program made to CUDA. Libraries keep such blocks for themselves,
  /// so they get no tag.
  void* allocate_for_intercept(Place place, std::size_t bytes, StreamRef stream,
                               const Attributes& attributes, Missed missed = nullptr);
  /// For an arena that grows at its end: idle GPU memory that any stream may use, in whole 2 MiB
  /// pages, with no fill and no red zones. It may be called during a capture.
  /// With a null `after`, the addresses behind the block are likely to stay free. Failing that it
  /// is any block, or OutOfMemory. Otherwise it starts at `after`, which ends such a block, or is
  /// null.
  void* allocate_growable(Place place, std::size_t bytes, const void* after);
  /// Managed memory of the current context. Null if the request is one to leave to the driver.
  void* allocate_managed(std::size_t bytes, unsigned flags);
  void* allocate_managed_in_driver(std::size_t bytes, unsigned flags);
  /// A block outside `accepted` is an error.
  void deallocate(void* pointer, StreamRef stream, PlaceSet accepted = kAnyPlace,
                  Missed missed = nullptr);
  /// The same, but a pointer that is no allocator's goes to the driver, if that will have it.
  void deallocate_any(void* pointer, StreamRef stream, PlaceSet accepted, Missed missed = nullptr);
  /// For device memory. It is reused once the work that its context has now is finished.
  void deallocate_without_waiting(void* pointer);
  /// It is reused once its recorded uses and `earlier_work`, which may be empty, are finished.
  void deallocate_after(void* pointer, Wait earlier_work);
  void record_stream(const void* pointer, StreamRef stream);
  /// Makes a finding of a free that has been refused, by Strata or by the driver.
  void note_refused_free(void* pointer);

  // Questions and housekeeping.

  /// Whether the address lies in Strata's memory, in a live block or not.
  bool holds(const void* pointer) { return router_.holder_of(address_of(pointer)).pool != nullptr; }
  std::optional<BlockInfo> find(const void* pointer);
  /// Whether the program has itself asked for GPU memory: at all, and with no stream.
  [[nodiscard]] bool has_direct_callers() const { return has_direct_callers_; }
  [[nodiscard]] bool has_streamless_callers() const { return has_streamless_callers_; }
  /// Null unless a framework counts the cache as its own reserved memory.
  [[nodiscard]] Tenant* tenant() const { return tenant_; }
  void set_tenant(Tenant* tenant) { tenant_ = tenant; }
  Stats stats(Place place);
  TagStats stats(const Tag& tag);
  void reset_peaks(Place place);
  std::size_t trim(std::optional<Place> place);
  /// What trim() would release without waiting.
  std::size_t releasable_bytes(Place place, bool only_spared = false);

  /// The place's unspared bytes, as sorted and disjoint ranges. Each live block lies inside one,
  /// unless it sleeps or has spilled.
  /// What another thread is adding or releasing at the time may be left out.
  std::vector<HeldRange> held_ranges(Place place);

  /// Every pool's, and that each account agrees with its pools. No other thread may be inside.
  void check_invariants();

  Router& router() { return router_; }
  /// For the options that cannot change.
  [[nodiscard]] const Options& first_options() const { return first_options_; }
  LiveSettings& settings() { return settings_; }
  DebugPath& debug() { return debug_; }

  /// fork(2) copies locks that other threads hold, so the child leaves this facade alone and goes
  /// on with the one that this makes. Call it while holding the settings' fork_mutex().
  std::unique_ptr<Facade> successor_in_child();
  [[nodiscard]] bool abandoned() const { return abandoned_; }

 private:
  void* allocate_from(Stack& stack, std::size_t bytes, const Route& route, StreamRef stream,
                      const Attributes& attributes);
  void deallocate_from(const Holder& holder, StreamRef stream, PlaceSet accepted, Missed missed);
  void give_back(const Holder& holder, const Caller& caller);
  bool free_in_driver(void* pointer, StreamRef stream, PlaceSet accepted);

  // For the retry layer.
  Pools pools_of(std::optional<Place> place) override { return router_.pools_of(place); }
  void release_quarantine(Place place, Waiting waiting) override;
  Persistence persistence_for(Place place, std::size_t bytes) override;
  bool free_frameworks_spares(Place place) override;
  void note_spill(Place place, std::size_t bytes, std::size_t host_bytes) override;

  LiveSettings settings_;
  Router router_;
  DebugPath debug_;
  const Options first_options_;
  std::atomic<bool> has_direct_callers_{false};
  std::atomic<bool> has_streamless_callers_{false};
  std::atomic<Tenant*> tenant_{nullptr};
  std::atomic<bool> has_spilled_{false};
  bool abandoned_ = false;
  bool inherited_ = false;  // An unknown pointer may be the parent process's.
};

}  // namespace strata::detail
