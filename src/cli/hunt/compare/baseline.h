// The program's results with no block poisoned, and the noise in them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/hunt/compare/output_model.h"

namespace strata::detail::hunting {

struct CompareRules {
  Tolerance tolerance;
  LineFilter ignored;
};

/// How much of the outputs a clean verdict rests on.
struct Coverage {
  bool has_content = false;
  bool has_steady_result = false;
  bool has_wild_result = false;  ///< A value varies widely, and is no timing or address.
  /// The places that are compared loosely, or not at all, as "FILE, line 3: ...". Results come
  /// before timings, pids and addresses. Lines of one wording are one place.
  std::vector<std::string> noisy;
  /// The outputs that have noise, and beside it only headers and row numbers. One that holds only
  /// timings is among them, as standard output often is when the results go to a file.
  std::vector<std::string> all_noise;
};

class Baseline {
 public:
  /// Every output of `first` has content.
  Baseline(Outcome first, const CompareRules& rules);

  [[nodiscard]] std::optional<Difference> compare(const Outcome& outcome) const;

  /// Takes what differs in `outcome` as noise, as far as it can be. An ending never is.
  void learn(const Outcome& outcome);

  /// Of all outputs together.
  [[nodiscard]] Coverage coverage() const;

  [[nodiscard]] Ending ending() const { return ending_; }

 private:
  struct NamedModel {
    std::string name;
    std::unique_ptr<OutputModel> model;
  };

  Ending ending_;
  std::vector<NamedModel> outputs_;
};

}  // namespace strata::detail::hunting
