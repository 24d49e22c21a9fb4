// c10's CUDAAllocator over Strata: tensors, limits, and other devices and processes.
#include <c10/core/impl/GPUTrace.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>

#include <cstring>

#include "history_calls.h"
#include "strata/strata.h"

namespace strata::pytorch {
namespace {

using c10::CachingAllocator::format_size;

bool is_watched() {
  return History::any_is_active() || c10::impl::GPUTrace::get_trace() != nullptr ||
         c10::memoryProfilingEnabled();
}

void tell_profiler(const TensorInfo& tensor, int sign) {
  if (!c10::memoryProfilingEnabled()) return;
  const auto [allocated, reserved] = heap().usage(tensor.place);
  c10::reportMemoryUsageToProfiler(
      tensor.address, sign * static_cast<std::int64_t>(tensor.padded_bytes), allocated, reserved,
      {c10::kCUDA, static_cast<c10::DeviceIndex>(tensor.place.device)});
}

std::size_t total_bytes_of(c10::DeviceIndex device) {
  cudaDeviceProp properties{};  // Unlike cudaMemGetInfo, this makes no context.
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, device));
  return properties.totalGlobalMem;
}

// `strata run` sets this variable itself, for the case that it cannot install the plug-in.
bool is_caching_forbidden() {
  const std::string preloaded = c10::utils::get_env("LD_PRELOAD").value_or("");
  return c10::utils::check_env("PYTORCH_NO_CUDA_MEMORY_CACHING") == true &&
         preloaded.find("libstrata_preload") == std::string::npos;
}

class DeviceAllocator final : public HistoryCalls {
 public:
  explicit DeviceAllocator(caching::CUDAAllocator& stock) : stock_(stock) {
    // Settings may be changed until CUDA starts, so they are parsed now only if they must be.
    for (const char* variable : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
      if (c10::utils::get_env(variable).value_or("").find("backend") != std::string::npos) {
        parse_settings();
      }
    }
  }

  std::string name() override { return is_parsing_ ? stock_.name() : "strata"; }

  void init(int device_count) override {
    const std::lock_guard lock(mutex_);
    if (initialized()) return;
    parse_settings();
    stock_.init(device_count);
    heap();
    fractions_.assign(device_count, 1.0);
    const double fraction = caching::CUDAAllocatorConfig::per_process_memory_fraction();
    for (int device = 0; device < device_count && fraction < 1; ++device) {
      apply_fraction(fraction, static_cast<c10::DeviceIndex>(device));
    }
    device_count_ = device_count;
  }
  bool initialized() override { return device_count_ > 0; }

  // Tensors.

  c10::DataPtr allocate(std::size_t bytes) override {
    if (is_uncached()) return stock_.allocate(bytes);
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
    void* pointer = obtain(bytes, to_strata(stream));
    return {pointer, pointer, delete_tensor, stream.device()};
  }
  void* raw_alloc(std::size_t bytes) override { return allocate(bytes).release_context(); }
  void* raw_alloc_with_stream(std::size_t bytes, cudaStream_t stream) override {
    if (is_uncached()) return stock_.raw_alloc_with_stream(bytes, stream);
    const detail::TensorStream current = to_strata(c10::cuda::getCurrentCUDAStream());
    return obtain(bytes, {stream, current.device, stream == current.handle && current.lasts});
  }

  void raw_delete(void* pointer) override {
    if (pointer == nullptr || in_forked_child || free_tensor(pointer)) return;
    TORCH_CHECK(is_uncached(), "Cannot free ", pointer,
                ": it is not the memory of a live CUDA tensor");
    stock_.raw_delete(pointer);
  }
  c10::DeleterFnPtr raw_deleter() const override {
    return is_uncached() ? stock_.raw_deleter() : delete_tensor;
  }

