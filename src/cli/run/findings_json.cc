#include "cli/json_values.h"
#include "cli/run/findings_formats.h"
#include "sites/kernel_name.h"

namespace strata::detail {
namespace {

constexpr int kFindingsFormatVersion = 1;

// In the order of the enumerators.
constexpr std::array kVerdictNames{"findings", "cannot_tell", "program_failed", "nothing_checked",
                                   "clean"};
constexpr std::array kSeverityNames{"error", "warning", "suppressed"};

Json stack_or_null(const std::optional<SourceStack>& stack) {
  return stack ? stack_as_json(*stack) : Json();
}

Json access_as_json(const KernelAccess& access) {
  Json json{{"writes", access.writes}, {"bytes", access.bytes},
            {"offset", access.offset}, {"thread", access.thread},
            {"block", access.block},   {"code_offset", access.code_offset}};
  json.update(stack_as_json(access.source));
  return json;
}

Json launch_as_json(const LaunchReport& launch) {
  return {{"kernel", or_null(short_kernel_name(launch.kernel))},
          {"symbol", or_null(launch.kernel)},
          {"launched_at", stack_or_null(launch.launched_at)},
          {"captured_at", stack_or_null(launch.captured_at)},
          {"python_was_at", stack_or_null(launch.python_was_at)}};
}

Json finding_as_json(const FindingReport& finding, Severity severity) {
  Json launches = Json::array();
  for (const LaunchReport& launch : finding.launches) launches.push_back(launch_as_json(launch));
  return {{"kind", finding.kind},
          {"severity", kSeverityNames.at(static_cast<std::size_t>(severity))},
          {"suppressed_by_line", or_null(finding.suppressed_by)},
          {"detail", finding.detail},
          {"text", finding_as_text(finding)},
          {"process", finding.process},
          {"site", finding.site ? Json(format_site(*finding.site)) : Json()},
          {"access", finding.access ? access_as_json(*finding.access) : Json()},
          {"launches", launches},
          {"refused_at", stack_or_null(finding.refused_at)},
          {"allocated_at", stack_or_null(finding.allocated_at)},
          {"freed_at", stack_or_null(finding.freed_at)},
          {"copied_to", stack_or_null(finding.copied_to)}};
}

Json watch_as_json(const CheckedRun& run) {
  const WatchCoverage seen = run.coverage.value_or(WatchCoverage{});
  return {{"watched_launches", seen.watched_launches},
          {"left_out_launches", seen.unchosen_launches},
          {"uninstrumented_launches", seen.unpatched_launches},
          {"lost_hits", seen.lost_hits},
          {"tensor_maps", seen.tensor_maps},
          {"failure", or_null(run.watch_failure())}};
}

}  // namespace

std::string findings_as_json(const CheckedRun& run) {
  Json findings = Json::array();
  for (const FindingReport& finding : run.findings) {
    findings.push_back(finding_as_json(finding, run.severity_of(finding)));
  }
  const bool exited = run.ending.signal == 0;
  return as_document({{"version", kFindingsFormatVersion},
                      {"verdict", kVerdictNames.at(static_cast<std::size_t>(run.verdict()))},
                      {"summary", run.closing_line()},
                      {"command", run.command},
                      {"program_status", exited ? Json(run.ending.status) : Json()},
                      {"program_signal", exited ? Json() : Json(run.ending.signal)},
                      {"checked", run.checked()},
                      {"not_covered", run.not_covered()},
                      {"watch", run.plan.watch ? watch_as_json(run) : Json()},
                      {"findings", findings}});
}

}  // namespace strata::detail
