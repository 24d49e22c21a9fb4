// What a checked run adds up to: its exit status and its closing line.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/child_process.h"
#include "checks/plan.h"
#include "checks/report/finding_report.h"
#include "checks/watch/run_files.h"
#include "tally/tally.h"

namespace strata::detail {

enum class Severity : std::uint8_t { kError, kWarning, kSuppressed };

/// The first that applies.
enum class Verdict : std::uint8_t {
  kFindings,
  kCannotTell,
  kProgramFailed,
  kNothingChecked,
  kClean
};

struct CheckedRun {
  CheckPlan plan;
  std::vector<std::string> command{};
  ChildEnd ending{};  ///< The program's own.
  Tally tally{};
  std::vector<FindingReport> findings{};
  std::optional<WatchCoverage> coverage{};  ///< Nothing if the watch left no sign of having run.
  bool leaks_are_warnings = false;

  [[nodiscard]] Severity severity_of(const FindingReport& finding) const;
  [[nodiscard]] std::uint64_t count(Severity severity) const;

  /// Why the watch's silence means nothing. Empty if it worked, or was not asked for.
  [[nodiscard]] std::string watch_failure() const;
  /// Why `findings` may not be all of them. Empty if there is no reason.
  [[nodiscard]] std::string doubt() const;
  [[nodiscard]] std::vector<std::string> checked() const;
  [[nodiscard]] std::vector<std::string> not_covered() const;

  [[nodiscard]] Verdict verdict() const;
  [[nodiscard]] int exit_status() const;
  /// With no "strata: " and no newline.
  [[nodiscard]] std::string closing_line() const;
};

}  // namespace strata::detail
