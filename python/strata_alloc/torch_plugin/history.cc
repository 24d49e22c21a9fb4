#include "history.h"

#include <algorithm>

namespace strata::pytorch {
namespace {

using Segments = std::vector<TensorSegment>;

/// The first of `segments`, which are in address order, that ends after `address`.
Segments::const_iterator first_past(const Segments& segments, std::uintptr_t address) {
  return std::partition_point(segments.begin(), segments.end(), [&](const TensorSegment& each) {
    return each.address + each.bytes <= address;
  });
}

/// What `segments` has and `others` lacks. Only runs of pages can differ in part.
Segments difference(const Segments& segments, const Segments& others) {
  Segments result;
  for (TensorSegment rest : segments) {
    const std::uintptr_t end = rest.address + rest.bytes;
    const auto keep_up_to = [&](std::uintptr_t stop) {
      if (stop <= rest.address) return;
      rest.bytes = stop - rest.address;
      result.push_back(rest);
    };
    for (auto other = first_past(others, rest.address);
         other != others.end() && other->address < end; ++other) {
      const bool is_same = other->address == rest.address && other->bytes == rest.bytes;
      if (!is_same && !(rest.grows && other->grows)) continue;
      keep_up_to(other->address);
      rest.address = other->address + other->bytes;
    }
    keep_up_to(end);
  }
  return result;
}

// The heap's memory belongs to no stream. If it were stream 0 too, PyTorch's viewer would drop the
// stream from the events and not from the segments, and then fail to join them.
StreamHandle stream_shown_for(const TensorSegment& segment) {
  return segment.pool == MempoolId_t{} ? cudaStreamLegacy : segment.stream;
}

Segments own_segments(Place place) {
  Segments segments = heap().segments(place, {});
  std::erase_if(segments, [](const TensorSegment& each) { return each.pool != MempoolId_t{}; });
  return segments;
}

void add_block(caching::SegmentInfo& segment, std::size_t bytes, std::size_t requested,
               Context context) {
  if (bytes == 0) return;
  caching::BlockInfo& block = segment.blocks.emplace_back();
  block.size = bytes;
  block.requested_size = requested;
  block.allocated = block.active = requested > 0;
  block.context_when_allocated = std::move(context);
  segment.requested_size += requested;
  segment.active_size = segment.allocated_size += block.allocated ? bytes : 0;
}

}  // namespace

Labels& labels_of_this_thread() {
  // Tensors are freed after a thread's destructors have run.
  thread_local bool is_gone = false;
  struct Owner {
    Labels labels;
    ~Owner() { is_gone = true; }
  };
  static auto* const none = new Labels;
  if (is_gone) return *none;
  thread_local Owner owner;
  return owner.labels;
}

c10::ApproximateClockToUnixTimeConverter& history_clock() {
  static auto* const clock = new c10::ApproximateClockToUnixTimeConverter;
  return *clock;
}

History& history_of(Place place) {
  static auto* const all = [] {
    auto* made = new std::deque<History>;
    made->emplace_back(Place::pinned());
    for (int device = 0; device < c10::cuda::device_count(); ++device) {
      made->emplace_back(Place::gpu(device));
    }
    return made;
  }();
  return all->at(place == Place::pinned() ? 0 : place.device + 1);
}

void History::configure(Settings settings) {
  TORCH_CHECK(settings.when == RecordContext::NEVER || settings.gather != nullptr,
              "Stacks were asked for, with no function to gather them");
  const Lock lock(mutex_);
  if (settings.enabled && !enabled_) {
    history_clock();  // It needs a reading from before the first entry.
    seen_segments_ = own_segments(place_);
    segment_contexts_.clear();  // Their addresses may have other memory by now.
  }
  if (!settings.enabled || settings.clears) entries_.clear();
  entries_.set_limit(settings.most_entries);
  skipped_ = std::move(settings.skipped);
  gather_ = settings.gather;
  when_ = settings.enabled ? settings.when : RecordContext::NEVER;
  enabled_ = settings.enabled;
  update_activity();
}

void History::add_tracker(caching::AllocatorTraceTracker tracker) {
  const Lock lock(mutex_);
  trackers_.push_back(std::move(tracker));
  update_activity();
}

void History::update_activity() {
  const bool active = enabled_ || !trackers_.empty() || !tensor_contexts_.empty();
  if (std::exchange(active_, active) != active) active_count += active ? 1 : -1;
}

Context History::gather(RecordContext level) const {
  const caching::CreateContextFn function = gather_;
  return when_.load() >= level && function != nullptr ? function() : nullptr;
}

void History::note(TraceEntry::Action action, std::size_t address, std::size_t bytes, void* stream,
                   MempoolId_t pool, Context context) {
  const Lock lock(mutex_);
  if (!enabled_ && trackers_.empty()) return;
  const Labels& labels = labels_of_this_thread();
  TraceEntry entry(action, static_cast<c10::DeviceIndex>(place_.device), address, bytes, stream,
                   pool, c10::getApproximateTime(),
                   when_.load() >= RecordContext::ALLOC ? std::move(context) : nullptr,
                   labels.compile_contexts.empty() ? "N/A" : labels.compile_contexts.back(),
                   labels.user_metadata);
  for (const auto& tracker : trackers_) tracker(entry);
  if (enabled_ && !skipped_.contains(action)) entries_.add(std::move(entry));
}

bool History::has_seen(const TensorInfo& tensor) const {
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.address);
  const auto segment = first_past(seen_segments_, address);
  return segment != seen_segments_.end() && segment->address <= address &&
         address + tensor.bytes <= segment->address + segment->bytes;
}

