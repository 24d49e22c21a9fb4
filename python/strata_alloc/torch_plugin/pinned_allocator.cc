// ATen's HostAllocator over Strata: pinned tensors.
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/DeviceGuard.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "history.h"

namespace strata::pytorch {
namespace {

constexpr Place kPinned = Place::pinned();

void delete_pinned_tensor(void* pointer) {
  free_or_warn([&] {
    if (pointer == nullptr) return;
    if (History::any_is_active()) {
      if (const auto tensor = heap().find(pointer)) history_of(kPinned).note_free(*tensor);
    }
    TORCH_CHECK(heap().deallocate(pointer), pointer, " is not the memory of a pinned tensor");
  });
}

class PinnedAllocator final : public at::HostAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* pointer = bytes != 0 ? obtain(bytes) : nullptr;
    return {pointer, pointer, delete_pinned_tensor, c10::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }

  // PyTorch calls this for each asynchronous copy, whoever owns the memory.
  bool record_event(void* pointer, void* context, c10::Stream stream) override {
    const detail::TensorStream user = to_strata(c10::cuda::CUDAStream(stream));
    return heap().record_use(context, user) || heap().record_use(pointer, user);
  }

  void empty_cache() override {
    if (!is_used_ || in_forked_child) return;
    const Context context = history_of(kPinned).gather(RecordContext::ALL);
    const Stopwatch stopwatch;
    heap().empty_cache(kPinned, {});
    note_time(release_time_, stopwatch);
    history_of(kPinned).look_at_segments(context);
  }

  at::HostStats get_stats() override {
    at::HostStats stats;
    if (!is_used_) return stats;
    const detail::TensorStats ours = heap().stats(kPinned);
    stats.active_requests = to_torch(ours.tensors[0]);
    stats.active_bytes = to_torch(ours.padded_bytes[0]);
    stats.allocations = to_torch(ours.segments[0]);
    stats.allocated_bytes = to_torch(ours.reserved_bytes[0]);
    stats.num_host_alloc = ours.growths;
    stats.num_host_free = ours.releases;
    const std::lock_guard lock(mutex_);
    stats.host_alloc_time = growth_time_;
    stats.host_free_time = release_time_;
    return stats;
  }
  void reset_accumulated_stats() override {
    if (is_used_) heap().reset_totals(kPinned);
    const std::lock_guard lock(mutex_);
    growth_time_.reset_accumulated();
    release_time_.reset_accumulated();
  }
  void reset_peak_stats() override {
    if (is_used_) heap().reset_peaks(kPinned);
    const std::lock_guard lock(mutex_);
    growth_time_.reset_peak();
    release_time_.reset_peak();
  }

  void begin_allocate_to_pool(MempoolId_t pool, std::function<bool(c10::Stream)> filter) override {
    // The device allocator has said so already, unless the program has replaced it.
    const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream();
    if (!filter(current)) heap().expect_capture(to_strata(current));
    heap().begin_diverting(kPinned, pool, [filter = std::move(filter)](StreamHandle) {
      return filter(c10::cuda::getCurrentCUDAStream());
    });
  }
  void end_allocate_to_pool(MempoolId_t pool) override { heap().end_diverting(kPinned, pool); }
  void release_pool(MempoolId_t pool) override {
    if (in_forked_child) return;
    const bool is_users = is_users_pool(pool);
    heap().release_pool(kPinned, pool);
    // Each capture makes a pool, which is forgotten here unless it has memory.
    if (!is_users && !heap().segments(kPinned, pool).empty()) return;
    free_or_warn([&] { heap().empty_cache(kPinned, pool); });
  }

#if STRATA_TORCH_FROM(2, 14)
  void record_history(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                      RecordContext when, bool clears) override {
    history_of(kPinned).configure({enabled, gather, most_entries, when, clears});
  }
  bool is_history_enabled() const override { return history_of(kPinned).is_enabled(); }
  std::vector<TraceEntry> get_traces() override { return history_of(kPinned).entries(); }

