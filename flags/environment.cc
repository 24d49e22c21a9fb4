#include "flags/environment.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "flags/option_values.h"

namespace strata::detail {
namespace {

constexpr std::string_view kStrataPrefix = "STRATA_";
constexpr std::string_view kFlagsPrefix = "FLAGS_";

/// The beginnings of the STRATA_ variables that are not options.
constexpr auto kOtherVariables = std::to_array<std::string_view>({
    "STRATA_TEST_",
    "STRATA_JOB",
    "STRATA_RUN_",
    "STRATA_STATS",
    "STRATA_CUPY_ARRAYS",
    "STRATA_WATCH_",
    "STRATA_HUNT_",
    "STRATA_SUPPRESSIONS",
    "STRATA_LEAKS_ARE_WARNINGS",
    "STRATA_RANK",
    "STRATA_WORLD_SIZE",
    "STRATA_LOCAL_RANK",
    "STRATA_RENDEZVOUS",
});

/// The variable that `name` was probably meant to be, which may be `name` itself.
std::string intended_variable(std::string_view name) {
  const std::string folded = fold_name(name);
  if (folded.starts_with(fold_name(kFlagsPrefix))) {
    // Other libraries share this prefix, so only a slip of letter case is known to be ours.
    const OptionSpec* option = find_option(name.substr(kFlagsPrefix.size()));
    if (option != nullptr) return flags_variable(*option);
  } else if (folded.starts_with(fold_name(kStrataPrefix))) {
    const std::string_view rest = name.substr(kStrataPrefix.size());
    if (const OptionSpec* option = find_option(rest)) return strata_variable(*option);
    const bool is_other = std::any_of(kOtherVariables.begin(), kOtherVariables.end(),
                                      [&](auto start) { return name.starts_with(start); });
    if (name.starts_with(kStrataPrefix) && !is_other) return strata_variable(nearest_option(rest));
  }
  return std::string(name);
}

}  // namespace

std::string strata_variable(const OptionSpec& option) {
  std::string name = std::string(kStrataPrefix) + option.name;
  for (char& letter : name) letter = to_upper(letter);
  return name;
}

std::string flags_variable(const OptionSpec& option) {
  return std::string(kFlagsPrefix) + option.name;
}

std::optional<std::string> read_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || bare_value(value).empty()) return std::nullopt;
  return value;
}

bool read_switch_variable(const std::string& name) {
  const std::string value = read_variable(name).value_or("false");
  if (const auto on = parse_switch(bare_value(value))) return *on;
  fail(Status::kInvalidValue, name + " must be true or false, not " + quote(value));
}

void warn_of_misspelt_variables() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    const std::string_view name = assignment.substr(0, assignment.find('='));
    const std::string intended = intended_variable(name);
    if (intended == name) continue;
    log(LogLevel::kWarning,
        "the variable " + quote(name) + " sets nothing; the nearest name is " + intended);
  }
}

}  // namespace strata::detail
