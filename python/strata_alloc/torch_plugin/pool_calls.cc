#include "pool_calls.h"

#include <algorithm>

#include "history.h"

namespace strata::pytorch {
namespace {

/// A MemPool's own allocator.
class UsersSource final : public detail::SegmentSource {
 public:
  explicit UsersSource(std::shared_ptr<caching::CUDAAllocator> source)
      : source_(std::move(source)) {}

  void* acquire(std::size_t bytes, cudaStream_t stream) override {
    void* segment = source_->raw_alloc_with_stream(bytes, stream);
    if (segment == nullptr) static_cast<void>(cudaGetLastError());  // Its cudaMalloc's.
    return segment;
  }
  void release(void* segment) override { source_->raw_delete(segment); }

 private:
  std::shared_ptr<caching::CUDAAllocator> source_;
};

/// The live tensors of a private pool at one moment.
struct Checkpoint : caching::AllocatorState {
  MempoolId_t pool;
  std::vector<TensorInfo> tensors;
};

std::vector<TensorInfo> tensors_of_pool(Place place, MempoolId_t pool) {
  TORCH_CHECK(heap().pool_users(place, pool) > 0 || !heap().segments(place, pool).empty(),
              "There is no private pool (", pool.first, ", ", pool.second, ") on ",
              to_string(place));
  return heap().tensors(place, pool);
}

}  // namespace

Place PoolCalls::place_of(c10::DeviceIndex device) const {
  TORCH_CHECK(device >= 0 && device < device_count_, "Invalid device argument ",
              static_cast<int>(device),
              ": there is no such device, or torch.cuda.init() has not been called");
  return Place::gpu(device);
}

void PoolCalls::createOrIncrefPool(c10::DeviceIndex device, MempoolId_t pool,
                                   std::shared_ptr<CUDAAllocator> source) {
  heap().retain_pool(place_of(device), pool,
                     source ? std::make_shared<UsersSource>(std::move(source)) : nullptr);
}

// Destructors call these two, in a forked child as well.
void PoolCalls::releasePool(c10::DeviceIndex device, MempoolId_t pool) {
  if (!in_forked_child) heap().release_pool(place_of(device), pool);
}

void PoolCalls::setUseOnOOM(c10::DeviceIndex device, MempoolId_t pool, bool use) {
  if (!in_forked_child) heap().set_trait(place_of(device), pool, detail::PoolTrait::kLends, use);
}

int PoolCalls::getPoolUseCount(c10::DeviceIndex device, MempoolId_t pool) {
  return heap().pool_users(place_of(device), pool);
}

void PoolCalls::setNoSplit(c10::DeviceIndex device, MempoolId_t pool) {
  heap().set_trait(place_of(device), pool, detail::PoolTrait::kWholeSegments, true);
}

void PoolCalls::beginAllocateToPool(c10::DeviceIndex device, MempoolId_t pool,
                                    std::function<bool(cudaStream_t)> filter) {
  const Place place = place_of(device);
  // PyTorch calls this just before it begins a capture, whose filter accepts no stream until then.
  const c10::cuda::CUDAStream current = c10::cuda::getCurrentCUDAStream(device);
  if (!filter(current.stream())) heap().expect_capture(to_strata(current));
  heap().begin_diverting(place, pool, std::move(filter));
}

void PoolCalls::endAllocateToPool(c10::DeviceIndex device, MempoolId_t pool) {
  heap().end_diverting(place_of(device), pool);
}

bool PoolCalls::checkPoolLiveAllocations(c10::DeviceIndex device, MempoolId_t pool,
                                         const std::unordered_set<void*>& expected) {
  const std::vector<TensorInfo> live = tensors_of_pool(place_of(device), pool);
  const auto is_expected = [&](const TensorInfo& each) { return expected.contains(each.address); };
  return live.size() == expected.size() && std::all_of(live.begin(), live.end(), is_expected);
}

std::shared_ptr<caching::AllocatorState> PoolCalls::getCheckpointState(c10::DeviceIndex device,
                                                                       MempoolId_t pool) {
  auto checkpoint = std::make_shared<Checkpoint>();
  checkpoint->pool = pool;
  checkpoint->tensors = tensors_of_pool(place_of(device), pool);
  return checkpoint;
}

caching::CheckpointDelta PoolCalls::setCheckpointPoolState(
    c10::DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) {
  const auto* checkpoint = dynamic_cast<const Checkpoint*>(state.get());
  TORCH_CHECK(checkpoint != nullptr, "That is not a checkpoint of Strata's allocator");
  const Place place = place_of(device);
  caching::CheckpointDelta delta;
  for (const TensorInfo& tensor : tensors_of_pool(place, checkpoint->pool)) {
    free_tensor(tensor.address);
    delta.ptrs_freed.push_back(tensor.address);
  }
  heap().restore(checkpoint->tensors);
  const Context context = history_of(place).gather(RecordContext::STATE);
  for (const TensorInfo& tensor : checkpoint->tensors) {
    report_allocation(tensor.address, context);
    delta.dataptrs_allocd.emplace_back(tensor.address, tensor.address, delete_tensor,
                                       c10::Device(c10::kCUDA, device));
  }
  return delta;
}

#if STRATA_TORCH_FROM(2, 13)
void PoolCalls::markCaptureBegin(c10::DeviceIndex device) {
  heap().expect_capture(to_strata(c10::cuda::getCurrentCUDAStream(device)));
}

c10::DataPtr PoolCalls::allocateWithAddress(std::size_t bytes, void* address) {
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  if (bytes == 0) return {nullptr, nullptr, delete_tensor, stream.device()};
  TORCH_CHECK(
      heap().allocate_at(address, bytes, to_strata(stream)), "Cannot allocate ", bytes,
      " bytes at ", address,
      ": with Strata, that must be free memory of this stream in a MemPool or a graph's pool");
  report_allocation(address,
                    history_of(place_of(stream.device_index())).gather(RecordContext::STATE));
  return {address, address, delete_tensor, stream.device()};
}
#endif

}  // namespace strata::pytorch
