// The stand-in's devices, contexts, streams, events and graphs.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "preload/driver/machine.h"

namespace strata::detail {
namespace {

constinit std::atomic<pid_t> started_in{0};
constinit std::atomic<unsigned> context_flags{0};
constinit std::atomic<bool> children_forbidden{false};
constinit std::atomic<ContextHandle> destroyed_context{nullptr};
constinit std::atomic<Status> fault_status{Status::kIllegalAddress};

void refuse_forbidden_child() {
  if (!children_forbidden || started_in == getpid()) return;
  std::fputs("a forked child called the driver\n", stderr);
  std::abort();
}

struct UserObjectState {
  void* data;
  HostFunction destroy;
};

int setting(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : fallback;
}

StreamHandle per_thread(StreamHandle stream) { return stream ? stream : per_thread_stream(); }

Status describe(int device, DeviceInfo& info) { return machine().device_info(device, &info); }

}  // namespace

int driver_version() {
  static const int version = setting("STRATA_TEST_DRIVER_VERSION", kFutureVersion);
  return version;
}

SimDriver& machine() {
  refuse_forbidden_child();
  static auto* const simulator = new SimDriver(
      {.device_count = setting("STRATA_TEST_DEVICES", 2),
       .device_bytes = static_cast<std::size_t>(setting("STRATA_TEST_DEVICE_MB", 4096)) * kMiB});
  return *simulator;
}

bool has_started() {
  refuse_forbidden_child();
  return started_in == getpid();
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Status cuInit(unsigned /*flags*/) {
  pid_t nobody = 0;
  started_in.compare_exchange_strong(nobody, getpid());
  return has_started() ? Status::kSuccess : Status::kNotInitialized;
}
Status cuDriverGetVersion(int* version) {
  *version = driver_version();
  return Status::kSuccess;
}
Status cuDeviceGetCount(int* count) { return machine().device_count(count); }
Status cuDeviceGetName(char* name, int length, int device) {
  DeviceInfo info;
  const Status status = describe(device, info);
  std::snprintf(name, static_cast<std::size_t>(length), "%s", info.name.c_str());
  return status;
}
Status cuDeviceGetPCIBusId(char* text, int length, int device) {
  BusId id{};
  const Status status = machine().bus_id(device, &id);
  std::snprintf(text, static_cast<std::size_t>(length), "%s", id.data());
  return status;
}
Status cuDeviceTotalMem_v2(std::size_t* bytes, int device) {
  DeviceInfo info;
  const Status status = describe(device, info);
  *bytes = info.total_bytes;
  return status;
}
Status cuMemGetAllocationGranularity(std::size_t* bytes, const AllocationProperties* properties,
                                     int /*kind*/) {
  DeviceInfo info;
  const Status status = describe(properties->location.id, info);
  *bytes = info.page_bytes;
  return status;
}
Status cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  using namespace cuda_abi;
  const bool has =
      attribute == kAttributeVirtualMemory || attribute == kAttributeConcurrentManagedAccess;
  *value = attribute == kAttributeRegistersInPlace ? setting("STRATA_TEST_HUGE_PAGES", 0)
                                                   : static_cast<int>(has);
  return Status::kSuccess;
}
Status cuDeviceCanAccessPeer(int* can, int device, int peer) {
  bool possible = false;
  const Status status = machine().can_access_peer(device, peer, &possible);
  *can = possible ? 1 : 0;
  return status;
}

Status cuDevicePrimaryCtxRetain(ContextHandle* context, int device) {
  destroyed_context = nullptr;
  return machine().retain_primary_context(device, context);
}
/// A context counts as active from its creation on.
Status cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  DeviceInfo info;
  const Status status = describe(device, info);
  *flags = 0;
  *active = status == Status::kSuccess && machine().contexts_created(device) != 0 ? 1 : 0;
  return status;
}
Status cuDevicePrimaryCtxRelease_v2(int device) {
  return machine().release_primary_context(device);
}
Status cuDevicePrimaryCtxRelease(int device) { return cuDevicePrimaryCtxRelease_v2(device); }
Status cuDevicePrimaryCtxReset_v2(int device) { return machine().reset_device(device); }
Status cuDevicePrimaryCtxReset(int device) { return machine().reset_device(device); }
/// The simulator has only primary contexts, so the current one stands for a program's own.
Status cuCtxDestroy_v2(ContextHandle context) {
  ContextHandle current = nullptr;
  int device = 0;
  machine().current_context(&current);
  if (context != current || machine().current_device(&device) != Status::kSuccess) {
    return Status::kInvalidContext;
  }
  cuCtxPopCurrent_v2(&current);
  destroyed_context = context;
  return machine().reset_device(device);
}
Status cuCtxGetId(ContextHandle context, std::uint64_t* id) {
  if (context != nullptr && context == destroyed_context) {
    std::fputs("cuCtxGetId was given a destroyed context\n", stderr);
    std::abort();
  }
  const Status status = machine().context_id(primary_of(context), id);
  if (primary_of(context) != context) *id = address_of(context);
  return status;
}
Status cuCtxGetFlags(unsigned* flags) {
  *flags = context_flags;
  return Status::kSuccess;
}
Status cuCtxSetFlags(unsigned flags) {
  context_flags = flags;
  return Status::kSuccess;
}
Status cuCtxGetDevice(int* device) { return machine().current_device(device); }
Status cuCtxSynchronize() {
  const Status status = machine().synchronize_context();
  return status == Status::kIllegalAddress ? fault_status.load() : status;
}
Status cuCtxSynchronize_v2(ContextHandle /*current*/) { return cuCtxSynchronize(); }
Status cuCtxRecordEvent(ContextHandle context, EventHandle event) {
  return machine().record_context_event(context, event);
}
Status cuCtxEnablePeerAccess(ContextHandle peer, unsigned /*flags*/) {
  return machine().enable_peer_access(peer);
}

