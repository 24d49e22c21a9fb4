// SimDriver's memory calls: how they meet contexts, captures and queued work.
#include <algorithm>
#include <cstring>

#include "platform/sim/machine.h"
#include "platform/sim/sim_driver.h"

namespace strata::detail {

using sim::format_range;
using sim::Machine;

namespace {

constexpr unsigned kKnownHostFlags = 7;  // Portable, device map and write-combined.

/// What an IpcHandle holds. A simulated machine ends at its process, so unlike CUDA's handles
/// these open only in the process that made them. That lets threads stand for processes.
struct ExportedMemory {
  Address allocation;
  std::int64_t process;
  std::uint64_t serial;  ///< As with CUDA, a later allocation at the address has another handle.
};

void note_if_in_use(Machine& machine, const char* action, Range range) {
  if (machine.scheduler.is_in_use(range)) {
    machine.violations.add(action + format_range(range) + ", which unfinished work touches");
  }
}

enum class FreeCall : std::uint8_t { kDevice, kHost, kUnregister };

std::optional<sim::Segment> freeable_segment(Machine& machine, Address address, FreeCall call) {
  const std::optional<sim::Segment> segment = machine.memory.segment_at(address);
  const bool matches = segment && segment->range.address == address &&
                       segment->pinned == (call != FreeCall::kDevice) &&
                       segment->registered == (call == FreeCall::kUnregister);
  return matches ? segment : std::nullopt;
}

Status free_segment(Machine& machine, Address address, FreeCall call) {
  machine.live_context(nullptr);
  if (address == 0) return Status::kSuccess;
  machine.refuse_if_mode_forbids();
  const std::optional<sim::Segment> segment = freeable_segment(machine, address, call);
  if (!segment) {
    machine.reject(Status::kInvalidValue,
                   "names " + format_address(address) + ", which is no such allocation");
  }
  const Status status = machine.wait_for_device(segment->device);
  note_if_in_use(machine, "freed ", segment->range);
  machine.memory.free(address);
  return status;
}

/// The virtual memory calls are given only values that the driver handed out, so an invalid one is
/// the caller's mistake even where the caller ignores the result.
Status expect_valid(Machine& machine, Status status, Range range) {
  if (status == Status::kInvalidValue) machine.reject(status, "misuses " + format_range(range));
  return status;
}

}  // namespace

Status SimDriver::memory_info(std::size_t* free, std::size_t* total) {
  return machine_->call(Call::kMemoryInfo, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    machine.refuse_if_mode_forbids();
    *total = machine.config.device_bytes;
    *free = *total - machine.memory.device_bytes(device);
    return Status::kSuccess;
  });
}

Status SimDriver::allocate_device(std::size_t bytes, Address* address) {
  return machine_->call(Call::kAllocateDevice, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    if (bytes == 0) return Status::kInvalidValue;
    machine.refuse_if_mode_forbids();
    return machine.memory.allocate({{0, bytes}, device}, address);
  });
}

Status SimDriver::free_device(Address address) {
  return machine_->call(Call::kFreeDevice, [&](Machine& machine) {
    return free_segment(machine, address, FreeCall::kDevice);
  });
}

Status SimDriver::allocate_pinned(std::size_t bytes, unsigned flags, Address* address) {
  return machine_->call(Call::kAllocatePinned, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    if ((flags & ~kKnownHostFlags) != 0) return Status::kInvalidValue;
    machine.refuse_if_mode_forbids();
    *address = 0;
    return bytes == 0 ? Status::kSuccess
                      : machine.memory.allocate({{0, bytes}, device, true, flags}, address);
  });
}

Status SimDriver::free_pinned(Address address) {
  return machine_->call(Call::kFreePinned, [&](Machine& machine) {
    return free_segment(machine, address, FreeCall::kHost);
  });
}

Status SimDriver::register_host(Range range, unsigned flags) {
  return machine_->call(Call::kRegisterHost, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    machine.refuse_if_mode_forbids();
    if (range.empty() || machine.memory.is_known(range.address)) return Status::kInvalidValue;
    machine.memory.add({range, device, true, flags, true});
    return Status::kSuccess;
  });
}

Status SimDriver::unregister_host(Address address) {
  return machine_->call(Call::kUnregisterHost, [&](Machine& machine) {
    return free_segment(machine, address, FreeCall::kUnregister);
  });
}

// The simulator has no stream-ordered frees of its own, so one waits for the device.
Status SimDriver::free_foreign(Address address, bool pinned, StreamHandle stream) {
  return machine_->call(Call::kFreeForeign, [&](Machine& machine) {
    const FreeCall call = pinned && stream == nullptr ? FreeCall::kHost : FreeCall::kDevice;
    return freeable_segment(machine, address, call) ? free_segment(machine, address, call)
                                                    : Status::kInvalidValue;
  });
}

Status SimDriver::find_allocation(Address address, Range* range,
                                  std::optional<unsigned>* host_flags) {
  return machine_->locked("FindAllocation", [&](Machine& machine) {
    const std::optional<sim::Segment> segment = machine.memory.segment_at(address);
    if (!segment) return Status::kInvalidValue;
    *range = segment->range;
    *host_flags = segment->pinned ? std::optional(segment->host_flags) : std::nullopt;
    return Status::kSuccess;
  });
}

