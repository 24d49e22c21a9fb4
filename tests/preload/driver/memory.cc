// The stand-in's device and pinned memory.
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>

#include "preload/driver/machine.h"

namespace strata::detail {
namespace {

/// Sparse, like the real one. It opens only in the process that made it.
struct HandleFields {
  Address segment = 0;
  std::uint64_t process = 0;
};

constinit std::atomic<Address> last_registered{0};
constinit std::mutex opens_mutex;
std::map<Address, int>& opens() {
  static auto* const counts = new std::map<Address, int>;
  return *counts;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return machine().memory_info(free, total);
}
Status cuMemAlloc_v2(Address* out, std::size_t bytes) {
  if (!has_started()) return Status::kNotInitialized;
  return out != nullptr ? machine().allocate_device(bytes, out) : Status::kInvalidValue;
}
Status cuMemAllocPitch_v2(Address* out, std::size_t* pitch, std::size_t width, std::size_t height,
                          unsigned element) {
  if (element != 4 && element != 8 && element != 16) return Status::kInvalidValue;
  *pitch = round_up(width, kDriverAlignment);
  return cuMemAlloc_v2(out, *pitch * height);
}
Status cuMemFree_v2(Address address) {
  return has_started() ? machine().free_device(address) : Status::kNotInitialized;
}
/// `shape` starts with the width and the height, and an element is a byte.
Status cuArrayCreate_v2(void* out, const void* shape) {
  const auto* extent = static_cast<const std::size_t*>(shape);
  return cuMemAlloc_v2(static_cast<Address*>(out), extent[0] * extent[1]);
}

Status cuMemHostAlloc(void** out, std::size_t bytes, unsigned flags) {
  if (!has_started()) return Status::kNotInitialized;
  Address address = 0;
  const Status status = machine().allocate_pinned(bytes, flags, &address);
  *out = pointer_to(address);
  return status;
}
Status cuMemAllocHost_v2(void** out, std::size_t bytes) { return cuMemHostAlloc(out, bytes, 0); }
Status cuMemFreeHost(void* pointer) {
  return has_started() ? machine().free_pinned(address_of(pointer)) : Status::kNotInitialized;
}
Status cuMemHostRegister_v2(void* pointer, std::size_t bytes, unsigned flags) {
  last_registered = address_of(pointer);
  return machine().register_host({address_of(pointer), bytes}, flags);
}
Status cuMemHostUnregister(void* pointer) { return machine().unregister_host(address_of(pointer)); }
Status cuMemHostGetFlags(unsigned* flags, void* pointer) {
  Range range;
  std::optional<unsigned> found;
  machine().find_allocation(address_of(pointer), &range, &found);
  *flags = found.value_or(0);
  return found ? Status::kSuccess : Status::kInvalidValue;
}

Status cuMemGetAddressRange_v2(Address* base, std::size_t* bytes, Address address) {
  Range range;
  std::optional<unsigned> flags;
  if (machine().find_allocation(address, &range, &flags) != Status::kSuccess) {
    const Status status = machine().allocation_range(address, &range);
    if (status != Status::kSuccess) return status;
  }
  if (base != nullptr) *base = range.address;
  if (bytes != nullptr) *bytes = range.bytes;
  return Status::kSuccess;
}
Status cuPointerGetAttribute(void* value, int attribute, Address address) {
  if (attribute == cuda_abi::kPointerContext) {
    return machine().allocation_context(address, static_cast<ContextHandle*>(value));
  }
  if (attribute == 17) {  // The pool.
    *static_cast<void**>(value) = nullptr;
    return Status::kSuccess;
  }
  // The buffer's id, for which its start will do, and its start and size.
  if (attribute != 7 && attribute != 11 && attribute != 12) return Status::kNotSupported;
  auto* number = static_cast<std::size_t*>(value);
  return attribute != 12 ? cuMemGetAddressRange_v2(number, nullptr, address)
                         : cuMemGetAddressRange_v2(nullptr, number, address);
}

Status cuPointerSetAttribute(const void* /*value*/, int /*attribute*/, Address address) {
  Range range;
  std::optional<unsigned> flags;
  const bool is_segment = machine().find_allocation(address, &range, &flags) == Status::kSuccess;
  return is_segment ? Status::kSuccess : Status::kNotSupported;
}

Status cuIpcGetMemHandle(IpcHandle* out, Address address) {
  Range range;
  std::optional<unsigned> flags;
  const Status status = machine().find_allocation(address, &range, &flags);
  const HandleFields fields{range.address, static_cast<std::uint64_t>(getpid())};
  *out = {};
  std::memcpy(out, &fields, sizeof fields);
  return status;
}
Status cuIpcOpenMemHandle_v2(Address* out, IpcHandle handle, unsigned /*flags*/) {
  HandleFields fields;
  std::memcpy(static_cast<void*>(&fields), &handle, sizeof fields);
  if (fields.process != static_cast<std::uint64_t>(getpid())) return Status::kInvalidHandle;
  const std::lock_guard lock(opens_mutex);
  ++opens()[*out = fields.segment];
  return Status::kSuccess;
}
Status cuIpcCloseMemHandle(Address address) {
  const std::lock_guard lock(opens_mutex);
  int& count = opens()[address];
  if (count == 0) return Status::kInvalidValue;
  --count;
  return Status::kSuccess;
}

Status cuMemAddressReserve(Address* out, std::size_t bytes, std::size_t /*alignment*/,
                           Address /*hint*/, std::uint64_t /*flags*/) {
  return machine().reserve_addresses(bytes, out);
}
Status cuMemAddressFree(Address address, std::size_t bytes) {
  return machine().free_addresses({address, bytes});
}
Status cuMemCreate(PagesHandle* out, std::size_t bytes, const AllocationProperties* properties,
                   std::uint64_t /*flags*/) {
  if (properties->location.type == cuda_abi::kLocationHostNode)
    return machine().create_host_pages(0, bytes, out);
  return machine().create_pages(properties->location.id, bytes, out);
}
Status cuMemRetainAllocationHandle(PagesHandle* out, void* pointer) {
  return machine().retain_pages(address_of(pointer), out);
}
Status cuMemExportToShareableHandle(void* out, PagesHandle pages, int /*type*/,
                                    std::uint64_t /*flags*/) {
  return machine().export_pages(pages, static_cast<int*>(out));
}
Status cuMemImportFromShareableHandle(PagesHandle* out, void* descriptor, int /*type*/) {
  return machine().import_pages(static_cast<int>(address_of(descriptor)), out);
}
Status cuMemRelease(PagesHandle pages) { return machine().release_pages(pages); }
Status cuMemMap(Address address, std::size_t bytes, std::size_t /*offset*/, PagesHandle pages,
                std::uint64_t /*flags*/) {
  return machine().map_pages({address, bytes}, pages);
}
Status cuMemUnmap(Address address, std::size_t bytes) {
  return machine().unmap_pages({address, bytes});
}
Status cuMemSetAccess(Address address, std::size_t bytes, const AccessDescription* access,
                      std::size_t /*count*/) {
  return machine().grant_access({address, bytes}, access->location.id);
}

Status cuMemsetD8Async(Address address, std::uint8_t value, std::size_t bytes,
                       StreamHandle stream) {
  return machine().fill_async({address, bytes}, value, stream);
}
Status cuMemsetD32Async(Address address, std::uint32_t word, std::size_t words,
                        StreamHandle stream) {
  return machine().fill_words_async({address, words * sizeof word}, word, stream);
}
Status cuMemcpyAsync(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return machine().copy_async(to, from, bytes, stream);
}
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, StreamHandle stream) {
  return machine().copy_async(to, address_of(from), bytes, stream);
}

std::size_t standInDeviceBytes(int device) { return machine().device_bytes_in_use(device); }
bool standInIsRegistered(Address address) {
  Range range;
  std::optional<unsigned> flags;
  machine().find_allocation(address, &range, &flags);
  return range.address == last_registered;
}
std::size_t standInPinnedBytes() { return machine().pinned_bytes_in_use(); }
bool standInCanReach(int device, Address address) {
  return machine().can_reach(device, {address, 1});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
