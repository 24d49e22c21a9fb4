// What a report calls a kernel.
#pragma once

#include <string>

namespace strata::detail {

/// readable_name() with as much of the template arguments as fits in 120 characters. A library runs
/// many operations through one kernel template, and only the arguments tell them apart.
std::string short_kernel_name(const std::string& symbol);

}  // namespace strata::detail
