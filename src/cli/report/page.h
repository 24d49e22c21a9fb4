// The page that `strata report` writes.
#pragma once

#include <string>

#include "cli/report/page_data.h"
#include "trace/trace.h"

namespace strata::detail {

/// `trace` has its details. The page loads nothing from elsewhere. All text from the trace is in
/// its data, which is Base64, so none of it is ever parsed as markup.
std::string report_page(const Trace& trace, const PageText& text);

}  // namespace strata::detail
