// The flags of `strata run` that bear on the checks' findings, and the files that they name.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"
#include "cli/overwrites.h"
#include "cli/run/verdict.h"

namespace strata::detail {

/// The flag if it was given, and otherwise the variable. Throws Error for a bad value.
bool switch_or_variable(const Arguments& arguments, std::string_view flag, const char* variable);

class CheckFlags {
 public:
  /// Throws Error for whatever would spoil the run. It empties the outputs as soon as it
  /// knows that it may, so that an earlier run's verdict cannot pass for this one's.
  CheckFlags(const Arguments& arguments, const Options& options, const std::string& scratch);

  /// Each is "NAME=value", and overrides what the environment has.
  [[nodiscard]] const std::vector<std::string>& variables() const { return variables_; }
  [[nodiscard]] bool leaks_are_warnings() const { return leaks_are_warnings_; }

  /// Returns false, having said why, if one could not be written.
  [[nodiscard]] bool write_outputs(const CheckedRun& run) const;

 private:
  struct Output {
    FileInUse file;
    std::string (*format)(const CheckedRun&);
  };

  void empty_outputs() const;
  void add_output(const Arguments& arguments, const std::string& flag,
                  std::string (*format)(const CheckedRun&));

  std::vector<std::string> variables_;
  bool leaks_are_warnings_ = false;
  FileInUse suppressions_;
  std::vector<Output> outputs_;
};

}  // namespace strata::detail
