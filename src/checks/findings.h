// Reports what the checks find: to the log, and to --report_dir for `strata run`. Thread-safe.
#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "checks/tracked_block.h"
#include "sites/output_file.h"
#include "sites/symbolizer.h"

namespace strata::detail {

struct Finding {
  std::string kind;  ///< "buffer overflow", "leak".
  std::string detail;
  const Site* allocated_at = nullptr;
  const Site* freed_at = nullptr;
  const Site* refused_at = nullptr;  ///< A call that was refused.
  const char* refused_call = "free";
};

/// "a block of 40 bytes at 0x... (gpu:0)".
std::string describe(const TrackedBlock& block);

/// The findings of every process that wrote to `folder`.
std::uint64_t count_findings(const std::string& folder);

class Findings {
 public:
  /// `folder` may be empty.
  explicit Findings(std::string folder) : folder_(std::move(folder)) {}

  /// Only the first of each kind and allocation site is kept, so a bug in a loop is one finding.
  /// Refused calls count for each site that makes them.
  void add(const Finding& finding);
  std::uint64_t count();

  /// One finding for each site, the largest first.
  void add_leaks(std::span<const TrackedBlock> blocks);

  /// A line for each of the source lines that hold the most of `blocks`, each after a newline.
  std::string list_top_sites(std::span<const TrackedBlock> blocks);
  std::string lead_of(const Site& site);

 private:
  void look_up(const std::vector<const Site*>& sites);
  void record(const std::string& kind);

  const std::string folder_;
  std::mutex mutex_;
  std::set<std::tuple<std::string, const Site*, const Site*>> seen_;
  std::unordered_map<const Site*, SourceStack> sources_;
  OutputFile file_;
};

}  // namespace strata::detail
