// STRATA_WATCH=1 for a linked program. Nothing refers to this file, so only libstrata.so has it.
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "checks/watch/watch.h"
#include "flags/environment.h"
#include "flags/process_options.h"
#include "instrument/instrument.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

constexpr int kStatusForFindings = 1;  // As from `strata run`.
constexpr int kStatusForFailure = 2;
constexpr const char* kBlindSpots =
    "tensor maps, shared memory, partly written words, reads by the host, jumps over a red zone";

bool reports_for_itself = false;

// The program may load kernels before its first allocation.
[[gnu::constructor]] void start_watching() {
  try {
    if (process_option(*find_option("watch")).value != "true") return;
    const Options options = Options::from_process();
    if (options.backend != Backend::kCuda) return;
    process_watch(options);
    reports_for_itself = !read_variable(kRunFolderVariable);
  } catch (const std::exception&) {
    // The first allocation gives the same error to a caller.
  }
}

void give_verdict(int status, void* /*unused*/) {
  Watch& watch = *process_watch_if_started();
  const WatchCoverage seen = watch.coverage();
  const bool has_findings = watch.findings().count() != 0;
  if (has_findings || !seen.failure.empty()) {
    if (status != 0) return;
    std::fflush(nullptr);
    _exit(has_findings ? kStatusForFindings : kStatusForFailure);
  }
  if (seen.lost_hits != 0) std::fputs("strata: warning: the watch lost some of its hits\n", stderr);
  const std::uint64_t launches =
      seen.watched_launches + seen.unchosen_launches + seen.unpatched_launches;
  if (launches == 0) return;
  std::fprintf(stderr,
               "strata: no findings. Checked: the accesses to Strata's blocks of %" PRIu64
               " of %" PRIu64 " launches. Not covered: %s.\n",
               seen.watched_launches, launches, kBlindSpots);
}

// With no `strata run` to set the status. A handler that is added now runs after all others.
[[gnu::destructor]] void set_status_last() {
  if (reports_for_itself) on_exit(give_verdict, nullptr);
}

}  // namespace
}  // namespace strata::detail
