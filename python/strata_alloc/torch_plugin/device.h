// PyTorch's memory on one device: which stream and private pool each tensor belongs to.
//
// Ordinary tensors are Strata blocks. Those of a private pool (a CUDA graph's, or a MemPool's) are
// cut from Strata blocks that the pool keeps. Thread-safe. The mutex is never held while Strata
// allocates, because an allocation may wait for another thread's free.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "arena.h"
#include "strata/allocator.h"
#include "streams.h"

namespace strata::pytorch {

namespace caching = c10::cuda::CUDACachingAllocator;
using c10::MempoolId_t;

/// A flag's value. It goes by name, because the process may have another release of the library.
std::string option(const char* name);

/// The stream that a tensor was allocated on, which also orders its free.
struct Home {
  cudaStream_t handle = nullptr;
  /// Not PyTorch's own, so it may be destroyed while its tensors live.
  bool external = false;
  /// PyTorch never destroys its own streams, and announces its captures.
  std::optional<Stream> registered;

  [[nodiscard]] StreamRef ref() const { return registered ? StreamRef(*registered) : handle; }
};

struct PrivatePool {
  Arena arena;
  int users = 0;
  std::shared_ptr<caching::CUDAAllocator> source;  ///< Of its segments. Null means Strata.
};

struct Tensor {
  std::size_t bytes = 0;  ///< As requested.
  Home* home = nullptr;
  PrivatePool* pool = nullptr;
  bool external = false;  ///< As its home was then. A handle can pass to another stream.
  std::optional<unsigned long long> external_identity{};

  /// What PyTorch's statistics count, and what the tensor takes of a private pool.
  [[nodiscard]] std::size_t padded_bytes() const {
    return (bytes + kMinAlignment - 1) / kMinAlignment * kMinAlignment;
  }
  /// PyTorch's statistics and pools draw the line here.
  [[nodiscard]] bool is_small() const { return bytes <= std::size_t{1} << 20; }
};

using Tensors = std::vector<std::pair<void*, Tensor>>;

/// The live tensors of a private pool at one moment.
struct Checkpoint : caching::AllocatorState {
  MempoolId_t pool;
  Tensors tensors;
};

class Device {
 public:
  Device(c10::DeviceIndex index, bool has_siblings);

  // Tensors, in device.cc.

  /// Throws OutOfMemory. `is_own` says that the stream is known to be from PyTorch's pool.
  void* allocate(std::size_t bytes, cudaStream_t stream, bool is_own);
  /// These two return false if the pointer is not this device's.
  bool deallocate(void* pointer);
  bool record_stream(void* pointer, c10::cuda::CUDAStream stream);
  /// Gives Strata the memory of dead pools and of external streams, waiting for the device if there
  /// is any. Returns whether there was.
  bool reclaim();
  /// Waits for the device first, as PyTorch's own allocator does when it releases memory.
  void empty_cache();

  caching::DeviceStats stats();
  void reset_peaks();
  void reset_totals();
  void count_shortage(bool fatal);
  [[nodiscard]] Place place() const { return Place::gpu(index_); }

  // Private pools, in private_pools.cc.

  void retain_pool(MempoolId_t id, std::shared_ptr<caching::CUDAAllocator> source);
  void release_pool(MempoolId_t id);
  int pool_users(MempoolId_t id);
  /// Retains the pool, and sends it the allocations on the streams that `filter` accepts.
  void begin_diverting(MempoolId_t id, std::function<bool(cudaStream_t)> filter);
  void end_diverting(MempoolId_t id);
  Checkpoint checkpoint(MempoolId_t id);
  /// Makes the checkpoint's tensors the pool's only ones. Returns those that it had.
  std::vector<void*> rewind(const Checkpoint& checkpoint);
  /// Adds the segments of one pool, or for {0, 0} those of all and one for each ordinary tensor.
  void describe(MempoolId_t only, std::vector<caching::SegmentInfo>& segments);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Diversion {
    MempoolId_t id;
    std::function<bool(cudaStream_t)> filter;
    cudaStream_t capture = nullptr;  ///< Null unless this is a capture that has not ended.
    std::thread::id opener;
  };

  struct InUse {
    void* pointer;
    Tensor tensor;
    QueuedWork work;
  };

  void open();
  void record_use(void* pointer, const Tensor& tensor, c10::cuda::CUDAStream stream);
  bool can_name_home(const Tensor& tensor) const;
  Home& home_of(cudaStream_t stream, bool is_own);
  void admit(void* pointer, const Tensor& tensor);
  Tensor dismiss(void* pointer);
  void count(void* pointer, const Tensor& tensor, bool added);
  void release(void* pointer, const Tensor& tensor);
  void release_orphans();
  void release_finished(bool wait);

  PrivatePool& pool_named(MempoolId_t id);
  PrivatePool* pool_for(cudaStream_t stream);
  void* allocate_in_pool(const Tensor& tensor, Lock& lock);
  void* new_segment(std::size_t bytes, const Tensor& tensor);
  bool release_dead_pools();
  Tensors tensors_of(const PrivatePool* pool);
  void end_capture(Diversion& diversion);
  void end_failed_captures();

  const c10::DeviceIndex index_;
  const bool has_siblings_;
  Allocator& heap_ = Allocator::global();

  std::mutex mutex_;
  ska::flat_hash_map<void*, Tensor> tensors_;
  std::map<cudaStream_t, Home> homes_;
  // The uses that Strata cannot follow by itself.
  std::map<void*, std::vector<c10::cuda::CUDAStream>> recorded_streams_;
  std::deque<InUse> in_use_;  // Freed, and waiting for such uses.
  caching::DeviceStats stats_;

  Tensors orphans_;  // Freed, and their external stream may be gone.
  std::size_t orphan_bytes_ = 0;

  Home* feeder_ = nullptr;  // A stream that never captures, on which pools get their segments.
  std::map<MempoolId_t, PrivatePool> pools_;
  std::vector<Diversion> diversions_;
  int captures_ = 0;
  Tensors freed_in_capture_;
};

}  // namespace strata::pytorch
