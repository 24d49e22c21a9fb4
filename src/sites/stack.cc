#include "sites/stack.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/percent_encoding.h"
#include "base/text.h"

namespace strata::detail {
namespace {

constexpr const char* kBetweenFrames = "<";
constexpr const char* kBetweenFields = ":";
constexpr std::string_view kNative = "elf";
constexpr std::string_view kPython = "py";

std::string escape(std::string_view text) { return percent_encoded(text, "/._+-"); }

std::optional<Frame> decode_frame(std::string_view text) {
  if (std::count(text.begin(), text.end(), *kBetweenFields) != 3) return std::nullopt;
  const std::string_view kind = take_until(text, kBetweenFields);
  const auto file = percent_decoded(take_until(text, kBetweenFields));
  std::string_view number = take_until(text, kBetweenFields);
  const int base = take_hex_prefix(number) ? 16 : 10;
  const auto position = parse_all<std::uint64_t>(number, base);
  const auto name = percent_decoded(text);
  const bool python = same_name(kind, kPython);
  if (!file || !position || !name || !(python || same_name(kind, kNative))) return std::nullopt;
  return Frame{python ? Frame::Kind::kPython : Frame::Kind::kNative, *file, *position, *name};
}

}  // namespace

SiteId site_id(const CallStack& stack) {
  StableHash hash;
  for (const Frame& frame : stack) {
    hash.add(base_name(frame.file));
    hash.add(frame.position);
    if (frame.kind == Frame::Kind::kPython) hash.add(frame.name);
  }
  return hash.value() & kLastSiteId;
}

std::string encode_stack(const CallStack& stack) {
  std::string text;
  for (const Frame& frame : stack) {
    const bool python = frame.kind == Frame::Kind::kPython;
    if (!text.empty()) text += kBetweenFrames;
    text += python ? kPython : kNative;
    text += kBetweenFields + escape(frame.file) + kBetweenFields;
    text += python ? std::to_string(frame.position) : format_address(frame.position);
    text += kBetweenFields + escape(frame.name);
  }
  return text;
}

std::optional<CallStack> decode_stack(std::string_view text) {
  CallStack stack;
  while (!text.empty()) {
    auto frame = decode_frame(take_until(text, kBetweenFrames));
    if (!frame) return std::nullopt;
    stack.push_back(std::move(*frame));
  }
  return stack;
}

}  // namespace strata::detail
