// `strata report` writes a trace as one web page. page.cc joins the markup and the scripts to the
// data that page_data.cc packs.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <set>

#include "base/status.h"
#include "cli/arguments.h"
#include "cli/overwrites.h"
#include "cli/replay/replayer.h"
#include "cli/report/page.h"
#include "cli/snapshot.h"
#include "cli/whole_file.h"
#include "platform/backend.h"
#include "sites/stack.h"
#include "trace/places.h"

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

/// Strata's side is a replay on the simulator, with the default flags.
void add_comparison(const Snapshot& snapshot, const Trace& trace, PageText& text) {
  Options options;
  options.backend = Backend::kSim;
  options.sim_memory_mb = snapshot.ample_memory_mb();
  const std::shared_ptr<Driver> driver = open_backend_for_replay(options);
  for (std::size_t place = 0; place < trace.places.size(); ++place) {
    const Trace part = only_place(trace, place);
    const ReplayResult result = Replayer(part, driver, false).replay(options);
    const std::string& name = trace.places[place];
    text.figures[name] = snapshot.places.at(name).beside(result.peak_reserved_if_it_fits());
  }
  text.notes = snapshot.notes;
  text.notes.emplace(text.notes.begin(),
                     "The charts show what PyTorch's allocator did. Strata's figure is from a "
                     "replay on the simulator.");
}

int run_report(const Arguments& arguments) {
  const std::string& trace_path = arguments.operands().front();
  const std::string path = arguments.value("o").value_or("");
  if (path.empty()) fail(Status::kInvalidValue, "name the page to write with -o FILE.html");
  const FileInUse output = path == "-" ? standard_output() : FileInUse{path, "-o"};
  refuse_overwrite(output, trace_operand(arguments));
  const auto [trace, snapshot] =
      read_recording(trace_path, read_detailed_trace, {.events = kMaxEvents});
  refuse_overwrite_of_binaries(output, trace);
  PageText text{std::string(trace_path == "-" ? "standard input" : base_name(trace_path))};
  if (snapshot) add_comparison(*snapshot, trace, text);
  const std::string page = report_page(trace, text);
  if (path == "-") {
    std::fwrite(page.data(), 1, page.size(), stdout);
  } else {
    write_whole_file(path, page);
  }
  return kExitSuccess;
}

}  // namespace

const Command kReportCommand{
    .name = "report",
    .summary = "Draw a trace or a PyTorch snapshot as one web page that works offline.",
    .operands = Operands::kOneFile,
    .operand_name = "TRACE",
    .flags = kReportFlags,
    .takes_allocator_flags = false,
    .example = "strata report bench/traces/resnet50_train.csv.gz -o resnet50.html",
    .run = run_report,
};

}  // namespace strata::detail
