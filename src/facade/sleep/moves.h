// Putting tags to sleep and waking them. The arguments are as in Allocator. Thread-safe.
#pragma once

#include "facade/facade.h"

namespace strata::detail {

void sleep_tags(Facade& facade, std::optional<std::string_view> name, SleepBytes bytes);
void wake_tags(Facade& facade, std::optional<std::string_view> name, HostCopy copy);

/// Throws Error, with the names of those that exist, if the tag has never been allocated in.
Tag& existing_tag(Facade& facade, std::string_view name);

}  // namespace strata::detail
