#include "checks/launch_file.h"

#include "base/status.h"
#include "base/text.h"

namespace strata::detail {
namespace {

// A line is "ORDINAL KIND FIRST LAST STACK". The kernel goes in front of the stack as a frame,
// which escapes its name.
constexpr const char* kLaunchesEnding = ".launches";
constexpr const char* kNoBytes = "- -";

const char* kind_of(const SuspectLaunch& launch) {
  if (launch.is_graph) return "graph";
  return launch.is_copy ? "copy" : "kernel";
}

SuspectLaunch parse_launch(std::string_view line) {
  std::string_view rest = line;
  const auto ordinal = parse_all<std::uint64_t>(take_until(rest, " "));
  const std::string_view kind = take_until(rest, " ");
  const bool has_bytes = !rest.starts_with(kNoBytes);
  const auto first = parse_all<std::uint64_t>(take_until(rest, " "));
  const auto last = parse_all<std::uint64_t>(take_until(rest, " "));
  const std::optional<CallStack> frames = decode_stack(rest);

  SuspectLaunch launch{.is_graph = kind == "graph", .is_copy = kind == "copy"};
  if (first && last) launch.poisoned_bytes = Interval{*first, *last};
  if (!ordinal || kind != kind_of(launch) || has_bytes != launch.poisoned_bytes.has_value() ||
      !frames || frames->empty()) {
    fail(Status::kInvalidValue, "A list of launches is damaged at " + quote(line));
  }
  launch.ordinal = *ordinal;
  launch.kernel = frames->front().name;
  launch.launched_at.assign(frames->begin() + 1, frames->end());
  return launch;
}

}  // namespace

std::vector<SuspectLaunch> read_suspect_launches(const std::string& folder) {
  std::vector<SuspectLaunch> launches;
  for (const std::string& line : lines_in_folder(folder, kLaunchesEnding)) {
    launches.push_back(parse_launch(line));
  }
  return launches;
}

void LaunchFile::add(const SuspectLaunch& launch) {
  if (folder_.empty()) return;
  const std::optional<Interval>& bytes = launch.poisoned_bytes;
  CallStack frames{{Frame::Kind::kNative, "", 0, launch.kernel}};
  frames.insert(frames.end(), launch.launched_at.begin(), launch.launched_at.end());
  if (file_.size() == 0) file_ = OutputFile::for_this_process(folder_ + "/", kLaunchesEnding);
  file_.append(
      std::to_string(launch.ordinal) + " " + kind_of(launch) + " " +
      (bytes ? std::to_string(bytes->first) + " " + std::to_string(bytes->last) : kNoBytes) + " " +
      encode_stack(frames) + "\n");
}

}  // namespace strata::detail
