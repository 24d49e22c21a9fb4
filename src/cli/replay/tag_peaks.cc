#include "cli/replay/tag_peaks.h"

#include <algorithm>

#include "strata/allocator.h"

namespace strata::detail {

void raise_tag_peaks(Allocator& allocator, TagPeaks& peaks) {
  for (const TagStats& tag : allocator.tag_stats()) {
    TagPeak& peak = peaks[tag.name];
    peak.resident_bytes = std::max<std::uint64_t>(peak.resident_bytes, tag.resident_bytes);
    peak.sleeping_bytes = std::max<std::uint64_t>(peak.sleeping_bytes, tag.sleeping_bytes);
  }
}

}  // namespace strata::detail
