// The flags that the benchmark programs share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "bench/generator/generator.h"

namespace strata::bench {

/// The number in "--name=NUMBER". Throws unless it is above 0 and at most `most`.
double positive_flag_value(const std::string& word, int most);

/// What --seed, --scale and --length change in the standard recipes.
struct GeneratorFlags {
  static constexpr const char* kHelp =
      "  --seed=N              the seed of the generated traces, 1 by default\n"
      "  --scale=GIB           their size, in place of each kind's own\n"
      "  --length=X            multiplies their number of steps\n";

  std::uint64_t seed = 1;
  std::optional<double> scale_gib;
  double length = 1;

  /// False if `word` is none of these flags. Throws for a bad value.
  bool take(const std::string& word);

  [[nodiscard]] Recipe recipe(WorkKind kind) const;
};

}  // namespace strata::bench
