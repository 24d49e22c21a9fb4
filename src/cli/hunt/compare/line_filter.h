// The lines that are not compared: those that --ignore matches, and those in which a program logs
// the variables that the hunt sets.
#pragma once

#include <regex.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace strata::detail::hunting {

class LineFilter {
 public:
  LineFilter() = default;

  /// Takes POSIX extended expressions, and \d for a digit. Throws Error for a bad one.
  explicit LineFilter(const std::vector<std::string>& patterns);

  [[nodiscard]] bool matches(std::string_view line) const;

 private:
  std::vector<std::shared_ptr<regex_t>> patterns_;
};

}  // namespace strata::detail::hunting
