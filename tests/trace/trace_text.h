// Traces to and from short strings.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "support/messages.h"
#include "support/process.h"
#include "trace/trace.h"

namespace strata::detail {

inline Trace trace_from(std::string_view content, const TraceLimits& limits = {}) {
  return read_trace(TempFile(content).path(), limits);
}

inline std::string trace_error(std::string_view content, const TraceLimits& limits = {}) {
  return error_of([&] { trace_from(content, limits); });
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

/// "+100@0/1" allocates 100 bytes in slot 0 on stream 1, and "-100@0/1" frees them. "#2" after
/// either is its tag. "sleep100#2" and "wake100#2" copy 100 bytes.
inline std::string spell(const std::vector<TraceEvent>& events) {
  constexpr std::array kPrefixes{" +", " -", " record", " sleep", " wake"};
  std::string text;
  for (const TraceEvent& event : events) {
    text += kPrefixes.at(static_cast<std::size_t>(event.action)) + std::to_string(event.bytes);
    if (!event.is_sleep_or_wake()) {
      text += "@" + std::to_string(event.slot) + "/" + std::to_string(event.stream);
    }
    if (event.tag != kNoTraceTag) text += "#" + std::to_string(event.tag);
  }
  return text.erase(0, 1);
}

}  // namespace strata::detail
