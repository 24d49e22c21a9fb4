// The seam over NVIDIA's driver. It keeps no state beyond the entry points, so it is as thread-safe
// as the driver, and after CUDA's own shutdown its calls return kDeinitialized.
#pragma once

#include <functional>

#include "platform/cuda_abi.h"
#include "platform/driver.h"

namespace strata::detail {

class CudaDriver final : public Driver {
 public:
  /// Gives the address of an exported symbol, such as "cuMemAlloc_v2", or null if there is none.
  using Resolver = std::function<void*(const char* symbol)>;

  /// Loads `library` for the rest of the process. Throws Error if it cannot.
  static Resolver load(const char* library = "libcuda.so.1");

  /// Throws Error, naming the version needed, if the driver is too old. It does not start CUDA.
  static void check_version(const Resolver& resolve);

  /// Resolves every entry point and calls cuInit. Throws Error if the driver is too old or has no
  /// usable device.
  explicit CudaDriver(const Resolver& resolve);

  /// From now on every call returns kNotInitialized, and none reaches the driver. No other thread
  /// may be using this object.
  void disconnect();

  Status version(int* version) override;
  Status device_count(int* count) override;
  Status device_info(int device, DeviceInfo* info) override;
  Status can_access_peer(int device, int peer, bool* can) override;
  Status bus_id(int device, BusId* id) override;

  Status retain_primary_context(int device, ContextHandle* context) override;
  Status release_primary_context(int device) override;
  Status current_context(ContextHandle* context) override;
  Status set_current_context(ContextHandle context) override;
  Status push_context(ContextHandle context) override;
  Status pop_context() override;
  Status context_id(ContextHandle context, std::uint64_t* id) override;
  Status current_device(int* device) override;
  Status synchronize_context() override;
  Status record_context_event(ContextHandle context, EventHandle event) override;
  Status enable_peer_access(ContextHandle peer) override;

  Status memory_info(std::size_t* free, std::size_t* total) override;
  Status allocate_device(std::size_t bytes, Address* address) override;
  Status free_device(Address address) override;
  Status allocate_pinned(std::size_t bytes, unsigned flags, Address* address) override;
  Status free_pinned(Address address) override;
  Status register_host(Range range, unsigned flags) override;
  Status unregister_host(Address address) override;
  Status free_foreign(Address address, bool pinned, StreamHandle stream) override;

  Status allocate_managed(std::size_t bytes, unsigned flags, Address* address) override;
  Status clear_advice(Range range) override;
  Status attach_globally(Address allocation, StreamHandle stream) override;
  Status was_prefetched(Range range, bool* prefetched) override;

  Status allocation_range(Address address, Range* range) override;
  Status allocation_context(Address address, ContextHandle* context) override;

  Status export_memory(Address allocation, IpcHandle* handle) override;
  Status open_memory(const IpcHandle& handle, Address* mapping) override;
  Status close_memory(Address mapping) override;

  Status reserve_addresses(std::size_t bytes, Address* address) override;
  Status free_addresses(Range range) override;
  Status create_pages(int device, std::size_t bytes, PagesHandle* pages) override;
  Status create_host_pages(int device, std::size_t bytes, PagesHandle* pages) override;
  Status release_pages(PagesHandle pages) override;
  Status map_pages(Range range, PagesHandle pages) override;
  Status unmap_pages(Range range) override;
  Status grant_access(Range range, int device) override;
  Status retain_pages(Address address, PagesHandle* pages) override;
  Status export_pages(PagesHandle pages, int* descriptor) override;
  Status import_pages(int descriptor, PagesHandle* pages) override;

  Status create_stream(StreamHandle* stream) override;
  Status destroy_stream(StreamHandle stream) override;
  Status stream_id(StreamHandle stream, std::uint64_t* id) override;
  Status stream_context(StreamHandle stream, ContextHandle* context) override;
  Status synchronize_stream(StreamHandle stream) override;
  Status wait_for_event(StreamHandle stream, EventHandle event) override;
  Status fill_async(Range range, std::uint8_t value, StreamHandle stream) override;
  Status fill_words_async(Range range, std::uint32_t word, StreamHandle stream) override;
  Status copy_async(Address to, Address from, std::size_t bytes, StreamHandle stream) override;

  Status load_module(const void* image, ModuleHandle* module) override;
  Status unload_module(ModuleHandle module) override;
  Status find_kernel(ModuleHandle module, const char* name, KernelHandle* kernel) override;
  Status launch_kernel(KernelHandle kernel, unsigned blocks, unsigned threads, void* argument,
                       StreamHandle stream) override;

  Status create_event(EventHandle* event) override;
  Status destroy_event(EventHandle event) override;
  Status record_event(EventHandle event, StreamHandle stream) override;
  Status query_event(EventHandle event) override;
  Status synchronize_event(EventHandle event) override;

  Status capture_status(StreamHandle stream, CaptureStatus* status) override;
  Status capture_info(StreamHandle stream, CaptureInfo* info) override;
  Status exchange_capture_mode(CaptureMode* mode) override;
  Status node_dependencies(NodeHandle node, std::vector<NodeHandle>* dependencies) override;
  Status call_when_graph_dies(GraphHandle graph, void (*callback)(void*), void* data) override;

 private:
  Status create_with(int device, std::size_t bytes, cuda_abi::AllocationProperties properties,
                     PagesHandle* pages);
  [[nodiscard]] bool supports(int device, int attribute) const;
  Status primary_of(void* partition, ContextHandle* context);

  cuda_abi::EntryPoints cu_;
};

}  // namespace strata::detail
