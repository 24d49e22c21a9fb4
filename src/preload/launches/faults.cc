#include "preload/launches/faults.h"

#include <chrono>

#include "base/backoff.h"
#include "base/lazy.h"
#include "checks/inspector.h"
#include "checks/recent_launches.h"
#include "flags/environment.h"
#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

using Moment = RecentLaunches::Moment;

constexpr std::chrono::seconds kLongestWait{1};

/// compute-sanitizer names the kernel itself, and would report the calls that probe for its name.
bool keeps_launches() {
  static constinit Lazy<bool> keeps;
  return keeps.get([] {
    const Options& options = facade().first_options();
    return has_checks(options) && !options.sanitizer_annotations;
  });
}

bool launches_may_block() {
  static constinit Lazy<bool> may;
  return may.get([] { return read_variable("CUDA_LAUNCH_BLOCKING").has_value(); });
}

/// A stream that takes work and is not being captured.
struct Lane {
  std::shared_ptr<Context> context;
  StreamHandle stream = nullptr;
  RecentLaunches::Queue queue;

  void finish(Moment before) const {
    recent_launches().finish(before, queue.context, queue.stream);
  }
};

std::optional<Lane> lane_of(StreamHandle stream) {
  // Asking for a capturing stream's id would invalidate the capture, so that is ruled out first.
  if (facade().router().open_devices() == nullptr && !live_device()) return std::nullopt;
  Driver& driver = *facade().router().devices().driver();
  CaptureStatus capture = CaptureStatus::kNone;
  std::uint64_t id = 0;
  if (driver.capture_status(stream, &capture) != Status::kSuccess ||
      capture != CaptureStatus::kNone || driver.stream_id(stream, &id) != Status::kSuccess) {
    return std::nullopt;
  }
  const std::shared_ptr<ContextStacks> stacks = stacks_of_stream(stream);
  if (stacks == nullptr) return std::nullopt;
  return Lane{stacks->shared_context(), stream, {stacks->context().id(), id}};
}

/// A stream that is idle has finished its launches, whichever way the program waited for them.
void catch_up_with(const Lane& lane) {
  const Moment before = recent_launches().now();
  Status progress = Status::kNotReady;
  lane.context->unless_capturing([&] {
    const RelaxedCapture relaxed(lane.context->driver());
    progress = real().cuStreamQuery(lane.stream);
  });
  if (noticed(progress) == Status::kSuccess) lane.finish(before);
}

}  // namespace

Status noticed(Status status) noexcept {
  if (status == Status::kSuccess || !poisons_context(status)) return status;
  quietly([&] {
    if (Inspector* inspector = facade().debug().inspector()) {
      inspector->on_device_error(Error(static_cast<int>(status), describe(status)));
    }
  });
  return status;
}

Status remembered(const KernelCall& launch, const DriverCall& call) noexcept {
  std::optional<Lane> lane;
  Moment begun = 0;
  quietly([&] {
    if (keeps_launches()) lane = lane_of(launch.stream);
    if (!lane) return;
    inspect_at_exit(Place::gpu(lane->context->device()));  // The program may allocate nothing.
    catch_up_with(*lane);
    begun = recent_launches().begin(recent_launches().launch_here(launch.name()), lane->queue);
  });
  const Status status = call();
  if (!lane) return noticed(status);
  quietly([&] {
    // Only a launch that blocks can fail with its own fault. A debugger or a tool may make it so.
    const bool may_be_at_fault =
        poisons_context(status) &&
        (launches_may_block() || recent_launches().unfinished().size() == 1);
    recent_launches().end(begun, status == Status::kSuccess || may_be_at_fault);
    if (status == Status::kSuccess && launches_may_block()) catch_up_with(*lane);
  });
  return noticed(status);
}

Status awaiting_stream(StreamHandle stream, const DriverCall& wait) noexcept {
  std::optional<Lane> lane;
  Moment before = 0;
  // Another thread may destroy the stream as soon as the wait is over.
  quietly([&] {
    if (keeps_launches()) lane = lane_of(stream);
    if (lane) before = recent_launches().now();
  });
  const Status status = wait();
  if (status == Status::kSuccess && lane) quietly([&] { lane->finish(before); });
  return noticed(status);
}

Status awaiting_context(ContextHandle context, const DriverCall& wait) noexcept {
  Moment before = 0;
  quietly([&] { before = keeps_launches() ? recent_launches().now() : 0; });
  const Status status = wait();
  if (status != Status::kSuccess || before == 0) return noticed(status);
  quietly([&] {
    // A green context has an id of its own, so a wait for one clears nothing.
    Driver& driver = *facade().router().devices().driver();
    std::uint64_t id = 0;
    if (driver.context_id(context != nullptr ? context : current_context(driver), &id) ==
        Status::kSuccess) {
      recent_launches().finish(before, id);
    }
  });
  return status;
}

// A kernel may be waiting for the host, so this gives up after a while.
void await_launches() noexcept {
  quietly([] {
    if (!keeps_launches() || recent_launches().unfinished().empty()) return;
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    const auto contexts = facade().router().devices().contexts();
    for (const auto& stacks : *contexts) {
      const Context& context = stacks->context();
      const auto wait = [&](EventHandle event) {
        Status progress = context.driver().query_event(event);
        for (Backoff backoff;
             progress == Status::kNotReady && std::chrono::steady_clock::now() < deadline;
             backoff.sleep()) {
          progress = context.driver().query_event(event);
        }
        return progress;
      };
      if (context.alive())
        context.unless_capturing([&] { noticed(context.with_event_behind_all_work(wait)); });
    }
  });
}

}  // namespace strata::detail::preload
