#include "cli/hunt/compare/line_filter.h"

#include <algorithm>
#include <array>

#include "base/status.h"
#include "base/text.h"

namespace strata::detail::hunting {
namespace {

/// The beginnings of those that differ from one run of a hunt to the next.
constexpr auto kHuntsVariables = std::to_array<std::string_view>(
    {"STRATA_ALLOC_FILL_", "STRATA_HUNT_", "STRATA_REPORT_DIR", "STRATA_RUN_", "STRATA_WATCH"});

bool names_a_hunts_variable(std::string_view line) {
  return contains(line, "STRATA_") &&
         std::ranges::any_of(kHuntsVariables, [&](auto name) { return contains(line, name); });
}

/// POSIX would take \d for the letter d, and the pattern would quietly match nothing.
std::string expand_digit_classes(std::string_view pattern) {
  std::string expanded;
  bool in_brackets = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view pair = pattern.substr(i, 2);
    if (pair == "\\d") {
      expanded += in_brackets ? "0-9" : "[0-9]";
      ++i;
    } else if (pair.size() == 2 &&
               (pair[0] == '\\' ||
                (in_brackets && pair == ":]" && expanded.find("[:") != std::string::npos))) {
      expanded += pair;
      ++i;
    } else {
      in_brackets = pair[0] == '[' || (in_brackets && pair[0] != ']');
      expanded += pair[0];
    }
  }
  return expanded;
}

}  // namespace

LineFilter::LineFilter(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (pattern.empty()) fail(Status::kInvalidValue, "an empty --ignore would match every line");
    auto compiled = std::make_unique<regex_t>();
    const int error =
        regcomp(compiled.get(), expand_digit_classes(pattern).c_str(), REG_EXTENDED | REG_NOSUB);
    if (error != 0) {
      std::array<char, 128> reason{};
      regerror(error, compiled.get(), reason.data(), reason.size());
      fail(Status::kInvalidValue,
           "--ignore=" + quote(pattern) +
               " is not a POSIX extended regular expression: " + reason.data());
    }
    patterns_.emplace_back(compiled.release(), [](regex_t* finished) {
      regfree(finished);
      delete finished;
    });
  }
}

bool LineFilter::matches(std::string_view line) const {
  if (names_a_hunts_variable(line)) return true;
  if (patterns_.empty()) return false;
  const std::string terminated(line);
  return std::any_of(patterns_.begin(), patterns_.end(), [&](const auto& pattern) {
    return regexec(pattern.get(), terminated.c_str(), 0, nullptr, 0) == 0;
  });
}

}  // namespace strata::detail::hunting
