// What becomes of each kind of copy and memset that leaves its block, or touches a freed one.
//
//   copies [CHECK...]
#include <functional>

#include "kernels.h"
#include "kinds.h"

namespace {

constexpr std::size_t kSizes[] = {4000, 4 * kMiB};
constexpr std::size_t kRoom = 16 * kMiB;
constexpr auto kOnDevice = cudaMemcpyDeviceToDevice;

/// The span that a call is to cover.
struct Span {
  char* start;
  std::size_t bytes;

  // As two rows, or two slices of one row, the second of which ends where the span does.
  std::size_t pitch() const { return (bytes / 2 + 1024) / 512 * 512; }
  std::size_t width() const { return bytes - pitch(); }
  cudaExtent extent() const { return {width(), 1, 2}; }
  cudaPitchedPtr slices(char* base) const { return {base, pitch(), width(), 1}; }
};

struct Call {
  const char* name;
  std::function<cudaError_t(Span)> make;
};

cudaMemcpy3DParms copy_3d(Span span, char* to, char* from) {
  cudaMemcpy3DParms copy{};
  copy.dstPtr = span.slices(to);
  copy.srcPtr = span.slices(from);
  copy.extent = span.extent();
  copy.kind = kOnDevice;
  return copy;
}

cudaMemsetParams memset_of(Span span) { return {span.start, 0, 7, 1, span.bytes, 1}; }

/// A graph of one node. Each step is skipped once an earlier one has failed.
struct Graph {
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaError_t status = cudaGraphCreate(&graph, 0);

  void add_copy(char* to, char* from, std::size_t bytes) {
    status = cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, to, from, bytes, kOnDevice);
  }
  void add_memset(Span span) {
    const cudaMemsetParams fill = memset_of(span);
    status = cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &fill);
  }
  cudaError_t launch() {
    if (status == cudaSuccess) status = cudaGraphInstantiate(&executable, graph, 0);
    return status == cudaSuccess ? cudaGraphLaunch(executable, nullptr) : status;
  }
};

std::vector<Call> graph_calls(char* other, cudaStream_t stream) {
  return {
      {"copy node",
       [=](Span s) {
         Graph g;
         g.add_copy(s.start, other, s.bytes);
         return g.launch();
       }},
      {"memset node",
       [=](Span s) {
         Graph g;
         g.add_memset(s);
         return g.launch();
       }},
      {"changed copy node",
       [=](Span s) {
         Graph g;
         g.add_copy(other, other + kMiB, 4);
         g.status = cudaGraphMemcpyNodeSetParams1D(g.node, s.start, other, s.bytes, kOnDevice);
         return g.launch();
       }},
      {"changed memset node",
       [=](Span s) {
         Graph g;
         g.add_memset({other, 4});
         const cudaMemsetParams fill = memset_of(s);
         g.status = cudaGraphMemsetNodeSetParams(g.node, &fill);
         return g.launch();
       }},
      {"captured copy",
       [=](Span s) {
         Graph g;
         OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
         g.status = cudaMemcpyAsync(s.start, other, s.bytes, kOnDevice, stream);
         cudaStreamEndCapture(stream, &g.graph);
         return g.launch();
       }},
  };
}

