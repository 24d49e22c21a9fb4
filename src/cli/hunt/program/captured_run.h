// Runs a program to its end, or to a timeout, and leaves none of its processes behind.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/hunt/compare/outcome.h"
#include "cli/hunt/program/input_replay.h"

namespace strata::detail::hunting {

using Seconds = std::chrono::duration<double>;

/// The most that is compared of standard output, or of a file.
inline constexpr std::size_t kMaxOutputBytes = std::size_t{256} << 20;

struct RunRequest {
  const std::vector<std::string>& command;
  const std::vector<std::string>& environment;  ///< All of it, as "NAME=value".
  std::optional<Seconds> timeout{};
  InputReplay* input = nullptr;  ///< Null gives no input.
  /// For a command that may start a server.
  bool spares_descendants = false;
};

struct CapturedRun {
  Ending ending;
  std::string output;
  std::string error_tail;
  Seconds elapsed{};
};

/// Throws Error if the program cannot be started, and HuntStopped after an interrupt.
CapturedRun run_captured(const RunRequest& request);

/// Sets this process up for run_captured(): SIGINT, SIGTERM and SIGHUP end the run instead of this
/// process, the crashes that a fill provokes dump no core, and a large output's memory goes back to
/// the system.
void prepare_to_run_children();

}  // namespace strata::detail::hunting
