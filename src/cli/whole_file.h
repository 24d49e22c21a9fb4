// Writes a subcommand's output file.
#pragma once

#include <string>

namespace strata::detail {

/// A regular file is replaced only by the whole of `text`. A link or a device is written through.
/// Throws Error.
void write_whole_file(const std::string& path, const std::string& text);

}  // namespace strata::detail
