// The program under investigation, as the search sees it.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "checks/launch_file.h"
#include "checks/watch/run_files.h"
#include "cli/hunt/compare/outcome.h"
#include "flags/site_filter.h"
#include "sites/site_file.h"

namespace strata::detail::hunting {

/// Asks about the launches that are given a poisoned block. They are numbered from 1.
struct LaunchProbe {
  bool lists = false;
  /// The poison that is left turns into the baseline just before, or just after, this launch.
  std::uint64_t heal_before = 0;
  std::uint64_t heal_after = 0;

  [[nodiscard]] bool heals() const { return heal_before != 0 || heal_after != 0; }
  [[nodiscard]] bool is_on() const { return lists || heals(); }
};

/// The bytes that the rules choose are poisoned. Every other byte gets the baseline, so that
/// nothing depends on what the memory held before.
struct FillPlan {
  std::uint8_t baseline = 0;
  std::uint8_t poison = 0;
  std::vector<SiteRule> rules{};
  LaunchProbe probe{};
};

inline constexpr std::string_view kStandardOutput = "standard output";

struct Run {
  Outcome outcome;
  std::vector<SiteRecord> sites;  ///< Sorted by id.
  std::vector<SuspectLaunch> launches{};
};

/// A run with the watch's own poison in every block.
struct WatchedRun {
  Outcome outcome;
  std::vector<WatchedRead> reads;
  WatchCoverage coverage;
};

/// Ends the hunt early. The message says why, and what to try.
struct HuntStopped : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Subject {
 public:
  virtual ~Subject() = default;

  /// May throw HuntStopped.
  virtual Run run(const FillPlan& plan) = 0;

  /// Nothing if watch() may be called.
  [[nodiscard]] virtual std::optional<std::string> why_not_watched() const = 0;
  /// Its reads have the ids of the baseline's `sites`. May throw HuntStopped.
  virtual WatchedRun watch(const std::vector<SiteRecord>& sites) = 0;
};

/// "0xff".
inline std::string format_fill(std::uint8_t value) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  return {'0', 'x', kDigits[value / 16], kDigits[value % 16]};
}

}  // namespace strata::detail::hunting
