// A tally in words.
#pragma once

#include <string>

#include "tally/tally.h"

namespace strata::detail {

/// The lines that --stats prints.
std::string summarize(const Tally& tally);

}  // namespace strata::detail
