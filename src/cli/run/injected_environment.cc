#include "cli/run/injected_environment.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/child_process.h"
#include "base/status.h"
#include "base/text.h"
#include "checks/plan.h"
#include "flags/environment.h"
#include "flags/process_options.h"
#include "tally/frameworks.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

namespace fs = std::filesystem;

using Variables = std::map<std::string, std::string>;

constexpr const char* kLibrary = "libstrata_preload.so";

std::pair<std::string, std::string> split(std::string_view assignment) {
  const std::size_t equals = std::min(assignment.find('='), assignment.size());
  return {std::string(assignment.substr(0, equals)),
          std::string(assignment.substr(std::min(equals + 1, assignment.size())))};
}

fs::path find_library() {
  const fs::path home = fs::canonical("/proc/self/exe").parent_path();
  for (const fs::path& folder : {home, home / ".." / STRATA_LIBDIR, home / "../lib"}) {
    std::error_code missing;
    fs::path library = fs::canonical(folder / kLibrary, missing);
    if (!missing) return library;
  }
  fail(Status::kInvalidValue, std::string("cannot find ") + kLibrary + " in " +
                                  quote(home.native()) + " or in the library folder beside it");
}

/// LD_PRELOAD cannot quote a space or a colon, so such a path is reached through a link.
std::string preloadable(const fs::path& library, const std::string& folder) {
  const auto is_plain = [](const fs::path& path) {
    return path.native().find_first_of(" :$") == std::string::npos;
  };
  if (is_plain(library)) return library;
  const fs::path link = fs::path(folder) / kLibrary;
  if (!is_plain(link)) {
    fail(Status::kInvalidValue, "LD_PRELOAD cannot name " + quote(library.native()) +
                                    ". Set TMPDIR to a path with no space or colon.");
  }
  if (!fs::is_symlink(link)) fs::create_symlink(library, link);
  return link;
}

/// The user's libraries stay first, so that they see the program's calls before Strata does.
void preload(Variables& variables, const std::string& library) {
  std::string& list = variables["LD_PRELOAD"];
  if (list.find(kLibrary) != std::string::npos) return;
  list += (trim(list).empty() ? "" : ":") + library;
}

Options childs_options(const std::vector<std::string>& settings) {
  Options options;
  for (const OptionSpec& option : option_table()) {
    const auto names_it = [&](const std::string& setting) {
      return setting.starts_with(strata_variable(option) + "=");
    };
    const auto last = std::find_if(settings.rbegin(), settings.rend(), names_it);
    options.set(option.name,
                last != settings.rend() ? split(*last).second : process_option(option).value);
  }
  return options;
}

}  // namespace

ChildEnvironment injected_environment(const std::vector<std::string>& settings,
                                      const std::string& folder) {
  Variables variables;
  for (const std::string& entry : environment_with(settings)) variables.insert(split(entry));
  preload(variables, preloadable(find_library(), folder));
  variables[kRunFolderVariable] = folder;
  // AddressSanitizer refuses to start behind a preloaded library, in case that replaces malloc.
  variables["ASAN_OPTIONS"].insert(0, "verify_asan_link_order=0:");

  ChildEnvironment child;
  const Options options = childs_options(settings);
  // CuPy's pool would spill while it held idle device memory, and would then cache the host's.
  if (uses_debug_flags(options) || options.spill_to_host_mb != 0) {
    variables.emplace(kCupyArraysVariable, "1");
  }
  if (uses_debug_flags(options)) {
    for (std::size_t row = 0; row < kFrameworks.size(); ++row) {
      if (variables.emplace(kFrameworks[row].variable, kFrameworks[row].value).second) {
        child.pools_off |= framework_bit(row);
      }
    }
  }
  for (const auto& [name, value] : variables) {
    child.variables.push_back(name);
    child.variables.back().append("=").append(value);
  }
  return child;
}

std::string notice_of_pools_off(FrameworkSet frameworks, bool program_failed) {
  std::string settings;
  std::string caveats;
  for (std::size_t row = 0; row < kFrameworks.size(); ++row) {
    if ((frameworks & framework_bit(row)) == 0) continue;
    settings += std::string(settings.empty() ? "" : " and ") + kFrameworks[row].variable + "=" +
                kFrameworks[row].value;
    if (program_failed && !kFrameworks[row].caveat.empty()) {
      caveats.append("strata: ").append(kFrameworks[row].caveat).append("\n");
    }
  }
  if (settings.empty()) return {};
  return "strata: set " + settings + ", so that each tensor was a block of its own\n" + caveats;
}

}  // namespace strata::detail
