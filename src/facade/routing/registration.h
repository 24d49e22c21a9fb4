// The state behind a strata::Stream: a stream whose handle stays valid, so that no call has to ask
// the driver about it.
#pragma once

#include <atomic>
#include <memory>

#include "facade/routing/context_stacks.h"

namespace strata::detail {

class Router;

class Registration {
 public:
  Registration(Facade& owner, const Router& owners_router,
               std::shared_ptr<ContextStacks> context_stacks, Caller resolved);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  void begin_capture();
  void end_capture();
  /// As for a capture, but of a stream that is not known yet. Each may be repeated.
  void suspend();
  void resume();
  /// During a capture or a suspension the stream is treated as a raw handle.
  [[nodiscard]] bool capturing() const { return capturing_.load(std::memory_order_relaxed); }

  Facade& facade;
  StreamState& stream;
  StreamSafe& pool;
  const int device;
  const Router& router;
  const std::shared_ptr<ContextStacks> stacks;
  const Caller caller;

 private:
  std::atomic<bool> capturing_{false};
  bool suspended_ = false;
};

}  // namespace strata::detail
