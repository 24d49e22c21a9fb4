// A trace as the bytes that data.js reads. Both ends are in each page, so the layout is free to
// change.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/table.h"
#include "trace/trace.h"

namespace strata::detail {

/// What a page shows that is not in its trace.
struct PageText {
  std::string title;
  std::vector<std::string> notes{};
  std::map<std::string, Rows> figures{};  ///< By place. They replace its peak of reserved bytes.
};

std::string page_data(const Trace& trace, const PageText& text);

}  // namespace strata::detail
