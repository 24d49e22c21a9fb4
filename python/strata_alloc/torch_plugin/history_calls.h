// The part of c10's CUDAAllocator that concerns statistics, snapshots and history.
#pragma once

#include "history.h"
#include "pool_calls.h"

namespace strata::pytorch {

class HistoryCalls : public PoolCalls {
 public:
  caching::DeviceStats getDeviceStats(c10::DeviceIndex device) override;
  void resetAccumulatedStats(c10::DeviceIndex device) override;
  void resetPeakStats(c10::DeviceIndex device) override { heap().reset_peaks(place_of(device)); }
  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(
      c10::DeviceIndex device) override;
  caching::SnapshotInfo snapshot(MempoolId_t pool, bool include_traces) override;

  void recordHistory(bool enabled, caching::CreateContextFn gather, std::size_t most_entries,
                     RecordContext when, bool clears,
                     const std::vector<std::string>& skipped) override;
  bool isHistoryEnabled() override { return records_; }
  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override;
  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override;
  void pushCompileContext(std::string& context) override;
  void popCompileContext() override;
  void setUserMetadata(const std::string& text) override {
    labels_of_this_thread().user_metadata = text;
  }
  std::string getUserMetadata() override { return labels_of_this_thread().user_metadata; }

#if STRATA_TORCH_FROM(2, 12)
  Context getContextForPointer(const void* pointer) override;
#endif
#if STRATA_TORCH_FROM(2, 14)
  bool supportsUserMetadata() override { return true; }
  void annotateMemory(const void* pointer, const std::string& text) override;
#endif

 private:
  std::atomic<bool> records_{false};
  std::mutex annotations_mutex_;
  Latest<c10::CachingDeviceAllocator::AnnotationEntry> annotations_;
};

}  // namespace strata::pytorch
