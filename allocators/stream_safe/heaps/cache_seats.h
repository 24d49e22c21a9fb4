// Bounds the memory that streams keep to themselves, however many they are.
//
// The free part of a chunk serves one stream only. So a cache needs a seat to hold more than the
// smallest chunk, and the small blocks of a stream without one come straight from the heap.
// Thread-safe. Two caches may race for the last seat and both get it, which does no harm.
#pragma once

#include <atomic>

#include "allocators/tuning.h"

namespace strata::detail {

class CacheSeats {
 public:
  /// Whether a cache may go from `before` to `after` bytes of chunks.
  [[nodiscard]] bool allow(std::size_t before, std::size_t after) const {
    return needs_seat(before) || !needs_seat(after) || taken_ < tuning::kCacheSeats;
  }
  void note_change(std::size_t before, std::size_t after) {
    if (needs_seat(before) != needs_seat(after)) needs_seat(after) ? ++taken_ : --taken_;
  }
  /// Counts a refusal. True now and then, when it is time to take seats from caches that are idle.
  bool note_refusal() { return ++refusals_ % tuning::kRefusalsPerSweep == 0; }

 private:
  static bool needs_seat(std::size_t chunk_bytes) { return chunk_bytes > tuning::kSmallestChunk; }

  std::atomic<std::size_t> taken_{0};
  std::atomic<std::size_t> refusals_{0};
};

}  // namespace strata::detail
