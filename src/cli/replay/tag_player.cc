#include "cli/replay/tag_player.h"

#include <string>

#include "base/status.h"

namespace strata::detail {

void TagPlayer::switch_to(std::uint32_t tag) {
  scope_.reset();
  if (tag != kNoTraceTag) scope_.emplace(trace_.tags[tag]);
  current_tag_ = tag;
}

void TagPlayer::sleep_or_wake(const TraceEvent& event) {
  const auto start = std::chrono::steady_clock::now();
  if (event.action == TraceAction::kSleep) {
    sleep(event);
  } else {
    allocator_.wake(trace_.tags[event.tag]);
  }
  time_ += std::chrono::steady_clock::now() - start;
}

void TagPlayer::sleep(const TraceEvent& event) {
  const bool keeps = copies_ && event.bytes != 0;
  try {
    allocator_.sleep(trace_.tags[event.tag], keeps ? SleepBytes::kKeep : SleepBytes::kDrop);
  } catch (const OutOfMemory& error) {
    // What the host lacks says nothing of whether the trace fits the device.
    throw Error(error.code(),
                std::string(error.what()) + "\nWith --device=sim, a sleep takes no host memory.");
  }
  has_slept_ = true;
}

void TagPlayer::wake_all() {
  if (!has_slept_) return;
  const auto start = std::chrono::steady_clock::now();
  allocator_.wake(std::nullopt);
  time_ += std::chrono::steady_clock::now() - start;
}

}  // namespace strata::detail
