// The private pools of a Device, and the captures that allocate from them.
#include "device.h"

namespace strata::pytorch {
namespace {

constexpr std::size_t kPageBytes = std::size_t{2} << 20;
// Tensors of a few pages share a segment, which spreads the cost of rounding up to a page.
constexpr std::size_t kSharedSegmentBytes = 8 * kPageBytes;

Arena::Address to_address(const void* pointer) { return reinterpret_cast<Arena::Address>(pointer); }
void* to_pointer(Arena::Address address) { return reinterpret_cast<void*>(address); }

std::size_t segment_bytes_for(const Tensor& tensor) {
  if (tensor.is_small()) return kPageBytes;
  if (tensor.bytes <= kSharedSegmentBytes / 2) return kSharedSegmentBytes;
  return (tensor.bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
}

void add_block(caching::SegmentInfo& segment, std::size_t bytes, std::size_t requested) {
  if (bytes == 0) return;
  caching::BlockInfo& block = segment.blocks.emplace_back();
  block.size = bytes;
  block.requested_size = requested;
  block.allocated = block.active = requested > 0;
  segment.requested_size += requested;
  segment.active_size = segment.allocated_size += block.allocated ? bytes : 0;
}

}  // namespace

PrivatePool& Device::pool_named(MempoolId_t id) {
  const auto found = pools_.find(id);
  TORCH_CHECK(found != pools_.end(), "There is no private pool (", id.first, ", ", id.second,
              ") on device ", static_cast<int>(index_));
  return found->second;
}

void Device::retain_pool(MempoolId_t id, std::shared_ptr<caching::CUDAAllocator> source) {
  const Lock lock(mutex_);
  const auto [entry, is_new] = pools_.try_emplace(id);
  if (is_new) entry->second.source = std::move(source);
  ++entry->second.users;
}

// The segments stay until reclaim(), because a launch of the pool's last graph may still be
// running.
void Device::release_pool(MempoolId_t id) {
  const Lock lock(mutex_);
  PrivatePool& pool = pool_named(id);
  TORCH_CHECK(pool.users > 0, "A private pool was released more often than it was retained");
  --pool.users;
}

int Device::pool_users(MempoolId_t id) {
  const Lock lock(mutex_);
  return pool_named(id).users;
}

bool Device::release_dead_pools() {
  bool released = false;
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    PrivatePool& pool = entry->second;
    const bool dead = pool.users == 0;
    if (dead) {
      for (const Arena::Address segment : pool.arena.remove_idle_segments()) {
        released = true;
        if (pool.source == nullptr) {
          heap_.deallocate(to_pointer(segment));  // With no stream, this waits for the device.
        } else {
          const DeviceScope scope(index_);
          C10_CUDA_CHECK(cudaDeviceSynchronize());
          pool.source->raw_delete(to_pointer(segment));
        }
      }
    }
    entry = dead && pool.arena.segments().empty() ? pools_.erase(entry) : std::next(entry);
  }
  return released;
}

void Device::begin_diverting(MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
  // PyTorch calls this just before it begins a capture, whose filter accepts no stream until then.
  cudaStream_t current = c10::cuda::getCurrentCUDAStream(index_).stream();
  cudaStream_t capture = filter(current) ? nullptr : current;

  const Lock lock(mutex_);
  open();
  end_failed_captures();
  ++pools_[id].users;
  diversions_.push_back({id, std::move(filter), capture, std::this_thread::get_id()});
  if (capture == nullptr || captures_++ > 0) return;
  for (auto& [handle, home] : homes_) {
    if (home.registered) home.registered->begin_capture();
  }
}

void Device::end_diverting(MempoolId_t id) {
  const Lock lock(mutex_);
  const auto found = std::find_if(diversions_.rbegin(), diversions_.rend(),
                                  [&](const Diversion& diversion) { return diversion.id == id; });
  TORCH_CHECK(found != diversions_.rend(), "Nothing is being allocated to that private pool");
  Diversion ended = std::move(*found);
  diversions_.erase(std::next(found).base());
  end_capture(ended);
}

void Device::end_capture(Diversion& diversion) {
  if (std::exchange(diversion.capture, nullptr) == nullptr || --captures_ > 0) return;
  for (auto& [handle, home] : homes_) {
    if (home.registered) home.registered->end_capture();
  }
  for (const auto& [pointer, tensor] : std::exchange(freed_in_capture_, {})) {
    release(pointer, tensor);
  }
}

// PyTorch does not report the end of a capture that failed. Only the thread that began one can tell
// that from a capture which has yet to begin.
void Device::end_failed_captures() {
  for (Diversion& diversion : diversions_) {
    if (diversion.capture == nullptr || diversion.opener != std::this_thread::get_id()) continue;
    if (!is_capturing(diversion.capture)) end_capture(diversion);
  }
}

PrivatePool* Device::pool_for(cudaStream_t stream) {
  for (auto diversion = diversions_.rbegin(); diversion != diversions_.rend(); ++diversion) {
    if (diversion->filter(stream)) return &pools_[diversion->id];
  }
  return nullptr;
}

void* Device::allocate_in_pool(const Tensor& tensor, Lock& lock) {
  Arena& arena = tensor.pool->arena;
  const Arena::Kind kind{to_address(tensor.home->handle), tensor.is_small()};
  void* pointer = to_pointer(arena.take(tensor.padded_bytes(), kind));
  if (pointer == nullptr) {
    const std::size_t bytes = segment_bytes_for(tensor);
    lock.unlock();
    pointer = new_segment(bytes, tensor);
    lock.lock();
    arena.add_segment(to_address(pointer), {bytes, kind});
    arena.take_at(to_address(pointer), tensor.padded_bytes());
  }
  try {
    heap_.refill({pointer, tensor.bytes, place()}, tensor.home->ref());
  } catch (const Error&) {
    arena.give_back(to_address(pointer), tensor.padded_bytes());
    throw;
  }
  admit(pointer, tensor);
  return pointer;
}

void* Device::new_segment(std::size_t bytes, const Tensor& tensor) {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  if (tensor.pool->source != nullptr) {
    void* segment = tensor.pool->source->raw_alloc_with_stream(bytes, tensor.home->handle);
    if (segment == nullptr) throw OutOfMemory("The MemPool's own allocator returned no memory.");
    return segment;
  }
  // A graph can be launched on any stream, so the memory's earlier users must have finished.
  void* segment = heap_.allocate(place(), bytes, feeder_->ref());
  C10_CUDA_CHECK(cudaStreamSynchronize(feeder_->handle));
  return segment;
}

Tensors Device::tensors_of(const PrivatePool* pool) {
  Tensors found;
  for (const auto& [pointer, tensor] : tensors_) {
    if (tensor.pool == pool) found.emplace_back(pointer, tensor);
  }
  return found;
}

Checkpoint Device::checkpoint(MempoolId_t id) {
  const Lock lock(mutex_);
  Checkpoint checkpoint;
  checkpoint.pool = id;
  checkpoint.tensors = tensors_of(&pool_named(id));
  return checkpoint;
}

std::vector<void*> Device::rewind(const Checkpoint& checkpoint) {
  const Lock lock(mutex_);
  PrivatePool& pool = pool_named(checkpoint.pool);
  std::vector<void*> freed;
  for (const auto& [pointer, tensor] : tensors_of(&pool)) {
    release(pointer, dismiss(pointer));
    freed.push_back(pointer);
  }
  release_finished(true);
  for (const auto& [pointer, tensor] : checkpoint.tensors) {
    pool.arena.take_at(to_address(pointer), tensor.padded_bytes());
    admit(pointer, {tensor.bytes, tensor.home, &pool});
  }
  return freed;
}

void Device::describe(MempoolId_t only, std::vector<caching::SegmentInfo>& segments) {
  const Lock lock(mutex_);
  std::map<Arena::Address, Tensor> by_address;
  for (const auto& [pointer, tensor] : tensors_) by_address.emplace(to_address(pointer), tensor);

  const auto add_segment = [&](Arena::Address start, Arena::Segment extent, MempoolId_t pool) {
    caching::SegmentInfo& segment = segments.emplace_back();
    segment.device = index_;
    segment.address = start;
    segment.total_size = extent.bytes;
    segment.stream = to_pointer(extent.kind.stream);
    segment.is_large = !extent.kind.small;
    segment.owner_private_pool_id = pool;
    const Arena::Address end = start + extent.bytes;
    for (auto next = by_address.lower_bound(start); next != by_address.end() && next->first < end;
         ++next) {
      add_block(segment, next->first - start, 0);
      add_block(segment, next->second.padded_bytes(), next->second.bytes);
      start = next->first + next->second.padded_bytes();
    }
    add_block(segment, end - start, 0);
  };

  const bool all = only == MempoolId_t{};
  for (const auto& [id, pool] : pools_) {
    if (!all && id != only) continue;
    for (const auto& [start, extent] : pool.arena.segments()) add_segment(start, extent, id);
  }
  for (const auto& [start, tensor] : by_address) {
    if (!all || tensor.pool != nullptr) continue;
    const Arena::Kind kind{to_address(tensor.home->handle), tensor.is_small()};
    add_segment(start, {tensor.padded_bytes(), kind}, {});
  }
}

}  // namespace strata::pytorch
