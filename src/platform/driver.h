// The one seam to CUDA. The real driver and the simulator both implement it.
//
// Each method stands for the driver-API call named beside it and has that call's contract: which
// context must be current, what it waits for, and what it does to an open capture. The seam needs
// no CUDA header, so the library builds without the toolkit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/status.h"
#include "strata/types.h"

struct CUctx_st;
struct CUevent_st;
struct CUgraph_st;
struct CUgraphNode_st;

namespace strata::detail {

using ContextHandle = CUctx_st*;
using EventHandle = CUevent_st*;
using GraphHandle = CUgraph_st*;
using NodeHandle = CUgraphNode_st*;
using PagesHandle = unsigned long long;     // CUmemGenericAllocationHandle
using ModuleHandle = struct OpaqueModule*;  // CUmodule
using KernelHandle = struct OpaqueKernel*;  // CUfunction

struct IpcHandle {  // CUipcMemHandle
  std::array<unsigned char, 64> bytes;
};

/// A card's PCI address, as text. Unlike a UUID, it is the same for all MIG slices of the card.
using BusId = std::array<char, 16>;

/// CU_STREAM_LEGACY and CU_STREAM_PER_THREAD. To the seam, a null stream is the legacy one.
inline StreamHandle legacy_stream() { return reinterpret_cast<StreamHandle>(1); }
inline StreamHandle per_thread_stream() { return reinterpret_cast<StreamHandle>(2); }

/// These handles mean a different stream in each context.
inline bool is_default_stream(StreamHandle stream) { return address_of(stream) <= 2; }

/// What cuMemAlloc and cuMemHostAlloc align to in practice, and what a texture needs.
inline constexpr std::size_t kDriverAlignment = 512;

inline constexpr unsigned kAttachGlobal = 1;  // CUmemAttach_flags
inline constexpr unsigned kAttachHost = 2;

enum class CaptureStatus : int { kNone, kActive, kInvalidated };   // CUstreamCaptureStatus
enum class CaptureMode : int { kGlobal, kThreadLocal, kRelaxed };  // CUstreamCaptureMode

struct CaptureInfo {
  CaptureStatus status = CaptureStatus::kNone;
  std::uint64_t id = 0;
  GraphHandle graph = nullptr;
  std::vector<NodeHandle> frontier;  ///< The nodes that the stream's next node will depend on.
};

struct DeviceInfo {
  std::string name;
  std::size_t total_bytes = 0;
  std::size_t page_bytes = 0;  ///< The virtual memory granularity, or 0 without virtual memory.
  /// The host may touch managed memory while kernels run.
  bool concurrent_managed_access = false;
  /// Registered host memory has the same address on the device.
  bool registers_in_place = false;
};

class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  // Devices.
  virtual Status version(int* version) = 0;  // cuDriverGetVersion
  virtual Status device_count(int* count) = 0;
  virtual Status device_info(int device, DeviceInfo* info) = 0;
  virtual Status can_access_peer(int device, int peer, bool* can) = 0;  // cuDeviceCanAccessPeer
  virtual Status bus_id(int device, BusId* id) = 0;                     // cuDeviceGetPCIBusId

  // Contexts.
  virtual Status retain_primary_context(int device, ContextHandle* context) = 0;
  virtual Status release_primary_context(int device) = 0;
  virtual Status current_context(ContextHandle* context) = 0;  // Null and success if there is none.
  virtual Status set_current_context(ContextHandle context) = 0;
  virtual Status push_context(ContextHandle context) = 0;
  virtual Status pop_context() = 0;
  /// cuCtxGetId. A reset keeps the primary context's handle. This call then returns
  /// kContextDestroyed until the context is retained again, and a new id after that.
  virtual Status context_id(ContextHandle context, std::uint64_t* id) = 0;
  virtual Status current_device(int* device) = 0;  // cuCtxGetDevice
  virtual Status synchronize_context() = 0;        // cuCtxSynchronize
  /// cuCtxRecordEvent, or kNotSupported from a driver that lacks it.
  virtual Status record_context_event(ContextHandle context, EventHandle event) = 0;
  virtual Status enable_peer_access(ContextHandle peer) = 0;  // cuCtxEnablePeerAccess

  // Whole allocations.
  virtual Status memory_info(std::size_t* free, std::size_t* total) = 0;    // cuMemGetInfo
  virtual Status allocate_device(std::size_t bytes, Address* address) = 0;  // cuMemAlloc
  virtual Status free_device(Address address) = 0;                          // cuMemFree
  virtual Status allocate_pinned(std::size_t bytes, unsigned flags, Address* address) = 0;
  virtual Status free_pinned(Address address) = 0;  // cuMemHostAlloc, cuMemFreeHost
  /// cuMemHostRegister, or kNotSupported if cuMemHostGetFlags would not then give `flags`.
  virtual Status register_host(Range range, unsigned flags) = 0;
  virtual Status unregister_host(Address address) = 0;
  /// Frees what the program may have got from the driver itself: with cuMemFreeAsync if there is a
  /// stream, and otherwise with cuMemFreeHost or cuMemFree. Anything else is kInvalidValue.
  virtual Status free_foreign(Address address, bool pinned, StreamHandle stream) = 0;

