// The parts that the subcommands' JSON shares. nlohmann/json is slow to compile, so only the files
// that write JSON include this.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "sites/symbolizer.h"

namespace strata::detail {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Number>
Json or_null(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
}

inline Json frame_as_json(const Location& frame) {
  return {{"file", or_null(frame.file)},
          {"line", frame.line == 0 ? Json() : Json(frame.line)},
          {"function", or_null(frame.function)},
          {"module", or_null(frame.module)},
          {"module_offset", frame.python ? Json() : Json(frame.module_offset)},
          {"text", describe(frame)}};
}

inline Json stack_as_json(const SourceStack& stack) {
  Json frames = Json::array();
  for (const Location& frame : stack.frames) frames.push_back(frame_as_json(frame));
  return {{"location", stack.frames.empty() ? Json() : frames.at(stack.lead)}, {"stack", frames}};
}

/// A path, or uninitialized bytes that a program printed, need not be valid UTF-8.
inline std::string as_document(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace strata::detail
