#include "device.h"

#include "strata/strata.h"

namespace strata::pytorch {
namespace {

using c10::CachingAllocator::StatType;

// Orphans are released together, since that waits for the device.
constexpr std::size_t kMostOrphanBytes = std::size_t{256} << 20;
constexpr std::size_t kMostOrphans = 4096;

constexpr auto kAll = static_cast<std::size_t>(StatType::AGGREGATE);

template <typename Visit>
void for_each_counter(caching::DeviceStats& stats, Visit visit) {
  for (auto* counters : {&stats.allocation, &stats.allocated_bytes, &stats.requested_bytes}) {
    for (auto& counter : *counters) visit(counter);
  }
}

}  // namespace

std::string option(const char* name) {
  std::array<char, 4096> value{};
  TORCH_CHECK(strata_get_option(name, value.data(), value.size()) == cudaSuccess,
              strata_last_error());
  return value.data();
}

Device::Device(c10::DeviceIndex index, bool has_siblings)
    : index_(index), has_siblings_(has_siblings) {}

// This also binds the context to the thread, which code written for cudaMalloc counts on.
void Device::open() {
  if (feeder_ != nullptr) return;
  const DeviceScope scope(index_);
  current_stream(index_);  // Starts watching for this thread's exit, after which statics free.
  cudaStream_t stream = nullptr;
  C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  feeder_ = &(homes_[stream] = Home{stream, false, Stream(stream, heap_)});
}

Home& Device::home_of(cudaStream_t stream, bool is_own) {
  open();
  const bool is_legacy = stream == nullptr || stream == cudaStreamLegacy;
  auto known = homes_.find(stream);
  if (known == homes_.end()) known = homes_.emplace(stream, Home{stream, !is_legacy, {}}).first;
  Home& home = known->second;
  if (!is_own || home.registered) return home;
  home.external = false;
  // Another library may be capturing it.
  if (captures_ == 0 && !is_capturing(stream)) home.registered.emplace(stream, heap_);
  return home;
}

void* Device::allocate(std::size_t bytes, cudaStream_t stream, bool is_own) {
  Lock lock(mutex_);
  if (captures_ > 0) end_failed_captures();
  if (captures_ == 0) release_finished(false);
  Tensor tensor{bytes, &home_of(stream, is_own)};
  if (!diversions_.empty()) tensor.pool = pool_for(stream);
  if (tensor.pool != nullptr) return allocate_in_pool(tensor, lock);

  tensor.external = tensor.home->external;
  if (tensor.external) tensor.external_identity = identity_of(stream);
  const StreamRef ref = tensor.home->ref();
  lock.unlock();
  void* pointer = heap_.allocate(place(), bytes, ref);
  lock.lock();
  admit(pointer, tensor);
  return pointer;
}

bool Device::deallocate(void* pointer) {
  const Lock lock(mutex_);
  if (tensors_.count(pointer) == 0) return false;
  const Tensor tensor = dismiss(pointer);
  // PyTorch's allocator lets only the home stream reuse a tensor, so programs often free one that
  // the current stream still reads, and only order the home stream's next work behind that.
  const auto current = current_stream(index_);
  const bool outlives_free = current && (current->stream() == nullptr || is_own_stream(*current));
  if (outlives_free && tensor.pool == nullptr && captures_ == 0) {
    try {
      record_use(pointer, tensor, *current);
    } catch (const std::exception&) {
      // CUDA has failed or shut down. The free knows what to do then.
    }
  }
  release(pointer, tensor);
  return true;
}

void Device::release(void* pointer, const Tensor& tensor) {
  const auto recorded = recorded_streams_.find(pointer);
  if (captures_ > 0 && (tensor.pool == nullptr || recorded != recorded_streams_.end())) {
    // Any stream may join the capture at any moment, and the graph may have read this tensor.
    freed_in_capture_.emplace_back(pointer, tensor);
  } else if (recorded != recorded_streams_.end()) {
    const auto streams = recorded_streams_.extract(recorded);
    QueuedWork work;
    for (const c10::cuda::CUDAStream stream : streams.mapped()) work.add(stream);
    in_use_.push_back({pointer, tensor, std::move(work)});
  } else if (tensor.pool != nullptr) {
    tensor.pool->arena.give_back(reinterpret_cast<Arena::Address>(pointer), tensor.padded_bytes());
  } else if (can_name_home(tensor)) {
    std::optional<DeviceScope> scope;  // A default stream means that of the current device.
    if (has_siblings_ && !tensor.home->registered) scope.emplace(index_);
    heap_.deallocate(pointer, tensor.home->ref());
  } else {
    orphans_.emplace_back(pointer, tensor);
    orphan_bytes_ += tensor.bytes;
    if (orphan_bytes_ > kMostOrphanBytes || orphans_.size() > kMostOrphans) release_orphans();
  }
}

// An external stream is known to exist only while it is current.
bool Device::can_name_home(const Tensor& tensor) const {
  if (!tensor.external) return true;
  const auto current = current_stream(index_);
  return current && current->stream() == tensor.home->handle && tensor.external_identity &&
         tensor.external_identity == identity_of(tensor.home->handle);
}

void Device::release_orphans() {
  orphan_bytes_ = 0;
  for (const auto& [pointer, tensor] : std::exchange(orphans_, {})) heap_.deallocate(pointer);
}

void Device::release_finished(bool wait) {
  while (!in_use_.empty() && in_use_.front().work.is_done(wait)) {
    const InUse finished = std::move(in_use_.front());
    in_use_.pop_front();
    release(finished.pointer, finished.tensor);
  }
}

bool Device::record_stream(void* pointer, c10::cuda::CUDAStream stream) {
  const Lock lock(mutex_);
  const auto found = tensors_.find(pointer);
  if (found != tensors_.end()) record_use(pointer, found->second, stream);
  return found != tensors_.end();
}

void Device::record_use(void* pointer, const Tensor& tensor, c10::cuda::CUDAStream stream) {
  cudaStream_t handle = stream.stream();
  const bool is_local = stream.device_index() == index_;
  if (is_local && handle == tensor.home->handle) return;

  // Strata fences a raw handle at its next call, which for some streams never comes.
  if (tensor.pool == nullptr && is_local) {
    const Home& user = home_of(handle, is_own_stream(stream));
    if (!user.external) {
      std::optional<DeviceScope> scope;
      if (has_siblings_) scope.emplace(index_);
      return heap_.record_stream(pointer, user.ref());
    }
  }
  auto& streams = recorded_streams_[pointer];
  if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
}

bool Device::reclaim() {
  const Lock lock(mutex_);
  end_failed_captures();
  if (captures_ > 0) return false;
  const bool had_any = !orphans_.empty() || !in_use_.empty();
  release_finished(true);
  release_orphans();
  return release_dead_pools() || had_any;
}

void Device::empty_cache() {
  reclaim();
  {
    const Lock lock(mutex_);
    if (feeder_ != nullptr && captures_ == 0) {
      const DeviceScope scope(index_);
      C10_CUDA_CHECK(cudaDeviceSynchronize());
    }
  }
  heap_.trim(place());
}

void Device::admit(void* pointer, const Tensor& tensor) {
  tensors_.emplace(pointer, tensor);
  count(pointer, tensor, true);
}

Tensor Device::dismiss(void* pointer) {
  const auto found = tensors_.find(pointer);
  const Tensor tensor = found->second;
  tensors_.erase(found);
  count(pointer, tensor, false);
  return tensor;
}

void Device::count(void* pointer, const Tensor& tensor, bool added) {
  const auto size_class =
      static_cast<std::size_t>(tensor.is_small() ? StatType::SMALL_POOL : StatType::LARGE_POOL);
  const auto change = [&](c10::CachingAllocator::StatArray& counters, std::size_t amount) {
    for (const std::size_t type : {kAll, size_class}) {
      added ? counters[type].increase(amount) : counters[type].decrease(amount);
    }
  };
  change(stats_.allocation, 1);
  change(stats_.allocated_bytes, tensor.padded_bytes());
  change(stats_.requested_bytes, tensor.bytes);

  if (!c10::memoryProfilingEnabled()) return;
  const auto bytes = static_cast<std::int64_t>(tensor.padded_bytes());
  c10::reportMemoryUsageToProfiler(pointer, added ? bytes : -bytes,
                                   stats_.allocated_bytes[kAll].current,
                                   heap_.stats(place()).reserved_bytes, {c10::kCUDA, index_});
}

caching::DeviceStats Device::stats() {
  const Lock lock(mutex_);
  const Stats heap = heap_.stats(place());
  caching::DeviceStats stats = stats_;
  stats.active = stats.allocation;
  stats.active_bytes = stats.allocated_bytes;
  stats.reserved_bytes[kAll].current = static_cast<std::int64_t>(heap.reserved_bytes);
  stats.reserved_bytes[kAll].peak = static_cast<std::int64_t>(heap.peak_reserved_bytes);
  stats.max_split_size = -1;  // No bound.
  return stats;
}

void Device::reset_peaks() {
  const Lock lock(mutex_);
  for_each_counter(stats_, [](auto& counter) { counter.reset_peak(); });
  heap_.reset_peaks(place());
}

void Device::reset_totals() {
  const Lock lock(mutex_);
  for_each_counter(stats_, [](auto& counter) { counter.reset_accumulated(); });
  stats_.num_alloc_retries = 0;
  stats_.num_ooms = 0;
}

void Device::count_shortage(bool fatal) {
  const Lock lock(mutex_);
  ++(fatal ? stats_.num_ooms : stats_.num_alloc_retries);
}

}  // namespace strata::pytorch
