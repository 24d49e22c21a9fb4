// Sums up how much of a text is still compared, once its noise is known.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cli/hunt/compare/output_model.h"
#include "cli/hunt/compare/text_lines.h"

namespace strata::detail::hunting {

inline constexpr double kAnyValue = std::numeric_limits<double>::infinity();
inline constexpr double kWildChange = 0.01;

struct ColumnNoise {
  double spread = 0;
  bool is_wild = false;
};

class TextCoverage {
 public:
  /// Call it once for each shape. It is unsteady if its number of lines varies.
  void add(const std::string& shape, const std::vector<Line>& lines,
           const std::vector<ColumnNoise>& noise, bool is_unsteady, bool is_masked);

  OutputCoverage finish() &&;

 private:
  void list(NoisyPlace::Kind kind, const std::vector<Line>& lines, std::string details);

  OutputCoverage coverage_;
  std::map<std::pair<NoisyPlace::Kind, const char*>, std::string> places_;
  std::array<std::size_t, 3> unlisted_{};  ///< For each kind.

  bool has_rows_of_results_ = false;
  std::size_t last_result_ = 0;  ///< The last line with a steady result, or 0.
  std::size_t last_words_ = 0;   ///< The last line with no value, or 0.
  /// The first line that is nothing but numbers, some of them wild. What is above it is its header.
  std::size_t noisy_table_ = std::numeric_limits<std::size_t>::max();
};

}  // namespace strata::detail::hunting
