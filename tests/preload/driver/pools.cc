// The stand-in's memory pools. They only remember their settings: a stream-ordered allocation is a
// plain device allocation, and is in no pool's figures.
#include <algorithm>
#include <cstring>

#include "preload/driver/machine.h"

namespace strata::detail {
namespace {

struct MemoryPool {
  std::array<std::uint64_t, cuda_abi::kPoolUsedHigh + 1> attributes{0, 1, 1, 1};
  std::uint64_t peers = 0;
};

constinit std::array<MemoryPool, 64> default_pools{};
constinit std::array<void*, 64> current_pools{};

MemoryPool& pool_named(void* handle) { return *static_cast<MemoryPool*>(handle); }

std::size_t size_of(int attribute) {
  return attribute < cuda_abi::kPoolReleaseThreshold ? sizeof(int) : sizeof(std::uint64_t);
}

template <typename Call>
Status relaxed(const Call& call) {
  CaptureMode mode = CaptureMode::kRelaxed;
  machine().exchange_capture_mode(&mode);
  const Status status = call();
  machine().exchange_capture_mode(&mode);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuMemAllocAsync(Address* out, std::size_t bytes, StreamHandle /*stream*/) {
  return relaxed([&] { return cuMemAlloc_v2(out, bytes); });
}
Status cuMemAllocAsync_ptsz(Address* out, std::size_t bytes, StreamHandle stream) {
  return cuMemAllocAsync(out, bytes, stream);
}
Status cuMemAllocFromPoolAsync(Address* out, std::size_t bytes, void* /*pool*/,
                               StreamHandle stream) {
  return cuMemAllocAsync(out, bytes, stream);
}
Status cuMemFreeAsync(Address address, StreamHandle stream) {
  if (address == 0) return Status::kSuccess;
  return machine().free_foreign(address, false, stream != nullptr ? stream : legacy_stream());
}
Status cuMemFreeAsync_ptsz(Address address, StreamHandle stream) {
  return cuMemFreeAsync(address, stream);
}

Status cuDeviceGetDefaultMemPool(void* out, int device) {
  *static_cast<void**>(out) = &default_pools.at(device);
  return Status::kSuccess;
}
Status cuDeviceGetMemPool(void* out, int device) {
  *static_cast<void**>(out) = current_pools.at(device);
  return current_pools.at(device) != nullptr ? Status::kSuccess
                                             : cuDeviceGetDefaultMemPool(out, device);
}
Status cuDeviceSetMemPool(int device, void* pool) {
  current_pools.at(device) = pool;
  return Status::kSuccess;
}
Status cuMemPoolCreate(void** pool, const void* /*properties*/) {
  *pool = new MemoryPool;
  return Status::kSuccess;
}
Status cuMemPoolDestroy(void* pool) {
  std::replace(current_pools.begin(), current_pools.end(), pool, static_cast<void*>(nullptr));
  delete &pool_named(pool);
  return Status::kSuccess;
}
Status cuMemPoolGetAttribute(void* pool, int attribute, void* value) {
  std::memcpy(value, &pool_named(pool).attributes.at(attribute), size_of(attribute));
  return Status::kSuccess;
}
Status cuMemPoolSetAttribute(void* pool, int attribute, void* value) {
  std::memcpy(&pool_named(pool).attributes.at(attribute), value, size_of(attribute));
  return Status::kSuccess;
}
Status cuMemPoolSetAccess(void* pool, const AccessDescription* access, std::size_t /*count*/) {
  pool_named(pool).peers |= std::uint64_t{1} << access->location.id;
  return Status::kSuccess;
}
Status cuMemPoolGetAccess(int* access, void* pool, cuda_abi::Location* location) {
  *access = (pool_named(pool).peers >> location->id & 1U) != 0 ? cuda_abi::kAccessReadWrite : 0;
  return Status::kSuccess;
}
Status cuMemPoolTrimTo(void* /*pool*/, std::size_t /*kept_bytes*/) { return Status::kSuccess; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
