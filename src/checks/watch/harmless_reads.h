// Correct libraries read some unwritten memory and then discard it. Their user could do nothing
// about such a finding, so the known kinds are left out. The hunt still judges them by their
// effect.
#pragma once

#include <string>

#include "checks/watch/judge.h"
#include "sites/symbolizer.h"

namespace strata::detail {

/// Whether one call into a library both allocated the block and launched the kernel, as when
/// torch.topk reads its own scratch space before the first pass has set it.
bool is_librarys_scratch(const SourceStack& allocation, const SourceStack& launch);

/// Whether Thrust or CUB moves structs with their padding, or cuFFT loads the padding of a real
/// row. `access` is the instruction's source, and may be empty.
bool is_librarys_padding(const Fault& fault, const std::string& kernel, const SourceStack& access);

}  // namespace strata::detail