  // Managed memory, which free_device() frees.
  virtual Status allocate_managed(std::size_t bytes, unsigned flags, Address* address) = 0;
  virtual Status clear_advice(Range range) = 0;  // cuMemAdvise, to unset each kind for everyone
  virtual Status attach_globally(Address allocation, StreamHandle stream) = 0;
  /// Whether the latest prefetch of each page in `range` was to one and the same place.
  virtual Status was_prefetched(Range range, bool* prefetched) = 0;  // cuMemRangeGetAttribute

  // What lies at an address.
  /// cuMemGetAddressRange. In virtual memory, that is the range of one handle.
  virtual Status allocation_range(Address address, Range* range) = 0;
  /// cuPointerGetAttribute, which needs no current context. Null for memory that has no context.
  virtual Status allocation_context(Address address, ContextHandle* context) = 0;

  // Sharing a whole device allocation with another process.
  virtual Status export_memory(Address allocation, IpcHandle* handle) = 0;  // cuIpcGetMemHandle
  /// cuIpcOpenMemHandle, which enables peer access if that is needed.
  virtual Status open_memory(const IpcHandle& handle, Address* mapping) = 0;
  virtual Status close_memory(Address mapping) = 0;  // cuIpcCloseMemHandle

  // Virtual memory. It belongs to no context, and survives a reset.
  virtual Status reserve_addresses(std::size_t bytes, Address* address) = 0;
  virtual Status free_addresses(Range range) = 0;
  /// cuMemCreate, with a handle that NCCL can register where the device offers one.
  virtual Status create_pages(int device, std::size_t bytes, PagesHandle* pages) = 0;
  /// cuMemCreate in the host's memory, on the NUMA node nearest to `device`. It needs CUDA 12.2.
  virtual Status create_host_pages(int device, std::size_t bytes, PagesHandle* pages) = 0;
  virtual Status release_pages(PagesHandle pages) = 0;
  virtual Status map_pages(Range range, PagesHandle pages) = 0;
  virtual Status unmap_pages(Range range) = 0;  // Any number of whole, adjacent mappings.
  virtual Status grant_access(Range range, int device) = 0;  // cuMemSetAccess, read and write
  /// cuMemRetainAllocationHandle: one more reference to release. kInvalidValue for other memory.
  virtual Status retain_pages(Address address, PagesHandle* pages) = 0;
  /// cuMemExportToShareableHandle. The descriptor keeps the memory until the caller closes it.
  virtual Status export_pages(PagesHandle pages, int* descriptor) = 0;
  virtual Status import_pages(int descriptor, PagesHandle* pages) = 0;  // It closes nothing.

  // Streams.
  virtual Status create_stream(StreamHandle* stream) = 0;  // Non-blocking.
  virtual Status destroy_stream(StreamHandle stream) = 0;
  virtual Status stream_id(StreamHandle stream, std::uint64_t* id) = 0;
  /// The context that owns the stream's memory. For a green context's, that is the primary one.
  virtual Status stream_context(StreamHandle stream, ContextHandle* context) = 0;
  virtual Status synchronize_stream(StreamHandle stream) = 0;
  virtual Status wait_for_event(StreamHandle stream, EventHandle event) = 0;  // cuStreamWaitEvent
  virtual Status fill_async(Range range, std::uint8_t value, StreamHandle stream) = 0;
  /// cuMemsetD32Async. Both ends of `range` are multiples of four.
  virtual Status fill_words_async(Range range, std::uint32_t word, StreamHandle stream) = 0;
  virtual Status copy_async(Address to, Address from, std::size_t bytes, StreamHandle stream) = 0;

  // Kernels.
  /// cuModuleLoadData, or kNotSupported for a null `image`.
  virtual Status load_module(const void* image, ModuleHandle* module) = 0;
  virtual Status unload_module(ModuleHandle module) = 0;
  virtual Status find_kernel(ModuleHandle module, const char* name, KernelHandle* kernel) = 0;
  /// cuLaunchKernel in one dimension. The kernel has one parameter, copied from `argument`.
  virtual Status launch_kernel(KernelHandle kernel, unsigned blocks, unsigned threads,
                               void* argument, StreamHandle stream) = 0;

  // Events, without timing.
  virtual Status create_event(EventHandle* event) = 0;
  virtual Status destroy_event(EventHandle event) = 0;
  virtual Status record_event(EventHandle event, StreamHandle stream) = 0;
  virtual Status query_event(EventHandle event) = 0;  // kNotReady while its work is unfinished.
  virtual Status synchronize_event(EventHandle event) = 0;

  // Graph capture.
  virtual Status capture_status(StreamHandle stream, CaptureStatus* status) = 0;
  virtual Status capture_info(StreamHandle stream, CaptureInfo* info) = 0;
  virtual Status exchange_capture_mode(CaptureMode* mode) = 0;
  virtual Status node_dependencies(NodeHandle node, std::vector<NodeHandle>* dependencies) = 0;
  /// Attaches a user object. On success `callback` runs once, on any thread, when the graph, its
  /// clones and its executables are destroyed and their launches have finished. On failure the
  /// same holds, except that it runs soon. It must make no CUDA call.
  virtual Status call_when_graph_dies(GraphHandle graph, void (*callback)(void*), void* data) = 0;
};

}  // namespace strata::detail
