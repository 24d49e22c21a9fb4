// Where the library's messages go.
#pragma once

#include <cstdint>

#include "strata/detail/export.h"

namespace strata {

enum class LogLevel : std::uint8_t {
  kWarning,  ///< A mistake that no call can report, such as a misspelt variable.
  kVerbose,  ///< One line for each fill.
};

/// Called from any thread. It must not throw, fork or call back into Strata.
using LogSink = void (*)(LogLevel level, const char* message);

/// Sends messages up to `most_detailed` to `sink`, or nowhere if it is null. Until this is called,
/// warnings go to standard error. The flags library installs a sink that writes to glog.
STRATA_API void set_log_sink(LogSink sink, LogLevel most_detailed = LogLevel::kWarning) noexcept;

}  // namespace strata
