// Kernels that read the last element of an array, which nothing wrote.
#include <cuda_pipeline.h>
#include <sys/resource.h>

#include <numeric>
#include <thread>

#include "../../preload/gpu/partition.h"
#include "inlined.h"
#include "planted.h"

constexpr std::size_t kBytes = kCount * sizeof(float);

__device__ float results[kCount];

template <typename T>
__global__ void enumerate(T* values, int count) {
  const int i = thread_index();
  if (i < count) values[i] = i;
}

int written(bool fixed) { return fixed ? kCount : kCount - 1; }

template <typename T>
void prepare(T* values, bool fixed, cudaStream_t stream = nullptr) {
  enumerate<<<kBlocks, kThreads, 0, stream>>>(values, written(fixed));
}

__global__ void triple(const float* values) {
  const int i = thread_index();
  if (i < kCount) results[i] = 3 * values[i];  // access
}

void device_memory(bool fixed) {
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  triple<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaFree(values));
}

void ordered_memory(bool fixed) {
  const cudaStream_t stream = new_stream();
  float* values = nullptr;
  OK(cudaMallocAsync(&values, kBytes, stream));  // allocation
  prepare(values, fixed, stream);
  triple<<<kBlocks, kThreads, 0, stream>>>(values);  // launch
  OK(cudaFreeAsync(values, stream));
}

void pinned_memory(bool fixed) {
  float* values = nullptr;
  OK(cudaMallocHost(&values, kBytes));  // allocation
  std::iota(values, values + written(fixed), 0.0F);
  triple<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaDeviceSynchronize());
  OK(cudaFreeHost(values));
}

void managed_memory(bool fixed) {
  float* values = nullptr;
  OK(cudaMallocManaged(&values, kBytes));  // allocation
  std::iota(values, values + written(fixed), 0.0F);
  triple<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaFree(values));
}

__global__ void add_rows(const float* const* rows) {
  const int i = thread_index();
  if (i < kCount) results[i] = rows[0][i] + rows[1][i];  // access
}

void pointer_table(bool fixed) {
  float* rows[2] = {device_array<float>(kCount), nullptr};
  OK(cudaMalloc(&rows[1], kBytes));  // allocation
  prepare(rows[0], true);
  prepare(rows[1], fixed);
  float** table = device_array<float*>(2);
  OK(cudaMemcpy(table, rows, sizeof(rows), cudaMemcpyDefault));
  add_rows<<<kBlocks, kThreads>>>(table);  // launch
  OK(cudaFree(table));
  for (float* row : rows) OK(cudaFree(row));
}

__global__ void stage(const float* values) {
  __shared__ float tile[kThreads];
  const int i = thread_index();
  if (i >= kCount) return;
  __pipeline_memcpy_async(&tile[threadIdx.x], &values[i], sizeof(float));  // access
  __pipeline_commit();
  __pipeline_wait_prior(0);
  results[i] = tile[threadIdx.x];
}

void asynchronous_copy(bool fixed) {
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  stage<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaFree(values));
}

__global__ void tally(int* counters) {
  const int i = thread_index();
  if (i < kCount) atomicAdd(&counters[i], 1);  // access
}

void atomic_sum(bool fixed) {
  int* counters = nullptr;
  OK(cudaMalloc(&counters, kCount * sizeof(int)));  // allocation
  prepare(counters, fixed);
  tally<<<kBlocks, kThreads>>>(counters);  // launch
  OK(cudaFree(counters));
}

void graph_replay(bool fixed) {
  const cudaStream_t stream = new_stream();
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  cudaGraph_t graph = nullptr;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  prepare(values, fixed, stream);
  triple<<<kBlocks, kThreads, 0, stream>>>(values);  // capture
  OK(cudaStreamEndCapture(stream, &graph));
  cudaGraphExec_t replay = nullptr;
  OK(cudaGraphInstantiate(&replay, graph));
  for (int step = 0; step < 3; ++step) OK(cudaGraphLaunch(replay, stream));  // launch
  OK(cudaStreamSynchronize(stream));
  OK(cudaFree(values));
}

/// The values pass through each of `stops`, and are read in a last block.
void copied_through(const std::vector<float*>& stops, bool fixed) {
  float* last = device_array<float>(kCount);
  float* first = nullptr;
  OK(cudaMalloc(&first, kBytes));  // allocation
  prepare(first, fixed);
  const float* source = first;
  for (float* stop : stops) {
    OK(cudaMemcpy(stop, source, kBytes, cudaMemcpyDefault));
    source = stop;
  }
  OK(cudaMemcpy(last, source, kBytes, cudaMemcpyDefault));
  triple<<<kBlocks, kThreads>>>(last);  // launch
  OK(cudaFree(first));
  OK(cudaFree(last));
}

