#include "allocators/sources/spill_source.h"

#include <algorithm>

#include "allocators/tuning.h"

namespace strata::detail {

Address SpillSource::acquire(std::size_t bytes) {
  const DriverScope scope(*supply_.context());
  bytes = round_up(bytes, device_.page_bytes());
  // A page is left unmapped behind it, so that no run of mappings spans two reservations.
  Segment segment{device_.reserve(bytes + device_.page_bytes())};
  if (segment.reservation == nullptr) return 0;
  try {
    if (map(segment, bytes)) {
      const Address start = segment.reservation->range().address;
      const std::lock_guard lock(mutex_);
      supply_.account().begin_spill((segments_[start] = std::move(segment)).on_host.bytes);
      return start;
    }
  } catch (...) {
    undo(segment);
    throw;
  }
  undo(segment);
  return 0;
}

bool SpillSource::map(Segment& segment, std::size_t bytes) {
  const std::size_t free_bytes = device_.free_bytes();
  const std::size_t room = supply_.account().room();
  const std::size_t spare = std::min({bytes, room, free_bytes - std::min(free_bytes, headroom_)});
  const std::size_t least = bytes - std::min(bytes, host_.room());
  if (least > std::min(free_bytes, room)) return false;

  Range on_device{segment.reservation->range().address,
                  std::max(round_down(spare, device_.page_bytes()), least)};
  if (!on_device.empty()) {
    segment.on_device = device_.map(on_device, tuning::kHugeHandle, {device_.device()});
    if (segment.on_device.empty()) on_device.bytes = 0;  // Someone else was quicker.
  }
  segment.on_host.address = on_device.end();
  if (on_device.bytes < bytes) {
    segment.host_handles = host_.take(bytes - on_device.bytes);
    if (segment.host_handles.empty() || !map_host_pages(segment)) return false;
  }
  // The block may stand in for cudaMalloc's, which a program can open to a peer at any time.
  for (const int peer : possible_peers(supply_.driver(), device_.device())) {
    if (!on_device.empty()) supply_.grant(on_device, peer);
    if (!segment.on_host.empty()) supply_.driver().grant_access(segment.on_host, peer);
  }
  return true;
}

bool SpillSource::map_host_pages(Segment& segment) {
  Driver& driver = supply_.driver();
  Range& mapped = segment.on_host;
  Status status = Status::kSuccess;
  for (const PageHandle handle : segment.host_handles) {
    supply_.account().count_driver_call();
    status = driver.map_pages({mapped.end(), handle.bytes}, handle.pages);
    if (status != Status::kSuccess) break;
    mapped.bytes += handle.bytes;
  }
  if (status == Status::kSuccess) status = driver.grant_access(mapped, device_.device());
  if (status != Status::kOutOfMemory) check(status, "Mapping host pages");
  return status == Status::kSuccess;
}

void SpillSource::undo(Segment& segment) noexcept {
  device_.tear_down(segment.on_device, {});
  if (!segment.on_host.empty()) supply_.unmap_spilled(segment.on_host);
  host_.give_back(segment.host_handles);
}

// The pool releases only idle memory, so there is nothing to wait for.
void SpillSource::release(Address segment) noexcept {
  const RelaxedCapture relaxed(supply_.driver());
  std::unique_lock lock(mutex_);
  const auto entry = segments_.extract(segment);
  lock.unlock();
  supply_.account().end_spill(entry.mapped().on_host.bytes);
  undo(entry.mapped());
}

std::size_t SpillSource::host_bytes_in(Range range) {
  const std::lock_guard lock(mutex_);
  const Range on_host = std::prev(segments_.upper_bound(range.address))->second.on_host;
  return range.end() - std::clamp(on_host.address, range.address, range.end());
}

}  // namespace strata::detail
