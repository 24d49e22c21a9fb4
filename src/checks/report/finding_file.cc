#include "checks/report/finding_file.h"

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "base/errno_text.h"
#include "base/folder_listing.h"
#include "base/log.h"
#include "base/status.h"

namespace strata::detail {
namespace {

constexpr const char* kEnding = ".findings";

/// Writes a value to an ostream or reads it from an istream, so that one list of each type's fields
/// serves both ways.
template <typename Stream>
struct Transfer {
  Stream& stream;

  template <typename... Fields>
  void all(Fields&... fields) {
    (one(fields), ...);
  }

  template <typename Word>
  void word(Word&& value) {
    if constexpr (std::is_base_of_v<std::istream, Stream>) {
      stream >> value;
    } else {
      stream << value << ' ';
    }
  }

  void one(std::integral auto& number) { word(number); }
  void one(std::string& text) { word(std::quoted(text)); }
  void one(std::array<std::uint32_t, 3>& index) { all(index[0], index[1], index[2]); }

  template <typename Value>
  void one(std::optional<Value>& value) {
    bool present = value.has_value();
    word(present);
    if (present) one(value ? *value : value.emplace());
  }

  template <typename Item>
  void one(std::vector<Item>& items) {
    std::size_t count = items.size();
    word(count);
    for (std::size_t i = 0; i < count && stream; ++i) {
      one(i < items.size() ? items[i] : items.emplace_back());
    }
  }

  void one(Location& frame) {
    all(frame.function, frame.file, frame.line, frame.module, frame.module_offset,
        frame.function_offset, frame.python);
  }
  void one(SourceStack& stack) {
    all(stack.frames, stack.lead);
    if (stack.lead >= stack.frames.size()) stack.lead = 0;
  }
  void one(KernelAccess& access) {
    all(access.source, access.code_offset, access.block, access.thread, access.offset, access.bytes,
        access.writes);
  }
  void one(LaunchReport& launch) {
    all(launch.kernel, launch.launched_at, launch.captured_at, launch.python_was_at);
  }
  void one(FindingReport& report) {
    all(report.kind, report.detail, report.process, report.suppressed_by, report.site,
        report.access, report.launches, report.copied_to, report.refused_call, report.refused_at,
        report.allocated_at, report.freed_at);
  }
};

}  // namespace

void FindingFile::append(FindingReport report) {
  if (folder_.empty()) return;
  std::ostringstream record;
  record.imbue(std::locale::classic());  // The program's may group digits.
  Transfer<std::ostream>{record}.one(report);
  const std::uint64_t size_before = file_.size();
  try {
    if (!created_) file_ = OutputFile::for_this_process(folder_ + "/", kEnding);
    created_ = true;
    file_.append(record.str() + "\n");
  } catch (const Error& error) {
    log(LogLevel::kWarning, error.what());
  }
  if (file_.size() != size_before || report.suppressed_by) return;
  if (const auto listener = loss_listener.load()) listener();
}

std::vector<FindingReport> read_findings(const std::string& folder) {
  auto names = list_folder(folder);
  if (!names) fail_with_errno("read " + folder);
  std::ranges::sort(*names);
  std::vector<FindingReport> reports;
  for (const std::string& name : *names) {
    if (!name.ends_with(kEnding)) continue;
    const std::string path = std::string(folder).append("/").append(name);
    std::ifstream file(path);
    if (!file) fail_with_errno("read " + path);
    file.imbue(std::locale::classic());
    // A record that a kill cut short is still a finding, with the fields that it got to.
    while (file >> std::ws && !file.eof()) {
      Transfer<std::istream>{file}.one(reports.emplace_back());
    }
  }
  return reports;
}

}  // namespace strata::detail
