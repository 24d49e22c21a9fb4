#include "platform/sim/host_limits.h"

#include <atomic>
#include <cstdint>
#include <fstream>
#include <string>

namespace strata::detail::sim {
namespace {

constexpr std::int64_t kLeftForTheProgram = 1024;
/// Fewer than this are not worth a count, which would otherwise precede every call near the limit.
constexpr std::int64_t kLeastCredit = 1024;
/// A mapping in the middle of another makes three of one.
constexpr std::int64_t kMostAddedByACall = 2;

/// What may be added before the next count. The kernel merges neighbours, so only it knows the sum.
constinit std::atomic<std::int64_t> credit = kLeastCredit;

std::int64_t mappings_left() {
  std::int64_t left = 0;
  if (!(std::ifstream("/proc/sys/vm/max_map_count") >> left)) return INT32_MAX;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) --left;
  return left;
}

}  // namespace

bool claim_mapping() { return (credit -= kMostAddedByACall) >= 0 || !is_short_of_mappings(); }

void note_split_mapping() { credit -= kMostAddedByACall; }

bool is_short_of_mappings() {
  const std::int64_t spare = mappings_left() - kLeftForTheProgram;
  const bool is_short = spare < kLeastCredit;
  credit = is_short ? 0 : spare;
  return is_short;
}

}  // namespace strata::detail::sim