Status cuStreamCreate(StreamHandle* stream, unsigned flags) {
  return flags == cuda_abi::kStreamNonBlocking ? machine().create_stream(stream)
                                               : machine().create_blocking_stream(stream);
}
Status cuStreamDestroy_v2(StreamHandle stream) { return machine().destroy_stream(stream); }
Status cuStreamGetId(StreamHandle stream, std::uint64_t* id) {
  return machine().stream_id(stream, id);
}
Status cuStreamQuery(StreamHandle stream) { return machine().query_stream(stream); }
Status cuStreamSynchronize(StreamHandle stream) { return machine().synchronize_stream(stream); }
Status cuStreamWaitEvent(StreamHandle stream, EventHandle event, unsigned /*flags*/) {
  return machine().wait_for_event(stream, event);
}

Status cuEventCreate(EventHandle* event, unsigned /*flags*/) {
  return machine().create_event(event);
}
Status cuEventDestroy_v2(EventHandle event) { return machine().destroy_event(event); }
Status cuEventRecord(EventHandle event, StreamHandle stream) {
  return machine().record_event(event, stream);
}
Status cuEventQuery(EventHandle event) { return machine().query_event(event); }
Status cuEventSynchronize(EventHandle event) { return machine().synchronize_event(event); }

Status cuStreamBeginCapture_v2(StreamHandle stream, CaptureMode mode) {
  return machine().begin_capture(stream, mode);
}
Status cuStreamBeginCapture_v2_ptsz(StreamHandle stream, CaptureMode mode) {
  return machine().begin_capture(per_thread(stream), mode);
}
Status cuStreamBeginRecaptureToGraph(StreamHandle stream, CaptureMode mode, GraphHandle /*graph*/,
                                     void* /*callback*/, void* /*data*/) {
  return machine().begin_capture(stream, mode);
}
Status cuStreamEndCapture(StreamHandle stream, GraphHandle* graph) {
  return machine().end_capture(stream, graph);
}
Status cuStreamEndCapture_ptsz(StreamHandle stream, GraphHandle* graph) {
  return machine().end_capture(per_thread(stream), graph);
}
Status cuStreamIsCapturing(StreamHandle stream, CaptureStatus* status) {
  return machine().capture_status(stream, status);
}
Status cuStreamGetCaptureInfo_v2(StreamHandle stream, CaptureStatus* capture, std::uint64_t* id,
                                 GraphHandle* graph, const NodeHandle** nodes, std::size_t* count) {
  thread_local CaptureInfo info;
  const Status status = machine().capture_info(stream, &info);
  *capture = info.status;
  *id = info.id;
  *graph = info.graph;
  *nodes = info.frontier.data();
  *count = info.frontier.size();
  return status;
}
Status cuStreamGetCaptureInfo_v3(StreamHandle stream, CaptureStatus* capture, std::uint64_t* id,
                                 GraphHandle* graph, const NodeHandle** nodes,
                                 const EdgeData** /*edges*/, std::size_t* count) {
  return cuStreamGetCaptureInfo_v2(stream, capture, id, graph, nodes, count);
}
Status cuGraphNodeGetDependencies(NodeHandle node, NodeHandle* nodes, std::size_t* count) {
  std::vector<NodeHandle> found;
  const Status status = machine().node_dependencies(node, &found);
  *count = nodes != nullptr ? std::min(*count, found.size()) : found.size();
  if (nodes != nullptr) std::copy_n(found.begin(), *count, nodes);
  return status;
}
Status cuGraphNodeGetDependencies_v2(NodeHandle node, NodeHandle* nodes, EdgeData* /*edges*/,
                                     std::size_t* count) {
  return cuGraphNodeGetDependencies(node, nodes, count);
}
/// Its one reference must be moved to a graph.
Status cuUserObjectCreate(UserObject* object, void* data, HostFunction destroy, unsigned /*count*/,
                          unsigned /*flags*/) {
  *object = reinterpret_cast<UserObject>(new UserObjectState{data, destroy});
  return Status::kSuccess;
}
Status cuGraphRetainUserObject(GraphHandle graph, UserObject object, unsigned /*count*/,
                               unsigned /*flags*/) {
  const std::unique_ptr<UserObjectState> state(reinterpret_cast<UserObjectState*>(object));
  return machine().call_when_graph_dies(graph, state->destroy, state->data);
}
Status cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  return machine().exchange_capture_mode(mode);
}
Status cuGraphDestroy(GraphHandle graph) { return machine().destroy_graph(graph); }

std::uint64_t standInHold(StreamHandle stream) { return machine().hold(stream); }
void standInRelease(std::uint64_t hold) { machine().release(hold); }
void standInReportFaultsAs(Status status) { fault_status = status; }
std::uint64_t standInStreamQuestions() {
  return machine().calls().count({Call::kStreamId, Call::kCaptureStatus});
}
int standInContextsCreated(int device) { return machine().contexts_created(device); }
void standInForbidCallsInChildren() { children_forbidden = true; }
const char* standInViolations() {
  static auto* const lines = new std::string;
  lines->clear();
  for (const std::string& violation : machine().take_violations()) *lines += violation + "\n";
  return lines->c_str();
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace strata::detail
