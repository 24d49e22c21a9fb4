// One output of the program: its content in the first run, and what has been seen to vary in it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/hunt/compare/line_filter.h"
#include "cli/hunt/compare/outcome.h"

namespace strata::detail::hunting {

/// A part of an output that is compared loosely, or not at all.
struct NoisyPlace {
  /// The more a kind can hide, the earlier it is.
  enum class Kind : std::uint8_t { kWildResult, kLooseResult, kIncidental };

  Kind kind = Kind::kWildResult;
  std::string text;
};

/// One output's part of Coverage.
struct OutputCoverage {
  bool has_content = false;
  bool has_steady_result = false;
  bool has_wild_result = false;
  bool is_all_noise = false;
  std::vector<NoisyPlace> noisy;
};

class OutputModel {
 public:
  virtual ~OutputModel() = default;

  /// The most telling way in which `content` differs beyond the noise. Its `where` is "line 3".
  [[nodiscard]] virtual std::optional<Difference> compare(std::string_view content) const = 0;

  /// Takes the differences of `content` as noise. A number that stops being finite never is.
  virtual void learn(std::string_view content) = 0;

  [[nodiscard]] virtual OutputCoverage coverage() const = 0;
};

std::unique_ptr<OutputModel> model_text(std::string content, Tolerance tolerance,
                                        LineFilter ignored);
std::unique_ptr<OutputModel> model_binary(std::string content, Tolerance tolerance);

}  // namespace strata::detail::hunting
