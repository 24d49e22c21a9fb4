// Traces of work that never repeats, made from a seed. A recipe gives the same trace with every
// compiler and standard library.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "trace/trace.h"

namespace strata::bench {

enum class WorkKind : std::uint8_t { kServing, kJoins, kKeptResults, kPhases, kAccumulate };

inline constexpr std::array kWorkKinds = {WorkKind::kServing, WorkKind::kJoins,
                                          WorkKind::kKeptResults, WorkKind::kPhases,
                                          WorkKind::kAccumulate};

inline constexpr double kLeastScaleGib = 0.125;
inline constexpr double kMostScaleGib = 4096;
inline constexpr const char* kScaleRange = "from 0.125 to 4096 GiB";

constexpr bool is_valid_scale(double gib) { return gib >= kLeastScaleGib && gib <= kMostScaleGib; }

struct Recipe {
  WorkKind kind = WorkKind::kServing;
  std::uint64_t steps = 1;
  /// Sizes follow it. The peak live bytes are of this order, plus what the kind keeps from each
  /// step, which does not scale.
  double scale_gib = 1;
  std::uint64_t seed = 1;
  bool stream_ordered = true;  ///< Otherwise the trace's one stream is 0, which means none.
};

/// "serving", "joins", "kept_results", "phases" or "accumulate".
std::string_view name_of(WorkKind kind);

/// The length and scale at which the benchmarks run `kind`.
Recipe standard_recipe(WorkKind kind);

/// A trace of one GPU and one stream, with its leftovers and totals, as read_trace() would give.
/// Throws std::invalid_argument for no steps, or a scale outside the bounds above.
detail::Trace generate_trace(const Recipe& recipe);

}  // namespace strata::bench
