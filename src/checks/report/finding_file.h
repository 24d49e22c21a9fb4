// The findings that each process leaves in --report_dir. The format is private.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "checks/report/finding_report.h"
#include "sites/output_file.h"

namespace strata::detail {

/// One process's. Not thread-safe.
class FindingFile {
 public:
  /// With an empty `folder`, nothing is written.
  explicit FindingFile(std::string folder) : folder_(std::move(folder)) {}

  /// Warns if it cannot, and tells the listener unless the finding is suppressed.
  void append(FindingReport report);

  /// It needs a way to `strata run` that takes no descriptor and no room on the disk.
  static inline constinit std::atomic<void (*)() noexcept> loss_listener{nullptr};

 private:
  const std::string folder_;
  bool created_ = false;
  OutputFile file_;
};

/// Those of every process that wrote to `folder`, suppressed ones included. Throws Error.
std::vector<FindingReport> read_findings(const std::string& folder);

}  // namespace strata::detail