void History::note_allocation(const TensorInfo& tensor, const Context& context) {
  const Lock lock(mutex_);
  if (enabled_ && tensor.pool == MempoolId_t{} &&
      (!has_seen(tensor) || heap().usage(place_).second != seen_reserved_)) {
    look_at_segments(context);
  }
  if (context != nullptr) tensor_contexts_[tensor.address] = context;
  update_activity();
  note(TraceEntry::ALLOC, reinterpret_cast<std::size_t>(tensor.address), tensor.bytes,
       tensor.stream, tensor.pool, context);
}

// The heap does not say when a free's waits are over, so it counts as complete at once.
void History::note_free(const TensorInfo& tensor) {
  Context context = gather(RecordContext::ALL);
  const Lock lock(mutex_);
  const auto birth = tensor_contexts_.extract(tensor.address);
  if (context == nullptr && !birth.empty()) context = birth.mapped();
  update_activity();
  for (const auto action : {TraceEntry::FREE_REQUESTED, TraceEntry::FREE_COMPLETED}) {
    note(action, reinterpret_cast<std::size_t>(tensor.address), tensor.bytes, tensor.stream,
         tensor.pool, context);
  }
}

void History::note_pool_segment(const TensorSegment& segment, bool is_added) {
  const Context context = gather(is_added ? RecordContext::STATE : RecordContext::ALL);
  const Lock lock(mutex_);
  if (is_added) look_at_segments(context);  // It may have been the heap's.
  note_segment(segment, is_added, context);
}

void History::look_at_segments(const Context& context) {
  const Lock lock(mutex_);
  if (!enabled_) return;
  seen_reserved_ = heap().usage(place_).second;
  const Segments before = std::exchange(seen_segments_, own_segments(place_));
  for (const auto& gone : difference(before, seen_segments_)) note_segment(gone, false, context);
  for (const auto& added : difference(seen_segments_, before)) note_segment(added, true, context);
}

void History::note_segment(const TensorSegment& segment, bool is_added, const Context& context) {
  if (is_added && context != nullptr && when_.load() >= RecordContext::ALLOC) {
    segment_contexts_[segment.address] = context;
  } else {
    segment_contexts_.erase(segment_contexts_.lower_bound(segment.address),
                            segment_contexts_.lower_bound(segment.address + segment.bytes));
  }
  const auto whole = is_added ? TraceEntry::SEGMENT_ALLOC : TraceEntry::SEGMENT_FREE;
  const auto part = is_added ? TraceEntry::SEGMENT_MAP : TraceEntry::SEGMENT_UNMAP;
  note(segment.grows ? part : whole, segment.address, segment.bytes, stream_shown_for(segment),
       segment.pool, context);
}

Context History::context_of(const void* tensor) {
  const Lock lock(mutex_);
  const auto found = tensor_contexts_.find(tensor);
  return found != tensor_contexts_.end() ? found->second : nullptr;
}

Context History::context_of_segment(std::uintptr_t address) {
  const Lock lock(mutex_);
  const auto found = segment_contexts_.find(address);
  return found != segment_contexts_.end() ? found->second : nullptr;
}

std::vector<TraceEntry> History::entries() {
  const Lock lock(mutex_);
  look_at_segments(nullptr);  // Other users of the heap may have changed them.
  return entries_.entries(history_clock());
}

std::vector<caching::SegmentInfo> describe_segments(Place place, MempoolId_t pool) {
  History& history = history_of(place);
  const std::vector<TensorInfo> tensors = heap().tensors(place, pool);
  std::vector<caching::SegmentInfo> described;
  auto tensor = tensors.begin();
  for (const TensorSegment& extent : heap().segments(place, pool)) {
    caching::SegmentInfo& segment = described.emplace_back();
    segment.device = static_cast<c10::DeviceIndex>(place.device);
    segment.registration_counter = extent.serial;
    segment.address = extent.address;
    segment.total_size = extent.bytes;
    segment.stream = stream_shown_for(extent);
    segment.is_large = !extent.small;
    segment.is_expandable = extent.grows;
    segment.owner_private_pool_id = extent.pool;
    segment.context_when_allocated = history.context_of_segment(extent.address);

    const std::uintptr_t end = extent.address + extent.bytes;
    std::uintptr_t next = extent.address;
    for (; tensor != tensors.end(); ++tensor) {
      const auto start = reinterpret_cast<std::uintptr_t>(tensor->address);
      if (start >= end) break;
      if (start < next) continue;  // Another thread has just freed it, with its segment.
      const std::size_t bytes = std::min(tensor->padded_bytes, end - start);
      add_block(segment, start - next, 0, nullptr);
      add_block(segment, bytes, tensor->bytes, history.context_of(tensor->address));
      next = start + bytes;
    }
    add_block(segment, end - next, 0, nullptr);
  }
  return described;
}

}  // namespace strata::pytorch
