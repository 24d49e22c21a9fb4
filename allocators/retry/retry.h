// The retry layer: all that happens between a request that does not fit and an out-of-memory error.
//
// Adds: a ladder of ever dearer ways to find memory, then the user's callback, then a wait for a
// free, then a spill to the host. retry.cc has the ladder.
// Guarantees: it does not block the host for a request that could never fit, and does not wait for
// the device during a capture. Its error says where the memory is.
// Locks: none. It has no state that changes.
#pragma once

#include <chrono>
#include <functional>

#include "allocators/retry/report.h"
#include "allocators/retry/spill.h"

namespace strata::detail {

/// What to do when the ladder has failed.
struct Persistence {
  /// Optional. Returns true if it freed something and wants another round.
  std::function<bool()> on_out_of_memory;
  /// How long to go on trying after that.
  std::chrono::milliseconds patience{0};
};

/// What the ladder needs from the rest of an allocator.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  /// Every pool of a place, or of all places.
  virtual Pools pools_of(std::optional<Place> place) = 0;
  /// Frees what the debug checks are keeping from the place's pools.
  virtual void release_quarantine(Place place, Waiting waiting) = 0;
  virtual Persistence persistence_for(Place place, std::size_t bytes) = 0;
  /// Has a framework free what it would after an out-of-memory error, which a spill forestalls.
  /// False if there was nothing.
  virtual bool free_frameworks_spares(Place /*place*/) { return false; }
  virtual void note_spill(Place /*place*/, std::size_t /*bytes*/, std::size_t /*host_bytes*/) {}
};

class Retry {
 public:
  /// With no `surroundings` it never waits for memory, and leaves that to a layer above.
  Retry(std::unique_ptr<Pool> pool, Surroundings* surroundings, Spill* spill = nullptr)
      : pool_(std::move(pool)), surroundings_(surroundings), spill_(spill) {}

  /// Returns the block, or throws OutOfMemory. A growable block that cannot be had is an ordinary
  /// one instead, or null if its address was given.
  void* allocate(const Request& request) {
    void* pointer = request.bytes <= pool_->capacity() ? pool_->allocate(request) : nullptr;
    return pointer != nullptr ? pointer : recover(request);
  }

  /// Only allocation has anything to retry, so all else goes straight to the pool.
  [[nodiscard]] Pool& pool() const { return *pool_; }
  /// The pool of a block that allocate() has returned, which is another if the block has spilled.
  [[nodiscard]] Pool& pool_of(Address block) const {
    Pool* spilled = spill_ != nullptr ? spill_->holder_of(block) : nullptr;
    return spilled != nullptr ? *spilled : *pool_;
  }

  /// Repeats `attempt`, which returns null on failure, for as long as `persistence` says.
  static void* persist(const std::function<void*()>& attempt, const Persistence& persistence);

 private:
  void* recover(const Request& request);

  const std::unique_ptr<Pool> pool_;
  Surroundings* const surroundings_;
  Spill* const spill_;
};

/// For a layer that knows no more than the size.
[[noreturn]] void fail_out_of_memory(std::size_t bytes);

}  // namespace strata::detail
