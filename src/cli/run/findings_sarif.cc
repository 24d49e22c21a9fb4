#include <algorithm>
#include <filesystem>

#include "base/percent_encoding.h"
#include "base/text.h"
#include "cli/json_values.h"
#include "cli/run/findings_formats.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSchema =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
constexpr const char* kRootName = "%SRCROOT%";

/// A code scanner knows files by their paths in the repository, and tests run in a build folder.
fs::path source_root() {
  std::error_code error;
  fs::path here = fs::current_path(error);
  for (fs::path folder = here; folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / ".git", error)) return folder;
  }
  return here;
}

std::string as_uri_path(const fs::path& path) { return percent_encoded(path.native(), "/-._~"); }

/// Single braces would be placeholders.
Json message(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '{' || letter == '}' ? 2 : 1, letter);
  return {{"text", escaped}};
}

/// A relative path that names no file here was made so by the compiler, as -ffile-prefix-map does,
/// and is taken to start at the root.
Json artifact(const fs::path& file, const fs::path& root) {
  std::error_code error;
  fs::path path = fs::canonical(file, error);
  if (error) path = (root / file).lexically_normal();
  const fs::path inside = path.lexically_relative(root);
  if (inside.empty() || *inside.begin() == "..") return {{"uri", "file://" + as_uri_path(path)}};
  return {{"uri", as_uri_path(inside)}, {"uriBaseId", kRootName}};
}

Json location(const Location& frame, const fs::path& root) {
  Json json{{"message", message(describe(frame))}};
  const std::string& file = frame.line != 0 ? frame.file : frame.module;
  if (file.empty()) return json;
  json["physicalLocation"]["artifactLocation"] = artifact(file, root);
  if (frame.line != 0) json["physicalLocation"]["region"]["startLine"] = frame.line;
  return json;
}

/// A scanner can show only a line in the repository, so an access in a library's kernel is put at
/// its launch.
int merit(const Location& frame, const fs::path& root) {
  if (frame.line == 0) return frame.module.empty() ? 0 : 1;
  return 2 + (is_library(frame) ? 0 : 2) +
         (artifact(frame.file, root).contains("uriBaseId") ? 1 : 0);
}

/// GitHub takes no result without one, so the last resort is the program's name.
Json main_location(const std::vector<LabelledStack>& stacks, const CheckedRun& run,
                   const fs::path& root) {
  std::vector<Location> leads;
  leads.reserve(stacks.size() + 1);
  for (const auto& [label, stack] : stacks) leads.push_back(stack->frames[stack->lead]);
  leads.push_back({.module = run.command.at(0)});
  const Location best =
      std::ranges::max(leads, {}, [&](const Location& lead) { return merit(lead, root); });
  return {{"physicalLocation", location(best, root).at("physicalLocation")}};
}

std::string rule_id(std::string kind) {
  std::ranges::replace(kind, ' ', '-');
  return kind;
}

Json result(const FindingReport& finding, const CheckedRun& run, const fs::path& root) {
  std::vector<LabelledStack> stacks = finding.stacks();
  if (finding.launch() == nullptr) {
    for (const LaunchReport& launch : finding.launches) {
      if (launch.launched_at) stacks.push_back({"perhaps launched at", &*launch.launched_at});
    }
  }
  std::erase_if(stacks, [](const LabelledStack& each) { return each.stack->frames.empty(); });

  Json related = Json::array();
  for (const auto& [label, stack] : stacks) {
    related.push_back(location(stack->frames[stack->lead], root));
    related.back()["id"] = related.size();
    related.back()["message"] = message(label + " " + describe_lead(*stack));
  }
  return {{"ruleId", rule_id(finding.kind)},
          {"level", run.severity_of(finding) == Severity::kError ? "error" : "warning"},
          {"message", message(finding_as_text(finding))},
          {"locations", Json::array({main_location(stacks, run, root)})},
          {"relatedLocations", related}};
}

Json tool() {
  Json rules = Json::array();
  for (const auto& [name, meaning] : finding_kinds()) {
    rules.push_back({{"id", rule_id(std::string(name))},
                     {"shortDescription", message(name)},
                     {"fullDescription", message(meaning)},
                     {"help", message(meaning)}});
  }
  return {{"driver", {{"name", "Strata"}, {"version", STRATA_VERSION}, {"rules", rules}}}};
}

/// With no results, only this tells a clean run from one that showed nothing.
Json invocation(const CheckedRun& run) {
  const bool succeeded = run.verdict() == Verdict::kClean ||
                         (run.verdict() == Verdict::kFindings && run.doubt().empty());
  const Json note{{"level", succeeded ? "note" : "error"},
                  {"message", message(run.closing_line())}};
  return {{"executionSuccessful", succeeded}, {"toolExecutionNotifications", Json::array({note})}};
}

}  // namespace

std::string findings_as_sarif(const CheckedRun& run) {
  const fs::path root = source_root();
  Json results = Json::array();
  for (const FindingReport& finding : run.findings) {
    // Not every reader honours SARIF's own mark for these.
    if (!finding.suppressed_by) results.push_back(result(finding, run, root));
  }
  Json log{{"tool", tool()}, {"invocations", Json::array({invocation(run)})}, {"results", results}};
  if (!root.empty())
    log["originalUriBaseIds"][kRootName]["uri"] = "file://" + as_uri_path(root / "");
  return as_document({{"$schema", kSchema}, {"version", "2.1.0"}, {"runs", Json::array({log})}});
}

}  // namespace strata::detail
