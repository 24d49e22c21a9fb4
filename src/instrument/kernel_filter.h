// Which kernels STRATA_WATCH_KERNELS chooses.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "flags/option_values.h"
#include "sites/frame_names.h"

namespace strata::detail {

class KernelFilter {
 public:
  /// Shell patterns, separated by commas. Each may match any part of a name.
  explicit KernelFilter(std::string_view list) {
    for (list = bare_value(list); !list.empty();) {
      const std::string_view pattern = trim(take_until(list, ","));
      if (!pattern.empty()) patterns_.push_back("*" + std::string(pattern) + "*");
    }
  }

  [[nodiscard]] bool chooses_all() const { return patterns_.empty(); }

  /// The mangled name is tried too, since only it has the template arguments.
  [[nodiscard]] bool chooses(const std::string& symbol) const {
    if (chooses_all()) return true;
    const std::string name = readable_name(symbol);
    return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
      return fnmatch(pattern.c_str(), name.c_str(), 0) == 0 ||
             fnmatch(pattern.c_str(), symbol.c_str(), 0) == 0;
    });
  }

 private:
  std::vector<std::string> patterns_;
};

}  // namespace strata::detail
