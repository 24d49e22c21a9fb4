// The intercepts that make a pooled block look like a whole allocation: its range, and legacy IPC.
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "base/log.h"
#include "facade/sharing/sharing.h"
#include "platform/per_process.h"
#include "preload/intercepts.h"
#include "preload/ipc_handle.h"
#include "preload/streams/default_pool.h"

namespace strata::detail::preload {
namespace {

constexpr int kAttributeSyncMemoryOperations = 6;  // CUpointer_attribute
constexpr int kAttributeBufferId = 7;
constexpr int kAttributeRangeStart = 11;
constexpr int kAttributeRangeSize = 12;
constexpr int kAttributePool = 17;

/// The blocks of other processes that this one has opened. The driver counts the opens of each
/// segment, and Strata those of virtual memory, so every open and close here goes to one of them.
class Imports {
 public:
  static constexpr Address kInVirtualMemory = 0;  ///< In place of a segment.

  void add(Range block, Address segment, const std::shared_ptr<ContextStacks>& stacks) {
    const std::lock_guard lock(mutex_);
    forget_dead();
    blocks_.insert({block.address, {block, segment, stacks}});
  }

  /// The segment under `address`, if that is a block that was added.
  std::optional<Address> remove(Address address) {
    const std::lock_guard lock(mutex_);
    forget_dead();
    const auto found = blocks_.find(address);
    if (found == blocks_.end()) return std::nullopt;
    return blocks_.extract(found).mapped().segment;
  }

  std::optional<Range> find(Address address) {
    const std::optional<Import> import = last_at_or_below(address);
    if (!import || !import->block.contains(address)) return std::nullopt;
    const std::shared_ptr<ContextStacks> owner = import->stacks.lock();
    return owner != nullptr && owner->context().alive() ? std::optional(import->block)
                                                        : std::nullopt;
  }

 private:
  struct Import {
    Range block;
    Address segment;
    std::weak_ptr<ContextStacks> stacks;
  };

  std::optional<Import> last_at_or_below(Address address) {
    const std::lock_guard lock(mutex_);
    const auto above = blocks_.upper_bound(address);
    if (above == blocks_.begin()) return std::nullopt;
    return std::prev(above)->second;
  }

  void forget_dead() {
    std::erase_if(blocks_, [](const auto& entry) { return entry.second.stacks.expired(); });
  }

