#include "facade/routing/context_stacks.h"

#include <utility>

#include "checks/sanitizer.h"

namespace strata::detail {

ContextStacks::ContextStacks(const Options& options, std::shared_ptr<Context> context, Account& gpu,
                             Account& managed, Account& pinned, Surroundings& surroundings)
    : options_(options),
      context_(std::move(context)),
      all_work_(Timeline::of_all_work(context_)),
      gpu_(gpu),
      managed_(managed),
      pinned_(pinned),
      surroundings_(surroundings),
      managed_cache_(context_, managed, !options.use_system_allocator && !options.free_idle_chunk),
      spill_pages_(
          options.spill_to_host_mb == 0
              ? nullptr
              : std::make_unique<HostPageCache>(context_, gpu, options.spill_to_host_mb * kMiB)),
      spill_(make_spill(options, std::make_shared<PageSupply>(context_, gpu), spill_pages_.get())) {
}

Stack& ContextStacks::stream_ordered() {
  Growing growing = growing_.load();
  if (growing == Growing::kUndecided) {
    const Growing mine =
        wants_virtual_memory(parts(gpu_)) ? Growing::kInPlace : Growing::kBySegments;
    if (growing_.compare_exchange_strong(growing, mine)) growing = mine;
  }
  if (growing == Growing::kBySegments) return segments(false);
  return stacks_.get(kVirtual, [&] { return make_virtual_stack(parts(gpu_)); });
}

Stack& ContextStacks::segments(bool unpooled) {
  return stacks_.get(unpooled ? kUnpooled : kSegments, [&] {
    return make_segment_stack(parts(gpu_), unpooled, [&](std::unique_ptr<Source> source) {
      if (!options_.sanitizer_annotations) return source;
      return annotate_segments(std::move(source), context_);
    });
  });
}

Stack& ContextStacks::guard_pages() {
  return stacks_.get(kGuardPages, [&] { return make_guard_page_stack(parts(gpu_)); });
}

Stack& ContextStacks::managed() {
  return stacks_.get(kManaged, [&] { return make_managed_stack(parts(managed_), managed_cache_); });
}

TagHeap& ContextStacks::heap_of(Tag& tag) {
  const auto is_its = [&](const auto& heap) { return &heap->tag() == &tag; };
  if (const auto* known = tag_heaps_.find(is_its)) return **known;
  const auto share = [&](TagHeap& heap) {
    peers_.for_each([&](int peer) { stream_safe_of(heap.stack()).share_with(peer); });
  };
  TagHeap& heap = *tag_heaps_.find_or_add(is_its, [&] {
    auto fresh = std::make_unique<TagHeap>(tag, parts(gpu_), pinned_, spill_pages_.get());
    share(*fresh);
    return fresh;
  });
  share(heap);  // A peer may have joined before it could see the heap.
  return heap;
}

void ContextStacks::share_with(int peer) {
  stream_safe_of(stream_ordered()).share_with(peer);
  peers_.find_or_add([&](int known) { return known == peer; }, [&] { return peer; });
  for_each_tag_heap([&](TagHeap& heap) { stream_safe_of(heap.stack()).share_with(peer); });
}

Pool* ContextStacks::holder_beside_stacks(Address address) {
  if (const TagHeap* heap = tag_heap_at(address)) return heap->holder_of(address);
  if (Pool* spilled = spill_ != nullptr ? spill_->holder_of(address) : nullptr) return spilled;
  return managed_cache_.allocation_at(address) ? &managed().pool() : nullptr;
}

TagHeap* ContextStacks::tag_heap_at(Address address) const {
  const auto* found =
      tag_heaps_.find([&](const auto& heap) { return heap->holder_of(address) != nullptr; });
  return found != nullptr ? found->get() : nullptr;
}

const Spill* ContextStacks::spill_at(Address address) const {
  const TagHeap* heap = tag_heap_at(address);
  const Spill* spill = heap != nullptr ? heap->spill() : spill_.get();
  return spill != nullptr && spill->holder_of(address) != nullptr ? spill : nullptr;
}

void ContextStacks::for_each_pool(bool with_sleeping,
                                  const std::function<void(Pool&)>& visit) const {
  stacks_.for_each_pool(visit);
  if (spill_ != nullptr) spill_->for_each_pool(visit);
  for_each_tag_heap([&](const TagHeap& heap) {
    if (with_sleeping || heap.tag().is_awake()) heap.for_each_pool(visit);
  });
}

void ContextStacks::collect_spills() const {
  if (spill_ == nullptr) return;
  const auto collect = [](Pool& pool) { pool.trim(Waiting::kNever); };
  spill_->for_each_pool(collect);
  for_each_tag_heap([&](const TagHeap& heap) {
    if (heap.tag().is_awake()) heap.spill()->for_each_pool(collect);
  });
}

void ContextStacks::trim_for_host() {
  for_each_tag_heap([&](const TagHeap& heap) {
    if (heap.tag().is_awake()) return;
    heap.trim();
    if (context_->open_captures == 0) heap.pages().release_needless_copy();
  });
  if (spill_pages_ != nullptr) spill_pages_->release_idle();
}

Stack& ContextStacks::stack_for(Place::Kind kind, bool has_stream, const Attributes& attributes) {
  if (kind == Place::Kind::kGpu) {
    const bool grows = has_stream || options_.malloc_uses_virtual_memory;
    return grows && !attributes.unpooled ? stream_ordered() : segments(attributes.unpooled);
  }
  const std::size_t slot =
      kFirstPinned + attributes.host_flags + (attributes.unpooled ? kHostFlagCombinations : 0);
  return stacks_.get(slot, [&] {
    return make_pinned_stack(parts(pinned_), attributes.host_flags, attributes.unpooled);
  });
}

void ContextStacks::synchronize() {
  const Epoch epoch = all_work_->close();
  context_->synchronize();
  all_work_->finish(epoch);
}

Wait ContextStacks::fence_all_work() {
  Wait wait = Wait::until_now(all_work_);
  context_->unless_capturing([&] { all_work_->fence(nullptr); });
  return wait;
}

Wait ContextStacks::wait_before_free() {
  const Epoch epoch = all_work_->now();
  bool waited = false;
  context_->unless_capturing([&] {
    if (options_.defer_free) {
      all_work_->fence(nullptr);
      if (all_work_->fenced() >= epoch) return;  // An early CUDA 12 driver has no such fence.
    }
    synchronize();
    waited = true;
  });
  return waited ? Wait{} : Wait{all_work_, epoch};
}

}  // namespace strata::detail
