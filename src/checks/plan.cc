#include "checks/plan.h"

#include "base/bytes.h"
#include "base/status.h"
#include "checks/sanitizer.h"
#include "hooks/hooks.h"

namespace strata::detail {
namespace {

constexpr std::size_t kDefaultRedZone = 256;
constexpr std::size_t kDefaultQuarantineMiB = 256;

bool is_on(const Options& options) { return options.check || options.watch; }

CheckPlan::Leaks leaks_for(const Options& options) {
  using enum CheckPlan::Leaks;
  if (options.check_leaks.has_value()) return *options.check_leaks ? kAll : kNone;
  return options.check ? kProgramsOwn : kNone;
}

}  // namespace

CheckPlan::CheckPlan(const Options& options)
    : red_zone_bytes(options.red_zone_bytes.value_or(is_on(options) ? kDefaultRedZone : 0)),
      quarantine_bytes(options.quarantine_mb.value_or(is_on(options) ? kDefaultQuarantineMiB : 0) *
                       kMiB),
      samples_freed_bytes(!options.quarantine_mb.has_value()),
      frees(options.check_frees.value_or(is_on(options))),
      leaks(leaks_for(options)),
      guard_one_in(options.guard_pages),
      annotations(options.sanitizer_annotations),
      watch(options.watch),
      reads_devices(options.check || !watch) {
  if (!annotations) return;
  if (watch) {
    fail(
        Status::kInvalidValue,
        "sanitizer_annotations cannot be used with watch: only one tool can instrument a process.");
  }
  if (watches_bytes() || guard_one_in != 0) {
    fail(Status::kInvalidValue,
         "sanitizer_annotations cannot be used with red zones, the quarantine or guard pages: the "
         "sanitizer would report Strata's own accesses outside the blocks. With check, set "
         "red_zone_bytes=0 and quarantine_mb=0.");
  }
  require_annotation_support();
}

bool has_checks(const Options& options) {
  const CheckPlan plan(options);
  return plan.watches_bytes() || plan.frees || plan.leaks != CheckPlan::Leaks::kNone ||
         plan.guard_one_in != 0 || plan.watch;
}

bool tracks_blocks(const Options& options) {
  return has_checks(options) || options.sanitizer_annotations || options.fail_allocation != 0 ||
         !options.trace_file.empty() || !options.report_dir.empty();
}

bool uses_debug_flags(const Options& options) {
  return tracks_blocks(options) || has_debug_hooks(options);
}

}  // namespace strata::detail
