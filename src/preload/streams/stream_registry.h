// Registers the program's streams on its behalf, so that a call on one need not ask the driver
// about it. That is sound because the intercepts see every stream end and every capture begin.
//
// Thread-safe. A registration lasts until its stream or its context ends, and no correct program
// names the stream while that happens.
#pragma once

#include <mutex>
#include <unordered_map>

#include "facade/routing/router.h"
#include "platform/per_process.h"

namespace strata::detail::preload {

class StreamRegistry {
 public:
  /// While one exists, every stream is treated as a raw handle, and none is fenced on demand.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    StreamRegistry& registry_;
  };

  /// Null unless the stream is registered and in service, and so not capturing.
  Registration* find(StreamHandle stream, ThreadRecord& me) {
    Memo& memo = memos_.of(me)[address_of(stream) * kOddMultiplier >> kMemoShift];
    if (memo.stream != stream || memo.changes != changes_.load(std::memory_order_acquire))
        [[unlikely]] {
      memo = look_up(stream);
    }
    Registration* found = memo.registration;
    return found != nullptr && !found->capturing() ? found : nullptr;
  }

  /// The same, after registering the stream if it can be.
  Registration* add(StreamHandle stream);

  /// Call it before the stream is destroyed.
  void remove(StreamHandle stream);
  void remove_those_of_dead_contexts();

 private:
  struct Memo {
    StreamHandle stream = nullptr;
    std::uint64_t changes = 0;
    Registration* registration = nullptr;
  };
  static constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  static constexpr unsigned kMemoShift = 58;

  Memo look_up(StreamHandle stream);

  std::atomic<std::uint64_t> changes_{0};
  PerThread<std::array<Memo, std::size_t{1} << (64 - kMemoShift)>> memos_;
  std::mutex mutex_;
  std::unordered_map<StreamHandle, std::unique_ptr<Registration>> registrations_;
  int pauses_ = 0;
};

inline StreamRegistry& stream_registry() { return per_process<StreamRegistry>(); }

}  // namespace strata::detail::preload
