// Reports what the checks find: to the log, and to --report_dir for `strata run`. Thread-safe.
#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "checks/tracked_block.h"
#include "sites/launch.h"
#include "sites/output_file.h"
#include "sites/symbolizer.h"

namespace strata::detail {

/// A kernel's access to a block.
struct KernelAccess {
  SourceStack source{};           ///< In the device's code. Empty without line info.
  std::uint64_t code_offset = 0;  ///< The instruction's, in its function.
  std::array<std::uint32_t, 3> block{};
  std::array<std::uint32_t, 3> thread{};
  std::int64_t offset = 0;  ///< From the start of the block that it touched.
  std::uint32_t bytes = 0;
  bool writes = false;
};

struct Finding {
  std::string kind;  ///< "buffer overflow", "leak".
  std::string detail;
  const Site* allocated_at = nullptr;
  const Site* freed_at = nullptr;
  const Site* refused_at = nullptr;  ///< A call that was refused.
  const char* refused_call = "free";
  /// The launch that made `access`. Without one, those that may have faulted, the latest first.
  std::vector<Launch> launches{};
  std::optional<KernelAccess> access{};
  const Site* copied_to = nullptr;  ///< Poison from `allocated_at` was read in a block from here.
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
  /// Returns whether it was reported.
  bool add(const Finding& finding);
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