  using CUDAAllocator::recordStream;
  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream stream) override {
    // Memory from elsewhere, such as another process, is its owner's to keep safe.
    if (data.get() == nullptr || data.get_deleter() != delete_tensor) return;
    heap().record_use(data.get(), to_strata(stream));
  }

  void* getBaseAllocation(void* pointer, std::size_t* bytes) override {
    const TensorInfo tensor = tensor_at(pointer);
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    for (const TensorSegment& segment : heap().segments(tensor.place, tensor.pool)) {
      if (segment.grows || address - segment.address >= segment.bytes) continue;
      if (bytes != nullptr) *bytes = segment.bytes;
      return reinterpret_cast<void*>(segment.address);
    }
    if (bytes != nullptr) *bytes = tensor.bytes;
    return pointer;
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    stock_.copy_data(to, from, bytes);
  }

  // The cache and its limits.

  void emptyCache(MempoolId_t pool) override {
    if (pool == MempoolId_t{}) return empty_every_device(pool);
    free_or_warn([&] { empty_every_device(pool); });  // A MemPool's destructor is calling.
  }
  void empty_every_device(MempoolId_t pool) {
    for (int device = 0; device < device_count_ && !in_forked_child; ++device) {
      History& history = history_of(Place::gpu(device));
      const Context context = history.gather(RecordContext::ALL);
      heap().empty_cache(Place::gpu(device), pool);
      history.look_at_segments(context);
    }
  }

  // With the cache off, PyTorch's allocator calls cudaMalloc for each tensor.
  void enable(bool caches) override {
    stock_.enable(caches);
    caches_ = caches;
  }
  bool isEnabled() const override { return caches_; }

  // cuDNN sizes its trial workspaces by this. Free pages can be moved together, so all count.
  void cacheInfo(c10::DeviceIndex device, std::size_t* largest) override {
    const Stats stats = strata::Allocator::global().stats(place_of(device));
    const auto [free, total] = getMemoryInfo(device);
    const std::size_t own = heap().usage(place_of(device)).second;
    const std::size_t others = stats.reserved_bytes - std::min(stats.reserved_bytes, own);
    const std::size_t most = std::min(limit_of(device, total), free + own) + others;
    const std::size_t away = std::min(stats.live_bytes, stats.sleeping_bytes + stats.spilled_bytes);
    *largest = std::max(*largest, most - std::min(most, stats.live_bytes - away));
  }

  double getMemoryFraction(c10::DeviceIndex device) override {
    place_of(device);
    const std::lock_guard lock(mutex_);
    return fractions_[device];
  }
  void setMemoryFraction(double fraction, c10::DeviceIndex device) override {
    TORCH_CHECK_VALUE(fraction >= 0 && fraction <= 1, "The fraction ", fraction,
                      " is not between 0 and 1");
    place_of(device);
    const std::lock_guard lock(mutex_);
    apply_fraction(fraction, device);
  }

  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    const std::lock_guard lock(mutex_);
    observers_.push_back(std::move(observer));
  }
#if STRATA_TORCH_FROM(2, 12)
  void attachOomRejectionObserver(caching::OomRejectionObserver observer) override {
    const std::lock_guard lock(mutex_);
    rejection_observers_.push_back(std::move(observer));
  }
  caching::DeviceStats getDeviceStats(c10::DeviceIndex device) override {
    caching::DeviceStats stats = HistoryCalls::getDeviceStats(device);
    if (is_rejection(device)) stats.num_oom_rejections = stats.num_ooms;
    return stats;
  }
