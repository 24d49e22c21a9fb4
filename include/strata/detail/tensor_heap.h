// A framework's tensors on an Allocator: the library's side of the PyTorch plug-in.
//
// This is not part of the API. It changes between releases, which is why it has a version.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "strata/allocator.h"

namespace strata::detail {

inline constexpr int kTensorHeapVersion = 2;

/// PyTorch's statistics and private pools keep tensors up to this size apart from larger ones.
inline constexpr std::size_t kLargestSmallTensor = std::size_t{1} << 20;

struct TensorStream {
  StreamHandle handle = nullptr;  ///< Null for the legacy stream.
  int device = 0;
  /// The framework never destroys it. Any other stream may be gone before its tensors.
  bool lasts = false;
};

/// Of a private pool, within its place. {0, 0} is none.
using PoolName = std::pair<unsigned long long, unsigned long long>;

struct TensorInfo {
  void* address = nullptr;
  std::size_t bytes = 0;  ///< As requested.
  std::size_t padded_bytes = 0;
  Place place;
  StreamHandle stream = nullptr;
  PoolName pool{};
};

/// Addresses that have memory behind them. Each tensor lies in one.
struct TensorSegment {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  Place place;
  bool grows = false;  ///< It is a run of pages, and not one allocation.

  // Of a private pool's.
  PoolName pool{};
  StreamHandle stream = nullptr;
  bool small = false;
  int serial = 0;  ///< Later segments have larger ones.
};

struct TensorCount {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t added = 0;
  std::int64_t removed = 0;
};
/// For all tensors, the small ones and the large ones.
using TensorCounts = std::array<TensorCount, 3>;

struct TensorStats {
  TensorCounts tensors{};
  TensorCounts requested_bytes{};
  TensorCounts padded_bytes{};
  /// All that the place holds. Free memory can serve any size, and counts as large.
  TensorCounts reserved_bytes{};
  TensorCounts segments{};
  std::map<PoolName, TensorCounts> reserved_by_pools;
  std::int64_t growths = 0;
  std::int64_t releases = 0;
  std::int64_t recoveries = 0;  ///< Requests that fitted only at a second attempt.
  std::int64_t failures = 0;
  std::int64_t emptyings = 0;  ///< Of the whole cache.
};

/// Where a private pool gets its memory, if not from Strata.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;
  /// Null if memory is out.
  virtual void* acquire(std::size_t bytes, StreamHandle stream) = 0;
  virtual void release(void* segment) = 0;
};

enum class PoolTrait : std::uint8_t {
  kWholeSegments,  ///< Each tensor has a segment to itself.
  kLends,          ///< Its free memory serves other tensors when the place is full.
  kFreshMemory,    ///< It takes nothing that was cached, so its users decide where the pages lie.
};

/// What the heap asks of the framework, and tells it. No lock is held meanwhile.
class Framework {
 public:
  virtual ~Framework() = default;
  /// The calling thread's, if it still has one.
  virtual std::optional<TensorStream> current_stream(int device) = 0;
  /// Whether a capture may reuse what it has freed once the recorded streams have joined.
  virtual bool reuses_within_captures() = 0;
  /// Drops what it holds only in case, and returns whether there was any.
  virtual bool free_spare_tensors() = 0;
  /// Whether this thread is allocating what the framework keeps for all later work, and which must
  /// therefore have no tag. It is asked only in a tag.
  virtual bool is_allocating_own_state(std::size_t /*bytes*/) { return false; }
  virtual void pool_has_grown(const TensorSegment& added) = 0;
  virtual void pool_will_shrink(const TensorSegment& leaving) = 0;
};

/// Thread-safe. Calls throw Error, and OutOfMemory where they allocate.
class TensorHeap {
 public:
  virtual ~TensorHeap() = default;

  // Tensors. No size may be 0. Calls return false for a pointer that is no live tensor's.

  virtual void* allocate(std::size_t bytes, TensorStream stream) = 0;
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  /// False unless a private pool has that memory free for the stream.
  virtual bool allocate_at(void* address, std::size_t bytes, TensorStream stream) = 0;
  /// The tensor's own stream may reuse the memory once the recorded ones have finished the work
  /// that they have now. Others wait for it and the current stream too. A pinned tensor has
  /// neither.
  virtual bool deallocate(void* pointer) = 0;
  /// The stream must exist until the tensor is freed.
  virtual bool record_use(void* pointer, TensorStream stream) = 0;
  virtual std::optional<TensorInfo> find(const void* pointer) = 0;

  /// Call it just before `stream` begins a capture, or during one. The heap sees its end itself.
  virtual void expect_capture(TensorStream stream) = 0;

  // Private pools. A pool's memory serves nobody else until its last user has released it.

  /// Makes the pool if it is new.
  virtual void retain_pool(Place place, PoolName pool, std::shared_ptr<SegmentSource> source) = 0;
  virtual void release_pool(Place place, PoolName pool) = 0;
  /// 0 if there is no such pool.
  virtual int pool_users(Place place, PoolName pool) = 0;
  virtual void set_trait(Place place, PoolName pool, PoolTrait trait, bool has) = 0;
  virtual bool has_trait(Place place, PoolName pool, PoolTrait trait) = 0;
  /// Retains the pool, and sends it the tensors whose streams `filter` accepts. The latest wins.
  virtual void begin_diverting(Place place, PoolName pool,
                               std::function<bool(StreamHandle)> filter) = 0;
  virtual void end_diverting(Place place, PoolName pool) = 0;
  /// Brings back tensors that a private pool had earlier. Their memory must have been freed.
  virtual void restore(const std::vector<TensorInfo>& tensors) = 0;

  // The cache and its figures.

  /// Returns free memory to the system: a dead pool's or, for {0, 0}, all. If there is any, it
  /// waits for the device.
  virtual void empty_cache(Place place, PoolName pool) = 0;
  /// By address, as is the next. With a pool, only that pool's.
  virtual std::vector<TensorInfo> tensors(Place place, PoolName pool) = 0;
  virtual std::vector<TensorSegment> segments(Place place, PoolName pool) = 0;
  virtual TensorStats stats(Place place) = 0;
  /// Two of those figures, at little cost: the tensors' padded bytes and the reserved ones.
  virtual std::pair<std::size_t, std::size_t> usage(Place place) = 0;
  virtual void reset_peaks(Place place) = 0;
  virtual void reset_totals(Place place) = 0;
};

/// Both arguments must outlive the heap. Leave the third out.
STRATA_API std::unique_ptr<TensorHeap> make_tensor_heap(Allocator& allocator, Framework& framework,
                                                        int version = kTensorHeapVersion);

}  // namespace strata::detail
