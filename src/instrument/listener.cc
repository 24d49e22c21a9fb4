#include "instrument/listener.h"

#include <chrono>
#include <mutex>
#include <thread>

#include "base/blocked_signals.h"
#include "base/log.h"
#include "base/scoped_count.h"
#include "base/text.h"
#include "base/thread_record.h"
#include "checks/recent_launches.h"
#include "platform/backend.h"
#include "platform/cuda_abi.h"
#include "platform/per_process.h"

namespace strata::detail {
namespace {

using namespace sanitizer;

/// A kernel that spins on an unwritten flag never ends, and its finding must still come out.
constexpr std::chrono::milliseconds kPollingPause{50};

/// What has happened inside the driver call that this thread is making.
struct CurrentCall {
  Moment began = 0;
  RecentLaunches::Moment began_for_suspects = 0;
  bool launched = false;
  RecentLaunches::Lines lines{};  ///< All the kernels of a graph share them.
  std::optional<SynchronizeData> finished{};
  bool finished_all_streams = false;
  Range arrived{};  ///< On the host, by a copy from `arrived_from`.
  Address arrived_from = 0;
};

struct Polling {
  std::mutex mutex;
  bool is_over = false;
};

thread_local CurrentCall current_call;
thread_local int depth = 0;  // The listener's own calls come back to it.

template <typename Data>
const Data& as(const void* data) {
  return *static_cast<const Data*>(data);
}

bool is_launch(std::string_view call) {
  return call.starts_with("cuLaunchKernel") ||
         (call.starts_with("cuLaunchCooperativeKernel") && !contains(call, "MultiDevice"));
}

/// After one of these the program may act on a kernel's results, and crash of them.
bool may_wait(std::string_view call) {
  return contains(call, "Synchronize") || call.starts_with("cuMemcpy");
}

/// A block that sleeps and wakes is the same block, with the same bytes written and unwritten.
bool is_moving_a_tag() { return this_thread().tag_moves > 0; }

bool is_dense(const CopyData& copy) {
  return (copy.height <= 1 && copy.depth <= 1) || copy.width == copy.to_pitch;
}

StreamHandle stream_of(const CallData& launch) {
  const std::string_view name = launch.name;
  StreamHandle stream = name.starts_with("cuLaunchKernelEx")
                            ? as<const cuda_abi::LaunchConfig*>(launch.parameters)->stream
                            : as<LaunchParameters>(launch.parameters).stream;
  return stream == nullptr && name.ends_with("_ptsz") ? per_thread_stream() : stream;
}

/// Under `strata run` the intercept has found them. Otherwise this stands in for it, so that a
/// linked program's fault has suspects too.
RecentLaunches::Lines lines_of(const LaunchData& data) {
  RecentLaunches::Lines& lines = current_call.lines;
  if (lines.launched_at == nullptr) lines = RecentLaunches::in_progress();
  if (lines.launched_at != nullptr) return lines;
  RecentLaunches& recent = recent_launches();
  const auto begun = recent.begin(recent.launch_here(data.name),
                                  {address_of(data.context), address_of(data.stream)});
  lines = RecentLaunches::in_progress();
  recent.end(begun, true);
  return lines;
}

}  // namespace

Listener::Listener(const Api& api, const std::string& folder)
    : api_(api),
      watch_(folder, [this](DeviceWord pc, KernelAccess& access) { code_.locate(pc, access); }),
      patcher_(api, watch_, code_) {}

void Listener::hear(Domain domain, std::uint32_t event, const void* data) noexcept {
  if (depth != 0) return;
  const ScopedCount inside(depth);
  try {
    dispatch(domain, event, data);
  } catch (const std::exception& error) {
    record_failure(error.what());
  }
}

void Listener::record_failure(const char* reason) noexcept {
  try {
    if (!watch_.coverage().failure.empty()) return;
    watch_.change_coverage([&](WatchCoverage& coverage) { coverage.failure = reason; });
    log(LogLevel::kWarning, std::string("the watch is incomplete. ") + reason);
    watch_.save(false);
  } catch (const std::exception&) {
    // There is nobody else to tell.
  }
}

// Domains that were not enabled call too.
void Listener::dispatch(Domain domain, std::uint32_t event, const void* data) {
  if (domain == Domain::kDriverCall) {
    const auto& call = as<CallData>(data);
    call.is_exit != 0 ? on_call_exit(call) : on_call_entry(call);
  } else if (domain == Domain::kResource) {
    on_resource(event, data);
  } else if (domain == Domain::kGraph) {
    on_graph(event, data);
  } else if (domain == Domain::kLaunch && event == kLaunchBegins) {
    on_launch(as<LaunchData>(data), nullptr);
  } else if (domain == Domain::kCopy && event == kCopyStarting && !is_moving_a_tag()) {
    const auto& copy = as<CopyData>(data);
    on_copy(copy);
    if (copy.direction != Direction::kToHost || !is_dense(copy)) return;
    current_call.arrived = {copy.to, copy.bytes};
    current_call.arrived_from = copy.from;
  } else if (domain == Domain::kSynchronize &&
             (event == kStreamSynchronized || event == kContextSynchronized)) {
    current_call.finished = as<SynchronizeData>(data);
    current_call.finished_all_streams = event == kContextSynchronized;
  }
}

void Listener::on_resource(std::uint32_t event, const void* data) {
  switch (event) {
    case kContextStarting:
      return patcher_.note_context_starting(as<ContextData>(data).context);
    case kContextCreated:
      return patcher_.add_context(as<ContextData>(data).context);
    case kContextEnding:
      return patcher_.remove_context(as<ContextData>(data).context);
    case kModuleLoaded:
      return patcher_.add_module(as<ModuleData>(data));
    case kModuleUnloading:
      return patcher_.remove_module(as<ModuleData>(data).module);
    case kDeviceMemoryFreed:
    case kHostMemoryFreed:
      if (is_moving_a_tag()) return;
      return watch_.forget({as<MemoryData>(data).address, as<MemoryData>(data).bytes});
    default:
      return;
  }
}

void Listener::on_graph(std::uint32_t event, const void* data) {
  if (event == kExecutableCreated) {
    captured_.instantiate(as<ExecutableData>(data).graph, as<ExecutableData>(data).executable);
  } else if (event == kExecutableEnding) {
    captured_.forget(as<ExecutableData>(data).executable);
  } else if (event == kGraphBegins) {
    captured_.begin_replay(as<GraphData>(data).executable);
  } else if (event == kNodeBegins) {
    const auto& node = as<NodeData>(data);
    if (node.type == NodeType::kCopy) return on_copy(node.copy);
    if (node.type != NodeType::kKernel) return;
    on_launch(node.kernel, captured_.next(node.executable, node.kernel.name));
  }
}

void Listener::on_call_entry(const CallData& call) {
  const std::string_view name = call.name;
  current_call =
      may_wait(name) ? CurrentCall{watch_.now(), recent_launches().now()} : CurrentCall{};
  if (name == "cuGraphDestroy" || name.starts_with("cuGraphExecUpdate")) {
    captured_.forget(as<const void*>(call.parameters));
  } else if (name.starts_with("cuTensorMapEncode")) {
    watch_.change_coverage([](WatchCoverage& coverage) { ++coverage.tensor_maps; });
  }
}

// The driver holds none of its locks here, so this is where findings are made.
void Listener::on_call_exit(const CallData& call) {
  const CurrentCall done = current_call;
  if (poisons_context(*call.result)) return watch_.note_finished(watch_.now());
  if (*call.result != Status::kSuccess) return;
  if (done.finished) {
    auto [context, stream] = *done.finished;
    const bool is_whole = done.finished_all_streams;
    recent_launches().finish(done.began_for_suspects, address_of(context),
                             is_whole ? std::nullopt : std::optional(address_of(stream)));
    if (const HitRing* ring = patcher_.ring_of(context)) {
      watch_.note_finished(done.began, ring, is_whole ? std::nullopt : std::optional(stream));
    }
  } else if (done.launched || may_wait(call.name)) {
    if (done.launched && !has_poller_.exchange(true)) start_polling();
    watch_.poll();
  } else if (is_launch(call.name)) {
    note_if_captured(call);
  }
  if (!done.arrived.empty()) watch_.note_arrival(done.arrived, done.arrived_from);
}

void Listener::note_if_captured(const CallData& call) {
  CaptureInfo capture;
  StreamHandle stream = stream_of(call);
  if (call.kernel != nullptr &&
      open_backend({})->capture_info(stream, &capture) == Status::kSuccess &&
      capture.status == CaptureStatus::kActive) {
    captured_.add(capture.graph, call.kernel, stream, watch_.sites().here());
  }
}

void Listener::on_launch(const LaunchData& data, const Site* captured_at) {
  current_call.launched = true;
  const Patcher::Treatment treatment = patcher_.prepare(data);
  DeviceWord label = kUnwatchedLaunch;
  if (treatment == Patcher::Treatment::kWatched) {
    const auto [launched_at, python_was_at] = lines_of(data);
    label = watch_.note_launch({data.name, launched_at, captured_at, python_was_at}, data.stream);
  } else {
    watch_.change_coverage([&](WatchCoverage& coverage) {
      ++(treatment == Patcher::Treatment::kUnchosen ? coverage.unchosen_launches
                                                    : coverage.unpatched_launches);
    });
  }
  const Result result = api_.sanitizerSetLaunchCallbackData(
      data.handle, data.function, data.sanitizer_stream, pointer_to(label));
  if (treatment == Patcher::Treatment::kWatched) api_.check(result, "Labelling a launch");
}

void Listener::on_copy(const CopyData& copy) {
  watch_.note_copy({copy.to, copy.bytes}, copy.from, is_dense(copy));
}

void Listener::start_polling() {
  // The logs go when CUDA shuts down. It has registered its handler by now, so this one runs first.
  std::atexit([] {
    const std::lock_guard lock(per_process<Polling>().mutex);
    per_process<Polling>().is_over = true;
  });
  const BlockedSignals blocked;
  std::thread([this, &polling = per_process<Polling>()] {
    for (;; std::this_thread::sleep_for(kPollingPause)) {
      const std::lock_guard lock(polling.mutex);
      if (polling.is_over) return;
      try {
        watch_.poll();
        watch_.save(false);
      } catch (const std::exception& error) {
        record_failure(error.what());
      }
    }
  }).detach();
}

}  // namespace strata::detail
