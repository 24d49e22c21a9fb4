// A simulated machine behind the seam. It is thread-safe.
//
// Device memory is host memory, so the host can read and write it. By default work runs as it is
// queued, as on an idle GPU. Where CUDA's behaviour is undefined or undocumented, the simulator
// takes the strictest reading, and lists what a real driver might not survive as a violation.
// A limit of the host has a status of its own, so that nobody takes it for a full device.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "platform/driver.h"
#include "platform/sim/call_monitor.h"
#include "platform/sim/sim_types.h"

namespace strata::detail {

namespace sim {
struct Machine;
}

class SimDriver final : public Driver {
 public:
  explicit SimDriver(const SimConfig& config = {});
  ~SimDriver() override;

  // The seam.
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

  // The rest of a small CUDA, which applications use and Strata does not. The monitor ignores it.
  Status reset_device(int device);                      // cuDevicePrimaryCtxReset
  Status create_blocking_stream(StreamHandle* stream);  // cuStreamCreate with no flags
  Status is_blocking_stream(StreamHandle stream, bool* blocking);
  Status query_stream(StreamHandle stream);
  Status launch(StreamHandle stream, SimKernel kernel);
  /// cuMemGetAddressRange and cuMemHostGetFlags, for whole allocations. `host_flags` is left empty
  /// for device memory.
  Status find_allocation(Address address, Range* range, std::optional<unsigned>* host_flags);
  /// For cuMemAdvise and its kin. `use` runs under the simulator's lock.
  Status with_managed_state(Range range, const std::function<void(SimManagedState&)>& use);
  Status begin_capture(StreamHandle stream, CaptureMode mode);
  Status end_capture(StreamHandle stream, GraphHandle* graph);
  Status destroy_graph(GraphHandle graph);
  Status instantiate(GraphHandle graph, std::uint64_t* executable);
  Status launch_graph(std::uint64_t executable, StreamHandle stream);
  Status destroy_executable(std::uint64_t executable);

  // Controls for tests.

  /// Counts, fails and pauses the calls of the seam.
  CallMonitor& calls();

  /// The simulator cannot run device code, so no module loads until a kernel has been defined.
  /// Every module then has the kernels that were.
  void define_kernel(const std::string& name, SimKernelCode code);

  /// Stops `stream` here until release(). Throws Error if it cannot take work or is capturing.
  std::uint64_t hold(StreamHandle stream);
  void release(std::uint64_t hold);

  /// From now on work runs only when something waits for it, keeps polling it or calls step(), and
  /// in an order that `seed` decides. With no seed, work runs at once again.
  void set_lazy(std::optional<std::uint64_t> seed);
  /// Runs one piece of work that is ready. False if there is none.
  bool step();

  /// Whether unfinished work reads or writes any of `range`.
  bool is_in_use(Range range);
  bool can_reach(int device, Range range);
  std::size_t device_bytes_in_use(int device);
  std::size_t pinned_bytes_in_use();
  /// The whole size of each handle that is mapped under any byte of `ranges`, counted once however
  /// often it is mapped. Segments have no handles.
  std::size_t handle_bytes_under(const std::vector<Range>& ranges);
  /// Of the handles that hold memory on any device, released but still mapped or not. 0 if none.
  std::size_t largest_handle_bytes();
  /// How often the device's primary context has come to life.
  int contexts_created(int device);

  /// The violations since the last call: a dead handle, a bad free, work that races with other
  /// work or outlives its memory, a hold that timed out.
  std::vector<std::string> take_violations();
  /// Each allocation and handle that still exists. A retained context is not one, since a library
  /// that let go of the last reference would destroy its user's work.
  std::vector<std::string> leaks();

 private:
  std::unique_ptr<sim::Machine> machine_;
};

}  // namespace strata::detail
