#include "platform/cuda_driver.h"

#include <algorithm>

#include <array>

namespace strata::detail {

// A CUdevice is taken to be its ordinal. cuda.h does not promise that, but it is what every driver
// gives.

bool CudaDriver::supports(int device, int attribute) const {
  int value = 0;
  return cu_.cuDeviceGetAttribute(&value, attribute, device) == Status::kSuccess && value != 0;
}

Status CudaDriver::version(int* version) { return cu_.cuDriverGetVersion(version); }
Status CudaDriver::device_count(int* count) { return cu_.cuDeviceGetCount(count); }

Status CudaDriver::device_info(int device, DeviceInfo* info) {
  std::array<char, 256> name{};
  Status status = cu_.cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, device);
  if (status != Status::kSuccess) return status;
  *info = {
      .name = name.data(),
      .concurrent_managed_access = supports(device, cuda_abi::kAttributeConcurrentManagedAccess),
      .registers_in_place = supports(device, cuda_abi::kAttributeRegistersInPlace)};
  status = cu_.cuDeviceTotalMem_v2(&info->total_bytes, device);
  if (status != Status::kSuccess) return status;

  // A device that claims virtual memory but cannot give its granularity counts as lacking it.
  const cuda_abi::AllocationProperties properties{.location = {.id = device}};
  if (!supports(device, cuda_abi::kAttributeVirtualMemory) ||
      cu_.cuMemGetAllocationGranularity(&info->page_bytes, &properties,
                                        cuda_abi::kGranularityMinimum) != Status::kSuccess) {
    info->page_bytes = 0;
  }
  return Status::kSuccess;
}

Status CudaDriver::can_access_peer(int device, int peer, bool* can) {
  int value = 0;
  const Status status = cu_.cuDeviceCanAccessPeer(&value, device, peer);
  *can = value != 0;
  return status;
}

Status CudaDriver::bus_id(int device, BusId* id) {
  *id = {};
  return cu_.cuDeviceGetPCIBusId(id->data(), static_cast<int>(id->size()), device);
}

Status CudaDriver::retain_primary_context(int device, ContextHandle* context) {
  return cu_.cuDevicePrimaryCtxRetain(context, device);
}
Status CudaDriver::release_primary_context(int device) {
  return cu_.cuDevicePrimaryCtxRelease_v2(device);
}
Status CudaDriver::current_context(ContextHandle* context) { return cu_.cuCtxGetCurrent(context); }
Status CudaDriver::set_current_context(ContextHandle context) {
  return cu_.cuCtxSetCurrent(context);
}
Status CudaDriver::push_context(ContextHandle context) { return cu_.cuCtxPushCurrent_v2(context); }
Status CudaDriver::pop_context() {
  ContextHandle popped = nullptr;
  return cu_.cuCtxPopCurrent_v2(&popped);
}
// That a reset keeps the handle and changes the id is measured, not promised.
Status CudaDriver::context_id(ContextHandle context, std::uint64_t* id) {
  return cu_.cuCtxGetId(context, id);
}
Status CudaDriver::current_device(int* device) { return cu_.cuCtxGetDevice(device); }
Status CudaDriver::synchronize_context() { return cu_.cuCtxSynchronize(); }
Status CudaDriver::record_context_event(ContextHandle context, EventHandle event) {
  if (cu_.cuCtxRecordEvent == nullptr) return Status::kNotSupported;
  return cu_.cuCtxRecordEvent(context, event);
}
Status CudaDriver::enable_peer_access(ContextHandle peer) {
  return cu_.cuCtxEnablePeerAccess(peer, 0);
}

