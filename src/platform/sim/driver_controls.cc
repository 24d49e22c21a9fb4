// SimDriver's lifetime, and its controls for tests.
#include "platform/sim/machine.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {

using sim::Machine;

namespace {

/// Runs a control, which unlike a driver call reports failure by throwing.
template <typename Body>
auto control(Machine& target, const char* name, Body body) {
  decltype(body(target)) result{};
  check(target.locked(name,
                      [&](Machine& machine) {
                        result = body(machine);
                        return Status::kSuccess;
                      }),
        name);
  return result;
}

}  // namespace

SimDriver::SimDriver(const SimConfig& config) : machine_(std::make_unique<Machine>(config)) {}

SimDriver::~SimDriver() {
  // In a forked child, the state may be halfway through another thread's call.
  if (machine_->is_forked()) {
    [[maybe_unused]] const Machine* abandoned = machine_.release();
    return;
  }
  // The owners of surviving graphs are still told of their end.
  machine_->locked("shut down", [](Machine& machine) {
    for (const auto& task : machine.scheduler.pending()) task->keep_alive.reset();
    for (const auto& capture : machine.open_captures) capture->graph.reset();
    machine.executables.clear();
    machine.graphs.clear();
    return Status::kSuccess;
  });
}

CallMonitor& SimDriver::calls() { return machine_->monitor; }

void SimDriver::define_kernel(const std::string& name, SimKernelCode code) {
  control(*machine_, "define_kernel", [&](Machine& machine) {
    machine.defined_kernels[name] = std::move(code);
    return true;
  });
}

std::uint64_t SimDriver::hold(StreamHandle stream) {
  return control(*machine_, "hold", [stream](Machine& machine) {
    sim::StreamState& held = machine.stream_for_work(stream);
    Machine::refuse_if_capturing(held);
    machine.enqueue(held,
                    {.held_until = std::chrono::steady_clock::now() + machine.config.hold_timeout});
    const std::uint64_t id = machine.new_id();
    machine.holds[id] = held.position.tasks.front();
    return id;
  });
}

void SimDriver::release(std::uint64_t hold) {
  control(*machine_, "release", [hold](Machine& machine) {
    const auto entry = machine.holds.extract(hold);
    if (entry.empty()) throw sim::Refusal{Status::kInvalidValue};
    machine.scheduler.release(*entry.mapped());
    return true;
  });
}

void SimDriver::set_lazy(std::optional<std::uint64_t> seed) {
  control(*machine_, "set_lazy", [seed](Machine& machine) {
    machine.scheduler.set_lazy(seed);
    return true;
  });
}

bool SimDriver::step() {
  return control(*machine_, "step", [](Machine& machine) { return machine.scheduler.step(); });
}

bool SimDriver::is_in_use(Range range) {
  return control(*machine_, "is_in_use",
                 [range](Machine& machine) { return machine.scheduler.is_in_use(range); });
}

bool SimDriver::can_reach(int device, Range range) {
  return control(*machine_, "can_reach", [=](Machine& machine) {
    return machine.memory.can_reach(machine.context_of(device).device, range);
  });
}

std::size_t SimDriver::device_bytes_in_use(int device) {
  return control(*machine_, "device_bytes_in_use", [device](Machine& machine) {
    return machine.memory.device_bytes(machine.context_of(device).device);
  });
}

std::size_t SimDriver::pinned_bytes_in_use() {
  return control(*machine_, "pinned_bytes_in_use",
                 [](Machine& machine) { return machine.memory.pinned_bytes(); });
}

std::size_t SimDriver::handle_bytes_under(const std::vector<Range>& ranges) {
  return control(*machine_, "handle_bytes_under",
                 [&](Machine& machine) { return machine.memory.handle_bytes_under(ranges); });
}

std::size_t SimDriver::largest_handle_bytes() {
  return control(*machine_, "largest_handle_bytes",
                 [](Machine& machine) { return machine.memory.largest_handle_bytes(); });
}

int SimDriver::contexts_created(int device) {
  return control(*machine_, "contexts_created",
                 [device](Machine& machine) { return machine.context_of(device).times_created; });
}

std::vector<std::string> SimDriver::take_violations() {
  return control(*machine_, "take_violations",
                 [](Machine& machine) { return machine.violations.take(); });
}

std::vector<std::string> SimDriver::leaks() {
  return control(*machine_, "leaks", [](Machine& machine) {
    std::vector<std::string> leaks;
    const auto note = [&leaks](const std::string& what, std::size_t count) {
      if (count > 0) leaks.push_back(what + ": " + std::to_string(count));
    };
    machine.memory.list_leaks(leaks);
    note("streams", machine.streams.size());
    note("events", machine.events.size());
    note("IPC mappings", machine.ipc_mappings.size());
    note("modules", machine.modules.size());
    note("graphs", machine.graphs.size());
    note("executable graphs", machine.executables.size());
    return leaks;
  });
}

}  // namespace strata::detail
