// What the subcommands print for --json. Programs read it, so keys may be added but never changed.
// docs/hunt.md and docs/replay.md list them.
#pragma once

#include <string>
#include <vector>

namespace strata::detail {

struct PlaceReplay;
struct Recording;
struct Snapshot;

namespace hunting {
struct HuntReport;
}

std::string hunt_as_json(const hunting::HuntReport& report);

/// One line. `places` has the replay of each of the trace's places.
std::string replay_as_json(const Recording& recording, const std::string& device,
                           const std::vector<PlaceReplay>& places);

/// Reads the summary that the Python package wrote to `path`.
Snapshot snapshot_from_json(const std::string& path);

}  // namespace strata::detail
