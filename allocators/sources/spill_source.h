// Segments at device addresses that start with whatever device pages can be had, and go on in host
// pages. The account is charged for the first kind, and counts the second as spilled.
#pragma once

#include <map>

#include "allocators/sources/host_page_cache.h"
#include "allocators/sources/page_source.h"
#include "allocators/sources/segment_source.h"

namespace strata::detail {

class SpillSource final : public Source {
 public:
  /// It takes the `headroom` of the device only for a segment that it could not make otherwise.
  SpillSource(std::shared_ptr<PageSupply> device, HostPageCache& host, std::size_t headroom)
      : supply_(*device), device_(std::move(device)), host_(host), headroom_(headroom) {}

  Address acquire(std::size_t bytes) override;
  /// The device's pages are charged as they are mapped.
  [[nodiscard]] std::size_t footprint(std::size_t /*bytes*/) const override { return 0; }
  void release(Address segment) noexcept override;

  /// How much of a range in one of its segments is on the host.
  std::size_t host_bytes_in(Range range);

 private:
  struct Segment {
    std::shared_ptr<PageSource::Reservation> reservation;
    PageSource::Mappings on_device{};
    HostPageCache::Handles host_handles{};
    Range on_host{};  ///< As far as it is mapped.
  };

  bool map(Segment& segment, std::size_t bytes);
  bool map_host_pages(Segment& segment);
  void undo(Segment& segment) noexcept;

  PageSupply& supply_;
  const PageSource device_;
  HostPageCache& host_;
  const std::size_t headroom_;
  Mutex mutex_;
  std::map<Address, Segment> segments_;
};

}  // namespace strata::detail
