// The launches that a process lists in --report_dir for the hunt: those that were given a block
// which still held the poison of --alloc_fill_sites. The format is private.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "flags/site_filter.h"
#include "sites/output_file.h"
#include "sites/stack.h"

namespace strata::detail {

/// A process lists no more than this.
inline constexpr std::uint64_t kMostSuspectLaunches = 1024;

struct SuspectLaunch {
  std::string kernel{};  ///< Mangled. Empty for a graph or a copy, and if the driver cannot say.
  CallStack launched_at{};
  bool is_graph = false;      ///< It is listed whenever any block holds poison.
  std::uint64_t ordinal = 0;  ///< From 1, among the listed launches of its process.
  /// The first and the last byte of the block that were still poisoned just before it ran. Nothing
  /// if it was given several such blocks.
  std::optional<Interval> poisoned_bytes{};
  bool is_copy = false;  ///< Not a kernel, but a call that copies poisoned bytes out of the block.
};

/// Those of every process that wrote to `folder`, one process after another. Throws Error.
std::vector<SuspectLaunch> read_suspect_launches(const std::string& folder);

/// One process's list. Not thread-safe.
class LaunchFile {
 public:
  /// With an empty `folder`, nothing is written.
  explicit LaunchFile(std::string folder) : folder_(std::move(folder)) {}

  /// Throws Error if the file cannot be created.
  void add(const SuspectLaunch& launch);

 private:
  const std::string folder_;
  OutputFile file_;
};

}  // namespace strata::detail