  std::mutex mutex_;
  std::multimap<Address, Import> blocks_;
};

/// The live block at `address`, if the program takes it for an allocation of the driver's.
///
/// A framework's tensor is not one. Libraries expect it to lie in a larger allocation, which they
/// register whole, or in a handle, whose range they take to be the one that they are given.
std::optional<BlockInfo> seeming_allocation(Address address) {
  Facade& heap = facade();
  const std::optional<BlockInfo> block = heap.find(pointer_to(address));
  if (!block) return std::nullopt;
  const Range indexed = pooled_blocks().around(address_of(block->address)).range;
  if (indexed.address == address_of(block->address) && indexed.bytes == block->bytes) return block;
  const Holder holder = heap.router().holder_of(address);
  const bool in_segment = holder.pool != nullptr && !holder.pool->grows_in_place();
  const bool may_be_tensor =
      block->place.kind == Place::Kind::kGpu && !heap.has_streamless_callers();
  return in_segment && !may_be_tensor ? block : std::nullopt;
}

/// The pooled or imported block that holds `address`.
std::optional<Range> block_at(Address address) noexcept {
  try {
    if (const std::optional<BlockInfo> block = seeming_allocation(address)) {
      return Range{address_of(block->address), block->bytes};
    }
    return per_process<Imports>().find(address);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// The page handle at `address`, if that is in Strata's virtual memory.
std::optional<Range> page_handle_at(Address address) noexcept {
  try {
    Range handle;
    PagesHandle pages = 0;
    if (!facade().holds(pointer_to(address)) ||
        real().cuMemRetainAllocationHandle(&pages, pointer_to(address)) != Status::kSuccess) {
      return std::nullopt;
    }
    Driver& driver = *facade().router().devices().driver();
    driver.release_pages(pages);
    if (driver.allocation_range(address, &handle) == Status::kSuccess) return handle;
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// `handle`, and the rest of a block or a tensor that runs past its end, in whole host pages.
Range with_overhang(Range handle) {
  const std::optional<BlockInfo> last = facade().find(pointer_to(handle.end() - 1));
  if (!last) return handle;
  Address end = address_of(last->address) + last->bytes;
  if (Tenant* tenant = facade().tenant()) {
    end = std::max(end, tenant->end_of_joined_blocks(last->place, handle.end() - 1));
  }
  return {handle.address, round_up(end, tuning::kSmallestDevicePage) - handle.address};
}

/// What stands for the allocation around a framework's tensor. Libraries register it whole, so it
/// covers the tensor, as it would with cudaMalloc. It is then no handle's range, and has no handle.
std::optional<Range> range_in_virtual_memory(Address address) noexcept {
  try {
    const std::optional<Range> handle = page_handle_at(address);
    return handle && facade().tenant() != nullptr ? with_overhang(*handle) : handle;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

/// MPI's registration caches take an unchanged id to mean an unchanged range and mapping.
std::uint64_t id_of(Range block, std::uint64_t segment_id) {
  constexpr std::uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  std::uint64_t id = segment_id;
  for (const std::uint64_t part : {block.address, block.bytes}) {
    id = std::rotl(id * kOddMultiplier, 32) + part;
  }
  return id | std::uint64_t{1} << 63U;  // The driver counts up from zero.
}

/// One id for all the segments or handles under `block`. `known` is that of any one of them.
std::uint64_t id_of_memory_under(Range block, std::uint64_t known) {
  std::uint64_t combined = 0;
  Range part;
  for (Address next = block.address; next < block.end(); next = part.end()) {
    std::uint64_t id = 0;
    if (real().cuMemGetAddressRange_v2(&part.address, &part.bytes, next) != Status::kSuccess ||
        real().cuPointerGetAttribute(&id, kAttributeBufferId, next) != Status::kSuccess) {
      return known;
    }
    combined = id_of({combined, 0}, id);
  }
  return combined;
}

/// Virtual memory lacks this attribute, which MPI libraries set, but a context has the same flag.
Status sync_memory_operations(const void* wanted) {
  constexpr unsigned kContextSyncsMemoryOperations = 0x80;
  unsigned flags = 0;
  std::memcpy(&flags, wanted, sizeof flags);
  if (flags == 0) return Status::kSuccess;
  if (real().cuCtxSetFlags == nullptr) return Status::kNotSupported;
  const Status status = real().cuCtxGetFlags(&flags);
  return status == Status::kSuccess ? real().cuCtxSetFlags(flags | kContextSyncsMemoryOperations)
                                    : status;
}

/// Turns the driver's answer about a segment into one about the block at `address`.
void narrow_to_block(int attribute, void* value, Address address) {
  if (attribute == kAttributePool && value != nullptr) {
    const PooledBlock block = pooled_blocks().around(address);
    if (!block || block.kind != CallKind::kStreamOrdered) return;
    void* pool = DefaultPool::of(block.device).handle();
    std::memcpy(value, &pool, sizeof pool);
    return;
  }
  const bool describes_range = attribute == kAttributeBufferId ||
                               attribute == kAttributeRangeStart ||
                               attribute == kAttributeRangeSize;
  if (value == nullptr || !describes_range) return;
  std::optional<Range> block = block_at(address);
  // The attributes may describe the whole reservation, whose start leads to no IPC handle.
  if (!block && (attribute != kAttributeBufferId || facade().tenant() != nullptr))
    block = range_in_virtual_memory(address);
  if (!block) return;
  std::uint64_t answer = 0;
  std::memcpy(&answer, value, sizeof answer);
  if (attribute == kAttributeBufferId) answer = id_of(*block, id_of_memory_under(*block, answer));
  if (attribute == kAttributeRangeStart) answer = block->address;
  if (attribute == kAttributeRangeSize) answer = block->bytes;
  std::memcpy(value, &answer, sizeof answer);
}

Status refuse_export(Status status, const char* cause) {
  static std::once_flag told;
  std::call_once(told, [&] {
    log(LogLevel::kWarning, std::string("a block could not be exported for IPC: ") + cause);
  });
  return status;
}

/// For a framework's tensor, the allocation that the program sees is the page handle. Its IPC
/// handle opens at its start, and covers the rest of a block that runs past its end.
///
/// Some callers pass a tensor's own address and expect to get that back, and others to get the
/// start. Nothing tells them apart, so they are refused rather than given the wrong bytes.
Status export_page_handle(IpcHandle* out, Address address, Range handle) {
  if (address != handle.address) {
    return refuse_export(Status::kInvalidValue,
                         "it is in virtual memory, and its address is not the base that "
                         "cuMemGetAddressRange gives. Run with --use_virtual_memory=false.");
  }
  *out = sharing::export_mapped_range(with_overhang(handle));
  return Status::kSuccess;
}

Status open_virtual_memory(Address* out, const IpcHandle& handle) noexcept {
  return catching([&] {
    const Range block = sharing::import_range({handle});
    per_process<Imports>().add(block, Imports::kInVirtualMemory, stacks_of_stream(legacy_stream()));
    *out = block.address;
    return Status::kSuccess;
  });
}

Status open_handle(Address* out, const IpcHandle& handle, unsigned flags,
                   Status (*open)(Address*, IpcHandle, unsigned)) noexcept {
  if (out != nullptr && sharing::names_virtual_memory(handle)) {
    return open_virtual_memory(out, handle);
  }
  const std::optional<SharedBlock> shared = unpack(handle);
  const Status status = open(out, shared ? shared->segment : handle, flags);
  if (status != Status::kSuccess || !shared) return status;
  return catching([&] {
    const Range block{*out + shared->offset, shared->bytes};
    per_process<Imports>().add(block, *out, stacks_of_stream(legacy_stream()));
    *out = block.address;
    return status;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

Status intercepts::cuMemGetAddressRange_v2(Address* base, std::size_t* bytes,
                                           Address address) noexcept {
  const Status status = real().cuMemGetAddressRange_v2(base, bytes, address);
  if (status != Status::kSuccess) return status;
  narrow_to_block(kAttributeRangeStart, base, address);
  narrow_to_block(kAttributeRangeSize, bytes, address);
  return status;
}

Status intercepts::cuPointerGetAttribute(void* value, int attribute, Address address) noexcept {
  const Status status = real().cuPointerGetAttribute(value, attribute, address);
  if (status == Status::kSuccess) narrow_to_block(attribute, value, address);
  return status;
}

Status intercepts::cuPointerGetAttributes(unsigned count, int* attributes, void** values,
                                          Address address) noexcept {
  const Status status = real().cuPointerGetAttributes(count, attributes, values, address);
  for (unsigned index = 0; status == Status::kSuccess && index < count; ++index) {
    narrow_to_block(attributes[index], values[index], address);
  }
  return status;
}

Status intercepts::cuPointerSetAttribute(const void* value, int attribute,
                                         Address address) noexcept {
  return catching([&] {
    const Status status = real().cuPointerSetAttribute(value, attribute, address);
    const bool stands_in = status == Status::kNotSupported &&
                           attribute == kAttributeSyncMemoryOperations &&
                           pooled_blocks().around(address);
    return stands_in ? sync_memory_operations(value) : status;
  });
}

// The driver's own allocations have no handle, and a block may span several of Strata's.
Status intercepts::cuMemRetainAllocationHandle(PagesHandle* out, void* pointer) noexcept {
  return catching([&] {
    const bool has_own_range =
        facade().tenant() != nullptr || pooled_blocks().around(address_of(pointer));
    return has_own_range && facade().holds(pointer)
               ? Status::kInvalidValue
               : real().cuMemRetainAllocationHandle(out, pointer);
  });
}

Status intercepts::cuIpcGetMemHandle(IpcHandle* out, Address address) noexcept {
  return catching([&] {
    const std::optional<BlockInfo> block = seeming_allocation(address);
    if (const auto handle = out != nullptr && !block ? page_handle_at(address) : std::nullopt) {
      return export_page_handle(out, address, *handle);
    }
    if (out == nullptr || !block || block->place.kind != Place::Kind::kGpu) {
      return real().cuIpcGetMemHandle(out, address);
    }
    Range segment;
    SharedBlock shared{};
    Status status = real().cuMemGetAddressRange_v2(&segment.address, &segment.bytes, address);
    if (status != Status::kSuccess) return status;
    status = real().cuIpcGetMemHandle(&shared.segment, segment.address);
    // The driver exports no managed or stream-ordered memory of its own either.
    if (status != Status::kSuccess && page_handle_at(address) &&
        pooled_blocks().around(address).kind != CallKind::kStreamOrdered) {
      *out = sharing::export_range({address_of(block->address), block->bytes}).memory;
      return Status::kSuccess;
    }
    if (status != Status::kSuccess) return status;

    shared.offset = address_of(block->address) - segment.address;
    shared.bytes = block->bytes;
    const std::optional<IpcHandle> handle = shared.offset == 0 ? shared.segment : pack(shared);
    if (!handle) {
      return refuse_export(Status::kNotSupported,
                           "the driver's handle has no room for its offset. "
                           "--use_system_allocator gives whole allocations.");
    }
    *out = *handle;
    return status;
  });
}

Status intercepts::cuIpcOpenMemHandle_v2(Address* out, IpcHandle handle, unsigned flags) noexcept {
  return open_handle(out, handle, flags, real().cuIpcOpenMemHandle_v2);
}

Status intercepts::cuIpcOpenMemHandle(Address* out, IpcHandle handle, unsigned flags) noexcept {
  return open_handle(out, handle, flags, real().cuIpcOpenMemHandle);
}

Status intercepts::cuIpcCloseMemHandle(Address address) noexcept {
  return catching([&] {
    const std::optional<Address> segment = per_process<Imports>().remove(address);
    if (segment != Imports::kInVirtualMemory) {
      return real().cuIpcCloseMemHandle(segment.value_or(address));
    }
    return sharing::close_import(address) ? Status::kSuccess : Status::kInvalidValue;
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail::preload
