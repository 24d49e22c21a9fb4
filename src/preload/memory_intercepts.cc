// The intercepts that allocate and free.
#include <algorithm>

#include "base/lazy.h"
#include "base/log.h"
#include "flags/process_options.h"
#include "preload/capture_watch.h"
#include "preload/intercepts.h"
#include "preload/tally_keeper.h"

namespace strata::detail::preload {
namespace {

// Programs hand large pinned blocks to O_DIRECT and RDMA, which want whole pages.
constexpr std::size_t kHostPage = 4 * kKiB;

constexpr PlaceSet kDeviceOnly{.cpu = false, .pinned = false, .gpu = true};
constexpr PlaceSet kPinnedOnly{.cpu = false, .pinned = true, .gpu = false};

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
  // that.
  const bool paged = bytes > tuning::kLargestPacked && !guarded_ends;
  *out = address_of(
      facade().allocate(Place::gpu(device), bytes, {},
                        {.alignment = paged ? tuning::kSmallestDevicePage : kDriverAlignment}));
  count_pooled(CallKind::kDevice);
  return Status::kSuccess;
}

/// Tells the debug tools of memory that stays with the driver. Only managed memory has no stream.
template <typename Call>
Status allocate_in_driver(const Address* out, std::size_t bytes, StreamRef stream,
                          const Call& call) noexcept {
  count_left_to_driver(stream.handle() == nullptr ? CallKind::kManaged : CallKind::kStreamOrdered);
  const Status status = retried(call);
  if (status != Status::kSuccess || *out == 0) return status;
  try {
    facade().debug().note_allocation(pointer_to(*out), bytes, stream, stream.handle() == nullptr);
  } catch (const std::exception& error) {
    // The program has its memory, and would leak it if this call failed.
    log(LogLevel::kWarning, std::string("the debug flags missed a block: ") + error.what());
  }
  return status;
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
      *out = facade().allocate(Place::pinned(), bytes, {},
                               {.alignment = alignment, .host_flags = flags});
    } catch (const OutOfMemory&) {
      // A cap that the user never asked for must not fail a program that works without Strata.
      const OptionSpec& cap = option_named("fraction_of_cuda_pinned_memory_to_use");
      const bool capped = bytes > facade().router().account(Place::pinned()).room();
      if (!capped || process_option(cap).source != OptionSource::kDefault) throw;
      count_left_to_driver(CallKind::kPinned);
      return call();
    }
    count_pooled(CallKind::kPinned);
    return Status::kSuccess;
  });
}

template <typename Call>
Status free_block(void* pointer, StreamRef stream, PlaceSet accepted, const Call& call) noexcept {
  if (pointer == nullptr) return call();
  return catching([&] {
    count_free();
    Facade& heap = facade();
    if (heap.holds(pointer)) {
      heap.deallocate(pointer, stream, accepted);
      return Status::kSuccess;
    }
    heap.debug().note_free(pointer, stream);
    const Status status = call();
    if (status == Status::kInvalidValue) heap.note_refused_free(pointer);
    return status;
  });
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

Status intercepts::cuMemFree_v2(Address address) noexcept {
  return free_block(pointer_to(address), {}, kDeviceOnly,
                    [&] { return real().cuMemFree_v2(address); });
}

Status intercepts::cuMemFreeHost(void* pointer) noexcept {
  return free_block(pointer, {}, kPinnedOnly, [&] { return real().cuMemFreeHost(pointer); });
}

Status intercepts::cuMemFreeAsync(Address address, StreamHandle stream) noexcept {
  return free_block(pointer_to(address), or_legacy(stream), kDeviceOnly,
                    [&] { return real().cuMemFreeAsync(address, stream); });
}

Status intercepts::cuMemFreeAsync_ptsz(Address address, StreamHandle stream) noexcept {
  return free_block(pointer_to(address), or_per_thread(stream), kDeviceOnly,
                    [&] { return real().cuMemFreeAsync_ptsz(address, stream); });
}

Status intercepts::cuMemAllocManaged(Address* out, std::size_t bytes, unsigned flags) noexcept {
  return allocate_in_driver(out, bytes, {},
                            [&] { return real().cuMemAllocManaged(out, bytes, flags); });
}

Status intercepts::cuMemAllocAsync(Address* out, std::size_t bytes, StreamHandle stream) noexcept {
  return allocate_in_driver(out, bytes, or_legacy(stream),
                            [&] { return real().cuMemAllocAsync(out, bytes, stream); });
}

Status intercepts::cuMemAllocAsync_ptsz(Address* out, std::size_t bytes,
                                        StreamHandle stream) noexcept {
  return allocate_in_driver(out, bytes, or_per_thread(stream),
                            [&] { return real().cuMemAllocAsync_ptsz(out, bytes, stream); });
}

Status intercepts::cuMemAllocFromPoolAsync(Address* out, std::size_t bytes, void* pool,
                                           StreamHandle stream) noexcept {
  return allocate_in_driver(out, bytes, or_legacy(stream), [&] {
    return real().cuMemAllocFromPoolAsync(out, bytes, pool, stream);
  });
}

Status intercepts::cuMemAllocFromPoolAsync_ptsz(Address* out, std::size_t bytes, void* pool,
                                                StreamHandle stream) noexcept {
  return allocate_in_driver(out, bytes, or_per_thread(stream), [&] {
    return real().cuMemAllocFromPoolAsync_ptsz(out, bytes, pool, stream);
  });
}

Status intercepts::cuMemGetInfo_v2(std::size_t* free, std::size_t* total) noexcept {
  const Status status = real().cuMemGetInfo_v2(free, total);
  if (status != Status::kSuccess || free == nullptr) return status;
  return catching([&] {
    if (const std::optional<int> device = live_device()) {
      // Programs size their pools from this, so it also keeps within --gpu_memory_limit_mb.
      const Place place = Place::gpu(*device);
      *free = std::min(*free, facade().router().account(place).room()) +
              facade().releasable_bytes(place);
    }
    return status;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