Status CudaDriver::memory_info(std::size_t* free, std::size_t* total) {
  return cu_.cuMemGetInfo_v2(free, total);
}
Status CudaDriver::allocate_device(std::size_t bytes, Address* address) {
  return cu_.cuMemAlloc_v2(address, bytes);
}
// cuda.h says only that this and cuMemFreeHost may wait for the device. As measured, they do.
Status CudaDriver::free_device(Address address) { return cu_.cuMemFree_v2(address); }
Status CudaDriver::allocate_pinned(std::size_t bytes, unsigned flags, Address* address) {
  void* pointer = nullptr;
  const Status status = cu_.cuMemHostAlloc(&pointer, bytes, flags);
  *address = address_of(pointer);
  return status;
}
Status CudaDriver::free_pinned(Address address) { return cu_.cuMemFreeHost(pointer_to(address)); }
// Programs ask for the flags to learn whether memory is pinned. cuda.h promises no answer here.
Status CudaDriver::register_host(Range range, unsigned flags) {
  const Status status = cu_.cuMemHostRegister_v2(pointer_to(range.address), range.bytes, flags);
  if (status != Status::kSuccess) return status;
  unsigned reported = 0;
  if (cu_.cuMemHostGetFlags(&reported, pointer_to(range.end() - 1)) == status &&
      reported == flags) {
    return status;
  }
  unregister_host(range.address);
  return Status::kNotSupported;
}
Status CudaDriver::unregister_host(Address address) {
  return cu_.cuMemHostUnregister(pointer_to(address));
}
Status CudaDriver::free_foreign(Address address, bool pinned, StreamHandle stream) {
  if (stream != nullptr) return cu_.cuMemFreeAsync(address, stream);
  return pinned ? free_pinned(address) : free_device(address);
}

Status CudaDriver::allocate_managed(std::size_t bytes, unsigned flags, Address* address) {
  return cu_.cuMemAllocManaged(address, bytes, flags);
}

Status CudaDriver::clear_advice(Range range) {
  using namespace cuda_abi;
  const auto unset = [&](int advice, int device) {
    return cu_.cuMemAdvise(range.address, range.bytes, advice, device);
  };
  int devices = 0;
  Status status = device_count(&devices);
  for (const int advice : {kUnsetReadMostly, kUnsetPreferredLocation, kUnsetAccessedBy}) {
    if (status == Status::kSuccess) status = unset(advice, kHostAsDevice);
  }
  for (int device = 0; device < devices && status == Status::kSuccess; ++device) {
    status = unset(kUnsetAccessedBy, device);
  }
  return status;
}

Status CudaDriver::attach_globally(Address allocation, StreamHandle stream) {
  return cu_.cuStreamAttachMemAsync(stream, allocation, 0, kAttachGlobal);
}

Status CudaDriver::was_prefetched(Range range, bool* prefetched) {
  int place = cuda_abi::kNoDevice;
  const Status status = cu_.cuMemRangeGetAttribute(
      &place, sizeof place, cuda_abi::kRangeLastPrefetchLocation, range.address, range.bytes);
  *prefetched = place != cuda_abi::kNoDevice;
  return status;
}

Status CudaDriver::allocation_range(Address address, Range* range) {
  return cu_.cuMemGetAddressRange_v2(&range->address, &range->bytes, address);
}
Status CudaDriver::allocation_context(Address address, ContextHandle* context) {
  return cu_.cuPointerGetAttribute(context, cuda_abi::kPointerContext, address);
}

Status CudaDriver::export_memory(Address allocation, IpcHandle* handle) {
  return cu_.cuIpcGetMemHandle(handle, allocation);
}
Status CudaDriver::open_memory(const IpcHandle& handle, Address* mapping) {
  return cu_.cuIpcOpenMemHandle_v2(mapping, handle, cuda_abi::kIpcLazyEnablePeerAccess);
}
Status CudaDriver::close_memory(Address mapping) { return cu_.cuIpcCloseMemHandle(mapping); }

Status CudaDriver::reserve_addresses(std::size_t bytes, Address* address) {
  // cuda.h does not say what the default alignment is. As measured, it suits cuMemMap.
  return cu_.cuMemAddressReserve(address, bytes, 0, 0, 0);
}
Status CudaDriver::free_addresses(Range range) {
  return cu_.cuMemAddressFree(range.address, range.bytes);
}

Status CudaDriver::create_pages(int device, std::size_t bytes, PagesHandle* pages) {
  cuda_abi::AllocationProperties properties{.location = {.id = device}};
  if (supports(device, cuda_abi::kAttributeRdmaWithVirtualMemory)) properties.rdma_capable = 1;
  return create_with(device, bytes, properties, pages);
}

Status CudaDriver::create_host_pages(int device, std::size_t bytes, PagesHandle* pages) {
  int node = 0;
  cu_.cuDeviceGetAttribute(&node, cuda_abi::kAttributeHostNode, device);
  // A host with no NUMA gives -1.
  const cuda_abi::Location location{cuda_abi::kLocationHostNode, std::max(node, 0)};
  return create_with(device, bytes, {.location = location}, pages);
}

