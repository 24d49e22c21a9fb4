// Routing: which stack a call goes to, and on which stream.
//
// The router owns every stack and every account. Thread-safe, with no lock of its own.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "facade/routing/devices.h"
#include "facade/routing/registration.h"

namespace strata::detail {

/// The stream whose fast path a call has just failed on, or null. It spares the general path
/// finding the stream and trying that path again.
using Missed = const StreamHold*;

/// One call's stream, with the context that a default stream refers to made current.
struct Route {
  std::shared_ptr<ContextStacks> stacks;  ///< Null for CPU memory.
  std::optional<ContextScope> scope;
  Caller caller;
  // Set for an allocation in a tag.
  TagHeap* tag_heap = nullptr;
  std::optional<Tag::Visit> visit;
};

class Router {
 public:
  /// As a GPU place's device: the stream's or, for no stream or a default one, the current device.
  static constexpr int kStreamsDevice = -1;

  /// With a null `driver`, the options' backend is opened when it is first needed.
  Router(const Options& options, std::shared_ptr<Driver> driver, Surroundings& surroundings);
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() { delete devices_.load(); }

  /// Null unless this thread remembers the stream and it is not capturing.
  const StreamHold* try_resolve(StreamHandle stream, ThreadRecord& me) const {
    Devices* devices = devices_.load(std::memory_order_acquire);
    return devices != nullptr ? devices->streams().try_resolve(stream, me) : nullptr;
  }
  [[nodiscard]] bool is_cpu_memory(Address address) const {
    return cpu_stacks_.holder_of(address) != nullptr;
  }

  /// These fill in `route`.
  Stack& route_allocation(Route& route, Place place, StreamRef stream, const Attributes& attributes,
                          Missed missed);
  /// For a GPU or pinned place.
  void route_stream(Route& route, Place place, StreamRef stream, Missed missed = nullptr);
  /// After route_stream(), for GPU memory. Throws Error if the tag is asleep.
  Stack& route_tag(Route& route, TagName name, bool has_stream);
  /// For a free or a recorded use of `holder`'s memory. It may wait for the device.
  void route_use(Route& route, const Holder& holder, StreamRef stream, Missed missed = nullptr);

  Holder holder_of(Address address) {
    if (Pool* pool = cpu_stacks_.holder_of(address)) return {address, nullptr, pool};
    Devices* cuda = open_devices();
    return cuda != nullptr ? cuda->holder_of(address) : Holder{address, nullptr};
  }
  /// Those of live contexts, for one place or for all.
  Pools pools_of(std::optional<Place> place, bool with_sleeping = false);
  Tags& tags() { return tags_; }
  Account& account(Place place);
  Stats stats(Place place);

  std::unique_ptr<Registration> register_stream(Facade& owner, StreamHandle stream);

  /// Opens the backend at the first call.
  Devices& devices() {
    Devices* open = devices_.load();
    return open != nullptr && !cuda_is_parents_ ? *open : open_backend_once();
  }
  /// Null while the backend is not open.
  [[nodiscard]] Devices* open_devices() const { return devices_.load(); }

  [[nodiscard]] const std::shared_ptr<Driver>& given_driver() const { return given_driver_; }
  /// In a forked child. If the parent has used CUDA, neither router can from now on.
  void take_over(Router& parents);

 private:
  [[gnu::cold]] Devices& open_backend_once();
  [[nodiscard]] const Registration* usable_registration(StreamRef stream) const;

  std::atomic<Devices*> devices_{nullptr};
  const Options options_;
  const std::shared_ptr<Driver> given_driver_;
  Surroundings& surroundings_;
  Account cpu_{Place::cpu()};
  Account pinned_;
  Tags tags_;
  LazyStacks<2> cpu_stacks_;  // Pooled, then unpooled.
  std::atomic<int> threads_opening_{0};
  bool cuda_is_parents_ = false;
};

}  // namespace strata::detail
