#include "cli/snapshot.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/json.h"
#include "flags/environment.h"
#include "strata/options.h"

namespace strata::detail {

std::optional<std::int64_t> PyTorchFigures::saved_bytes(std::uint64_t stratas_peak) const {
  if (!has_history || !peak_reserved_bytes) return std::nullopt;
  return static_cast<std::int64_t>(*peak_reserved_bytes - stratas_peak);
}

Rows PyTorchFigures::beside(std::optional<std::uint64_t> stratas_peak) const {
  Rows rows{
      {"PyTorch's peak allocated", format_bytes(peak_allocated_bytes)},
      {"PyTorch's peak reserved",
       peak_reserved_bytes ? format_bytes(*peak_reserved_bytes) : "unknown"},
      {"Strata's peak reserved", stratas_peak ? format_bytes(*stratas_peak) : "does not fit"},
  };
  if (!stratas_peak || !peak_reserved_bytes || !has_history) return rows;
  const auto [least, most] = std::minmax(*stratas_peak, *peak_reserved_bytes);
  const long percent = std::lround(100 * static_cast<double>(most - least) /
                                   static_cast<double>(*peak_reserved_bytes));
  rows.emplace_back(*stratas_peak > least ? "Strata would add" : "Strata would save",
                    format_bytes(most - least) + " (" + std::to_string(percent) + "%)");
  return rows;
}

std::uint64_t Snapshot::ample_memory_mb() const {
  std::uint64_t most = 0;
  for (const auto& [name, figures] : places) {
    most = std::max({most, figures.peak_allocated_bytes, figures.peak_reserved_bytes.value_or(0)});
  }
  return std::clamp<std::uint64_t>(most / kMiB * 2, Options().sim_memory_mb, kMaxBytes / kMiB);
}

Recording read_recording(const std::string& path, TraceReader read, const TraceLimits& limits) {
  // python/strata_alloc/_snapshot/handover.py sets this to TRACE:SUMMARY.
  const std::optional<std::string> files = read_variable("_STRATA_SNAPSHOT");
  if (!files) return {read(path, limits), std::nullopt};
  std::string_view summary = *files;
  const std::string trace(take_until(summary, ":"));
  try {
    return {read(trace, limits), snapshot_from_json(std::string(summary))};
  } catch (const Error& error) {
    // The user never sees the stand-in, so its name and its lines would mean nothing.
    std::string_view problem = error.what();
    if (!problem.starts_with(trace)) throw;
    take_until(problem, ":");
    fail(Status::kInvalidValue,
         (path == "-" ? "standard input" : path) + ":" + std::string(problem));
  }
}

}  // namespace strata::detail