#endif

  // Other devices and processes.

  void enablePeerAccess(c10::DeviceIndex user, c10::DeviceIndex owner) override {
    strata::Allocator::global().enable_peer_access(owner, user);
  }

  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device,
                          std::size_t bytes, cudaStream_t stream, bool peer_access) override {
    if (peer_access || to_device == from_device) {
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
    }
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, stream);
  }

  caching::ShareableHandle shareIpcHandle(void* pointer) override {
    strata_ipc_handle handle{};
    TORCH_CHECK(strata_export(pointer, tensor_at(pointer).bytes, &handle) == cudaSuccess,
                strata_last_error());
    return {static_cast<std::ptrdiff_t>(handle.offset),
            {reinterpret_cast<const char*>(handle.bytes), sizeof handle.bytes}};
  }
  std::shared_ptr<void> getIpcDevPtr(std::string text) override {
    strata_ipc_handle handle{};
    // PyTorch's own allocator sends longer ones.
    if (text.size() != sizeof handle.bytes) return stock_.getIpcDevPtr(std::move(text));
    std::memcpy(handle.bytes, text.data(), text.size());
    void* base = nullptr;
    TORCH_CHECK(strata_import(&handle, &base) == cudaSuccess, strata_last_error());
    return {base, [](void* mapping) {
              free_or_warn([&] {
                TORCH_CHECK(strata_close_import(mapping) == cudaSuccess, strata_last_error());
              });
            }};
  }

 private:
  // PyTorch's parser insists that the backend in the settings has the allocator's name.
  void parse_settings() {
    is_parsing_ = true;
    const auto restore = c10::make_scope_exit([&] { is_parsing_ = false; });
    c10::CachingAllocator::AcceleratorAllocatorConfig::instance();
    caching::CUDAAllocatorConfig::instance();
  }

  [[nodiscard]] bool is_uncached() const {
    return never_caches_ || !caches_.load(std::memory_order_relaxed);
  }

  static TensorInfo tensor_at(void* pointer) {
    const std::optional<TensorInfo> tensor = heap().find(pointer);
    TORCH_CHECK(tensor.has_value(), pointer, " is not the memory of a live CUDA tensor");
    return *tensor;
  }

  void apply_fraction(double fraction, c10::DeviceIndex device) {
    const auto bytes = fraction * static_cast<double>(total_bytes_of(device));
    strata::Allocator::global().set_limit(
        Place::gpu(device), fraction < 1 ? static_cast<std::size_t>(bytes) : SIZE_MAX);
    fractions_[device] = fraction;
  }
  std::size_t limit_of(c10::DeviceIndex device, std::size_t total) {
    return static_cast<std::size_t>(getMemoryFraction(device) * static_cast<double>(total));
  }

  /// With this setting, PyTorch reports a failure under a fraction as a rejection.
  bool is_rejection([[maybe_unused]] c10::DeviceIndex device) {
#if STRATA_TORCH_FROM(2, 12)
    return caching::CUDAAllocatorConfig::throw_on_cudamalloc_oom() && getMemoryFraction(device) < 1;
#else
    return false;
#endif
  }

  void* obtain(std::size_t bytes, detail::TensorStream stream) {
    if (bytes == 0) return nullptr;
    thread_local bool is_first = true;
    if (is_first) [[unlikely]] {
      place_of(static_cast<c10::DeviceIndex>(stream.device));
      watch_for_thread_exit(stream.device);
      is_first = false;
    }
    try {
      void* pointer = heap().allocate(bytes, stream);
      if (is_watched()) [[unlikely]] {
        report_allocation(pointer,
                          history_of(Place::gpu(stream.device)).gather(RecordContext::STATE));
      }
      return pointer;
    } catch (const OutOfMemory& shortage) {
      fail(bytes, stream, shortage.what());
    }
  }

  [[noreturn]] void fail(std::size_t bytes, detail::TensorStream stream, const char* report) {
    const auto device = static_cast<c10::DeviceIndex>(stream.device);
    std::pair<std::size_t, std::size_t> memory;
    {
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      memory = getMemoryInfo(device);
    }
    const auto [free, total] = memory;
    History& history = history_of(Place::gpu(device));
    const Context context = history.gather(RecordContext::STATE);
    history.look_at_segments(context);
    history.note(TraceEntry::OOM, free, bytes, stream.handle, {}, context);
    const auto [allocated, reserved] = heap().usage(Place::gpu(device));
    c10::reportOutOfMemoryToProfiler(static_cast<std::int64_t>(bytes), allocated, reserved,
                                     {c10::kCUDA, device});
    std::unique_lock lock(mutex_);
    const std::vector<caching::OutOfMemoryObserver> observers = observers_;
    const std::vector<caching::OutOfMemoryObserver> rejection_observers = rejection_observers_;
    lock.unlock();
    for (const auto& observer : observers) observer(device, bytes, limit_of(device, total), free);
    if (is_rejection(device)) {
      for (const auto& observer : rejection_observers) observer(device, bytes, reserved, total);
    }

    // Training libraries recognise the error by these words.
    const bool is_absurd = bytes >= std::size_t{1} << 60;
    C10_THROW_ERROR(OutOfMemoryError,
                    c10::str("CUDA out of memory. Tried to allocate ",
                             is_absurd ? "more than 1EB memory" : format_size(bytes), ". GPU ",
                             stream.device, " has a total capacity of ", format_size(total),
                             " of which ", format_size(free), " is free. ", report));
  }

  caching::CUDAAllocator& stock_;
  const bool never_caches_ = is_caching_forbidden();
  std::atomic<bool> caches_{true};
  std::atomic<bool> is_parsing_{false};

  std::mutex mutex_;
  std::vector<double> fractions_;
  std::vector<caching::OutOfMemoryObserver> observers_;
  std::vector<caching::OutOfMemoryObserver> rejection_observers_;
};

}  // namespace

void report_allocation(void* pointer, const Context& context) {
  const std::optional<TensorInfo> tensor = heap().find(pointer);
  if (!tensor) return;
  history_of(tensor->place).note_allocation(*tensor, context);
  tell_profiler(*tensor, 1);
  if (const auto* interpreter = c10::impl::GPUTrace::get_trace()) {
    (*interpreter)
        ->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(pointer));
  }
}

bool free_tensor(void* pointer) {
  if (!is_watched()) [[likely]] {
    return heap().deallocate(pointer);
  }
  const std::optional<TensorInfo> tensor = heap().find(pointer);
  if (!tensor) return false;
  if (const auto* interpreter = c10::impl::GPUTrace::get_trace()) {
    (*interpreter)
        ->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<std::uintptr_t>(pointer));
  }
  history_of(tensor->place).note_free(*tensor);
  const bool was_live = heap().deallocate(pointer);
  tell_profiler(*tensor, -1);
  return was_live;
}

void delete_tensor(void* pointer) {
  free_or_warn([&] {
    TORCH_CHECK(pointer == nullptr || free_tensor(pointer), pointer,
                " is not the memory of a live CUDA tensor");
  });
}

caching::CUDAAllocator* make_device_allocator(caching::CUDAAllocator& stock) {
  return new DeviceAllocator(stock);
}

}  // namespace strata::pytorch
