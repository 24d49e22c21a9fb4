// The driver's entry points that injection takes over. The shim exports them, and libstrata
// implements them. Handles that Strata never looks at are spelt `void*`.
#pragma once

#include <cstddef>

#include "platform/cuda_abi.h"
#include "preload/copy_calls.h"

namespace strata::detail::preload {

// X(exported symbol, the CUDA version that brought its signature, (parameters), (arguments)).
// Where one name has several versions, the newest comes first.

/// The lists have been compared with the cuda.h of this release. A later driver may offer ways to
/// capture a stream, or to advise managed memory, that no intercept sees.
inline constexpr int kNewestCheckedDriver = 13050;

/// Marks the calls that the test of the signatures leaves out when its cuda.h lacks them.
#define STRATA_AFTER_13_0(...) __VA_ARGS__

/// Calls with an intercept of their own. The CUDA runtime, from 11.8 to 13.0 at least, asks for the
/// first versions of cuDevicePrimaryCtxReset and cuDevicePrimaryCtxRelease. The latter comes from
/// its exit handler, when other threads may still be inside the stacks.
#define STRATA_REPLACED_CALLS(X)                                                                   \
  X(cuMemAlloc_v2, 3020, (Address * out, std::size_t bytes), (out, bytes))                         \
  X(cuMemAllocPitch_v2, 3020,                                                                      \
    (Address * out, std::size_t * pitch, std::size_t width, std::size_t height, unsigned element), \
    (out, pitch, width, height, element))                                                          \
  X(cuMemAllocHost_v2, 3020, (void** out, std::size_t bytes), (out, bytes))                        \
  X(cuMemHostAlloc, 2020, (void** out, std::size_t bytes, unsigned flags), (out, bytes, flags))    \
  X(cuMemFree_v2, 3020, (Address address), (address))                                              \
  X(cuMemFreeHost, 2000, (void* pointer), (pointer))                                               \
  X(cuMemFreeAsync, 11020, (Address address, StreamHandle stream), (address, stream))              \
  X(cuMemFreeAsync_ptsz, 11020, (Address address, StreamHandle stream), (address, stream))         \
  X(cuMemAllocManaged, 6000, (Address * out, std::size_t bytes, unsigned flags),                   \
    (out, bytes, flags))                                                                           \
  X(cuMemAllocAsync, 11020, (Address * out, std::size_t bytes, StreamHandle stream),               \
    (out, bytes, stream))                                                                          \
  X(cuMemAllocAsync_ptsz, 11020, (Address * out, std::size_t bytes, StreamHandle stream),          \
    (out, bytes, stream))                                                                          \
  X(cuMemAllocFromPoolAsync, 11020,                                                                \
    (Address * out, std::size_t bytes, void* pool, StreamHandle stream),                           \
    (out, bytes, pool, stream))                                                                    \
  X(cuMemAllocFromPoolAsync_ptsz, 11020,                                                           \
    (Address * out, std::size_t bytes, void* pool, StreamHandle stream),                           \
    (out, bytes, pool, stream))                                                                    \
  X(cuMemGetInfo_v2, 3020, (std::size_t * free, std::size_t * total), (free, total))               \
  X(cuMemGetAddressRange_v2, 3020, (Address * base, std::size_t * bytes, Address address),         \
    (base, bytes, address))                                                                        \
  X(cuPointerGetAttribute, 4000, (void* value, int attribute, Address address),                    \
    (value, attribute, address))                                                                   \
  X(cuPointerGetAttributes, 7000,                                                                  \
    (unsigned count, int* attributes, void** values, Address address),                             \
    (count, attributes, values, address))                                                          \
  X(cuPointerSetAttribute, 6000, (const void* value, int attribute, Address address),              \
    (value, attribute, address))                                                                   \
  X(cuIpcGetMemHandle, 4010, (IpcHandle * out, Address address), (out, address))                   \
  X(cuIpcOpenMemHandle_v2, 11000, (Address * out, IpcHandle handle, unsigned flags),               \
    (out, handle, flags))                                                                          \
  X(cuIpcOpenMemHandle, 4010, (Address * out, IpcHandle handle, unsigned flags),                   \
    (out, handle, flags))                                                                          \
  X(cuIpcCloseMemHandle, 4010, (Address address), (address))                                       \
  X(cuStreamBeginCapture_v2, 10010, (StreamHandle stream, CaptureMode mode), (stream, mode))       \
  X(cuStreamBeginCapture_v2_ptsz, 10010, (StreamHandle stream, CaptureMode mode), (stream, mode))  \
  STRATA_WITH_PTSZ(X, cuStreamBeginCapture, 10000, (StreamHandle stream), (stream))                \
  STRATA_AFTER_13_0(STRATA_WITH_PTSZ(                                                              \
      X, cuStreamBeginRecaptureToGraph, 13030,                                                     \
      (StreamHandle stream, CaptureMode mode, GraphHandle graph, void* callback, void* data),      \
      (stream, mode, graph, callback, data)))                                                      \
  STRATA_AFTER_13_0(STRATA_WITH_PTSZ(X, cuStreamBeginCaptureToCig, 13010,                          \
                                     (StreamHandle stream, void* settings), (stream, settings)))   \
  STRATA_AFTER_13_0(                                                                               \
      STRATA_WITH_PTSZ(X, cuStreamEndCaptureToCig, 13010, (StreamHandle stream), (stream)))        \
  X(cuStreamBeginCaptureToGraph, 12030,                                                            \
    (StreamHandle stream, void* graph, void* nodes, void* edges, std::size_t count,                \
     CaptureMode mode),                                                                            \
    (stream, graph, nodes, edges, count, mode))                                                    \
  X(cuStreamBeginCaptureToGraph_ptsz, 12030,                                                       \
    (StreamHandle stream, void* graph, void* nodes, void* edges, std::size_t count,                \
     CaptureMode mode),                                                                            \
    (stream, graph, nodes, edges, count, mode))                                                    \
  X(cuStreamEndCapture, 10000, (StreamHandle stream, GraphHandle * graph), (stream, graph))        \
  X(cuStreamEndCapture_ptsz, 10000, (StreamHandle stream, GraphHandle * graph), (stream, graph))   \
  X(cuStreamWaitEvent, 3020, (StreamHandle stream, EventHandle event, unsigned flags),             \
    (stream, event, flags))                                                                        \
  X(cuStreamWaitEvent_ptsz, 7000, (StreamHandle stream, EventHandle event, unsigned flags),        \
    (stream, event, flags))                                                                        \
  X(cuStreamDestroy_v2, 4000, (StreamHandle stream), (stream))                                     \
  X(cuStreamDestroy, 2000, (StreamHandle stream), (stream))                                        \
  STRATA_WITH_PTSZ(X, cuStreamSynchronize, 2000, (StreamHandle stream), (stream))                  \
  STRATA_WITH_PTSZ(X, cuEventRecord, 2000, (EventHandle event, StreamHandle stream),               \
                   (event, stream))                                                                \
  STRATA_WITH_PTSZ(X, cuEventRecordWithFlags, 11010,                                               \
                   (EventHandle event, StreamHandle stream, unsigned flags),                       \
                   (event, stream, flags))                                                         \
  X(cuEventSynchronize, 2000, (EventHandle event), (event))                                        \
  X(cuCtxSynchronize_v2, 13000, (ContextHandle context), (context))                                \
  X(cuCtxSynchronize, 2000, (), ())                                                                \
  X(cuMemPoolGetAttribute, 11020, (void* pool, int attribute, void* value),                        \
    (pool, attribute, value))                                                                      \
  X(cuMemPoolSetAttribute, 11020, (void* pool, int attribute, void* value),                        \
    (pool, attribute, value))                                                                      \
  X(cuMemPoolSetAccess, 11020,                                                                     \
    (void* pool, const cuda_abi::AccessDescription* access, std::size_t count),                    \
    (pool, access, count))                                                                         \
  X(cuMemPoolTrimTo, 11020, (void* pool, std::size_t kept_bytes), (pool, kept_bytes))              \
  X(cuMemPoolDestroy, 11020, (void* pool), (pool))                                                 \
  X(cuDeviceSetMemPool, 11020, (int device, void* pool), (device, pool))                           \
  X(cuMemSetMemPool, 13000, (void* location, int type, void* pool), (location, type, pool))        \
  X(cuMemRetainAllocationHandle, 11000, (PagesHandle * out, void* pointer), (out, pointer))        \
  STRATA_WITH_PTSZ(X, cuStreamAttachMemAsync, 6000,                                                \
                   (StreamHandle stream, Address address, std::size_t bytes, unsigned flags),      \
                   (stream, address, bytes, flags))                                                \
  X(cuCtxEnablePeerAccess, 4000, (ContextHandle peer, unsigned flags), (peer, flags))              \
  X(cuCtxDestroy_v2, 4000, (ContextHandle context), (context))                                     \
  X(cuGreenCtxDestroy, 12040, (void* partition), (partition))                                      \
  X(cuDevicePrimaryCtxReset_v2, 11000, (int device), (device))                                     \
  X(cuDevicePrimaryCtxReset, 7000, (int device), (device))                                         \
  X(cuDevicePrimaryCtxRelease_v2, 11000, (int device), (device))                                   \
  X(cuDevicePrimaryCtxRelease, 7000, (int device), (device))

// The calls that leave a mark on managed memory: on `bytes` at `address`, or on `count` such
// ranges.
#define STRATA_ADVICE_CALLS(X)                                                       \
  X(cuMemAdvise_v2, 12020,                                                           \
    (Address address, std::size_t bytes, int advice, cuda_abi::Location location),   \
    (address, bytes, advice, location))                                              \
  X(cuMemAdvise, 8000, (Address address, std::size_t bytes, int advice, int device), \
    (address, bytes, advice, device))

#define STRATA_PREFETCH_CALLS(X)                                                          \
  STRATA_WITH_PTSZ(X, cuMemPrefetchAsync_v2, 12020,                                       \
                   (Address address, std::size_t bytes, cuda_abi::Location location,      \
                    unsigned flags, StreamHandle stream),                                 \
                   (address, bytes, location, flags, stream))                             \
  STRATA_WITH_PTSZ(X, cuMemPrefetchAsync, 8000,                                           \
                   (Address address, std::size_t bytes, int device, StreamHandle stream), \
                   (address, bytes, device, stream))

#define STRATA_PREFETCH_BATCH(X, symbol)                                                  \
  STRATA_WITH_PTSZ(                                                                       \
      X, symbol, 13000,                                                                   \
      (Address * addresses, std::size_t * sizes, std::size_t count, void* locations,      \
       std::size_t* firsts, std::size_t kinds, std::uint64_t flags, StreamHandle stream), \
      (addresses, sizes, count, locations, firsts, kinds, flags, stream))
#define STRATA_PREFETCH_BATCHES(X)                                               \
  STRATA_PREFETCH_BATCH(X, cuMemPrefetchBatchAsync)                              \
  STRATA_PREFETCH_BATCH(X, cuMemDiscardAndPrefetchBatchAsync)                    \
  STRATA_WITH_PTSZ(X, cuMemDiscardBatchAsync, 13000,                             \
                   (Address * addresses, std::size_t * sizes, std::size_t count, \
                    std::uint64_t flags, StreamHandle stream),                   \
                   (addresses, sizes, count, flags, stream))

/// Calls that need memory which Strata does not pool. They are tried again after a trim.
#define STRATA_RETRIED_CALLS(X)                                                                  \
  X(cuMemCreate, 10020,                                                                          \
    (PagesHandle * out, std::size_t bytes, const cuda_abi::AllocationProperties* properties,     \
     std::uint64_t flags),                                                                       \
    (out, bytes, properties, flags))                                                             \
  X(cuMemHostRegister_v2, 6050, (void* pointer, std::size_t bytes, unsigned flags),              \
    (pointer, bytes, flags))                                                                     \
  X(cuArrayCreate_v2, 3020, (void* out, const void* shape), (out, shape))                        \
  X(cuArray3DCreate_v2, 3020, (void* out, const void* shape), (out, shape))                      \
  X(cuMipmappedArrayCreate, 5000, (void* out, const void* shape, unsigned levels),               \
    (out, shape, levels))                                                                        \
  X(cuCtxCreate_v4, 12050, (void* out, void* parameters, unsigned flags, int device),            \
    (out, parameters, flags, device))                                                            \
  X(cuCtxCreate_v3, 11040, (void* out, void* affinities, int count, unsigned flags, int device), \
    (out, affinities, count, flags, device))                                                     \
  X(cuCtxCreate_v2, 3020, (void* out, unsigned flags, int device), (out, flags, device))         \
  X(cuCtxSetLimit, 3010, (int limit, std::size_t value), (limit, value))                         \
  X(cuModuleLoad, 2000, (void* out, const char* path), (out, path))                              \
  X(cuModuleLoadData, 2000, (void* out, const void* image), (out, image))                        \
  X(cuModuleLoadDataEx, 2010,                                                                    \
    (void* out, const void* image, unsigned count, void* options, void* values),                 \
    (out, image, count, options, values))                                                        \
  X(cuModuleLoadFatBinary, 2000, (void* out, const void* image), (out, image))                   \
  X(cuModuleGetFunction, 2000, (void* out, void* owner, const char* name), (out, owner, name))   \
  X(cuLibraryLoadData, 12000,                                                                    \
    (void* out, const void* image, void* jit_options, void* jit_values, unsigned jit_count,      \
     void* options, void* values, unsigned count),                                               \
    (out, image, jit_options, jit_values, jit_count, options, values, count))                    \
  X(cuLibraryGetModule, 12000, (void* out, void* library), (out, library))                       \
  X(cuKernelGetFunction, 12000, (void* out, void* kernel), (out, kernel))                        \
  X(cuFuncLoad, 12040, (void* function), (function))                                             \
  X(cuGraphInstantiateWithFlags, 11040, (void* out, GraphHandle graph, std::uint64_t flags),     \
    (out, graph, flags))                                                                         \
  X(cuGraphInstantiateWithParams, 12000, (void* out, GraphHandle graph, void* parameters),       \
    (out, graph, parameters))                                                                    \
  X(cuGraphInstantiateWithParams_ptsz, 12000, (void* out, GraphHandle graph, void* parameters),  \
    (out, graph, parameters))                                                                    \
  X(cuGraphUpload, 11010, (void* graph, StreamHandle stream), (graph, stream))                   \
  X(cuGraphUpload_ptsz, 11010, (void* graph, StreamHandle stream), (graph, stream))              \
  STRATA_GRAPH_LAUNCHES(X)                                                                       \
  STRATA_CONFIGURED_LAUNCHES(X) STRATA_COOPERATIVE_LAUNCHES(X) STRATA_PLAIN_LAUNCHES(X)

#define STRATA_GRAPH_LAUNCHES(X)                                               \
  X(cuGraphLaunch, 10000, (void* graph, StreamHandle stream), (graph, stream)) \
  X(cuGraphLaunch_ptsz, 10000, (void* graph, StreamHandle stream), (graph, stream))
#define STRATA_CONFIGURED_LAUNCHES(X)                                                              \
  X(cuLaunchKernelEx, 11060, (const void* config, void* kernel, void** values, void** extra),      \
    (config, kernel, values, extra))                                                               \
  X(cuLaunchKernelEx_ptsz, 11060, (const void* config, void* kernel, void** values, void** extra), \
    (config, kernel, values, extra))
#define STRATA_COOPERATIVE_LAUNCHES(X)                  \
  STRATA_COOPERATIVE_CALL(X, cuLaunchCooperativeKernel) \
  STRATA_COOPERATIVE_CALL(X, cuLaunchCooperativeKernel_ptsz)
#define STRATA_PLAIN_LAUNCHES(X)              \
  STRATA_LAUNCH_CALL(X, cuLaunchKernel, 4000) \
  STRATA_LAUNCH_CALL(X, cuLaunchKernel_ptsz, 7000)

// A launch allocates when it loads its kernel or needs more local memory.
#define STRATA_LAUNCH_CALL(X, symbol, since)                                                  \
  X(symbol, since,                                                                            \
    (void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,       \
     unsigned block_y, unsigned block_z, unsigned shared, StreamHandle stream, void** values, \
     void** extra),                                                                           \
    (kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, values, extra))

#define STRATA_COOPERATIVE_CALL(X, symbol)                                                     \
  X(symbol, 9000,                                                                              \
    (void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,        \
     unsigned block_y, unsigned block_z, unsigned shared, StreamHandle stream, void** values), \
    (kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, values))

/// Calls from which a program may learn of a kernel's fault. Without a debug flag, the shim sends
/// them straight to the driver.
#define STRATA_QUERY_CALLS(X)                                               \
  STRATA_WITH_PTSZ(X, cuStreamQuery, 2000, (StreamHandle stream), (stream)) \
  X(cuEventQuery, 2000, (EventHandle event), (event))

#define STRATA_INTERCEPTED_CALLS(X) STRATA_ALWAYS_INTERCEPTED_CALLS(X) STRATA_QUERY_CALLS(X)
#define STRATA_ALWAYS_INTERCEPTED_CALLS(X) \
  STRATA_REPLACED_CALLS(X)                 \
  STRATA_ADVICE_CALLS(X)                   \
  STRATA_PREFETCH_CALLS(X) STRATA_PREFETCH_BATCHES(X) STRATA_COPY_CALLS(X) STRATA_RETRIED_CALLS(X)

/// X(exported symbol, parameters...) for the calls that the intercepts only make. A driver before
/// CUDA 12.4 may lack the last five, and 12.0 lacks cuCtxSetFlags.
#define STRATA_CONSULTED_CALLS(X)                                         \
  X(cuDriverGetVersion, int*)                                             \
  X(cuCtxGetCurrent, ContextHandle*)                                      \
  X(cuCtxGetFlags, unsigned*)                                             \
  X(cuCtxSetFlags, unsigned)                                              \
  X(cuDeviceGetDefaultMemPool, void*, int)                                \
  X(cuDeviceGetMemPool, void*, int)                                       \
  X(cuMemPoolGetAccess, int*, void*, cuda_abi::Location*)                 \
  X(cuFuncGetName, const char**, void*)                                   \
  X(cuKernelGetName, const char**, void*)                                 \
  X(cuFuncGetParamInfo, void*, std::size_t, std::size_t*, std::size_t*)   \
  X(cuKernelGetParamInfo, void*, std::size_t, std::size_t*, std::size_t*) \
  X(cuStreamGetGreenCtx, StreamHandle, void*)

/// What libstrata exports for the shim: the intercept for one of the symbols above, or null to
/// leave the call to the driver. A symbol fixes its signature, so the two may come from different
/// releases.
using FindIntercept = void* (*)(const char* symbol);
inline constexpr const char* kFindIntercept = "strata_preload_hook_v1";

}  // namespace strata::detail::preload
