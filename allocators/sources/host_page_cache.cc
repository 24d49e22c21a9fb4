#include "allocators/sources/host_page_cache.h"

#include <bit>
#include <utility>

#include "allocators/tuning.h"
#include "base/host_memory.h"

namespace strata::detail {

HostPageCache::HostPageCache(std::shared_ptr<Context> context, Account& account, std::size_t limit)
    : context_(std::move(context)), account_(account), limit_(limit) {
  if (context_->device_info().page_bytes == 0) {
    fail(Status::kNotSupported, "spill_to_host_mb needs virtual memory, which device " +
                                    std::to_string(context_->device()) + " does not have");
  }
}

std::size_t HostPageCache::room() {
  const std::lock_guard lock(mutex_);
  return round_down(limit_ - taken_bytes_, context_->device_info().page_bytes);
}

HostPageCache::Handles HostPageCache::take(std::size_t bytes) {
  Handles handles;
  handles.reserve(bytes / context_->device_info().page_bytes);
  std::size_t missing = bytes;
  bool would_pass_limit = false;
  {
    const std::lock_guard lock(mutex_);
    if (bytes > limit_ - taken_bytes_) return {};
    taken_bytes_ += bytes;
    for (PageHandle idle; (idle = take_idle(missing)).bytes != 0; missing -= idle.bytes) {
      handles.push_back(idle);
    }
    would_pass_limit = taken_bytes_ + idle_bytes_ > limit_;
  }
  if (missing == 0) return handles;
  if (would_pass_limit) release_idle();
  // The kernel would sooner kill a process than refuse the driver these pages.
  refusal_ = missing <= available_host_bytes() ? Status::kSuccess : Status::kOutOfMemory;
  while (missing > 0 && refusal_ == Status::kSuccess) {
    const PageHandle made = create(std::min(std::bit_floor(missing), tuning::kLargestHostHandle));
    if (made.bytes == 0) break;
    handles.push_back(made);
    missing -= made.bytes;
  }
  if (missing == 0) return handles;
  give_back(handles);
  const std::lock_guard lock(mutex_);
  taken_bytes_ -= missing;
  return {};
}

PageHandle HostPageCache::take_idle(std::size_t most) {
  const auto above = idle_.upper_bound(most);
  if (above == idle_.begin()) return {};
  const auto node = idle_.extract(std::prev(above));
  idle_bytes_ -= node.key();
  return {node.mapped(), node.key()};
}

// Whatever the driver's reason, the program should see the out-of-memory error that it would have.
PageHandle HostPageCache::create(std::size_t bytes) {
  account_.count_driver_call();
  account_.growths().note_progress();
  PagesHandle pages = 0;
  const Status status = context_->driver().create_host_pages(context_->device(), bytes, &pages);
  if (status == Status::kSuccess) return {pages, bytes};
  refusal_ = status;
  return {};
}

void HostPageCache::give_back(const Handles& handles) noexcept {
  const std::lock_guard lock(mutex_);
  for (const PageHandle handle : handles) {
    taken_bytes_ -= handle.bytes;
    try {
      idle_.emplace(handle.bytes, handle.pages);
      idle_bytes_ += handle.bytes;
    } catch (const std::bad_alloc&) {
      // The pages stay with the process until it ends.
    }
  }
}

std::size_t HostPageCache::release_idle() noexcept {
  std::unique_lock lock(mutex_);
  const auto leaving = std::exchange(idle_, {});
  const std::size_t released = std::exchange(idle_bytes_, 0);
  lock.unlock();
  if (leaving.empty()) return 0;
  const RelaxedCapture relaxed(context_->driver());
  for (const auto& [bytes, pages] : leaving) {
    account_.count_driver_call();
    PageSupply::release_handle(context_->driver(), pages);
  }
  return released;
}

}  // namespace strata::detail
