// Hears the Sanitizer API's callbacks, and tells the patcher and the watch what concerns them.
#pragma once

#include <atomic>

#include "checks/watch/watch.h"
#include "instrument/captured_lines.h"
#include "instrument/patcher.h"

namespace strata::detail {

/// Thread-safe. It must last for the rest of the process.
class Listener {
 public:
  Listener(const sanitizer::Api& api, const std::string& folder);

  Watch& watch() { return watch_; }
  /// A failure is recorded in the watch's coverage, and the program goes on.
  void hear(sanitizer::Domain domain, std::uint32_t event, const void* data) noexcept;
  void record_failure(const char* reason) noexcept;

 private:
  void dispatch(sanitizer::Domain domain, std::uint32_t event, const void* data);
  void on_resource(std::uint32_t event, const void* data);
  void on_graph(std::uint32_t event, const void* data);
  void on_call_entry(const sanitizer::CallData& call);
  void on_call_exit(const sanitizer::CallData& call);
  void on_launch(const sanitizer::LaunchData& data, const Site* captured_at);
  void on_copy(const sanitizer::CopyData& copy);
  void note_if_captured(const sanitizer::CallData& call);
  void start_polling();

  const sanitizer::Api& api_;
  DeviceCode code_;
  Watch watch_;
  Patcher patcher_;
  CapturedLines captured_;

  std::atomic<bool> has_poller_{false};
};

}  // namespace strata::detail
