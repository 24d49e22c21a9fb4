#include "instrument/device_code.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/child_process.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "instrument/nvidia_files.h"
#include "sites/frame_names.h"

namespace strata::detail {
namespace {

constexpr int kSilenceMilliseconds = 60'000;
constexpr std::string_view kFileMark = "//## File \"";
constexpr std::string_view kLineMark = "\", line ";

/// `//## File "a.cu", line 3 inlined at "a.cu", line 5`. The caller gets a line of its own next.
Location parse_location(std::string_view text) {
  text.remove_prefix(kFileMark.size());
  const std::size_t end = std::min(text.find(kLineMark), text.size());
  std::string_view rest = text.substr(std::min(end + kLineMark.size(), text.size()));
  return {.file = std::filesystem::path(text.substr(0, end)).lexically_normal(),
          .line = parse_all<std::uint64_t>(take_until(rest, " ")).value_or(0)};
}

}  // namespace

void DeviceCode::add(Range code, DeviceFunction function) {
  const std::lock_guard lock(mutex_);
  functions_.erase(functions_.lower_bound(code.address), functions_.lower_bound(code.end()));
  functions_[code.address] = {code.bytes, std::move(function)};
}

void DeviceCode::remove_functions_of(const std::string& cubin) {
  const std::lock_guard lock(mutex_);
  std::erase_if(functions_,
                [&](const auto& entry) { return entry.second.function.cubin.get() == &cubin; });
}

void DeviceCode::locate(Address pc, KernelAccess& access) {
  const std::lock_guard lock(mutex_);
  auto above = functions_.upper_bound(pc);
  if (above == functions_.begin()) return;
  auto& [start, entry] = *--above;
  if (pc - start >= entry.bytes) return;
  access.code_offset = pc - start;
  if (entry.function.cubin == nullptr) return;
  if (!entry.listing) entry.listing = disassemble(entry.function);
  access.source = lines_in_listing(*entry.listing, access.code_offset);
  // The listing names no inlined function.
  if (!access.source.frames.empty()) {
    access.source.frames.back().function = readable_name(entry.function.name);
  }
}

std::string disassemble(const DeviceFunction& function) {
  const TemporaryFolder folder("strata-watch-");
  const std::string path = folder.path() + "/module.cubin";
  std::ofstream(path, std::ios::binary) << *function.cubin;
  return output_of_tool({find_nvdisasm(), "--print-code", "--print-line-info-inline",
                         "--cuda-function-index", std::to_string(function.symbol), path},
                        kSilenceMilliseconds)
      .value_or("");
}

SourceStack lines_in_listing(std::string_view listing, std::uint64_t offset) {
  std::vector<Location> frames;
  bool follows_instruction = false;  // One with no lines of its own has the last one's.
  while (!listing.empty()) {
    std::string_view line = trim(take_until(listing, "\n"));
    if (line.starts_with(kFileMark)) {
      if (std::exchange(follows_instruction, false)) frames.clear();
      frames.push_back(parse_location(line));
    } else if (line.starts_with("/*")) {
      follows_instruction = true;
      line.remove_prefix(2);
      if (parse_all<std::uint64_t>(take_until(line, "*"), 16) != offset) continue;
      const std::size_t lead = users_frame(frames);
      return {std::move(frames), lead};
    }
  }
  return {};
}

}  // namespace strata::detail
