#include "cli/run/job.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/errno_text.h"
#include "base/folder_listing.h"
#include "checks/plan.h"
#include "checks/report/finding_file.h"
#include "checks/trace_writer.h"

namespace strata::detail {
namespace {

namespace fs = std::filesystem;

/// The file is not an earlier run's inside another job, or while a process is writing it, as when
/// mpirun starts a launcher for each rank.
void clear_earlier_trace(const std::string& path) {
  std::error_code missing;
  if (fs::is_other(path, missing)) return;  // A pipe's reader would take a close for the end.
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) fail_to_create(path);
  if (std::getenv(kJobVariable) != nullptr || !try_to_lock(file)) return;
  if (ftruncate(file.get(), 0) != 0) fail_to_create(path);
}

/// Those that are named as run.4021.csv is for run.csv, sorted.
std::vector<std::string> traces_beside(const fs::path& trace) {
  const std::string start = trace.stem().native() + ".";
  const std::string end = trace.extension();
  std::vector<std::string> paths;
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(trace.parent_path(), unreadable)) {
    const std::string name = entry.path().filename();
    const std::size_t number_end = name.find_first_not_of("0123456789-", start.size());
    if (name.starts_with(start) && number_end > start.size() &&
        name.substr(std::min(number_end, name.size())) == end) {
      paths.push_back(entry.path());
    }
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

// The paths are absolute because a process of the job may change its working folder.
Job::Job(const Options& options, const std::string& scratch) : scratch_(scratch) {
  if (has_checks(options)) {
    folder_ = fs::absolute(options.report_dir.empty() ? scratch : options.report_dir);
    const auto names = list_folder(folder_);
    if (!names) fail_with_errno("read " + folder_);
    earlier_reports_ = *names;
    variables_.push_back("STRATA_REPORT_DIR=" + folder_);
  }
  // This comes last, so that a bad option does not cost the earlier trace.
  if (options.trace_file.empty()) return;
  trace_ = fs::absolute(options.trace_file);
  clear_earlier_trace(trace_);
  earlier_traces_ = traces_beside(trace_);
  variables_.push_back("STRATA_TRACE_FILE=" + trace_);
  variables_.push_back(std::string(kJobVariable) + "=1");
}

// A folder that the user named may have earlier runs' files, so this run's are read through links.
void Job::collect(CheckedRun& run) const {
  const fs::path links = fs::path(scratch_) / "this-run";
  const auto names = list_folder(folder_);
  if (!names) fail_with_errno("read " + folder_);
  fs::create_directory(links);
  for (const std::string& name : *names) {
    if (std::ranges::count(earlier_reports_, name) != 0) continue;
    fs::create_symlink(fs::path(folder_) / name, links / name);
  }
  run.findings = read_findings(links);
  if (has_watch_coverage(links)) run.coverage = read_watch_coverage(links);
}

std::vector<std::string> Job::further_traces() const {
  if (trace_.empty()) return {};
  std::vector<std::string> paths = traces_beside(trace_);
  std::erase_if(paths, [this](const std::string& path) {
    return std::binary_search(earlier_traces_.begin(), earlier_traces_.end(), path);
  });
  return paths;
}

Tally total_tally(const std::string& folder) {
  Tally sum;
  const auto sheet = std::make_unique<TallySheet>();
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(TallySheet::kFilePrefix)) continue;
    const Descriptor file(open((fs::path(folder) / name).c_str(), O_RDONLY | O_CLOEXEC));
    if (read(file.get(), sheet.get(), sizeof *sheet) == sizeof *sheet) {
      sum.add(sheet->tally());
    } else {
      ++sum.unrecorded;
    }
  }
  return sum;
}

}  // namespace strata::detail
