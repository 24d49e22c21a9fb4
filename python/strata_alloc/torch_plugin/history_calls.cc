#include "history_calls.h"

#include <algorithm>

namespace strata::pytorch {
namespace {

c10::CachingAllocator::StatArray to_torch_array(const detail::TensorCounts& counts) {
  return {to_torch(counts[0]), to_torch(counts[1]), to_torch(counts[2])};
}

caching::AllocatorConfigInfo settings_in_effect() {
  using Settings = c10::CachingAllocator::AcceleratorAllocatorConfig;
  caching::AllocatorConfigInfo settings{};
  settings.max_split_size = SIZE_MAX;
  settings.pinned_num_register_threads = 1;
  settings.graph_capture_record_stream_reuse =
      caching::CUDAAllocatorConfig::graph_capture_record_stream_reuse();
  settings.last_allocator_settings = Settings::last_allocator_settings();
  settings.roundup_power2_divisions.resize(Settings::roundup_power2_divisions().size());
  return settings;
}

}  // namespace

caching::DeviceStats HistoryCalls::getDeviceStats(c10::DeviceIndex device) {
  const detail::TensorStats ours = heap().stats(place_of(device));
  caching::DeviceStats stats;
  stats.active = stats.allocation = to_torch_array(ours.tensors);
  stats.active_bytes = stats.allocated_bytes = to_torch_array(ours.padded_bytes);
  stats.requested_bytes = to_torch_array(ours.requested_bytes);
  stats.reserved_bytes = to_torch_array(ours.reserved_bytes);
  stats.segment = to_torch_array(ours.segments);
  stats.num_device_alloc = ours.growths;
  stats.num_device_free = ours.releases;
  stats.num_alloc_retries = ours.recoveries;
  stats.num_ooms = ours.failures;
  stats.num_sync_all_streams = ours.emptyings;
  stats.max_split_size = -1;  // No bound.
#if STRATA_TORCH_FROM(2, 13)
  for (const auto& [pool, counts] : ours.reserved_by_pools) {
    stats.reserved_bytes_by_private_pools[pool] = to_torch_array(counts);
  }
#endif
  return stats;
}

void HistoryCalls::resetAccumulatedStats(c10::DeviceIndex device) {
  heap().reset_totals(place_of(device));
}

std::vector<caching::StreamSegmentSize> HistoryCalls::getExpandableSegmentSizes(
    c10::DeviceIndex device) {
  std::vector<caching::StreamSegmentSize> sizes;
  for (const TensorSegment& segment : heap().segments(place_of(device), {})) {
    if (segment.grows && segment.stream != nullptr) {
      sizes.emplace_back(segment.stream, segment.small, segment.bytes);
    }
  }
  return sizes;
}

caching::SnapshotInfo HistoryCalls::snapshot(MempoolId_t pool, bool include_traces) {
  caching::SnapshotInfo snapshot{};
  snapshot.config_metadata = settings_in_effect();
  for (int device = 0; device < device_count_; ++device) {
    History& history = history_of(Place::gpu(device));
    if (include_traces) snapshot.device_traces.push_back(history.entries());
    std::size_t active_bytes = 0;
    for (caching::SegmentInfo& segment : describe_segments(Place::gpu(device), pool)) {
      active_bytes += segment.active_size;
      snapshot.segments.push_back(std::move(segment));
    }
    history.note(TraceEntry::SNAPSHOT, 0, active_bytes, nullptr, pool, nullptr);
  }
  if (include_traces) {
    const std::lock_guard lock(annotations_mutex_);
    snapshot.external_annotations = annotations_.entries(history_clock());
  }
  return snapshot;
}

void HistoryCalls::recordHistory(bool enabled, caching::CreateContextFn gather,
                                 std::size_t most_entries, RecordContext when, bool clears,
                                 const std::vector<std::string>& skipped) {
  History::Settings settings{enabled, gather, most_entries, when, clears};
  for (const std::string& action : skipped) {
    settings.skipped.insert(c10::CachingDeviceAllocator::parseTraceEntryAction(action));
  }
  for (int device = 0; device < device_count_; ++device) {
    history_of(Place::gpu(device)).configure(settings);
  }
  records_ = enabled;
  const std::lock_guard lock(annotations_mutex_);
  annotations_.set_limit(most_entries);
  if (!enabled || clears) annotations_.clear();
}

void HistoryCalls::attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) {
  for (int device = 0; device < device_count_; ++device) {
    history_of(Place::gpu(device)).add_tracker(tracker);
  }
}

void HistoryCalls::recordAnnotation(
    const std::vector<std::pair<std::string, std::string>>& fields) {
  if (!records_) return;
  c10::CachingDeviceAllocator::AnnotationEntry entry(c10::cuda::current_device(),
                                                     c10::getApproximateTime());
  for (const auto& [name, value] : fields) entry.recordUserMetadata(name, value);
  const std::lock_guard lock(annotations_mutex_);
  annotations_.add(std::move(entry));
}

void HistoryCalls::pushCompileContext(std::string& context) {
  if (records_) labels_of_this_thread().compile_contexts.push_back(context);
}

void HistoryCalls::popCompileContext() {
  std::vector<std::string>& contexts = labels_of_this_thread().compile_contexts;
  if (!contexts.empty()) contexts.pop_back();
}

#if STRATA_TORCH_FROM(2, 12)
Context HistoryCalls::getContextForPointer(const void* pointer) {
  const std::optional<TensorInfo> tensor = initialized() ? heap().find(pointer) : std::nullopt;
  return tensor ? history_of(tensor->place).context_of(pointer) : nullptr;
}
#endif

#if STRATA_TORCH_FROM(2, 14)
void HistoryCalls::annotateMemory(const void* pointer, const std::string& text) {
  const std::optional<TensorInfo> tensor = heap().find(pointer);
  TORCH_CHECK(tensor.has_value(), "Cannot annotate ", pointer,
              ": no live CUDA tensor starts there");
  History& history = history_of(tensor->place);
  const Context context = history.gather(RecordContext::ALLOC);
  std::string& label = labels_of_this_thread().user_metadata;
  std::string usual = std::exchange(label, text);
  history.note(TraceEntry::ANNOTATE, reinterpret_cast<std::size_t>(pointer), tensor->bytes,
               tensor->stream, tensor->pool, context);
  label = std::move(usual);
}
#endif

}  // namespace strata::pytorch