  // To PyTorch each pinned block is a segment.
  std::vector<c10::CachingDeviceAllocator::HostSegmentInfo> get_segments() override {
    std::vector<c10::CachingDeviceAllocator::HostSegmentInfo> blocks;
    for (const caching::SegmentInfo& segment : describe_segments(kPinned, {})) {
      std::size_t address = segment.address;
      for (const caching::BlockInfo& block : segment.blocks) {
        auto& described = blocks.emplace_back();
        described.address = std::exchange(address, address + block.size);
        described.size = block.size;
#if STRATA_TORCH_FROM(2, 16)
        described.requested_size = block.requested_size;
#endif
        described.allocated = described.active = block.allocated;
        described.owner_private_pool_id = segment.owner_private_pool_id;
        described.context_when_allocated = block.context_when_allocated;
      }
    }
    return blocks;
  }
#endif

#if STRATA_TORCH_FROM(2, 16)
  void create_pool(MempoolId_t pool) override {
    heap().retain_pool(kPinned, pool, nullptr);
    heap().set_trait(kPinned, pool, detail::PoolTrait::kFreshMemory, true);
  }
  void begin_allocate_current_thread_to_pool(MempoolId_t pool) override {
    TORCH_CHECK(is_host_mem_pool(pool), "That is not a live HostMemPool");
    heap().begin_diverting(kPinned, pool, [owner = std::this_thread::get_id()](StreamHandle) {
      return std::this_thread::get_id() == owner;
    });
  }
  void end_allocate_current_thread_to_pool(MempoolId_t pool) override {
    heap().end_diverting(kPinned, pool);
    release_pool(pool);
  }
  int get_pool_use_count(MempoolId_t pool) override { return heap().pool_users(kPinned, pool); }
  bool is_host_mem_pool(MempoolId_t pool) override {
    return is_users_pool(pool) && get_pool_use_count(pool) > 0;
  }
  bool retain_pool(MempoolId_t pool) override {
    if (!is_host_mem_pool(pool)) return false;
    heap().retain_pool(kPinned, pool, nullptr);
    return true;
  }
#endif

 private:
  /// Times a call that changes what is reserved.
  struct Stopwatch {
    std::size_t reserved = heap().usage(kPinned).second;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  };

  static bool is_users_pool(MempoolId_t pool) {
    return heap().has_trait(kPinned, pool, detail::PoolTrait::kFreshMemory);
  }

  void note_time(at::DurationStat& times, const Stopwatch& stopwatch) {
    if (heap().usage(kPinned).second == stopwatch.reserved) return;
    const auto elapsed = std::chrono::steady_clock::now() - stopwatch.start;
    const std::lock_guard lock(mutex_);
    times.increase(std::chrono::duration_cast<std::chrono::microseconds>(elapsed).count());
  }

  void* obtain(std::size_t bytes) {
    // Any context can pin, so none is made on a device that the program does not use.
    c10::OptionalDeviceGuard guard;
    if (!is_used_) {
      if (const auto device = c10::cuda::getDeviceIndexWithPrimaryContext()) {
        guard.reset_device({c10::kCUDA, *device});
      }
    }
    const Stopwatch stopwatch;
    void* pointer = nullptr;
    try {
      pointer = heap().allocate_pinned(bytes);
    } catch (const OutOfMemory& shortage) {
      // Not an OutOfMemoryError, which libraries take to mean the device.
      TORCH_CHECK(false, "CUDA error: out of memory. ", shortage.what());
    }
    is_used_ = true;
    note_time(growth_time_, stopwatch);
    if (History::any_is_active()) {
      History& history = history_of(kPinned);
      history.note_allocation(heap().find(pointer).value(), history.gather(RecordContext::STATE));
    }
    return pointer;
  }

  std::atomic<bool> is_used_{false};  // Until then, questions must not start CUDA.
  std::mutex mutex_;
  at::DurationStat growth_time_;
  at::DurationStat release_time_;
};

}  // namespace

void install_pinned_allocator() {
  static auto* const allocator = new PinnedAllocator;
  at::setHostAllocator(c10::kCUDA, allocator, kHighestPriority);
}

}  // namespace strata::pytorch
