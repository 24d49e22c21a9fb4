// Source lines from LLVM's or binutils' addr2line. The tool runs as a child process, so the host
// program gets no DWARF library, with its locks and its memory.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace strata::detail {

struct SourceLine {
  std::string function;  ///< Mangled, or empty.
  std::string file;
  std::uint64_t line = 0;
};

/// The innermost inlined function first, then its callers. Empty for an address with no line.
using InlinedCalls = std::vector<SourceLine>;

/// One entry for each of `addresses`. All are empty if neither tool is installed.
std::vector<InlinedCalls> source_lines(const std::string& module,
                                       std::span<const std::uint64_t> addresses);

}  // namespace strata::detail
