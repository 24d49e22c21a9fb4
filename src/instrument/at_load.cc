// STRATA_WATCH=1 for a linked program. Nothing refers to this file, so only libstrata.so has it.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "checks/watch/watch.h"
#include "flags/process_options.h"
#include "instrument/instrument.h"

namespace strata::detail {
namespace {

bool reports_for_itself = false;

// The program may load kernels before its first allocation.
[[gnu::constructor]] void start_watching() {
  try {
    if (process_option(*find_option("watch")).value != "true") return;
    const Options options = Options::from_process();
    if (options.backend != Backend::kCuda) return;
    process_watch(options);
    reports_for_itself = options.report_dir.empty();
  } catch (const std::exception&) {
    // The first allocation gives the same error to a caller.
  }
}

void fail_on_findings(int status, void* /*unused*/) {
  if (status != 0 || process_watch_if_started()->findings().count() == 0) return;
  std::fflush(nullptr);
  _exit(1);
}

// With no `strata run` to set the status. A handler that is added now runs after all others.
[[gnu::destructor]] void set_status_last() {
  if (reports_for_itself) on_exit(fail_on_findings, nullptr);
}

}  // namespace
}  // namespace strata::detail
