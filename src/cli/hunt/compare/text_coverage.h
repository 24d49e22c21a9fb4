// Sums up how much of a text is still compared, once its noise is known.
#pragma once

#include "cli/hunt/compare/output_model.h"
#include "cli/hunt/compare/text_noise.h"

namespace strata::detail::hunting {

/// Lists up to a thousand wordings as noisy, and then how many more there are.
OutputCoverage cover_lines(const LineIndex& lines, const TextNoise& noise);

}  // namespace strata::detail::hunting
