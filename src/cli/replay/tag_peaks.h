// The most that each tag held and gave back during a replay.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace strata {
class Allocator;
}

namespace strata::detail {

struct TagPeak {
  std::uint64_t resident_bytes = 0;
  std::uint64_t sleeping_bytes = 0;
};

using TagPeaks = std::map<std::string, TagPeak>;  ///< By name.

/// Raises the peaks to the allocator's present figures, since it keeps none of its own for a tag.
void raise_tag_peaks(Allocator& allocator, TagPeaks& peaks);

}  // namespace strata::detail
