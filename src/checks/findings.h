// Reports what the checks find: to the log, and to --report_dir for `strata run`. Thread-safe.
// It makes no CUDA call, so the driver's callbacks may use it.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "checks/report/finding_file.h"
#include "checks/report/suppressions.h"
#include "checks/tracked_block.h"
#include "sites/launch.h"
#include "sites/symbolizer.h"

namespace strata::detail {

struct Finding {
  std::string kind;  ///< One of finding_kinds().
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
std::string describe_block(Range range, const std::string& place);
std::string describe(const TrackedBlock& block);

/// The findings of every process that wrote to `folder`, but for those that were suppressed.
std::uint64_t count_findings(const std::string& folder);

class Findings {
 public:
  /// `folder` may be empty.
  explicit Findings(std::string folder,
                    Suppressions suppressions = Suppressions::from_environment())
      : suppressions_(std::move(suppressions)), file_(std::move(folder)) {}

  /// Only the first of each kind and allocation site is kept, so a bug in a loop is one finding.
  /// Refused calls count for each site that makes them, and accesses outside a live block for each
  /// line. A write that is found by its traces is dropped if a kernel was already caught there.
  /// Returns whether it was reported. One that is suppressed is not, and hides no other.
  bool add(const Finding& finding);
  /// Of those that were reported.
  std::uint64_t count();

  /// One finding for each site, the largest first.
  void add_leaks(std::span<const TrackedBlock> blocks);

  /// A line for each of the source lines that hold the most of `blocks`, each after a newline.
  std::string list_top_sites(std::span<const TrackedBlock> blocks);
  std::string lead_of(const Site& site);

 private:
  /// The kind, the allocation, the refused call and the place of the access.
  using Key = std::tuple<std::string, const Site*, const Site*, std::string>;
  /// With all else that a rule can look at: the other sites, and the kernel's name and frames.
  using FullKey = std::tuple<Key, std::vector<const Site*>, std::string>;

  static Key key_of(const Finding& finding);
  static FullKey full_key_of(const Finding& finding);
  void look_up(const std::vector<const Site*>& sites);
  FindingReport report_of(const Finding& finding);

  const Suppressions suppressions_;
  std::mutex mutex_;
  std::set<Key> reported_;
  std::set<Key> suppressed_;
  std::set<FullKey> known_to_match_;  ///< Spares a suppressed bug in a loop the matching.
  std::set<std::pair<std::string, const Site*>> caught_in_a_kernel_;  ///< Kinds and allocations.
  std::unordered_map<const Site*, SourceStack> sources_;
  FindingFile file_;
};

}  // namespace strata::detail
