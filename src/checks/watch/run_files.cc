#include "checks/watch/run_files.h"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>

#include "base/status.h"
#include "base/text.h"

namespace strata::detail {
namespace {

constexpr const char* kCoverageEnding = ".coverage";
constexpr const char* kReadsEnding = ".reads";

constexpr std::array kCounts{&WatchCoverage::watched_launches, &WatchCoverage::unchosen_launches,
                             &WatchCoverage::unpatched_launches, &WatchCoverage::lost_hits,
                             &WatchCoverage::tensor_maps};
constexpr std::size_t kFailureWidth = 1024;

template <typename Field>
Field or_damaged(std::optional<Field> field, std::string_view line) {
  if (!field) fail(Status::kInvalidValue, "A record of the watch is damaged at " + quote(line));
  return std::move(*field);
}

std::uint64_t take_number(std::string_view& rest, std::string_view line) {
  return or_damaged(parse_all<std::uint64_t>(take_until(rest = trim(rest), " ")), line);
}

WatchedRead parse_read(std::string_view line) {
  std::string_view rest = line;
  WatchedRead read;
  for (std::uint64_t* number :
       {&read.site, &read.allocation, &read.block_bytes, &read.bytes.first, &read.bytes.last}) {
    *number = take_number(rest, line);
  }
  CallStack frames = or_damaged(decode_stack(rest), line);
  const Frame access = or_damaged(frames.empty() ? std::nullopt : std::optional(frames[0]), line);
  read.kernel = access.name;
  read.file = access.file;
  read.line = access.position;
  read.launched_at.assign(frames.begin() + 1, frames.end());
  return read;
}

}  // namespace

WatchCoverage read_watch_coverage(const std::string& folder) {
  WatchCoverage sum;
  for (const std::string& line : lines_in_folder(folder, kCoverageEnding)) {
    std::string_view rest = line;
    for (const auto count : kCounts) sum.*count += take_number(rest, line);
    if (sum.failure.empty()) sum.failure = trim(rest);
  }
  return sum;
}

bool has_watch_coverage(const std::string& folder) {
  return !lines_in_folder(folder, kCoverageEnding).empty();
}

std::vector<WatchedRead> read_watched_reads(const std::string& folder) {
  std::vector<WatchedRead> reads;
  for (const std::string& line : lines_in_folder(folder, kReadsEnding)) {
    WatchedRead read = parse_read(line);
    const auto known = std::ranges::find(reads, read.site, &WatchedRead::site);
    (known != reads.end() ? *known : reads.emplace_back()) = std::move(read);
  }
  return reads;
}

// The line is always of the same length, so that it can be rewritten in place.
void WatchFiles::write(const WatchCoverage& coverage) {
  if (folder_.empty()) return;
  std::string line;
  for (const auto count : kCounts) {
    std::array<char, 24> digits{};
    std::snprintf(digits.data(), digits.size(), "%20" PRIu64 " ", coverage.*count);
    line += digits.data();
  }
  std::string failure = escape_controls(coverage.failure);
  failure.resize(kFailureWidth, ' ');
  line += failure + "\n";
  if (coverage_.size() != 0) return coverage_.overwrite(0, line);
  coverage_ = OutputFile::for_this_process(folder_ + "/", kCoverageEnding);
  coverage_.append(line);
}

void WatchFiles::write(const WatchedRead& read) {
  if (folder_.empty()) return;
  std::string line;
  for (const std::uint64_t number :
       {read.site, read.allocation, read.block_bytes, read.bytes.first, read.bytes.last}) {
    line += std::to_string(number) + " ";
  }
  // The access goes in front as a frame, which escapes its names.
  CallStack frames{{Frame::Kind::kNative, read.file, read.line, read.kernel}};
  frames.insert(frames.end(), read.launched_at.begin(), read.launched_at.end());
  if (reads_.size() == 0) reads_ = OutputFile::for_this_process(folder_ + "/", kReadsEnding);
  reads_.append(line + encode_stack(frames) + "\n");
}

}  // namespace strata::detail
