#include "tally/summary.h"

#include <algorithm>
#include <cstdio>

#include "base/bytes.h"

namespace strata::detail {
namespace {

/// In microseconds. What the driver would have taken depends on the sizes and on what else is live.
struct Saving {
  double least = 0;
  double most = 0;
};

struct KindOfCall {
  const char* name;
  HeapFigures Heaps::*heap;
  Saving per_hit;  ///< For an allocation and its free. docs/injection.md says where each is from.
};

// In the order of CallKind.
constexpr std::array<KindOfCall, kTallyKinds> kKinds{{
    {"cudaMalloc", &Heaps::device, {7, 110}},
    {"cudaMallocHost", &Heaps::pinned, {7, 800}},
    {"cudaMallocAsync", &Heaps::device, {0.6, 5}},
    {"cudaMallocManaged", &Heaps::managed, {13, 460}},
}};

std::string call_lines(const Tally& tally) {
  std::string text = "strata: calls intercepted: " + std::to_string(tally.calls.allocations()) +
                     " to allocate, " + std::to_string(tally.calls.frees) + " to free";
  if (tally.calls.refused != 0)
    text += ", " + std::to_string(tally.calls.refused) + " that ran out of memory";
  if (tally.processes > 1) {
    text += ", in " + std::to_string(tally.processes) + " processes whose peaks are added up";
  }
  text += "\n";
  for (std::size_t kind = 0; kind < kTallyKinds; ++kind) {
    const std::uint64_t pooled = tally.calls.pooled[kind];
    const std::uint64_t left = tally.calls.left_to_driver[kind];
    if (pooled == 0 && left == 0) continue;
    text += std::string("strata:   ") + kKinds[kind].name + ": " + std::to_string(pooled) +
            " pooled, " + std::to_string(left) + " left to the driver\n";
  }
  return text;
}

std::string heap_line(const char* name, const HeapFigures& heap) {
  if (!heap.used()) return {};
  std::string text = std::string("strata: ") + name + ": ";
  // A process that ended abruptly may have told only of its growth.
  if (heap.allocations != 0) {
    const std::uint64_t per_mille = heap.cache_hits * 1000 / heap.allocations;
    text += std::to_string(heap.allocations) + " pooled, hit rate " +
            std::to_string(per_mille / 10) + "." + std::to_string(per_mille % 10) +
            "%, peak live " + format_bytes(heap.peak_live_bytes) + ", ";
  }
  text += "peak reserved " + format_bytes(heap.peak_reserved_bytes);
  if (heap.spills != 0) {
    text += ", " + std::to_string(heap.spills) + " spilled, peak on the host " +
            format_bytes(heap.peak_spilled_bytes);
  }
  return text + "\n";
}

/// A heap does not know which kind of call made it grow, so each kind is charged with every miss.
Saving estimate_saving(const Tally& tally) {
  Saving total;
  for (std::size_t kind = 0; kind < kTallyKinds; ++kind) {
    const HeapFigures& heap = tally.heaps.*kKinds[kind].heap;
    const std::uint64_t pooled = tally.calls.pooled[kind];
    const std::uint64_t misses = heap.allocations - heap.cache_hits;
    // After _exit the heap's figures are older than the calls'.
    const auto hits =
        static_cast<double>(std::min(pooled - std::min(pooled, misses), heap.cache_hits));
    total.least += hits * kKinds[kind].per_hit.least;
    total.most += hits * kKinds[kind].per_hit.most;
  }
  return total;
}

std::string format_time(double microseconds) {
  const bool in_seconds = microseconds >= 1e6;
  const double value = microseconds / (in_seconds ? 1e6 : 1e3);
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), value < 10 ? "%.2g %s" : "%.0f %s", value,
                in_seconds ? "s" : "ms");
  return text.data();
}

std::string saving_line(const Tally& tally) {
  if (tally.calls.allocations() == 0) return {};
  const Saving saving = estimate_saving(tally);
  if (saving.most == 0) return "strata: time saved: none, since the cache served no call\n";
  return "strata: time saved: roughly " + format_time(saving.least) + " to " +
         format_time(saving.most) + ", from the cache hits and the driver's times on an H200\n";
}

}  // namespace

std::string summarize(const Tally& tally) {
  std::string text = call_lines(tally) + heap_line("device", tally.heaps.device) +
                     heap_line("pinned", tally.heaps.pinned) +
                     heap_line("managed", tally.heaps.managed) + saving_line(tally);
  if (tally.unfinished > 0) {
    text += "strata: a process had not exited normally, so the pools' figures may be too low\n";
  }
  if (tally.unrecorded > 0) {
    text += "strata: a process could not write to the temporary folder, and is not counted\n";
  }
  return text;
}

}  // namespace strata::detail
