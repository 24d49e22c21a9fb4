// What reads a culprit's bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/hunt/search/subject.h"

namespace strata::detail::hunting {

struct Reader {
  enum class Kind : std::uint8_t { kKernel, kGraph, kCopy };

  Kind kind = Kind::kKernel;
  std::string kernel{};  ///< Mangled. It may be empty.
  std::string file{};    ///< The access's, which only the watch can give.
  std::uint64_t line = 0;
  CallStack launched_at{};
};

Reader reader_of(const WatchedRead& read);
Reader reader_of(const SuspectLaunch& launch);

/// The first of `launches` that the poison must reach for the results to change. Nothing if the
/// host is the reader, or a launch that is not listed. `differs` makes a run that heals the poison.
std::optional<SuspectLaunch> launch_that_reads(const std::vector<SuspectLaunch>& launches,
                                               const std::function<bool(LaunchProbe)>& differs);

}  // namespace strata::detail::hunting
