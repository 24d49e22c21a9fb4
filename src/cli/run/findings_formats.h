// A checked run for programs to read. Keys may be added but never changed. docs/ci.md lists them.
#pragma once

#include <string>

#include "cli/run/verdict.h"

namespace strata::detail {

std::string findings_as_json(const CheckedRun& run);

/// SARIF 2.1.0. Paths are relative to the git checkout around the working folder.
std::string findings_as_sarif(const CheckedRun& run);

}  // namespace strata::detail