/// Each names the span as device memory. The driver would take a freed host address for pageable
/// memory, and crash.
std::vector<Call> all_calls() {
  static char host[kRoom];
  char* other = device_array<char>(kRoom);
  cudaStream_t stream = new_stream();
  std::vector<Call> calls{
      {"copy to host",
       [=](Span s) { return cudaMemcpy(host, s.start, s.bytes, cudaMemcpyDeviceToHost); }},
      {"copy from host",
       [=](Span s) { return cudaMemcpy(s.start, host, s.bytes, cudaMemcpyHostToDevice); }},
      {"copy out", [=](Span s) { return cudaMemcpy(other, s.start, s.bytes, kOnDevice); }},
      {"async copy in",
       [=](Span s) { return cudaMemcpyAsync(s.start, other, s.bytes, kOnDevice, stream); }},
      {"peer copy in", [=](Span s) { return cudaMemcpyPeer(s.start, 0, other, 0, s.bytes); }},
      {"memset", [=](Span s) { return cudaMemset(s.start, 7, s.bytes); }},
      {"async memset", [=](Span s) { return cudaMemsetAsync(s.start, 7, s.bytes, stream); }},
      {"2D copy in",
       [=](Span s) {
         return cudaMemcpy2D(s.start, s.pitch(), other, s.pitch(), s.width(), 2, kOnDevice);
       }},
      {"async 2D copy out",
       [=](Span s) {
         return cudaMemcpy2DAsync(other, s.pitch(), s.start, s.pitch(), s.width(), 2, kOnDevice,
                                  stream);
       }},
      {"2D memset", [=](Span s) { return cudaMemset2D(s.start, s.pitch(), 7, s.width(), 2); }},
      {"3D copy in",
       [=](Span s) {
         const auto copy = copy_3d(s, s.start, other);
         return cudaMemcpy3D(&copy);
       }},
      {"async 3D copy out",
       [=](Span s) {
         const auto copy = copy_3d(s, other, s.start);
         return cudaMemcpy3DAsync(&copy, stream);
       }},
      {"3D memset", [=](Span s) { return cudaMemset3D(s.slices(s.start), 7, s.extent()); }},
  };
  for (const Call& call : graph_calls(other, stream)) calls.push_back(call);
  return calls;
}

/// Returns how many of the calls were refused.
std::size_t try_all(const std::vector<Call>& calls, const std::string& what, Span span) {
  std::size_t refused = 0;
  for (const Call& call : calls) {
    const cudaError_t status = call.make(span);
    observe(call.name + (" of " + std::to_string(span.bytes) + " bytes, " + what), status);
    OK(cudaDeviceSynchronize());
    refused += status != cudaSuccess ? 1 : 0;
  }
  return refused;
}

template <Kind kind>
void inside() {
  const std::vector<Call> calls = all_calls();
  for (const std::size_t bytes : kSizes) {
    allocate(kind, bytes);
    char* block = allocate(kind, bytes);
    const std::size_t refused = try_all(calls, "the whole block", {block, bytes}) +
                                try_all(calls, "its end", {block + 512, bytes - 512});
    EXPECT(kind != kDevice || refused == 0);
    OK(cudaMemcpy(block + bytes, block, 0, cudaMemcpyDefault));
  }
}

template <Kind kind>
void overrun() {
  const std::vector<Call> calls = all_calls();
  for (const std::size_t bytes : kSizes) {
    char* block = allocate(kind, bytes);
    char* next = allocate(kind, bytes);
    paint(next, bytes, 1);
    OK(cudaDeviceSynchronize());
    try_all(calls, "4 too many", {block, bytes + 4});
    try_all(calls, "from the middle", {block + 1024, bytes});
    try_all(calls, "twice too many", {block, 2 * bytes});
    OBSERVE(cudaMemcpy(device_array<char>(kRoom), block, bytes + 4, cudaMemcpyDefault));
    const bool next_is_untouched = is_painted(next, bytes, 1);
    OBSERVE(next_is_untouched);
    EXPECT(kind != kDevice || next_is_untouched);
  }
}

template <Kind kind>
void freed() {
  std::vector<Call> calls = all_calls();
  // Whatever the direction says, these two may treat a freed host address as pageable memory.
  if (kind == kManaged || kind == kPinned) calls.erase(calls.begin(), calls.begin() + 2);
  for (const std::size_t bytes : kSizes) {
    allocate(kind, bytes);
    char* block = allocate(kind, bytes);
    release(kind, block);
    const std::size_t refused = try_all(calls, "freed", {block, bytes});
    EXPECT(kind != kDevice || refused > 0);
  }
}

/// A stream-ordered block stays valid for the work that was queued before its free.
void queued_before_the_free() {
  cudaStream_t stream = new_stream();
  char* result = device_array<char>(kMiB);
  {
    const Hold hold(stream);
    char* block = ordered_block(kMiB, stream);
    paint(block, kMiB, 1, stream);
    OK(cudaMemcpyAsync(result, block, kMiB, kOnDevice, stream));
    OK(cudaFreeAsync(block, stream));
  }
  EXPECT(is_painted(result, kMiB, 1));
}

}  // namespace

int main(int argc, char** argv) {
  run_checks({CHECK_EACH_KIND(inside), CHECK_EACH_KIND(overrun), CHECK_EACH_KIND(freed),
              CHECK(queued_before_the_free)},
             argc, argv);
}
