// What a pool is made of, and what it is asked.
#pragma once

#include <functional>

#include "allocators/stream_safe/frees/deferred_frees.h"
#include "allocators/stream_safe/frees/recorded_uses.h"
#include "allocators/stream_safe/streams/stream_table.h"

namespace strata::detail {

/// One way to meet a request. The retry layer chooses among all but the first two.
enum class Way : std::uint8_t {
  kUsual,              ///< Reuse what is ready, or grow.
  kGrowable,           ///< Map pages for a growable block, and wait for nothing.
  kAnyFreeBlock,       ///< Search all the memory that is ready, and do not grow.
  kAfterOtherStreams,  ///< Make the stream wait on the GPU for other streams' fenced memory.
  kAfterDevice,        ///< Make it wait there for all the device's work, fenced or not.
  kExactGrowth,        ///< Grow by no more than is needed, using free pages first.
  kOnLargeHandle,      ///< Let a small block lie in the large zone of a heap of pages.
  kLastResort,         ///< Take any ready memory, whatever the block then keeps from release.
};

/// How long the host may be blocked for memory to come back. Each includes those before it.
enum class Waiting : std::uint8_t { kNever, kForFences, kForDevice };

struct Request {
  std::size_t bytes = 0;  ///< From 1 to kMaxBytes, as is the alignment.
  std::size_t alignment = kMinAlignment;
  const Caller& caller;
  Way way = Way::kUsual;
  Address at = 0;  ///< Where a growable block has to start, or 0.
};

struct PoolPolicy {
  enum class Idle : std::uint8_t {
    kKeep,
    kReleaseOnMiss,
    kReleaseAtOnce,
    kNeverReuse,  ///< Released at once, and each block is a segment of its own.
  };

  Idle idle = Idle::kKeep;
  HeapPolicy heap{};
  /// When a call with no stream adds a segment, release idle ones that take the pool well past its
  /// peak.
  bool release_surplus_segments = false;
  /// No stream has memory of its own, so with no deferred free a release has nothing to collect.
  bool is_streamless = false;
  /// The context's streams have their states in another pool, and get twins in this one.
  bool has_twins = false;

  [[nodiscard]] bool reuses() const { return idle != Idle::kNeverReuse; }
  [[nodiscard]] bool releases_at_once() const { return idle >= Idle::kReleaseAtOnce; }
};

/// Each part is thread-safe.
struct PoolParts {
  /// `own_context` is the context that the memory dies with, or null.
  PoolParts(std::unique_ptr<Backing> backing, std::shared_ptr<Context> own_context,
            const PoolPolicy& chosen);

  [[nodiscard]] bool grows_in_place() const { return heap.backing().grows_in_place(); }
  /// DeferredFrees::collect(), under a ticket. Call it with no lock held.
  bool collect_deferred(std::size_t most = tuning::kStreamsPerMiss);
  [[nodiscard]] std::vector<std::shared_ptr<StreamState>> all_streams() const {
    return streams != nullptr ? streams->all() : std::vector<std::shared_ptr<StreamState>>();
  }

  const std::size_t largest_small;  ///< Larger blocks bypass the caches. It is 0 if all do.
  Account& account;
  StreamHeap heap;
  const PoolPolicy policy;
  const std::shared_ptr<Context> context;
  const Timeline host_timeline{Timeline::Kind::kHost};
  /// For the calls that may have idle memory only.
  const std::shared_ptr<StreamCache> idle_cache;
  RecordedUses uses;
  DeferredFrees deferred;

  // Set by the layer that the pool belongs to.
  StreamTable* streams = nullptr;  ///< Null if no stream has memory of its own.
  /// For PoolPolicy::release_surplus_segments. It is given the size that is about to be added.
  std::function<void(std::size_t)> before_growth;
};

}  // namespace strata::detail
