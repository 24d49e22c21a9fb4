// Mends a fault of binutils' addr2line, seen in 2.40 and 2.42. Each sequence of a DWARF 5 line
// table starts in file 1, but the tool starts it in file 0, which is the compiler's input. So it
// gives a header's line to the main source file, and a .cu file's line to nvcc's temporary file.
#pragma once

#include <cstdint>
#include <map>

#include "sites/addr2line.h"
#include "sites/elf_file.h"

namespace strata::detail {

/// The innermost line that the tool gave for each address. Its callers are not from the line table.
using LinesByAddress = std::multimap<std::uint64_t, SourceLine*>;

/// Changes a file only if the tool named file 0 where the table has that same line in file 1.
/// Tables that are compressed, in another file or cannot be read change nothing.
void correct_files(const ElfFile& module, const LinesByAddress& lines);

}  // namespace strata::detail
