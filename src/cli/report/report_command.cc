// `strata report` writes a trace as one web page. page.cc joins the markup and the scripts to the
// data that page_data.cc packs.
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <set>

#include "base/errno_text.h"
#include "base/status.h"
#include "cli/arguments.h"
#include "cli/overwrites.h"
#include "cli/report/page.h"
#include "sites/stack.h"

namespace strata::detail {
namespace {

/// A browser holds about 50 bytes for each event, and limits the length of the data's string.
constexpr std::uint64_t kMaxEvents = 20'000'000;

constexpr auto kReportFlags = std::to_array<FlagSpec>({
    {"o", "FILE.html", "Where to write the page; - is standard output."},
});

/// The page's source lines are read from the program's binaries.
void refuse_overwrite_of_binaries(const FileInUse& output, const Trace& trace) {
  if (access(output.path.c_str(), F_OK) != 0) return;
  std::set<std::string_view> seen;
  for (const TraceSite& site : trace.sites) {
    for (const Frame& frame : site.stack) {
      if (!seen.insert(frame.file).second) continue;
      refuse_overwrite(output, {frame.file, "a file in the trace's call stacks"});
    }
  }
}

/// A regular file is replaced only by a whole page. A link or a device is written through.
void write_page(const std::string& path, const std::string& page) {
  struct stat status {};
  const bool replaces = lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode);
  const std::string target = replaces ? path + ".part" + std::to_string(getpid()) : path;
  std::FILE* const file = std::fopen(target.c_str(), "wb");
  bool written = file != nullptr && std::fwrite(page.data(), 1, page.size(), file) == page.size();
  written = file != nullptr && std::fclose(file) == 0 && written;
  if (written && (!replaces || std::rename(target.c_str(), path.c_str()) == 0)) return;
  const int error = errno;
  if (replaces) std::remove(target.c_str());
  fail_with_errno("write " + path, error);
}

int run_report(const Arguments& arguments) {
  const std::string& trace_path = arguments.operands().front();
  const std::string path = arguments.value("o").value_or("");
  if (path.empty()) fail(Status::kInvalidValue, "name the page to write with -o FILE.html");
  const FileInUse output = path == "-" ? standard_output() : FileInUse{path, "-o"};
  refuse_overwrite(output, trace_operand(arguments));
  const Trace trace = read_detailed_trace(trace_path, {.events = kMaxEvents});
  refuse_overwrite_of_binaries(output, trace);
  const std::string page =
      report_page(trace, trace_path == "-" ? "standard input" : base_name(trace_path));
  if (path == "-") {
    std::fwrite(page.data(), 1, page.size(), stdout);
  } else {
    write_page(path, page);
  }
  return kExitSuccess;
}

}  // namespace

const Command kReportCommand{
    .name = "report",
    .summary = "Draw a trace as one web page that works offline.",
    .operands = Operands::kOneFile,
    .operand_name = "TRACE",
    .flags = kReportFlags,
    .takes_allocator_flags = false,
    .example = "strata report bench/traces/resnet50_train.csv.gz -o resnet50.html",
    .run = run_report,
};

}  // namespace strata::detail
