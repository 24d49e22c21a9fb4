// Pairs the lines of two texts, and finds what differs beyond the noise.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/hunt/compare/text_noise.h"

namespace strata::detail::hunting {

/// Some of a text's lines, in a bit for every two of its bytes.
class LineSet {
 public:
  explicit LineSet(std::string_view text) : text_(text) {}

  void add(std::string_view line);
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Removes the first line and returns it, or an empty one. Add none after that.
  std::string_view take_first();

 private:
  std::string_view text_;
  std::vector<bool> starts_;
  std::size_t size_ = 0;
  std::size_t next_ = 0;
};

/// The lines that the other text has no partner for.
struct UnpairedLines {
  LineSet missing;
  LineSet extra;

  /// Takes them from the two groups of one wording.
  void add(const LineGroup& before, const LineGroup& after, const TextNoise& noise);
};

/// Has a NaN or an infinity that is no timing.
bool has_non_finite(std::string_view line, const Wording& wording);

/// Visits the values that differ between the two groups of one wording. They are judged by the
/// noise as it was at the call, so `visit` may learn from them.
void for_each_change(const LineGroup& before, const LineGroup& after, const TextNoise& noise,
                     const std::function<void(const ChangedField&)>& visit);

/// Reads the texts side by side, which needs no index, and gives the first two lines that differ.
/// One is empty if its text has ended. Lines of unsteady wordings are passed over.
std::optional<std::pair<std::string_view, std::string_view>> first_out_of_step(
    std::string_view before, std::string_view after, const Wordings& wordings,
    const TextNoise& noise);

}  // namespace strata::detail::hunting
