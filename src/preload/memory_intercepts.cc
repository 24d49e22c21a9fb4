// The intercepts that allocate and free with no stream.
#include <algorithm>

#include "base/lazy.h"
#include "flags/process_options.h"
#include "preload/blocks/block_life.h"
#include "preload/streams/capture_watch.h"
#include "preload/streams/default_pool.h"

namespace strata::detail::preload {
namespace {

// Programs hand large pinned blocks to O_DIRECT and RDMA, which want whole pages.
constexpr std::size_t kHostPage = 4 * kKiB;

/// The device to allocate on, or nothing to leave the call to the driver.
std::optional<int> pooling_device() {
  // The driver refuses these. Were they to succeed, the graph would go on using freed blocks.
  return own_capture_forbids_allocation() ? std::nullopt : live_device();
}

Status allocate_device(Address* out, std::size_t bytes, int device) {
  // A guard page catches only what passes the block's alignment.
  static constinit Lazy<bool> guard_pages;
  const bool guarded_ends =
      guard_pages.get([] { return facade().settings().get()->options.guard_pages != 0; });
  // As measured, the driver gives larger device blocks pages of their own. GPUDirect relies on
  // that. A dma-buf can be made only of whole host pages.
  Attributes attributes{.alignment = bytes % kHostPage == 0 ? kHostPage : kDriverAlignment};
  if (bytes > tuning::kLargestPacked && !guarded_ends)
    attributes.alignment = tuning::kSmallestDevicePage;
  *out = hand_out(facade().allocate_for_intercept(Place::gpu(device), bytes, {}, attributes), bytes,
                  CallKind::kDevice);
  return Status::kSuccess;
}

template <typename Call>
Status allocate_pinned(void** out, std::size_t bytes, unsigned flags, const Call& call) noexcept {
  return catching([&] {
    const bool poolable = bytes != 0 && flags < ContextStacks::kHostFlagCombinations;
    if (out == nullptr || !poolable || !pooling_device()) {
      count_left_to_driver(CallKind::kPinned);
      return retried(call);
    }
    const std::size_t alignment = bytes >= kHostPage ? kHostPage : kDriverAlignment;
    try {
      *out = facade().allocate_for_intercept(Place::pinned(), bytes, {},
                                             {.alignment = alignment, .host_flags = flags});
    } catch (const OutOfMemory&) {
      // A cap that the user never asked for must not fail a program that works without Strata.
      const OptionSpec& cap = option_named("fraction_of_cuda_pinned_memory_to_use");
      const bool capped = bytes > facade().router().account(Place::pinned()).room();
      if (!capped || process_option(cap).source != OptionSource::kDefault) throw;
      count_left_to_driver(CallKind::kPinned);
      return call();
    }
    hand_out(*out, bytes, CallKind::kPinned);
    return Status::kSuccess;
  });
}

Status free(void* pointer, PlaceSet accepted, const std::function<Status()>& call) noexcept {
  return catching([&] {
    return free_block(pointer, pooled_blocks().remove(address_of(pointer)), {}, accepted, call);
  });
}

/// Programs add this to the free memory themselves.
std::size_t unused_in_default_pool(int device) {
  if (device >= PooledBlocks::kMostDevices) return 0;
  const DefaultPool::Books books = DefaultPool::of(device).books();
  return books.reserved.now - books.used.now;
}

/// Managed pages that were last used on the device stay there, and nothing tells which those are.
/// Returns whether there was any.
bool release_idle_managed_memory(int device) {
  std::size_t released = 0;
  const auto contexts = facade().router().devices().contexts();
  for (const auto& stacks : *contexts) {
    const Context& context = stacks->context();
    if (context.device() == device && stacks->managed_cache().has_idle() && context.alive() &&
        context.is_idle()) {
      released += stacks->managed_cache().release_idle();
    }
  }
  return released != 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

Status intercepts::cuMemAlloc_v2(Address* out, std::size_t bytes) noexcept {
  return catching([&] {
    const std::optional<int> device =
        out != nullptr && bytes != 0 ? pooling_device() : std::nullopt;
    if (device) return allocate_device(out, bytes, *device);
    count_left_to_driver(CallKind::kDevice);
    return real().cuMemAlloc_v2(out, bytes);
  });
}

Status intercepts::cuMemAllocPitch_v2(Address* out, std::size_t* pitch, std::size_t width,
                                      std::size_t height, unsigned element) noexcept {
  return catching([&] {
    const bool valid = out != nullptr && pitch != nullptr && width != 0 && height != 0 &&
                       (element == 4 || element == 8 || element == 16);
    const std::optional<int> device = valid ? pooling_device() : std::nullopt;
    if (!device) {
      count_left_to_driver(CallKind::kDevice);
      return real().cuMemAllocPitch_v2(out, pitch, width, height, element);
    }
    if (width > kMaxBytes) return Status::kOutOfMemory;
    const std::size_t row = round_up(width, kDriverAlignment);
    if (height > kMaxBytes / row) return Status::kOutOfMemory;
    const Status status = allocate_device(out, row * height, *device);
    *pitch = row;
    return status;
  });
}

Status intercepts::cuMemAllocHost_v2(void** out, std::size_t bytes) noexcept {
  return allocate_pinned(out, bytes, 0, [&] { return real().cuMemAllocHost_v2(out, bytes); });
}

Status intercepts::cuMemHostAlloc(void** out, std::size_t bytes, unsigned flags) noexcept {
  return allocate_pinned(out, bytes, flags,
                         [&] { return real().cuMemHostAlloc(out, bytes, flags); });
}

Status intercepts::cuMemAllocManaged(Address* out, std::size_t bytes, unsigned flags) noexcept {
  return catching([&] {
    void* pooled =
        out != nullptr && pooling_device() ? facade().allocate_managed(bytes, flags) : nullptr;
    if (pooled == nullptr) {
      return allocate_in_driver(out, bytes, {},
                                [&] { return real().cuMemAllocManaged(out, bytes, flags); });
    }
    *out = hand_out(pooled, bytes, CallKind::kManaged);
    return Status::kSuccess;
  });
}

Status intercepts::cuMemFree_v2(Address address) noexcept {
  return free(pointer_to(address), kDeviceOnly, [&] { return real().cuMemFree_v2(address); });
}

Status intercepts::cuMemFreeHost(void* pointer) noexcept {
  return free(pointer, kPinnedOnly, [&] { return real().cuMemFreeHost(pointer); });
}

Status intercepts::cuMemGetInfo_v2(std::size_t* free, std::size_t* total) noexcept {
  const Status status = real().cuMemGetInfo_v2(free, total);
  if (status != Status::kSuccess || free == nullptr) return status;
  return catching([&] {
    if (const std::optional<int> device = live_device()) {
      if (release_idle_managed_memory(*device)) real().cuMemGetInfo_v2(free, total);
      // Programs size their pools from this, so it also keeps within --gpu_memory_limit_mb.
      const Place place = Place::gpu(*device);
      const Account& account = facade().router().account(place);
      if (facade().tenant() != nullptr) {
        // Servers add the framework's reserved memory to this, and its own limit is not in it.
        *free = std::min(*free, account.ceiling() - account.reserved()) +
                facade().releasable_bytes(place, /*only_spared=*/true);
        return status;
      }
      const std::size_t cached = facade().releasable_bytes(place);
      *free = std::min(*free, account.room()) + cached -
              std::min(cached, unused_in_default_pool(*device));
    }
    return status;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