void copied_once(bool fixed) { copied_through({}, fixed); }

void copied_twice(bool fixed) {
  float* middle = device_array<float>(kCount);
  copied_through({middle}, fixed);
  OK(cudaFree(middle));
}

void copied_through_the_host(bool fixed) {
  std::vector<float> pageable(kCount);
  copied_through({pageable.data()}, fixed);
}

/// The bits of the poison survive this. In a double they may survive a sum too.
template <typename T>
__global__ void mirror(const T* from, T* to) {
  const int i = thread_index();
  if (i < kCount) to[kCount - 1 - i] = from[i];  // access
}

template <typename T>
__global__ void add_one(const T* from, T* to) {
  const int i = thread_index();
  if (i < kCount) to[i] = from[i] + 1;
}

template <typename T>
void spreads(bool fixed) {
  T* later[3] = {};
  for (T*& block : later) block = device_array<T>(kCount);
  T* values = nullptr;
  OK(cudaMalloc(&values, kCount * sizeof(T)));  // allocation
  prepare(values, fixed);
  mirror<<<kBlocks, kThreads>>>(values, later[0]);  // launch
  add_one<<<kBlocks, kThreads>>>(later[0], later[1]);
  OK(cudaDeviceSynchronize());
  add_one<<<kBlocks, kThreads>>>(later[1], later[2]);
  OK(cudaFree(values));
  for (T* block : later) OK(cudaFree(block));
}

__global__ void squares(const float* values) {
  const int i = thread_index();
  if (i < kCount) results[i] = square_at(values, i);
}

void inlined_function(bool fixed) {
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  squares<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaFree(values));
}

void another_thread(bool fixed) {
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  std::thread([values] {
    triple<<<kBlocks, kThreads>>>(values);  // launch
    OK(cudaGetLastError());
  }).join();
  OK(cudaFree(values));
}

/// As a program that asserts on its results does.
void then_aborts(bool fixed) {
  const rlimit no_core_dump{};
  OK(setrlimit(RLIMIT_CORE, &no_core_dump));
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  triple<<<kBlocks, kThreads>>>(values);  // launch
  float last = 0;
  OK(cudaMemcpyFromSymbol(&last, results, sizeof(last), kBytes - sizeof(last)));
  if (last != 3 * (kCount - 1)) std::abort();
  OK(cudaFree(values));
}

__global__ void gather(const long* indices) {
  const int i = thread_index();
  if (i >= kCount) return;
  const long index = indices[i];  // access
  results[i] = results[index];
}

/// The unwritten index leads far outside all memory.
void then_faults(bool fixed) {
  long* indices = nullptr;
  OK(cudaMalloc(&indices, kCount * sizeof(long)));  // allocation
  prepare(indices, fixed);
  gather<<<kBlocks, kThreads>>>(indices);  // launch
  cudaFree(indices);
}

#if CUDA_VERSION >= 12050
void green_stream(bool fixed) {
  const Partition partition;
  const cudaStream_t stream = partition.stream();
  float* values = nullptr;
  OK(cudaMallocAsync(&values, kBytes, stream));  // allocation
  prepare(values, fixed, stream);
  triple<<<kBlocks, kThreads, 0, stream>>>(values);  // launch
  OK(cudaFreeAsync(values, stream));
}

void green_context(bool fixed) {
  const Partition partition;
  OK(cuCtxPushCurrent(partition.context()));
  float* values = nullptr;
  OK(cudaMalloc(&values, kBytes));  // allocation
  prepare(values, fixed);
  triple<<<kBlocks, kThreads>>>(values);  // launch
  OK(cudaFree(values));
  CUcontext popped = nullptr;
  OK(cuCtxPopCurrent(&popped));
}
#endif

int main(int argc, char** argv) {
  const Cases cases = {
    CHECK(device_memory),
    CHECK(ordered_memory),
    CHECK(pinned_memory),
    CHECK(managed_memory),
    CHECK(pointer_table),
    CHECK(asynchronous_copy),
    CHECK(atomic_sum),
    CHECK(graph_replay),
    CHECK(copied_once),
    CHECK(copied_twice),
    CHECK(copied_through_the_host),
    {"spreads_in_floats", spreads<float>},
    {"spreads_in_doubles", spreads<double>},
    CHECK(inlined_function),
    CHECK(another_thread),
    CHECK(then_aborts),
    CHECK(then_faults),
#if CUDA_VERSION >= 12050
    CHECK(green_stream),
    CHECK(green_context),
#endif
  };
  return run_case(cases, argc, argv);
}
