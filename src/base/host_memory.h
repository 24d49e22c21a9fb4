// How much of the host's memory this process may use.
#pragma once

#include <cstddef>
#include <string>

namespace strata::detail {

/// The host's RAM, or the lowest limit of the process's cgroup and its ancestors if that is less.
/// What cannot be read counts as no limit. `root` goes before each path in /proc and /sys, so that
/// a test can supply the files.
std::size_t host_memory_bytes(const std::string& root = "");

/// What the process could add now before the host or one of those cgroups ran out. Files that are
/// only cached count as free.
std::size_t available_host_bytes(const std::string& root = "");

}  // namespace strata::detail
