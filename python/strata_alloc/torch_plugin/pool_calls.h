// The part of c10's CUDAAllocator that concerns captures and private pools.
#pragma once

#include "heap.h"

namespace strata::pytorch {

/// The deleter of every device tensor. The next two tell PyTorch's tools, and the last also frees.
void delete_tensor(void* pointer);
void report_allocation(void* pointer, const std::shared_ptr<c10::GatheredContext>& context);
bool free_tensor(void* pointer);

class PoolCalls : public caching::CUDAAllocator {
 public:
  void createOrIncrefPool(c10::DeviceIndex device, MempoolId_t pool,
                          std::shared_ptr<CUDAAllocator> source) override;
  void releasePool(c10::DeviceIndex device, MempoolId_t pool) override;
  int getPoolUseCount(c10::DeviceIndex device, MempoolId_t pool) override;
  void setUseOnOOM(c10::DeviceIndex device, MempoolId_t pool, bool use) override;
  void setNoSplit(c10::DeviceIndex device, MempoolId_t pool) override;

  void beginAllocateToPool(c10::DeviceIndex device, MempoolId_t pool,
                           std::function<bool(cudaStream_t)> filter) override;
  void endAllocateToPool(c10::DeviceIndex device, MempoolId_t pool) override;

  bool checkPoolLiveAllocations(c10::DeviceIndex device, MempoolId_t pool,
                                const std::unordered_set<void*>& expected) override;
  std::shared_ptr<caching::AllocatorState> getCheckpointState(c10::DeviceIndex device,
                                                              MempoolId_t pool) override;
  caching::CheckpointDelta setCheckpointPoolState(
      c10::DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) override;

#if STRATA_TORCH_FROM(2, 13)
  void markCaptureBegin(c10::DeviceIndex device) override;
  c10::DataPtr allocateWithAddress(std::size_t bytes, void* address) override;
#endif

 protected:
  /// Throws unless there is such a device.
  Place place_of(c10::DeviceIndex device) const;

  std::atomic<int> device_count_{0};  // 0 until init().
};

}  // namespace strata::pytorch
