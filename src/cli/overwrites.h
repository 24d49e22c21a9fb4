// Keeps a subcommand from writing over a file that it, or the program that it starts, reads.
#pragma once

#include <string>

#include "cli/arguments.h"

namespace strata::detail {

struct FileInUse {
  std::string path;  ///< Empty if there is no such file.
  std::string role;  ///< What a message calls it: "-o" for an output, "the trace" for an input.
};

FileInUse standard_output();

/// The operand of replay and report, in which "-" is standard input.
FileInUse trace_operand(const Arguments& arguments);

/// The trace_file of this process's options, under the name of the flag or variable that set it.
FileInUse trace_file_option();

/// Throws Error if the two are one regular file by any names, or would be once it was made.
void refuse_overwrite(const FileInUse& output, const FileInUse& input);

/// For a subcommand that starts a program. Throws Error if `output` is any program, a file among
/// its arguments or its standard input.
void refuse_overwrite_of_program_inputs(const FileInUse& output, const Arguments& arguments);

/// The same for trace_file. Call it after Arguments::apply_allocator_flags().
void refuse_trace_over_program_inputs(const Arguments& arguments);

}  // namespace strata::detail