Status CudaDriver::create_with(int device, std::size_t bytes,
                               cuda_abi::AllocationProperties properties, PagesHandle* pages) {
  if (supports(device, cuda_abi::kAttributePosixHandles)) {
    properties.handle_types = cuda_abi::kHandlePosixFile;
  }
  // Some containers and virtual GPUs advertise a property and then refuse it.
  for (;;) {
    const Status status = cu_.cuMemCreate(pages, bytes, &properties, 0);
    if (status == Status::kSuccess || status == Status::kOutOfMemory) return status;
    if (properties.rdma_capable != 0) {
      properties.rdma_capable = 0;
    } else if (properties.handle_types != cuda_abi::kHandleNone) {
      properties.handle_types = cuda_abi::kHandleNone;
    } else {
      return status;
    }
  }
}

Status CudaDriver::release_pages(PagesHandle pages) { return cu_.cuMemRelease(pages); }
Status CudaDriver::map_pages(Range range, PagesHandle pages) {
  return cu_.cuMemMap(range.address, range.bytes, 0, pages, 0);
}
// cuda.h describes unmapping one mapping. That a call may span several is measured.
Status CudaDriver::unmap_pages(Range range) { return cu_.cuMemUnmap(range.address, range.bytes); }
Status CudaDriver::grant_access(Range range, int device) {
  const cuda_abi::AccessDescription access{.location = {.id = device}};
  return cu_.cuMemSetAccess(range.address, range.bytes, &access, 1);
}
Status CudaDriver::retain_pages(Address address, PagesHandle* pages) {
  return cu_.cuMemRetainAllocationHandle(pages, pointer_to(address));
}
Status CudaDriver::export_pages(PagesHandle pages, int* descriptor) {
  return cu_.cuMemExportToShareableHandle(descriptor, pages, cuda_abi::kHandlePosixFile, 0);
}
Status CudaDriver::import_pages(int descriptor, PagesHandle* pages) {
  return cu_.cuMemImportFromShareableHandle(pages, pointer_to(static_cast<Address>(descriptor)),
                                            cuda_abi::kHandlePosixFile);
}

Status CudaDriver::create_stream(StreamHandle* stream) {
  return cu_.cuStreamCreate(stream, cuda_abi::kStreamNonBlocking);
}
Status CudaDriver::destroy_stream(StreamHandle stream) { return cu_.cuStreamDestroy_v2(stream); }
Status CudaDriver::stream_id(StreamHandle stream, std::uint64_t* id) {
  return cu_.cuStreamGetId(stream, id);
}
Status CudaDriver::stream_context(StreamHandle stream, ContextHandle* context) {
  // The first version answers for a green stream with its partition, or not at all.
  void* partition = nullptr;
  if (cu_.cuStreamGetCtx_v2 != nullptr) return cu_.cuStreamGetCtx_v2(stream, context, &partition);
  if (cu_.cuStreamGetGreenCtx != nullptr) cu_.cuStreamGetGreenCtx(stream, &partition);
  return partition != nullptr ? primary_of(partition, context)
                              : cu_.cuStreamGetCtx(stream, context);
}

// The partition holds a reference to its primary context, so this one is neither first nor last.
Status CudaDriver::primary_of(void* partition, ContextHandle* context) {
  int device = 0;
  Status status = cu_.cuCtxFromGreenCtx(context, partition);
  if (status == Status::kSuccess) status = push_context(*context);
  if (status != Status::kSuccess) return status;
  status = current_device(&device);
  pop_context();
  if (status == Status::kSuccess) status = retain_primary_context(device, context);
  return status == Status::kSuccess ? release_primary_context(device) : status;
}

Status CudaDriver::synchronize_stream(StreamHandle stream) {
  return cu_.cuStreamSynchronize(stream);
}
Status CudaDriver::wait_for_event(StreamHandle stream, EventHandle event) {
  return cu_.cuStreamWaitEvent(stream, event, 0);
}
Status CudaDriver::fill_async(Range range, std::uint8_t value, StreamHandle stream) {
  return cu_.cuMemsetD8Async(range.address, value, range.bytes, stream);
}
Status CudaDriver::fill_words_async(Range range, std::uint32_t word, StreamHandle stream) {
  return cu_.cuMemsetD32Async(range.address, word, range.bytes / sizeof word, stream);
}
Status CudaDriver::copy_async(Address to, Address from, std::size_t bytes, StreamHandle stream) {
  return cu_.cuMemcpyAsync(to, from, bytes, stream);
}

