#include "allocators/sources/page_source.h"

#include <algorithm>
#include <utility>

namespace strata::detail {

PageSource::PageSource(std::shared_ptr<PageSupply> supply, std::size_t headroom)
    : context_(supply->context()),
      account_(supply->account()),
      supply_(std::move(supply)),
      headroom_(headroom) {
  if (page_bytes() == 0) fail_call(Status::kNotSupported, "Using virtual memory");
}

std::size_t PageSource::free_bytes() const {
  const std::size_t all = context_->memory().free_bytes;
  return all - std::min(all, headroom_);
}

std::size_t PageSource::most_bytes() const {
  const std::size_t most = std::min(context_->device_info().total_bytes, account_.ceiling());
  return round_up(std::max(most, page_bytes()), page_bytes());
}

std::shared_ptr<PageSource::Reservation> PageSource::reserve(std::size_t bytes) const {
  auto reservation = std::make_shared<Reservation>(*this);
  const DriverScope scope(*context_);
  Address address = 0;
  const Status status = counted(driver().reserve_addresses(bytes, &address));
  if (status == Status::kOutOfMemory) return nullptr;
  if (status != Status::kSuccess) {
    fail_call(status, "Reserving " + format_bytes(bytes) +
                          " of addresses (--use_virtual_memory=false does without)");
  }
  reservation->range_ = {address, bytes};
  return reservation;
}

PageSource::Reservation::~Reservation() {
  if (range_.empty()) return;
  const RelaxedCapture relaxed(source_.driver());
  source_.driver().free_addresses(range_);
}

void PageSource::tear_down(const Mappings& mapped,
                           const std::vector<Range>& aliases) const noexcept {
  if (mapped.empty() && aliases.empty()) return;
  const RelaxedCapture relaxed(driver());
  for (const Range alias : aliases) supply_->unmap(alias);
  for (const auto& [address, handle] : mapped) {
    supply_->unmap({address, handle.bytes});
    supply_->release(handle);
  }
}

bool PageSource::create_and_map(Mappings& planned, const Devices& devices) const {
  const DriverScope scope(*context_);
  Handles handles;
  handles.reserve(planned.size());
  for (auto& [address, handle] : planned) {
    PagesHandle pages = 0;
    const Status status = counted(supply_->create(handle.bytes, &pages));
    if (status == Status::kOutOfMemory) return false;
    check(status, "Creating device pages");
    handle.pages = pages;
    handles.push_back(handle);
  }
  return map_handles(planned.begin()->first, handles, devices);
}

PageSource::Mappings PageSource::map(Range pages, std::size_t handle_bytes,
                                     const Devices& devices) const {
  STRATA_ASSERT(pages.address % page_bytes() == 0 && pages.bytes % page_bytes() == 0);
  Mappings mappings;
  for (Address next = pages.address; next < pages.end(); next += handle_bytes) {
    mappings.emplace_hint(mappings.end(), next,
                          Handle{0, std::min(handle_bytes, pages.end() - next)});
  }
  if (headroom_ != 0 && pages.bytes > free_bytes()) return {};
  if (!account_.charge(pages.bytes)) return {};
  try {
    if (!create_and_map(mappings, devices)) release(mappings);
  } catch (...) {
    release(mappings);
    throw;
  }
  return mappings;
}

bool PageSource::map_handles(Address address, const Handles& handles,
                             const Devices& devices) const {
  const DriverScope scope(*context_);
  Range done{address, 0};
  Status status = Status::kSuccess;
  for (const Handle handle : handles) {
    status = counted(supply_->map({done.end(), handle.bytes}, handle.pages));
    if (status != Status::kSuccess) break;
    done.bytes += handle.bytes;
  }
  for (const int device : devices) {
    if (status == Status::kSuccess) status = counted(supply_->grant(done, device));
  }
  if (status == Status::kSuccess) return true;
  if (!done.empty()) unmap(done);
  if (status != Status::kOutOfMemory) fail_call(status, "Mapping device pages");
  return false;
}

void PageSource::unmap(Range mappings) const {
  const DriverScope scope(*context_);
  check(counted(supply_->unmap(mappings)), "Unmapping device pages");
}

void PageSource::release(Mappings& unmapped) const noexcept {
  const RelaxedCapture relaxed(driver());
  for (const auto& [address, handle] : unmapped) {
    if (handle.pages == 0) {
      account_.refund(handle.bytes);
      continue;
    }
    supply_->release(handle);
    counted(Status::kSuccess);
  }
  unmapped.clear();
}

void PageSource::open_to_peer(const std::vector<Range>& mappings, int peer) const {
  const DriverScope scope(*context_);
  for (const Range mapping : mappings) {
    check(counted(supply_->grant(mapping, peer)), "Granting peer access");
  }
}

}  // namespace strata::detail
