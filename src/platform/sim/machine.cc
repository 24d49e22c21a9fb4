#include "platform/sim/machine.h"

#include <algorithm>
#include <atomic>
#include <csignal>

namespace strata::detail::sim {
namespace {

/// Unlike std::thread::id it is never reused, and it lasts through the thread's destructors.
std::uint64_t thread_serial() {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t serial = ++last;
  return serial;
}

const SimConfig& checked(const SimConfig& config) {
  if (config.device_count < 1 || config.device_count > 64) {
    fail(Status::kInvalidValue, "the simulator has 1 to 64 devices, and " +
                                    std::to_string(config.device_count) + " were asked for");
  }
  return config;
}

}  // namespace

Machine::Machine(const SimConfig& configuration)
    : config(checked(configuration)), memory(config), scheduler(memory, violations) {
  for (int device = 0; device < config.device_count; ++device) {
    contexts.push_back({.device = device});
  }
}

Machine::Guard::Guard(Machine& machine, const char* name) : machine_(machine) {
  machine_.mutex.lock();
  machine_.running_call = name;
}

Machine::Guard::~Guard() {
  const std::vector<Callback> due = std::exchange(machine_.due_callbacks, {});
  machine_.mutex.unlock();
  for (const Callback& callback : due) callback.function(callback.data);
}

void Machine::reject(Status status, const std::string& mistake) {
  violations.add(std::string(running_call) + " " + mistake);
  throw Refusal{status};
}

ThreadState& Machine::thread() {
  const std::uint64_t serial = thread_serial();
  if (const auto known = threads.find(serial); known != threads.end()) return known->second;
  if (threads.size() >= next_thread_sweep_) forget_dead_threads();
  return threads[serial] = {.id = serial, .kernel_id = gettid()};
}

// The kernel is asked, because a thread may call from the very last of its destructors.
void Machine::forget_dead_threads() {
  std::erase_if(threads, [&](const auto& entry) {
    if (tgkill(getpid(), entry.second.kernel_id, 0) == 0) return false;
    for (ContextState& context : contexts) {
      const auto stream = context.per_thread.extract(entry.first);
      if (!stream.empty()) merge(context.orphans, stream.mapped().position.tasks);
    }
    return true;
  });
  next_thread_sweep_ = 2 * threads.size() + 16;
}

ContextHandle Machine::handle_of(ContextState& context) {
  return static_cast<ContextHandle>(static_cast<void*>(&context));
}

ContextState& Machine::context_of(int device) {
  if (device < 0 || device >= config.device_count) throw Refusal{Status::kInvalidDevice};
  return contexts[static_cast<std::size_t>(device)];
}

ContextState& Machine::context_of(ContextHandle handle) {
  for (ContextState& context : contexts) {
    if (handle_of(context) == handle) return context;
  }
  throw Refusal{Status::kInvalidContext};
}

ContextState& Machine::live_context(ContextHandle handle) {
  if (handle == nullptr && !thread().contexts.empty()) handle = thread().contexts.back();
  ContextState& context = context_of(handle);
  if (context.id == 0) throw Refusal{Status::kContextDestroyed};
  return context;
}

StreamState& Machine::stream(StreamHandle handle) {
  if (!is_default_stream(handle)) {
    const auto found = streams.find(handle);
    if (found == streams.end()) {
      reject(Status::kInvalidHandle,
             "names the destroyed stream " + format_address(address_of(handle)));
    }
    return found->second;
  }
  ContextState& context = live_context(nullptr);
  if (handle != per_thread_stream()) return context.legacy;
  StreamState& own = context.per_thread[thread_serial()];
  if (own.id == 0) own = {new_id(), context.device, StreamState::Kind::kBlocking};
  return own;
}

EventState& Machine::event(EventHandle handle) {
  const auto found = events.find(handle);
  if (found == events.end()) {
    reject(Status::kInvalidHandle, "names the dead event " + format_address(address_of(handle)));
  }
  return found->second;
}

std::vector<StreamState*> Machine::streams_of(int device) {
  ContextState& context = context_of(device);
  std::vector<StreamState*> found{&context.legacy};
  for (auto& entry : context.per_thread) found.push_back(&entry.second);
  for (auto& entry : streams) {
    if (entry.second.device == device) found.push_back(&entry.second);
  }
  return found;
}

StreamState& Machine::stream_for_work(StreamHandle handle) {
  StreamState& target = stream(handle);
  refuse_if_blocked_legacy(target);
  if (target.position.capture != nullptr) {
    if (target.position.capture->invalidated) throw Refusal{Status::kCaptureInvalidated};
    return target;
  }
  ContextState& context = context_of(target.device);
  if (target.kind == StreamState::Kind::kBlocking) {
    merge(target.position.tasks, context.legacy.position.tasks);
  } else if (target.kind == StreamState::Kind::kLegacy) {
    merge(target.position.tasks, context.orphans);
    for (const StreamState* other : streams_of(target.device)) {
      if (other->kind == StreamState::Kind::kBlocking) {
        merge(target.position.tasks, other->position.tasks);
      }
    }
  }
  return target;
}

void Machine::enqueue(StreamState& stream, Task task) {
  // Now, because the call can still fail with the name of the host's limit.
  const Status status = memory.bring_to_host(task.kernel);
  if (status != Status::kSuccess) throw Refusal{status};
  task.device = stream.device;
  Position& position = stream.position;
  if (position.capture == nullptr) {
    task.after = position.tasks;
    position.tasks = {scheduler.submit(std::move(task))};
    return;
  }
  const std::shared_ptr<Graph>& graph = position.capture->graph;
  graph->nodes.push_back({std::move(task), graph->nodes.size(), position.nodes});
  position.nodes = {&graph->nodes.back()};
  node_owners[sim::handle_of(&graph->nodes.back())] = graph;
}

Status Machine::health(int device) const {
  return scheduler.has_faulted(device) ? Status::kIllegalAddress : Status::kSuccess;
}

Status Machine::wait_for_device(int device) {
  scheduler.wait(scheduler.pending(device), mutex);
  return health(device);
}

void Machine::destroy_context(ContextState& context) {
  const int device = context.device;
  wait_for_device(device);
  for (const auto& capture : std::vector(open_captures)) {
    if (capture->device != device) continue;
    close_capture(capture);
    graphs.erase(capture->graph_handle);
  }
  std::erase_if(streams, [&](const auto& entry) {
    if (entry.second.device == device) spare_stream_handles.push_back(entry.first);
    return entry.second.device == device;
  });
  std::erase_if(events, [device](const auto& entry) { return entry.second.device == device; });
  std::erase_if(modules, [device](const auto& entry) { return entry.second.device == device; });
  std::erase_if(ipc_mappings, [device](const auto& entry) { return entry.second == device; });
  memory.drop_context(device);
  scheduler.clear_fault(device);
  context = {.device = device, .retains = context.retains, .times_created = context.times_created};
}

bool Machine::blocks_legacy_stream(int device) {
  if (open_captures.empty()) return false;
  const std::vector<StreamState*> all = streams_of(device);
  return std::any_of(all.begin(), all.end(), [](const StreamState* stream) {
    return stream->kind == StreamState::Kind::kBlocking && stream->position.capture != nullptr;
  });
}

void Machine::refuse_if_blocked_legacy(const StreamState& stream) {
  if (stream.kind != StreamState::Kind::kLegacy || !blocks_legacy_stream(stream.device)) return;
  for (const StreamState* other : streams_of(stream.device)) {
    if (other->kind == StreamState::Kind::kBlocking && other->position.capture != nullptr) {
      other->position.capture->invalidated = true;
    }
  }
  throw Refusal{Status::kCaptureImplicit};
}

void Machine::refuse_if_capturing(const StreamState& stream) {
  if (stream.position.capture == nullptr) return;
  stream.position.capture->invalidated = true;
  throw Refusal{Status::kCaptureUnsupported};
}

void Machine::refuse_if_any_capture(int device) {
  bool refused = false;
  for (const auto& capture : open_captures) {
    if (capture->device == device) refused = capture->invalidated = true;
  }
  if (refused) throw Refusal{Status::kCaptureUnsupported};
}

void Machine::refuse_if_mode_forbids() {
  if (open_captures.empty()) return;
  const ThreadState& caller = thread();
  if (caller.mode == CaptureMode::kRelaxed) return;
  bool refused = false;
  for (const auto& capture : open_captures) {
    const bool forbids = capture->thread == caller.id ? capture->mode != CaptureMode::kRelaxed
                                                      : capture->mode == CaptureMode::kGlobal &&
                                                            caller.mode == CaptureMode::kGlobal;
    if (forbids) refused = capture->invalidated = true;
  }
  if (refused) throw Refusal{Status::kCaptureUnsupported};
}

void Machine::close_capture(const std::shared_ptr<Capture>& capture) {
  // Events still point at the capture, and must not keep its graph alive.
  capture->ended = true;
  capture->graph.reset();
  for (ContextState& context : contexts) {
    for (StreamState* stream : streams_of(context.device)) {
      if (stream->position.capture == capture) stream->position = {stream->position.tasks};
    }
  }
  std::erase(open_captures, capture);
}

}  // namespace strata::detail::sim
