#include "tally/tally.h"

#include <numeric>

namespace strata::detail {
namespace {

// C++20 has no atomic_ref to a constant.
std::uint64_t peek(const std::uint64_t& count) { return __atomic_load_n(&count, __ATOMIC_RELAXED); }

}  // namespace

std::uint64_t CallCounts::allocations() const {
  return std::reduce(pooled.begin(), pooled.end()) +
         std::reduce(left_to_driver.begin(), left_to_driver.end());
}

void CallCounts::add(const CallCounts& other) {
  for (std::size_t kind = 0; kind < kTallyKinds; ++kind) {
    pooled[kind] += peek(other.pooled[kind]);
    left_to_driver[kind] += peek(other.left_to_driver[kind]);
  }
  frees += peek(other.frees);
  refused += peek(other.refused);
}

void HeapFigures::add(const HeapFigures& other) {
  allocations += other.allocations;
  cache_hits += other.cache_hits;
  peak_live_bytes += other.peak_live_bytes;
  peak_reserved_bytes += other.peak_reserved_bytes;
  spills += other.spills;
  peak_spilled_bytes += other.peak_spilled_bytes;
}

void Tally::add(const Tally& other) {
  calls.add(other.calls);
  heaps.device.add(other.heaps.device);
  heaps.pinned.add(other.heaps.pinned);
  heaps.managed.add(other.heaps.managed);
  frameworks |= other.frameworks;
  processes += other.processes;
  unfinished += other.unfinished;
  unrecorded += other.unrecorded;
  lost_findings += other.lost_findings;
}

CallCounts TallySheet::calls() const {
  CallCounts sum;
  for (const Row& row : own_rows) sum.add(row);
  sum.add(shared_row);
  return sum;
}

Tally TallySheet::tally() const {
  return {.calls = calls(),
          .heaps = heaps,
          .frameworks = frameworks,
          .processes = heaps.used() ? 1U : 0U,
          .unfinished = heaps.used() && !finished ? 1U : 0U,
          .lost_findings = lost_findings};
}

}  // namespace strata::detail
