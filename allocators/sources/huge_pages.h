// Host memory in huge pages, which the driver pins several times faster than it makes its own.
//
// It is shared memory, as the driver's is. A forked child therefore sees the same bytes, and the
// fork copies none of them.
#pragma once

#include "base/bytes.h"

namespace strata::detail {

/// Zeroed memory on the calling thread's NUMA node. 0 if the kernel cannot give huge pages, as
/// before Linux 6.1.
Address map_huge_pages(std::size_t bytes);
void unmap_huge_pages(Range range);

}  // namespace strata::detail
