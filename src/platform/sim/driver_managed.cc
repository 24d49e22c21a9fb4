// SimDriver's managed memory. It never moves, so all that there is to it is what it has been told.
#include "platform/sim/machine.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {

using sim::Machine;

namespace {

SimManagedState& state_of(Machine& machine, Range range) {
  SimManagedState* state = machine.memory.managed_state(range);
  if (state == nullptr) {
    machine.reject(Status::kInvalidValue,
                   "names " + sim::format_range(range) + ", which is not managed");
  }
  return *state;
}

}  // namespace

Status SimDriver::allocate_managed(std::size_t bytes, unsigned flags, Address* address) {
  return machine_->call(Call::kAllocateManaged, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    if (bytes == 0 || (flags != kAttachGlobal && flags != kAttachHost)) {
      return Status::kInvalidValue;
    }
    machine.refuse_if_mode_forbids();
    const SimManagedState state{.attached = flags == kAttachHost};
    return machine.memory.allocate({.range = {0, bytes}, .device = device, .managed = state},
                                   address);
  });
}

Status SimDriver::clear_advice(Range range) {
  return machine_->call(Call::kClearAdvice, [&](Machine& machine) {
    state_of(machine, range).advised = false;
    return Status::kSuccess;
  });
}

Status SimDriver::attach_globally(Address allocation, StreamHandle stream) {
  return machine_->call(Call::kAttachGlobally, [&](Machine& machine) {
    machine.stream_for_work(stream);
    state_of(machine, {allocation, 1}).attached = false;
    return Status::kSuccess;
  });
}

Status SimDriver::was_prefetched(Range range, bool* prefetched) {
  return machine_->call(Call::kWasPrefetched, [&](Machine& machine) {
    const Range moved = state_of(machine, range).prefetched;
    *prefetched = moved.contains(range.address) && range.end() <= moved.end();
    return Status::kSuccess;
  });
}

Status SimDriver::with_managed_state(Range range,
                                     const std::function<void(SimManagedState&)>& use) {
  return machine_->locked("WithManagedState", [&](Machine& machine) {
    SimManagedState* state = machine.memory.managed_state(range);
    if (state != nullptr) use(*state);
    return state != nullptr ? Status::kSuccess : Status::kInvalidValue;
  });
}

}  // namespace strata::detail
