#include "base/host_memory.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace strata::detail {
namespace {

constexpr std::uint64_t kNoLimit = UINT64_MAX;

enum class Hierarchy : std::uint8_t { kVersion1, kVersion2 };

struct Mount {
  Hierarchy hierarchy;
  std::string top;  ///< The cgroup that `folder` shows. In a container it may be the container's.
  std::string folder;
};

std::vector<std::string> lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

bool lists_memory(std::string_view controllers) {
  return contains("," + std::string(controllers) + ",", ",memory,");
}

/// With no slash at its end, so that paths join and the root is empty.
std::string_view without_last_slash(std::string_view path) {
  return path.substr(0, path.size() - (path.ends_with('/') ? 1 : 0));
}

/// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
std::string unescaped(std::string_view field) {
  std::string path(take_until(field, "\\"));
  while (field.size() >= 3) {
    path += static_cast<char>(parse_all<std::uint8_t>(field.substr(0, 3), 8).value_or('?'));
    field.remove_prefix(3);
    path += take_until(field, "\\");
  }
  return path;
}

/// A line is "ID PARENT DEVICE TOP FOLDER OPTIONS... - TYPE SOURCE OPTIONS".
std::vector<Mount> memory_mounts(const std::string& root) {
  std::vector<Mount> mounts;
  for (const std::string& line : lines_of(root + "/proc/self/mountinfo")) {
    const bool is_version2 = contains(line, " - cgroup2 ");
    const bool is_version1 =
        contains(line, " - cgroup ") && lists_memory(line.substr(line.rfind(' ') + 1));
    if (!is_version1 && !is_version2) continue;
    std::string_view fields = line;
    for (int skipped = 0; skipped < 3; ++skipped) take_until(fields, " ");
    const std::string top = unescaped(without_last_slash(take_until(fields, " ")));
    mounts.push_back({is_version2 ? Hierarchy::kVersion2 : Hierarchy::kVersion1, top,
                      root + unescaped(take_until(fields, " "))});
  }
  return mounts;
}

/// The number after `label` at the start of a line. Version 2 writes "max" for no limit.
std::uint64_t limit_in(const std::string& path, std::string_view label = "") {
  for (const std::string& line : lines_of(path)) {
    if (!line.starts_with(label)) continue;
    return parse_all<std::uint64_t>(line.substr(label.size())).value_or(kNoLimit);
  }
  return kNoLimit;
}

std::uint64_t limit_of_folder(Hierarchy hierarchy, const std::string& folder) {
  if (hierarchy == Hierarchy::kVersion2) return limit_in(folder + "/memory.max");
  // The second covers the ancestors that a container cannot see.
  return std::min(limit_in(folder + "/memory.limit_in_bytes"),
                  limit_in(folder + "/memory.stat", "hierarchical_memory_limit "));
}

std::uint64_t room_in_folder(Hierarchy hierarchy, const std::string& folder) {
  std::uint64_t room = limit_of_folder(hierarchy, folder);
  const bool is_version2 = hierarchy == Hierarchy::kVersion2;
  for (const char* label :
       {is_version2 ? "anon " : "total_rss ", is_version2 ? "shmem " : "total_shmem "}) {
    const std::uint64_t used = limit_in(folder + "/memory.stat", label);
    if (used != kNoLimit) room -= std::min(room, used);
  }
  return room;
}

using Measure = std::uint64_t (*)(Hierarchy, const std::string& folder);

/// The lowest from `cgroup` up to the top of `mount`, if the mount shows that cgroup.
std::uint64_t lowest_under(const Mount& mount, const std::string& cgroup, Measure measure) {
  if (!(cgroup + "/").starts_with(mount.top + "/")) return kNoLimit;
  std::string below_top = cgroup.substr(mount.top.size());
  if (contains(below_top + "/", "/../")) return kNoLimit;  // Outside the cgroup namespace.
  std::uint64_t limit = measure(mount.hierarchy, mount.folder);
  for (; !below_top.empty(); below_top.erase(below_top.rfind('/'))) {
    limit = std::min(limit, measure(mount.hierarchy, mount.folder + below_top));
  }
  return limit;
}

std::uint64_t lowest_of_cgroups(const std::string& root, Measure measure) {
  std::uint64_t bytes = kNoLimit;
  const std::vector<Mount> mounts = memory_mounts(root);
  // A line is "ID:CONTROLLERS:CGROUP", and version 2's has no controllers.
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    std::string_view rest = line;
    take_until(rest, ":");
    const std::string_view controllers = take_until(rest, ":");
    for (const Mount& mount : mounts) {
      if (mount.hierarchy == Hierarchy::kVersion2 ? controllers.empty()
                                                  : lists_memory(controllers)) {
        bytes =
            std::min(bytes, lowest_under(mount, std::string(without_last_slash(rest)), measure));
      }
    }
  }
  return bytes;
}

}  // namespace

std::size_t host_memory_bytes(const std::string& root) {
  return std::min(static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) *
                      static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE)),
                  lowest_of_cgroups(root, limit_of_folder));
}

std::size_t available_host_bytes(const std::string& root) {
  constexpr std::string_view kLabel = "MemAvailable:";
  std::uint64_t bytes = lowest_of_cgroups(root, room_in_folder);
  for (const std::string& line : lines_of(root + "/proc/meminfo")) {
    if (!line.starts_with(kLabel)) continue;
    bytes = std::min<std::uint64_t>(bytes, std::strtoull(&line[kLabel.size()], nullptr, 10) * 1024);
  }
  return bytes;
}

}  // namespace strata::detail