Status SimDriver::allocation_range(Address address, Range* range) {
  return machine_->call(Call::kAllocationRange, [&](Machine& machine) {
    machine.live_context(nullptr);
    const std::optional<sim::Segment> segment = machine.memory.segment_at(address);
    const std::optional<Range> found =
        segment ? segment->range : machine.memory.mapping_at(address);
    *range = found.value_or(Range{});
    return found ? Status::kSuccess : Status::kInvalidValue;
  });
}

Status SimDriver::allocation_context(Address address, ContextHandle* context) {
  return machine_->call(Call::kAllocationContext, [&](Machine& machine) {
    const std::optional<sim::Segment> segment = machine.memory.segment_at(address);
    *context = segment ? Machine::handle_of(machine.context_of(segment->device)) : nullptr;
    return segment || machine.memory.mapping_at(address) ? Status::kSuccess : Status::kInvalidValue;
  });
}

Status SimDriver::export_memory(Address allocation, IpcHandle* handle) {
  return machine_->call(Call::kExportMemory, [&](Machine& machine) {
    machine.live_context(nullptr);
    const std::optional<sim::Segment> segment = machine.memory.segment_at(allocation);
    if (!segment || segment->pinned || segment->managed) return Status::kInvalidValue;
    const ExportedMemory exported{segment->range.address, getpid(), segment->serial};
    *handle = {};
    std::memcpy(handle, &exported, sizeof(exported));
    return Status::kSuccess;
  });
}

Status SimDriver::open_memory(const IpcHandle& handle, Address* mapping) {
  return machine_->call(Call::kOpenMemory, [&](Machine& machine) {
    const int device = machine.live_context(nullptr).device;
    ExportedMemory exported{};
    std::memcpy(&exported, &handle, sizeof(exported));
    if (exported.process != getpid() || !machine.memory.segment_at(exported.allocation)) {
      return Status::kInvalidHandle;
    }
    machine.ipc_mappings.emplace(exported.allocation, device);
    *mapping = exported.allocation;
    return Status::kSuccess;
  });
}

Status SimDriver::close_memory(Address mapping) {
  return machine_->call(Call::kCloseMemory, [&](Machine& machine) {
    const std::pair<const Address, int> opened(mapping, machine.live_context(nullptr).device);
    const auto found = std::find(machine.ipc_mappings.begin(), machine.ipc_mappings.end(), opened);
    if (found == machine.ipc_mappings.end()) {
      machine.reject(Status::kInvalidValue,
                     "names " + format_address(mapping) + ", which is not open");
    }
    machine.ipc_mappings.erase(found);
    return Status::kSuccess;
  });
}

Status SimDriver::reserve_addresses(std::size_t bytes, Address* address) {
  return machine_->call(Call::kReserveAddresses,
                        [&](Machine& machine) { return machine.memory.reserve(bytes, address); });
}

Status SimDriver::free_addresses(Range range) {
  return machine_->call(Call::kFreeAddresses, [&](Machine& machine) {
    return expect_valid(machine, machine.memory.unreserve(range), range);
  });
}

Status SimDriver::create_pages(int device, std::size_t bytes, PagesHandle* pages) {
  return machine_->call(Call::kCreatePages, [&](Machine& machine) {
    return machine.memory.create_pages(machine.context_of(device).device, bytes, pages);
  });
}

Status SimDriver::create_host_pages(int device, std::size_t bytes, PagesHandle* pages) {
  return machine_->call(Call::kCreateHostPages, [&](Machine& machine) {
    return machine.memory.create_pages(machine.context_of(device).device, bytes, pages, true);
  });
}

Status SimDriver::release_pages(PagesHandle pages) {
  return machine_->call(Call::kReleasePages, [&](Machine& machine) {
    const Status status = machine.memory.release_pages(pages);
    if (status != Status::kSuccess) machine.reject(status, "names pages that are gone");
    return status;
  });
}

Status SimDriver::map_pages(Range range, PagesHandle pages) {
  return machine_->call(Call::kMapPages, [&](Machine& machine) {
    return expect_valid(machine, machine.memory.map_pages(range, pages), range);
  });
}

Status SimDriver::unmap_pages(Range range) {
  return machine_->call(Call::kUnmapPages, [&](Machine& machine) {
    note_if_in_use(machine, "unmapped ", range);
    return expect_valid(machine, machine.memory.unmap_pages(range), range);
  });
}

Status SimDriver::grant_access(Range range, int device) {
  return machine_->call(Call::kGrantAccess, [&](Machine& machine) {
    machine.context_of(device);
    return expect_valid(machine, machine.memory.grant_access(range, device), range);
  });
}

Status SimDriver::retain_pages(Address address, PagesHandle* pages) {
  return machine_->call(Call::kRetainPages, [&](Machine& machine) {
    return machine.memory.retain_pages(address, pages);
  });
}

Status SimDriver::export_pages(PagesHandle pages, int* descriptor) {
  return machine_->call(Call::kExportPages, [&](Machine& machine) {
    const Status status = machine.memory.export_pages(pages, descriptor);
    if (status == Status::kInvalidValue) machine.reject(status, "names pages that it may not");
    return status;
  });
}

Status SimDriver::import_pages(int descriptor, PagesHandle* pages) {
  return machine_->call(Call::kImportPages, [&](Machine& machine) {
    return machine.memory.import_pages(descriptor, pages);
  });
}

}  // namespace strata::detail
