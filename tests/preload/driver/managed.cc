// The stand-in's managed memory.
#include "preload/driver/machine.h"

namespace strata::detail {

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuMemAllocManaged(Address* out, std::size_t bytes, unsigned flags) {
  return has_started() ? machine().allocate_managed(bytes, flags, out) : Status::kNotInitialized;
}
/// Each even advice undoes the odd one before it.
Status cuMemAdvise(Address address, std::size_t bytes, int advice, int /*device*/) {
  return machine().with_managed_state(
      {address, bytes}, [&](SimManagedState& state) { state.advised = advice % 2 == 1; });
}
Status cuMemPrefetchAsync(Address address, std::size_t bytes, int /*device*/,
                          StreamHandle /*stream*/) {
  const Range range{address, bytes};
  return machine().with_managed_state(range,
                                      [&](SimManagedState& state) { state.prefetched = range; });
}
/// It knows only the place of the last prefetch, and takes that to be device 0.
Status cuMemRangeGetAttribute(void* value, std::size_t /*value_bytes*/, int /*attribute*/,
                              Address address, std::size_t bytes) {
  bool prefetched = false;
  const Status status = machine().was_prefetched({address, bytes}, &prefetched);
  *static_cast<int*>(value) = prefetched ? 0 : cuda_abi::kNoDevice;
  return status;
}
Status cuStreamAttachMemAsync(StreamHandle /*stream*/, Address address, std::size_t bytes,
                              unsigned flags) {
  Range whole;
  std::optional<unsigned> host_flags;
  machine().find_allocation(address, &whole, &host_flags);
  if (address != whole.address || (bytes != 0 && bytes != whole.bytes)) {
    return Status::kInvalidValue;
  }
  return machine().with_managed_state(
      whole, [&](SimManagedState& state) { state.attached = flags != kAttachGlobal; });
}

bool standInIsAdvised(Address address) {
  bool advised = false;
  machine().with_managed_state(
      {address, 1}, [&](SimManagedState& state) { advised = state.advised || state.attached; });
  return advised;
}
std::uint64_t standInManagedAllocations() {
  return machine().calls().count(Call::kAllocateManaged);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
