// The part of the CUDA driver's ABI that Strata uses, so that it builds without the toolkit.
// tests/platform/cuda_abi_test.cc checks all of it against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "platform/driver.h"

namespace strata::detail::cuda_abi {

inline constexpr int kOldestDriver = 12000;

/// The injection library's dlsym answers this name with the dlsym that it wraps.
inline constexpr const char* kPlainDlsym = "strata_unhooked_dlsym";

inline constexpr int kAttributeConcurrentManagedAccess = 89;
inline constexpr int kAttributeRegistersInPlace = 91;
inline constexpr int kAttributeVirtualMemory = 102;
inline constexpr int kAttributePosixHandles = 103;
inline constexpr int kAttributeRdmaWithVirtualMemory = 110;
inline constexpr int kAttributeHostNode = 134;
inline constexpr int kAllocationPinned = 1;
inline constexpr int kHandleNone = 0;
inline constexpr int kHandlePosixFile = 1;
inline constexpr int kLocationDevice = 1;
inline constexpr int kLocationHostNode = 3;
inline constexpr int kAccessReadWrite = 3;
inline constexpr int kPointerContext = 1;
inline constexpr int kGranularityMinimum = 0;
inline constexpr unsigned kIpcLazyEnablePeerAccess = 1;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr unsigned kUserObjectNoDestructorSync = 1;
inline constexpr unsigned kUserObjectMove = 1;
inline constexpr int kUnsetReadMostly = 2;
inline constexpr int kUnsetPreferredLocation = 4;
inline constexpr int kUnsetAccessedBy = 6;
inline constexpr int kRangeLastPrefetchLocation = 4;
inline constexpr int kHostAsDevice = -1;
inline constexpr int kNoDevice = -2;

enum PoolAttribute : int {  // CUmemPool_attribute
  kPoolFollowsEvents = 1,
  kPoolReusesFinished,
  kPoolAddsDependencies,
  kPoolReleaseThreshold,
  kPoolReserved,
  kPoolReservedHigh,
  kPoolUsed,
  kPoolUsedHigh,
};

struct Location {  // CUmemLocation
  int type = kLocationDevice;
  int id = 0;
};

struct AllocationProperties {  // CUmemAllocationProp
  int type = kAllocationPinned;
  int handle_types = kHandleNone;
  Location location;
  void* win32_metadata = nullptr;
  std::uint8_t compression = 0;
  std::uint8_t rdma_capable = 0;
  std::uint16_t usage = 0;
  std::array<std::uint8_t, 4> reserved{};
};

struct AccessDescription {  // CUmemAccessDesc
  Location location;
  int flags = kAccessReadWrite;
};

struct LaunchConfig {  // CUlaunchConfig
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  StreamHandle stream = nullptr;
  void* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct EdgeData {  // CUgraphEdgeData
  std::array<std::uint8_t, 8> bytes{};
};

using UserObject = struct OpaqueUserObject*;
using HostFunction = void (*)(void*);

// X(exported symbol, parameters...). Every driver from CUDA 12.0 on exports these. The names
// without a _ptsz suffix take a null stream as the legacy one, which is what the seam promises.
#define STRATA_CUDA_REQUIRED_CALLS(X)                                                            \
  X(cuInit, unsigned)                                                                            \
  X(cuDriverGetVersion, int*)                                                                    \
  X(cuDeviceGetCount, int*)                                                                      \
  X(cuDeviceGetName, char*, int, int)                                                            \
  X(cuDeviceTotalMem_v2, std::size_t*, int)                                                      \
  X(cuDeviceGetAttribute, int*, int, int)                                                        \
  X(cuDeviceCanAccessPeer, int*, int, int)                                                       \
  X(cuDeviceGetPCIBusId, char*, int, int)                                                        \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int)                                               \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
  X(cuCtxGetCurrent, ContextHandle*)                                                             \
  X(cuCtxSetCurrent, ContextHandle)                                                              \
  X(cuCtxPushCurrent_v2, ContextHandle)                                                          \
  X(cuCtxPopCurrent_v2, ContextHandle*)                                                          \
  X(cuCtxGetId, ContextHandle, std::uint64_t*)                                                   \
  X(cuCtxGetDevice, int*)                                                                        \
  X(cuCtxSynchronize, void)                                                                      \
  X(cuCtxEnablePeerAccess, ContextHandle, unsigned)                                              \
  X(cuMemGetInfo_v2, std::size_t*, std::size_t*)                                                 \
  X(cuMemAlloc_v2, Address*, std::size_t)                                                        \
  X(cuMemFree_v2, Address)                                                                       \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                               \
  X(cuMemFreeHost, void*)                                                                        \
  X(cuMemHostRegister_v2, void*, std::size_t, unsigned)                                          \
  X(cuMemHostGetFlags, unsigned*, void*)                                                         \
  X(cuMemHostUnregister, void*)                                                                  \
  X(cuMemFreeAsync, Address, StreamHandle)                                                       \
  X(cuMemAllocManaged, Address*, std::size_t, unsigned)                                          \
  X(cuMemAdvise, Address, std::size_t, int, int)                                                 \
  X(cuMemRangeGetAttribute, void*, std::size_t, int, Address, std::size_t)                       \
  X(cuStreamAttachMemAsync, StreamHandle, Address, std::size_t, unsigned)                        \
  X(cuMemGetAddressRange_v2, Address*, std::size_t*, Address)                                    \
  X(cuPointerGetAttribute, void*, int, Address)                                                  \
  X(cuIpcGetMemHandle, IpcHandle*, Address)                                                      \
  X(cuIpcOpenMemHandle_v2, Address*, IpcHandle, unsigned)                                        \
  X(cuIpcCloseMemHandle, Address)                                                                \
  X(cuMemGetAllocationGranularity, std::size_t*, const AllocationProperties*, int)               \
  X(cuMemAddressReserve, Address*, std::size_t, std::size_t, Address, std::uint64_t)             \
  X(cuMemAddressFree, Address, std::size_t)                                                      \
  X(cuMemCreate, PagesHandle*, std::size_t, const AllocationProperties*, std::uint64_t)          \
  X(cuMemRelease, PagesHandle)                                                                   \
  X(cuMemMap, Address, std::size_t, std::size_t, PagesHandle, std::uint64_t)                     \
  X(cuMemUnmap, Address, std::size_t)                                                            \
  X(cuMemSetAccess, Address, std::size_t, const AccessDescription*, std::size_t)                 \
  X(cuMemRetainAllocationHandle, PagesHandle*, void*)                                            \
  X(cuMemExportToShareableHandle, void*, PagesHandle, int, std::uint64_t)                        \
  X(cuMemImportFromShareableHandle, PagesHandle*, void*, int)                                    \
  X(cuMemsetD32Async, Address, std::uint32_t, std::size_t, StreamHandle)                         \
  X(cuMemsetD8Async, Address, std::uint8_t, std::size_t, StreamHandle)                           \
  X(cuMemcpyAsync, Address, Address, std::size_t, StreamHandle)                                  \
  X(cuStreamCreate, StreamHandle*, unsigned)                                                     \
  X(cuStreamDestroy_v2, StreamHandle)                                                            \
  X(cuStreamGetId, StreamHandle, std::uint64_t*)                                                 \
  X(cuStreamGetCtx, StreamHandle, ContextHandle*)                                                \
  X(cuStreamSynchronize, StreamHandle)                                                           \
  X(cuStreamWaitEvent, StreamHandle, EventHandle, unsigned)                                      \
  X(cuModuleLoadData, void*, const void*)                                                        \
  X(cuModuleUnload, void*)                                                                       \
  X(cuModuleGetFunction, void*, void*, const char*)                                              \
  X(cuLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    StreamHandle, void**, void**)                                                                \
  X(cuEventCreate, EventHandle*, unsigned)                                                       \
  X(cuEventDestroy_v2, EventHandle)                                                              \
  X(cuEventRecord, EventHandle, StreamHandle)                                                    \
  X(cuEventQuery, EventHandle)                                                                   \
  X(cuEventSynchronize, EventHandle)                                                             \
  X(cuStreamIsCapturing, StreamHandle, CaptureStatus*)                                           \
  X(cuStreamGetCaptureInfo_v2, StreamHandle, CaptureStatus*, std::uint64_t*, GraphHandle*,       \
    const NodeHandle**, std::size_t*)                                                            \
  X(cuThreadExchangeStreamCaptureMode, CaptureMode*)                                             \
  X(cuGraphNodeGetDependencies, NodeHandle, NodeHandle*, std::size_t*)                           \
  X(cuUserObjectCreate, UserObject*, void*, HostFunction, unsigned, unsigned)                    \
  X(cuUserObjectRelease, UserObject, unsigned)                                                   \
  X(cuGraphRetainUserObject, GraphHandle, UserObject, unsigned, unsigned)

// From CUDA 12.3 an edge can carry data, and the older queries refuse a graph that has any.
// Green contexts came with 12.4, and cuCtxRecordEvent and cuStreamGetCtx_v2 with 12.5.
#define STRATA_CUDA_OPTIONAL_CALLS(X)                                                      \
  X(cuStreamGetCaptureInfo_v3, StreamHandle, CaptureStatus*, std::uint64_t*, GraphHandle*, \
    const NodeHandle**, const EdgeData**, std::size_t*)                                    \
  X(cuGraphNodeGetDependencies_v2, NodeHandle, NodeHandle*, EdgeData*, std::size_t*)       \
  X(cuStreamGetGreenCtx, StreamHandle, void*)                                              \
  X(cuCtxFromGreenCtx, ContextHandle*, void*)                                              \
  X(cuStreamGetCtx_v2, StreamHandle, ContextHandle*, void*)                                \
  X(cuCtxRecordEvent, ContextHandle, EventHandle)

/// The driver's entry points, each under its exported name.
struct EntryPoints {
#define STRATA_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;
  STRATA_CUDA_REQUIRED_CALLS(STRATA_DECLARE)
  STRATA_CUDA_OPTIONAL_CALLS(STRATA_DECLARE)
#undef STRATA_DECLARE
};

}  // namespace strata::detail::cuda_abi
