#include "allocators/sources/sleepable_pages.h"

#include <algorithm>
#include <utility>

#include "base/scoped_count.h"

namespace strata::detail {
namespace {

void append_joined(std::vector<Range>& ranges, Address start, Address end) {
  if (start >= end) return;
  if (ranges.empty() || ranges.back().end() != start) ranges.push_back({start, 0});
  ranges.back().bytes += end - start;
}

}  // namespace

/// For one step of a sleep or a wake.
class [[nodiscard]] SleepablePages::MoveScope {
 public:
  explicit MoveScope(SleepablePages& pages)
      : lock_(pages.mutex_), relaxed_(pages.driver()), moving_(this_thread().tag_moves) {}

 private:
  std::lock_guard<std::mutex> lock_;
  RelaxedCapture relaxed_;
  ScopedCount<int> moving_;
};

// The heap's side.

Status SleepablePages::create(std::size_t bytes, PagesHandle* name) {
  const std::lock_guard lock(mutex_);
  const auto entry = pages_.emplace(++last_name_, Pages{bytes}).first;
  const Status status = PageSupply::create(bytes, &entry->second.handle);
  if (status != Status::kSuccess) {
    pages_.erase(entry);
    return status;
  }
  resident_bytes_ += bytes;
  *name = entry->first;
  return status;
}

void SleepablePages::release(PageHandle named) noexcept {
  const std::lock_guard lock(mutex_);
  const auto entry = pages_.find(named.pages);
  const Pages& pages = entry->second;
  if (pages.handle != 0) {
    PageSupply::release({pages.handle, pages.bytes});
    resident_bytes_ -= pages.bytes;
  } else {
    account().end_sleep(pages.bytes);
    sleeping_bytes_ -= pages.bytes;
  }
  // A caller that is tearing down goes on after an unmapping has failed.
  if (pages.times_mapped > 0) {
    std::erase_if(mappings_, [&](const auto& mapping) { return mapping.second.pages == &pages; });
  }
  pages_.erase(entry);
}

Status SleepablePages::map(Range range, PagesHandle name) {
  const std::lock_guard lock(mutex_);
  Pages& pages = pages_.at(name);
  const auto entry = mappings_.emplace(range.address, Mapping{&pages}).first;
  const Status status = PageSupply::map(range, pages.handle);
  if (status != Status::kSuccess) {
    mappings_.erase(entry);
    return status;
  }
  if (pages.home == 0) pages.home = range.address;
  ++pages.times_mapped;
  return status;
}

Status SleepablePages::unmap(Range range) {
  const std::lock_guard lock(mutex_);
  const auto first = mappings_.lower_bound(range.address);
  const auto last = mappings_.lower_bound(range.end());
  if (std::all_of(first, last, [](const auto& entry) { return entry.second.is_in_driver; })) {
    if (const Status status = PageSupply::unmap(range); status != Status::kSuccess) return status;
    for (auto next = first; next != last; ++next) --next->second.pages->times_mapped;
  } else {
    for (auto next = first; next != last; ++next) {
      if (const Status status = unmap_in_driver(*next); status != Status::kSuccess) return status;
    }
  }
  mappings_.erase(first, last);
  return Status::kSuccess;
}

Status SleepablePages::unmap_spilled(Range range) {
  const std::lock_guard lock(mutex_);
  return PageSupply::unmap_spilled(range);
}

Status SleepablePages::grant(Range range, int device) {
  const std::lock_guard lock(mutex_);
  const auto last = mappings_.lower_bound(range.end());
  for (auto next = mappings_.lower_bound(range.address); next != last; ++next) {
    if (!next->second.is_in_driver) continue;
    const Status status = PageSupply::grant(is_awake() ? range : range_of(*next), device);
    if (status != Status::kSuccess) return status;
    if (is_awake()) break;
  }
  devices_.insert(device);
  return Status::kSuccess;
}

// What is mapped where.

std::vector<Range> SleepablePages::ranges_outside(std::vector<Range> free) {
  std::ranges::sort(free, {}, &Range::address);
  std::vector<Range> used;
  auto gap = free.begin();
  const std::lock_guard lock(mutex_);
  for (const auto& entry : mappings_) {
    if (entry.first != entry.second.pages->home) continue;
    const Address end = range_of(entry).end();
    Address start = entry.first;
    for (; gap != free.end() && gap->address < end; ++gap) {
      append_joined(used, start, gap->address);
      start = std::max(start, gap->end());
      if (start > end) break;  // The gap goes on into the next mapping.
    }
    append_joined(used, start, end);
  }
  return used;
}

std::vector<Range> SleepablePages::mapped_parts(Range range) const {
  std::vector<Range> parts;
  auto next = mappings_.upper_bound(range.address);
  if (next != mappings_.begin()) --next;
  for (; next != mappings_.end() && next->first < range.end(); ++next) {
    append_joined(parts, std::max(next->first, range.address),
                  std::min(range_of(*next).end(), range.end()));
  }
  return parts;
}

// One mapping at a time, since neighbours may be of different reservations.
Status SleepablePages::unmap_in_driver(Mappings::value_type& entry) {
  Mapping& mapping = entry.second;
  if (!mapping.is_in_driver) return Status::kSuccess;
  account().count_driver_call();
  const Status status = PageSupply::unmap(range_of(entry));
  if (status != Status::kSuccess) return status;
  mapping.is_in_driver = false;
  --mapping.pages->times_mapped;
  return status;
}

void SleepablePages::map_in_driver(Mappings::value_type& entry) {
  Mapping& mapping = entry.second;
  if (mapping.pages->handle == 0) wake_pages(*mapping.pages);
  if (!mapping.is_in_driver) {
    account().count_driver_call();
    check(PageSupply::map(range_of(entry), mapping.pages->handle), "Mapping device pages");
    mapping.is_in_driver = true;
    ++mapping.pages->times_mapped;
  }
  for (const int device : devices_) {
    account().count_driver_call();
    check(PageSupply::grant(range_of(entry), device), "Granting access to device pages");
  }
}

void SleepablePages::wake_pages(Pages& pages) {
  if (!account().charge(pages.bytes)) throw OutOfMemory("The limit has been reached.");
  account().count_driver_call();
  PagesHandle handle = 0;
  const Status status = PageSupply::create(pages.bytes, &handle);
  if (status != Status::kSuccess) account().refund(pages.bytes);
  check(status, "Creating device pages");
  pages.handle = handle;
  account().end_sleep(pages.bytes);
  sleeping_bytes_ -= pages.bytes;
  resident_bytes_ += pages.bytes;
}

// A handle that the driver will not take stays resident, and the next wake uses it.
void SleepablePages::release_unmapped_handles() noexcept {
  for (auto& [name, pages] : pages_) {
    if (pages.handle == 0 || pages.times_mapped > 0) continue;
    account().count_driver_call();
    if (release_handle(driver(), pages.handle) != Status::kSuccess) continue;
    pages.handle = 0;
    account().begin_sleep(pages.bytes);
    resident_bytes_ -= pages.bytes;
    sleeping_bytes_ += pages.bytes;
  }
}

// Sleeping.

// Unmapping runs beside the copies. It loses nothing, since the handles stay until the finish.
void SleepablePages::begin_sleep(const std::vector<Range>& kept) {
  const MoveScope moving(*this);
  had_copy_ = copy_.bytes() > 0;
  bytes_are_ = Whereabouts::kInHandles;
  const DriverScope scope(*context());
  std::vector<Range> ranges;  // Another thread may have freed and released some of `kept`.
  copied_bytes_ = 0;
  for (const Range range : kept) {
    for (const Range part : mapped_parts(range)) copied_bytes_ += ranges.emplace_back(part).bytes;
  }
  auto next = mappings_.begin();
  const auto unmap_below = [&](Address address) {
    for (; next != mappings_.end() && range_of(*next).end() <= address; ++next) {
      check(unmap_in_driver(*next), "Unmapping device pages");
    }
  };
  if (!ranges.empty()) copy_.save(ranges, unmap_below);
  unmap_below(~Address{0});
}

bool SleepablePages::undo_sleep() noexcept {
  const MoveScope moving(*this);
  if (is_awake()) return true;
  try {
    const DriverScope scope(*context());
    check(driver().synchronize_stream(context()->private_stream()), "Waiting for the copies");
    if (!had_copy_) copy_.release_all();
    for (auto& entry : mappings_) {
      if (!entry.second.is_in_driver) map_in_driver(entry);
    }
  } catch (const std::exception&) {
    return false;
  }
  bytes_are_ = Whereabouts::kMapped;
  return true;
}

void SleepablePages::finish_sleep(bool has_dropped_bytes) noexcept {
  const MoveScope moving(*this);
  bytes_are_ = has_dropped_bytes ? Whereabouts::kDropped : Whereabouts::kOnHost;
  if (copied_bytes_ == 0) copy_.release_all();
  release_unmapped_handles();
}

// Waking.

// Mapping runs beside the copies.
void SleepablePages::begin_wake() {
  const MoveScope moving(*this);
  const DriverScope scope(*context());
  auto next = mappings_.begin();
  const auto map_below = [&](Address address) {
    for (; next != mappings_.end() && next->first < address; ++next) map_in_driver(*next);
  };
  copied_bytes_ = 0;
  if (bytes_are_ == Whereabouts::kOnHost) {
    copy_.restore([&](Range saved) {
      map_below(saved.end());
      std::vector<Range> parts = mapped_parts(saved);
      for (const Range part : parts) copied_bytes_ += part.bytes;
      return parts;
    });
  }
  map_below(~Address{0});
}

// What cannot be undone stays resident, and the next wake uses it.
void SleepablePages::undo_wake() noexcept {
  const MoveScope moving(*this);
  if (is_awake() || bytes_are_ == Whereabouts::kInHandles) return;
  try {
    const DriverScope scope(*context());
    check(driver().synchronize_stream(context()->private_stream()), "Waiting for the copies");
    for (auto& entry : mappings_) unmap_in_driver(entry);
  } catch (const std::exception&) {
    return;
  }
  release_unmapped_handles();
}

void SleepablePages::finish_wake() noexcept {
  bytes_are_ = Whereabouts::kMapped;
  account().note_peak();
}

void SleepablePages::release_needless_copy() {
  if (copy_.bytes() == 0) return;
  const MoveScope moving(*this);
  if (bytes_are_ == Whereabouts::kInHandles) return;  // A sleep may be about to finish.
  copy_.release_unless([&](Range saved) { return !is_awake() && !mapped_parts(saved).empty(); });
}

}  // namespace strata::detail
