#include "facade/sharing/exports.h"

#include <map>

#include "base/place.h"
#include "facade/facade.h"
#include "facade/instances.h"
#include "facade/sharing/page_server.h"
#include "facade/sharing/sharing.h"
#include "platform/per_process.h"

namespace strata::detail::sharing {
namespace {

/// The latest of the driver's handles for each base address.
struct ExportedAllocations {
  Mutex mutex;
  std::map<Address, IpcHandle> handles;
};

Facade& facade() { return Access::facade(global_allocator()); }

[[noreturn]] void refuse(Address address, const std::string& cause,
                         Status status = Status::kInvalidValue) {
  fail(status, "Cannot export " + format_address(address) + ": " + cause);
}

/// A block's padding counts as its own.
bool is_in_live_blocks(Range range) {
  for (Address next = range.address; next < range.end();) {
    const std::optional<BlockInfo> block = facade().find(pointer_to(next));
    if (!block) return false;
    next = round_up(address_of(block->address) + block->bytes, kMinAlignment);
  }
  return true;
}

/// Null if the driver has no allocation there, or one without a context.
std::shared_ptr<ContextStacks> owner_of_allocation(Address address) {
  Devices& cuda = facade().router().devices();
  ContextHandle context = nullptr;
  const Status status = cuda.driver()->allocation_context(address, &context);
  return status == Status::kSuccess && context != nullptr ? cuda.of(context) : nullptr;
}

/// Null unless the address is in a tag that sleeps, or is about to.
TagName sleeping_tag_at(const ContextStacks& stacks, Address address) {
  const TagHeap* heap = stacks.tag_heap_at(address);
  return heap != nullptr && !heap->tag().is_awake() ? heap->tag().name() : nullptr;
}

PageServer::Reply respond(const Ticket& ticket, const Part& part) {
  PageServer::Reply reply;
  if (const auto stacks = facade().router().holder_of(ticket.range.address).stacks) {
    if (TagName tag = sleeping_tag_at(*stacks, ticket.range.address)) {
      fail(Status::kIllegalState,
           "The memory is in its tag " + in_quotes(tag) + ", which is asleep");
    }
    const DriverScope scope(stacks->context());
    Driver& driver = stacks->context().driver();
    if (part.serial != 0) {
      reply.descriptor = ExportedPages::instance().descriptor_of(driver, part);
      if (reply.descriptor != nullptr) return reply;
    } else if (!ticket.in_live_blocks || is_in_live_blocks(ticket.range)) {
      reply.parts = ExportedPages::instance().find(driver, ticket.range);
      if (!reply.parts.empty() && fingerprint_of(reply.parts) == ticket.fingerprint) return reply;
    }
  }
  fail(Status::kInvalidHandle, "It has freed the memory since it exported it, or put it to sleep");
}

IpcHandle export_pages(ContextStacks& stacks, Range range, bool in_live_blocks) {
  if (const Spill* spill = stacks.spill_at(range.address);
      spill != nullptr && spill->host_bytes_in(range) > 0) {
    refuse(range.address, "it has spilled to the host. Copy it to the device once there is room");
  }
  const Parts parts = ExportedPages::instance().add(stacks.context().driver(), range);
  if (parts.empty()) refuse(range.address, "the driver does not say which pages are under it");
  return to_handle({PageServer::start(respond), range, fingerprint_of(parts), in_live_blocks});
}

Handle export_allocation(Driver& driver, Range range) {
  Range whole;
  Handle handle;
  Status status = driver.allocation_range(range.address, &whole);
  if (status == Status::kSuccess) status = driver.export_memory(whole.address, &handle.memory);
  if (status != Status::kSuccess) {
    refuse(range.address,
           "the driver shares no pinned or managed memory, and answers: " + describe(status),
           status);
  }
  if (range.end() > whole.end()) {
    refuse(range.address, format_bytes(range.bytes) + " run past the end of its allocation");
  }
  handle.offset = range.address - whole.address;
  auto& exported = per_process<ExportedAllocations>();
  const std::lock_guard lock(exported.mutex);
  exported.handles[whole.address] = handle.memory;
  return handle;
}

Handle export_foreign(Range range) {
  const std::shared_ptr<ContextStacks> owner = owner_of_allocation(range.address);
  if (owner == nullptr) refuse(range.address, "it is neither Strata's memory nor cuMemAlloc's");
  const DriverScope scope(owner->context());
  return export_allocation(owner->context().driver(), range);
}

std::optional<Address> last_exported_as(const IpcHandle& memory) {
  auto& exported = per_process<ExportedAllocations>();
  const std::lock_guard lock(exported.mutex);
  for (const auto& [base, handle] : exported.handles) {
    if (handle.bytes == memory.bytes) return base;
  }
  return std::nullopt;
}

}  // namespace

Handle export_range(Range range) {
  if (range.bytes > kMaxBytes) refuse(range.address, "no block has " + format_bytes(range.bytes));
  const Holder holder = facade().router().holder_of(range.address);
  if (holder.pool == nullptr) return export_foreign(range);

  const std::optional<BlockInfo> block = facade().find(pointer_to(range.address));
  if (!block) refuse(range.address, "it is in no live block");
  if (block->place.kind != Place::Kind::kGpu) {
    refuse(range.address, "it is " + to_string(block->place) + " memory");
  }
  if (TagName tag = sleeping_tag_at(*holder.stacks, range.address)) {
    refuse(range.address, "its tag " + in_quotes(tag) + " is asleep", Status::kIllegalState);
  }
  if (range.empty()) range.bytes = address_of(block->address) + block->bytes - range.address;
  if (!is_in_live_blocks(range)) {
    refuse(range.address, format_bytes(range.bytes) + " run past the end of its block");
  }
  const DriverScope scope(holder.stacks->context());
  Driver& driver = holder.stacks->context().driver();
  if (!is_in_pages(driver, range.address)) return export_allocation(driver, range);
  return {export_pages(*holder.stacks, range, true)};
}

IpcHandle export_mapped_range(Range range) {
  const auto stacks = facade().router().holder_of(range.address).stacks;
  if (stacks == nullptr) refuse(range.address, "it is not Strata's device memory");
  const DriverScope scope(stacks->context());
  return export_pages(*stacks, range, false);
}

std::vector<Range> ranges_open_elsewhere() { return PageServer::open_ranges(); }

std::optional<OwnAllocation> own_allocation(const IpcHandle& memory) {
  const std::optional<Address> base = last_exported_as(memory);
  const std::shared_ptr<ContextStacks> owner = base ? owner_of_allocation(*base) : nullptr;
  if (!base || owner == nullptr) return std::nullopt;
  // A later allocation at the same address has another handle.
  const DriverScope scope(owner->context());
  Driver& driver = owner->context().driver();
  OwnAllocation own{{}, owner->context().device()};
  IpcHandle now{};
  const bool is_same = driver.allocation_range(*base, &own.range) == Status::kSuccess &&
                       driver.export_memory(*base, &now) == Status::kSuccess &&
                       now.bytes == memory.bytes;
  return is_same ? std::optional(own) : std::nullopt;
}

}  // namespace strata::detail::sharing
