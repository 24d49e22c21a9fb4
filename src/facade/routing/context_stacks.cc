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
      managed_cache_(context_, managed, !options.use_system_allocator && !options.free_idle_chunk) {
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
