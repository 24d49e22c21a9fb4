#include "sites/addr2line.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/bytes.h"
#include "base/child_process.h"
#include "base/text.h"
#include "sites/elf_file.h"
#include "sites/line_table.h"

namespace strata::detail {
namespace {

constexpr int kSilenceMilliseconds = 60'000;
constexpr std::size_t kAddressesPerRun = 8192;  // Well inside the limit on a command's length.

/// LLVM's comes first, because binutils' has a fault that line_table.h cannot always mend.
constexpr std::array kTools{"llvm-addr2line", "addr2line"};

std::string run_tool(const std::string& module, std::span<const std::uint64_t> addresses) {
  std::vector<std::string> command{"", "-a", "-f", "-i", "--exe=" + module};
  for (const std::uint64_t address : addresses) command.push_back(format_address(address));
  for (const char* tool : kTools) {
    command.front() = tool;
    if (auto output = output_of_tool(command, kSilenceMilliseconds)) return std::move(*output);
  }
  return "";
}

/// A compiler that runs in a build folder records its sources as build/../source.
std::string without_dots(std::string path) {
  for (std::size_t dot = 0; (dot = path.find("/./")) != std::string::npos;) path.erase(dot, 2);
  for (std::size_t up = 0; (up = path.find("/../", 1)) != std::string::npos;) {
    const std::size_t parent = path.rfind('/', up - 1);
    if (parent == std::string::npos) break;
    path.erase(parent, up + 3 - parent);
  }
  return path;
}

/// "0x..." starts the next address. Each frame is a function and then "file:line (remark)".
void parse(std::string_view output, std::span<InlinedCalls> calls) {
  std::size_t started = 0;
  while (!output.empty()) {
    const std::string_view function = take_until(output, "\n");
    if (function.starts_with("0x")) {
      ++started;
      continue;
    }
    const std::string_view place = take_until(output, "\n");
    const std::size_t colon = place.rfind(':');
    if (colon == std::string_view::npos || started == 0 || started > calls.size()) continue;
    std::string_view rest = place.substr(colon + 1);
    const std::uint64_t line = parse_all<std::uint64_t>(take_until(rest, " ")).value_or(0);
    if (line == 0) continue;
    calls[started - 1].push_back(
        {std::string(function == "??" ? "" : function), std::string(place.substr(0, colon)), line});
  }
}

}  // namespace

std::vector<InlinedCalls> source_lines(const std::string& module,
                                       std::span<const std::uint64_t> addresses) {
  std::vector<InlinedCalls> calls(addresses.size());
  for (std::size_t first = 0; first < addresses.size(); first += kAddressesPerRun) {
    const std::size_t count = std::min(kAddressesPerRun, addresses.size() - first);
    parse(run_tool(module, addresses.subspan(first, count)),
          std::span(calls).subspan(first, count));
  }
  LinesByAddress innermost;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    if (!calls[i].empty()) innermost.emplace(addresses[i], &calls[i].front());
  }
  correct_files(ElfFile(module), innermost);
  for (InlinedCalls& call : calls) {
    for (SourceLine& line : call) line.file = without_dots(std::move(line.file));
  }
  return calls;
}

}  // namespace strata::detail
