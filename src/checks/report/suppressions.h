// Rules that name the findings that a user accepts. docs/ci.md has the format.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checks/report/finding_report.h"

namespace strata::detail {

class Suppressions {
 public:
  static constexpr std::size_t kLargestFile = std::size_t{1} << 24;

  Suppressions() = default;
  /// `text` is UTF-8. Throws an Error that gives `name` and the line.
  Suppressions(std::string_view text, const std::string& name);

  /// Those in the file that STRATA_SUPPRESSIONS names. A bad file gives a warning and no rules, so
  /// that the program runs and no finding is lost.
  static Suppressions from_environment();

  /// The line of the first rule whose conditions all hold.
  [[nodiscard]] std::optional<std::uint64_t> match(const FindingReport& report) const;

  enum class Key : std::uint8_t { kKind, kFile, kFunction, kKernel };
  struct Condition {
    Key key;
    std::string pattern;
  };

 private:
  struct Rule {
    std::uint64_t line;
    std::vector<Condition> conditions;
  };

  std::vector<Rule> rules_;
};

}  // namespace strata::detail
