// What a watched process leaves in --report_dir, besides its findings. The formats are private.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "flags/site_filter.h"
#include "sites/output_file.h"
#include "sites/stack.h"

namespace strata::detail {

/// How much of a run the watch saw.
struct WatchCoverage {
  std::uint64_t watched_launches = 0;
  std::uint64_t unchosen_launches = 0;   ///< STRATA_WATCH_KERNELS left them out.
  std::uint64_t unpatched_launches = 0;  ///< Their code could not be instrumented.
  std::uint64_t lost_hits = 0;           ///< The device's log overflowed.
  std::uint64_t tensor_maps = 0;         ///< How many were made. Accesses through them are unseen.
  std::string failure{};                 ///< Why the watch did not work, if it did not.

  friend bool operator==(const WatchCoverage&, const WatchCoverage&) = default;
};

/// The first read of uninitialized memory from one site, for the hunt to start from.
struct WatchedRead {
  SiteId site = 0;               ///< Where the poison began.
  std::uint64_t allocation = 0;  ///< Which of the site's, counted from 1.
  std::uint64_t block_bytes = 0;
  /// From the first to the last unwritten byte that the launch read. If the process did not exit
  /// by itself, or the poison was copied first, it may be only some of them.
  Interval bytes{};
  std::string kernel{};  ///< Mangled.
  std::string file{};    ///< The access's. Empty without line info.
  std::uint64_t line = 0;
  CallStack launched_at{};  ///< For a graph's kernel, its capture if that is known.
};

/// The sum over the processes that wrote to `folder`. These throw Error.
WatchCoverage read_watch_coverage(const std::string& folder);
/// Whether any of them started a watch. One that saw no launch has a coverage of zeros.
bool has_watch_coverage(const std::string& folder);
/// One for each site, in the order in which they were read.
std::vector<WatchedRead> read_watched_reads(const std::string& folder);

/// One process's files. A later record replaces an earlier one. Not thread-safe.
class WatchFiles {
 public:
  /// With an empty `folder`, nothing is written.
  explicit WatchFiles(std::string folder) : folder_(std::move(folder)) {}

  /// Both throw Error if the file cannot be created.
  void write(const WatchCoverage& coverage);
  void write(const WatchedRead& read);

 private:
  const std::string folder_;
  OutputFile coverage_;
  OutputFile reads_;
};

}  // namespace strata::detail
