// A kernel's launch, as a report names it.
#pragma once

#include <string>

#include "sites/site_table.h"
#include "sites/symbolizer.h"

namespace strata::detail {

struct Launch {
  std::string kernel{};               ///< Mangled. Empty if it is not known.
  const Site* launched_at = nullptr;  ///< For a graph's kernel, the graph's launch.
  const Site* captured_at = nullptr;  ///< Where a graph's kernel was captured.
  /// For a launch with no Python frames, as in a backward pass: another thread's latest Python
  /// line.
  const Site* python_was_at = nullptr;
};

/// Takes the driver's frames and the stubs that nvcc writes for `kernel` off the top of a launch's
/// stack, so that its lead is the line with the <<<...>>>.
SourceStack without_launch_stubs(SourceStack stack, const std::string& kernel);

}  // namespace strata::detail
