// SimDriver's devices and contexts.
#include "platform/sim/machine.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {

using sim::ContextState;
using sim::Machine;

Status SimDriver::version(int* version) {
  return machine_->call(Call::kVersion, [&](Machine& machine) {
    *version = machine.config.context_events ? 13000 : 12000;
    return Status::kSuccess;
  });
}

Status SimDriver::device_count(int* count) {
  return machine_->call(Call::kDeviceCount, [&](Machine& machine) {
    *count = machine.config.device_count;
    return Status::kSuccess;
  });
}

Status SimDriver::device_info(int device, DeviceInfo* info) {
  return machine_->call(Call::kDeviceInfo, [&](Machine& machine) {
    machine.context_of(device);
    *info = {"Simulated GPU", machine.config.device_bytes, machine.config.page_bytes, true};
    return Status::kSuccess;
  });
}

Status SimDriver::can_access_peer(int device, int peer, bool* can) {
  return machine_->call(Call::kCanAccessPeer, [&](Machine& machine) {
    *can = &machine.context_of(device) != &machine.context_of(peer) && machine.config.peer_access;
    return Status::kSuccess;
  });
}

// The devices are like slices of one card, so the collectives never choose NCCL for them.
Status SimDriver::bus_id(int device, BusId* id) {
  return machine_->call(Call::kBusId, [&](Machine& machine) {
    machine.context_of(device);
    *id = {"0000:00:00.0"};
    return Status::kSuccess;
  });
}

Status SimDriver::retain_primary_context(int device, ContextHandle* context) {
  return machine_->call(Call::kRetainPrimaryContext, [&](Machine& machine) {
    ContextState& primary = machine.context_of(device);
    if (primary.id == 0) {
      primary.id = machine.new_id();
      primary.legacy = {machine.new_id(), device, sim::StreamState::Kind::kLegacy};
      ++primary.times_created;
    }
    ++primary.retains;
    *context = Machine::handle_of(primary);
    return Status::kSuccess;
  });
}

Status SimDriver::release_primary_context(int device) {
  return machine_->call(Call::kReleasePrimaryContext, [&](Machine& machine) {
    ContextState& primary = machine.context_of(device);
    if (primary.retains == 0) machine.reject(Status::kInvalidContext, "has no retain to match");
    if (--primary.retains == 0) machine.destroy_context(primary);
    return Status::kSuccess;
  });
}

Status SimDriver::reset_device(int device) {
  return machine_->locked("ResetDevice", [&](Machine& machine) {
    machine.destroy_context(machine.context_of(device));
    return Status::kSuccess;
  });
}

Status SimDriver::current_context(ContextHandle* context) {
  return machine_->call(Call::kCurrentContext, [&](Machine& machine) {
    const auto& stack = machine.thread().contexts;
    *context = stack.empty() ? nullptr : stack.back();
    return Status::kSuccess;
  });
}

Status SimDriver::set_current_context(ContextHandle context) {
  return machine_->call(Call::kSetCurrentContext, [&](Machine& machine) {
    if (context != nullptr) machine.context_of(context);
    auto& stack = machine.thread().contexts;
    if (!stack.empty()) stack.pop_back();
    if (context != nullptr) stack.push_back(context);
    return Status::kSuccess;
  });
}

Status SimDriver::push_context(ContextHandle context) {
  return machine_->call(Call::kPushContext, [&](Machine& machine) {
    machine.context_of(context);
    machine.thread().contexts.push_back(context);
    return Status::kSuccess;
  });
}

Status SimDriver::pop_context() {
  return machine_->call(Call::kPopContext, [&](Machine& machine) {
    auto& stack = machine.thread().contexts;
    if (stack.empty()) return Status::kInvalidContext;
    stack.pop_back();
    return Status::kSuccess;
  });
}

Status SimDriver::context_id(ContextHandle context, std::uint64_t* id) {
  return machine_->call(Call::kContextId, [&](Machine& machine) {
    *id = machine.live_context(context).id;
    return Status::kSuccess;
  });
}

Status SimDriver::current_device(int* device) {
  return machine_->call(Call::kCurrentDevice, [&](Machine& machine) {
    *device = machine.live_context(nullptr).device;
    return Status::kSuccess;
  });
}

Status SimDriver::synchronize_context() {
  return machine_->call(Call::kSynchronizeContext, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    machine.refuse_if_any_capture(device);
    return machine.wait_for_device(device);
  });
}

Status SimDriver::record_context_event(ContextHandle context, EventHandle event) {
  return machine_->call(Call::kRecordContextEvent, [&](Machine& machine) {
    if (!machine.config.context_events) return Status::kNotSupported;
    const int device = machine.live_context(context).device;
    sim::EventState& fence = machine.event(event);
    if (fence.device != device) return Status::kInvalidHandle;
    machine.refuse_if_any_capture(device);
    fence.position = {machine.scheduler.pending(device)};
    return Status::kSuccess;
  });
}

Status SimDriver::enable_peer_access(ContextHandle peer) {
  return machine_->call(Call::kEnablePeerAccess, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    const int other = machine.live_context(peer).device;
    if (device == other || !machine.config.peer_access) return Status::kPeerAccessUnsupported;
    return machine.memory.enable_peer(device, other) ? Status::kSuccess
                                                     : Status::kPeerAccessAlreadyEnabled;
  });
}

}  // namespace strata::detail
