// The names of tags. Each is stored once and for good, so its address identifies it.
#pragma once

#include <string>
#include <string_view>

namespace strata::detail {

/// Null for no tag.
using TagName = const std::string*;

/// Throws Error for text that cannot name a tag.
TagName tag_named(std::string_view text);

/// The name in quotes, for a message.
std::string in_quotes(TagName name);

}  // namespace strata::detail
