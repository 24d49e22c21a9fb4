// A PyTorch memory snapshot as the operand of replay or report. The Python package reads the
// pickle, and starts this command with a trace and a summary that stand in for it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/table.h"
#include "trace/trace.h"

namespace strata::detail {

/// What PyTorch's allocator took in one place.
struct PyTorchFigures {
  std::uint64_t peak_allocated_bytes = 0;
  std::optional<std::uint64_t> peak_reserved_bytes;
  bool has_history = false;

  /// Negative if Strata took more. Nothing if the snapshot does not allow a fair comparison.
  [[nodiscard]] std::optional<std::int64_t> saved_bytes(std::uint64_t stratas_peak) const;

  /// These figures beside Strata's peak reserved bytes, which a failed replay lacks.
  [[nodiscard]] Rows beside(std::optional<std::uint64_t> stratas_peak) const;
};

struct Snapshot {
  std::map<std::string, PyTorchFigures> places;
  std::vector<std::string> notes;  ///< What the comparison leaves out.

  /// Megabytes for a simulated device on which no replay is short of memory.
  [[nodiscard]] std::uint64_t ample_memory_mb() const;
};

struct Recording {
  Trace trace;
  std::optional<Snapshot> snapshot;
};

using TraceReader = Trace (*)(const std::string& path, const TraceLimits& limits);

/// Reads the file at `path`, or what stands in for it. Errors name `path`.
Recording read_recording(const std::string& path, TraceReader read, const TraceLimits& limits = {});

}  // namespace strata::detail