Status CudaDriver::load_module(const void* image, ModuleHandle* module) {
  return image != nullptr ? cu_.cuModuleLoadData(module, image) : Status::kNotSupported;
}
Status CudaDriver::unload_module(ModuleHandle module) { return cu_.cuModuleUnload(module); }
Status CudaDriver::find_kernel(ModuleHandle module, const char* name, KernelHandle* kernel) {
  return cu_.cuModuleGetFunction(kernel, module, name);
}
Status CudaDriver::launch_kernel(KernelHandle kernel, unsigned blocks, unsigned threads,
                                 void* argument, StreamHandle stream) {
  return cu_.cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, nullptr);
}

Status CudaDriver::create_event(EventHandle* event) {
  return cu_.cuEventCreate(event, cuda_abi::kEventDisableTiming);
}
Status CudaDriver::destroy_event(EventHandle event) { return cu_.cuEventDestroy_v2(event); }
Status CudaDriver::record_event(EventHandle event, StreamHandle stream) {
  return cu_.cuEventRecord(event, stream);
}
Status CudaDriver::query_event(EventHandle event) { return cu_.cuEventQuery(event); }
Status CudaDriver::synchronize_event(EventHandle event) { return cu_.cuEventSynchronize(event); }

Status CudaDriver::capture_status(StreamHandle stream, CaptureStatus* status) {
  return cu_.cuStreamIsCapturing(stream, status);
}

Status CudaDriver::capture_info(StreamHandle stream, CaptureInfo* info) {
  *info = {};
  const NodeHandle* nodes = nullptr;
  const cuda_abi::EdgeData* edges = nullptr;
  std::size_t count = 0;
  const Status status = cu_.cuStreamGetCaptureInfo_v3 != nullptr
                            ? cu_.cuStreamGetCaptureInfo_v3(stream, &info->status, &info->id,
                                                            &info->graph, &nodes, &edges, &count)
                            : cu_.cuStreamGetCaptureInfo_v2(stream, &info->status, &info->id,
                                                            &info->graph, &nodes, &count);
  if (status == Status::kSuccess && info->status == CaptureStatus::kActive) {
    info->frontier.assign(nodes, nodes + count);
  }
  return status;
}

Status CudaDriver::exchange_capture_mode(CaptureMode* mode) {
  return cu_.cuThreadExchangeStreamCaptureMode(mode);
}

Status CudaDriver::node_dependencies(NodeHandle node, std::vector<NodeHandle>* dependencies) {
  const auto query = [&](NodeHandle* nodes, cuda_abi::EdgeData* edges, std::size_t* count) {
    return cu_.cuGraphNodeGetDependencies_v2 != nullptr
               ? cu_.cuGraphNodeGetDependencies_v2(node, nodes, edges, count)
               : cu_.cuGraphNodeGetDependencies(node, nodes, count);
  };
  dependencies->clear();
  std::size_t count = 0;
  Status status = query(nullptr, nullptr, &count);
  if (status != Status::kSuccess || count == 0) return status;

  dependencies->resize(count);
  std::vector<cuda_abi::EdgeData> edges(count);
  status = query(dependencies->data(), edges.data(), &count);
  dependencies->resize(status == Status::kSuccess ? count : 0);
  return status;
}

Status CudaDriver::call_when_graph_dies(GraphHandle graph, void (*callback)(void*), void* data) {
  cuda_abi::UserObject object = nullptr;
  Status status =
      cu_.cuUserObjectCreate(&object, data, callback, 1, cuda_abi::kUserObjectNoDestructorSync);
  if (status != Status::kSuccess) {
    callback(data);
    return status;
  }
  status = cu_.cuGraphRetainUserObject(graph, object, 1, cuda_abi::kUserObjectMove);
  if (status != Status::kSuccess) cu_.cuUserObjectRelease(object, 1);
  return status;
}

}  // namespace strata::detail
