// A tag's name as a trace spells it.
#pragma once

#include <string>
#include <string_view>

namespace strata::detail {

/// The name in "tag:NAME", or an empty one for an empty cell. Throws Error for any other cell.
std::string parse_tag_cell(std::string_view cell);

}  // namespace strata::detail
