// The environment variables that set options.
#pragma once

#include <optional>
#include <string>

#include "flags/option_table.h"

namespace strata::detail {

/// "STRATA_ALLOC_FILL_VALUE".
std::string strata_variable(const OptionSpec& option);

/// "FLAGS_alloc_fill_value".
std::string flags_variable(const OptionSpec& option);

/// The variable's value. One that is blank counts as unset.
std::optional<std::string> read_variable(const std::string& name);

/// False if the variable is unset. Throws Error if its value is neither on nor off.
bool read_switch_variable(const std::string& name);

/// Logs a warning for each variable that looks meant for Strata and sets nothing.
void warn_of_misspelt_variables();

}  // namespace strata::detail
