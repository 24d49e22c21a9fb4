// A kernel fails, and the program goes on in one of several ways without a word about it.
//
//   faults FAULT ENDING
#include <cuda.h>
#include <unistd.h>

#include <cassert>
#include <cstdio>
#include <string>

__global__ void innocent(int* out) { out[0] = 0; }
__global__ void scatter(int* out, long index) { out[index] = 1; }
__global__ void misalign(char* out) { *reinterpret_cast<volatile int*>(out + 1) = 1; }
__global__ void insist(int* out) { assert(out == nullptr); }
__global__ void trap() { __trap(); }
__global__ void await_host(const volatile int* flag) {
  while (*flag == 0) continue;
}

namespace {

constexpr long kInts = 1024;
constexpr long kFarAway = 1L << 40;

/// It prints whether the capture survived a launch beside it.
void scatter_in_a_graph(int* out, long index) {
  cudaStream_t captured = nullptr;
  cudaStream_t other = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamCreate(&captured);
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal);
  scatter<<<1, 1, 0, captured>>>(out, index);
  innocent<<<1, 1, 0, other>>>(out);
  std::puts(cudaGetErrorName(cudaStreamEndCapture(captured, &graph)));
  cudaGraphInstantiate(&executable, graph);
  cudaDeviceSynchronize();
  cudaGraphLaunch(executable, captured);  // graph
}

/// A library lets go of its hold on the context while a kernel waits for the host.
void release_under_a_waiting_kernel() {
  static int flag = 0;
  CUcontext context = nullptr;
  cudaHostRegister(&flag, sizeof flag, cudaHostRegisterDefault);
  cuDevicePrimaryCtxRetain(&context, 0);
  await_host<<<1, 1>>>(&flag);
  cuDevicePrimaryCtxRelease(0);
  *static_cast<volatile int*>(&flag) = 1;
  std::puts(cudaGetErrorName(cudaDeviceSynchronize()));
}

void fail(const std::string& fault, int* out) {
  if (fault == "wild") scatter<<<1, 1>>>(out, kFarAway);                        // wild
  if (fault == "overrun") scatter<<<1, 1>>>(out, kInts);                        // overrun
  if (fault == "misaligned") misalign<<<1, 1>>>(reinterpret_cast<char*>(out));  // misaligned
  if (fault == "assert") insist<<<1, 1>>>(out);                                 // assert
  if (fault == "trap") trap<<<1, 1>>>();                                        // trap
  if (fault == "graph") scatter_in_a_graph(out, kFarAway);
  if (fault == "none") scatter_in_a_graph(out, 0);
  if (fault == "waits") release_under_a_waiting_kernel();
}

void end(const std::string& ending, int* out) {
  int copy = 0;
  if (ending == "free") cudaFree(out);
  if (ending == "reset") cudaDeviceReset();
  if (ending == "sync" && cudaDeviceSynchronize() != cudaSuccess) _exit(0);
  if (ending == "copy" && cudaMemcpy(&copy, out, 4, cudaMemcpyDefault) != cudaSuccess) _exit(0);
  if (ending == "release") {
    cuDevicePrimaryCtxRelease(0);
    _exit(0);
  }
  if (ending == "poll") {
    while (cudaStreamQuery(nullptr) == cudaErrorNotReady) usleep(100);
    _exit(0);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  int* out = nullptr;
  int copy = 0;
  cudaMalloc(&out, kInts * sizeof(int));
  innocent<<<1, 1>>>(out);
  cudaMemcpy(&copy, out, sizeof copy, cudaMemcpyDeviceToHost);
  fail(argv[1], out);
  end(argv[2], out);
}
