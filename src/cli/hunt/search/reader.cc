#include "cli/hunt/search/reader.h"

#include <algorithm>

#include "cli/hunt/search/bisect.h"

namespace strata::detail::hunting {

Reader reader_of(const WatchedRead& read) {
  // The watch gives no kernel for a block that reached the host with none of it written.
  return {read.kernel.empty() ? Reader::Kind::kCopy : Reader::Kind::kKernel, read.kernel, read.file,
          read.line, read.launched_at};
}

Reader reader_of(const SuspectLaunch& launch) {
  Reader reader{.kernel = launch.kernel, .launched_at = launch.launched_at};
  if (launch.is_graph) reader.kind = Reader::Kind::kGraph;
  if (launch.is_copy) reader.kind = Reader::Kind::kCopy;
  return reader;
}

std::optional<SuspectLaunch> launch_that_reads(const std::vector<SuspectLaunch>& launches,
                                               const std::function<bool(LaunchProbe)>& differs) {
  std::uint64_t count = 0;
  for (const SuspectLaunch& launch : launches) count = std::max(count, launch.ordinal);
  // One past the last launch stands for no healing at all.
  const std::uint64_t ordinal =
      least_that_holds(count + 1, [&](std::uint64_t n) { return differs({.heal_after = n}); });
  // If healing just before it comes too late as well, the read lies between two launches.
  if (ordinal > count || differs({.heal_before = ordinal})) return std::nullopt;

  // Each process heals at its own launch of that number, so they have to agree on which that is.
  std::optional<SuspectLaunch> reader;
  for (const SuspectLaunch& launch : launches) {
    if (launch.ordinal != ordinal) continue;
    if (!reader) reader = launch;
    if (launch.kernel != reader->kernel || launch.launched_at != reader->launched_at) {
      return std::nullopt;
    }
  }
  return reader;
}

}  // namespace strata::detail::hunting
