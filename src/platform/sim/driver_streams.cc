// SimDriver's streams, and the work that they take.
#include <algorithm>
#include <cstring>

#include "platform/sim/machine.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {

using sim::Machine;
using sim::StreamState;

namespace {

Status create(Machine& machine, StreamState::Kind kind, StreamHandle* handle) {
  const int device = machine.live_context(nullptr).device;
  if (machine.spare_stream_handles.empty()) {
    *handle = machine.new_handle<StreamHandle>();
  } else {
    *handle = machine.spare_stream_handles.back();
    machine.spare_stream_handles.pop_back();
  }
  machine.streams[*handle] = {machine.new_id(), device, kind};
  return Status::kSuccess;
}

/// A stream that the host is about to wait for or ask about.
StreamState& stream_to_watch(Machine& machine, StreamHandle handle) {
  StreamState& stream = machine.stream(handle);
  Machine::refuse_if_capturing(stream);
  machine.refuse_if_blocked_legacy(stream);
  machine.refuse_if_mode_forbids();
  return stream.kind == StreamState::Kind::kLegacy ? machine.stream_for_work(handle) : stream;
}

void require_mapped(Machine& machine, Range range) {
  if (!machine.memory.can_reach(sim::Memory::kAnyDevice, range)) {
    machine.reject(Status::kInvalidValue,
                   "names " + sim::format_range(range) + ", which is not all allocated");
  }
}

}  // namespace

Status SimDriver::create_stream(StreamHandle* stream) {
  return machine_->call(Call::kCreateStream, [&](Machine& machine) {
    return create(machine, StreamState::Kind::kNonBlocking, stream);
  });
}

Status SimDriver::create_blocking_stream(StreamHandle* stream) {
  return machine_->locked("CreateBlockingStream", [&](Machine& machine) {
    return create(machine, StreamState::Kind::kBlocking, stream);
  });
}

Status SimDriver::destroy_stream(StreamHandle stream) {
  return machine_->call(Call::kDestroyStream, [&](Machine& machine) {
    if (is_default_stream(stream)) return Status::kInvalidHandle;
    const StreamState& doomed = machine.stream(stream);
    if (const auto capture = doomed.position.capture; capture && capture->origin == doomed.id) {
      machine.close_capture(capture);
      machine.graphs.erase(capture->graph_handle);
    }
    if (doomed.kind == StreamState::Kind::kBlocking) {
      merge(machine.context_of(doomed.device).orphans, doomed.position.tasks);
    }
    machine.streams.erase(stream);
    machine.spare_stream_handles.push_back(stream);
    return Status::kSuccess;
  });
}

Status SimDriver::stream_id(StreamHandle stream, std::uint64_t* id) {
  return machine_->call(Call::kStreamId, [&](Machine& machine) {
    const StreamState& state = machine.stream(stream);
    Machine::refuse_if_capturing(state);
    machine.refuse_if_blocked_legacy(state);
    *id = state.id;
    return Status::kSuccess;
  });
}

Status SimDriver::stream_context(StreamHandle stream, ContextHandle* context) {
  return machine_->call(Call::kStreamContext, [&](Machine& machine) {
    const StreamState& state = machine.stream(stream);
    const auto& capture = state.position.capture;
    if (capture && capture->invalidated) return Status::kCaptureInvalidated;
    machine.refuse_if_blocked_legacy(state);
    *context = Machine::handle_of(machine.context_of(state.device));
    return Status::kSuccess;
  });
}

Status SimDriver::is_blocking_stream(StreamHandle stream, bool* blocking) {
  return machine_->locked("IsBlockingStream", [&](Machine& machine) {
    *blocking = machine.stream(stream).kind != StreamState::Kind::kNonBlocking;
    return Status::kSuccess;
  });
}

Status SimDriver::synchronize_stream(StreamHandle stream) {
  return machine_->call(Call::kSynchronizeStream, [&](Machine& machine) {
    const StreamState& state = stream_to_watch(machine, stream);
    const int device = state.device;
    machine.scheduler.wait(state.position.tasks, machine.mutex);
    return machine.health(device);
  });
}

Status SimDriver::query_stream(StreamHandle stream) {
  return machine_->locked("QueryStream", [&](Machine& machine) {
    const StreamState& state = stream_to_watch(machine, stream);
    return machine.scheduler.poll(state.position.tasks) ? machine.health(state.device)
                                                        : Status::kNotReady;
  });
}

Status SimDriver::launch(StreamHandle stream, SimKernel kernel) {
  return machine_->locked("Launch", [&](Machine& machine) {
    machine.enqueue(machine.stream_for_work(stream), {.kernel = std::move(kernel)});
    return Status::kSuccess;
  });
}

namespace {

template <typename Unit>
Status queue_fill(Machine& machine, Range range, Unit value, StreamHandle stream) {
  machine.live_context(nullptr);
  StreamState& state = machine.stream_for_work(stream);
  if (range.empty()) return Status::kSuccess;
  if (range.address % sizeof value != 0) return Status::kInvalidValue;
  require_mapped(machine, range);
  const auto fill = [=] {
    if constexpr (sizeof value == 1) {
      std::memset(pointer_to(range.address), value, range.bytes);
    } else {
      std::fill_n(static_cast<Unit*>(pointer_to(range.address)), range.bytes / sizeof value, value);
    }
  };
  machine.enqueue(state, {.kernel = {.body = fill, .writes = {range}}});
  return Status::kSuccess;
}

}  // namespace

Status SimDriver::fill_async(Range range, std::uint8_t value, StreamHandle stream) {
  return machine_->call(Call::kFillAsync, [&](Machine& machine) {
    return queue_fill(machine, range, value, stream);
  });
}

Status SimDriver::fill_words_async(Range range, std::uint32_t word, StreamHandle stream) {
  return machine_->call(Call::kFillAsync,
                        [&](Machine& machine) { return queue_fill(machine, range, word, stream); });
}

Status SimDriver::copy_async(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return machine_->call(Call::kCopyAsync, [&](Machine& machine) {
    machine.live_context(nullptr);
    StreamState& state = machine.stream_for_work(stream);
    if (bytes == 0) return Status::kSuccess;
    if (to == 0 || from == 0) return Status::kInvalidValue;
    machine.monitor.bytes_copied += bytes;

    SimKernel copy{.body = [=] { std::memmove(pointer_to(to), pointer_to(from), bytes); }};
    if (machine.memory.is_known(from)) copy.reads = {{from, bytes}};
    if (machine.memory.is_known(to)) copy.writes = {{to, bytes}};
    for (const Range range : copy.reads) require_mapped(machine, range);
    for (const Range range : copy.writes) require_mapped(machine, range);

    // The driver stages pageable memory: it has read a source, and written a destination, by the
    // time that it returns.
    const bool queued = state.position.capture == nullptr;
    const bool waits = queued && copy.writes.empty();
    if (queued && copy.reads.empty() && !waits) {
      const auto* source = static_cast<const char*>(pointer_to(from));
      copy.body = [to, staged = std::vector(source, source + bytes)] {
        std::memcpy(pointer_to(to), staged.data(), staged.size());
      };
    }
    machine.enqueue(state, {.kernel = std::move(copy), .is_copy = true});
    if (waits) machine.scheduler.wait(state.position.tasks, machine.mutex);
    return Status::kSuccess;
  });
}

}  // namespace strata::detail
