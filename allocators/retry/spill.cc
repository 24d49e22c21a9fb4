#include "allocators/retry/spill.h"

#include <utility>

namespace strata::detail {

Spill::Spill(const std::shared_ptr<PageSupply>& device, HostPageCache& host, std::size_t headroom)
    : host_(host),
      shared_(make_part(device, headroom, true)),
      whole_(make_part(device, headroom, false)) {}

Spill::Part Spill::make_part(const std::shared_ptr<PageSupply>& device, std::size_t headroom,
                             bool shares) {
  auto source = std::make_unique<SpillSource>(device, host_, headroom);
  SpillSource* known = source.get();
  const SegmentSizes sizes{shares ? device->context()->device_info().page_bytes : 1};
  const PoolPolicy policy{shares ? PoolPolicy::Idle::kReleaseAtOnce : PoolPolicy::Idle::kNeverReuse,
                          {.segment_alignment = tuning::kSmallestDevicePage}};
  auto best_fit = BestFit::over_segments(std::move(source), device->account(), sizes);
  return {known, std::make_unique<StreamSafe>(std::move(best_fit), device->context(), policy)};
}

Spill::Spilled Spill::allocate(const Request& request) {
  const Part& part = request.bytes <= tuning::kLargestSharedSpill ? shared_ : whole_;
  void* pointer = part.pool->allocate({request.bytes, request.alignment, request.caller});
  if (pointer == nullptr) return {};
  const std::size_t host_bytes = part.source->host_bytes_in({address_of(pointer), request.bytes});
  if (host_bytes > 0) part.pool->account().count_spill();
  return {pointer, host_bytes};
}

}  // namespace strata::detail
