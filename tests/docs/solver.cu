// An ordinary CUDA program, which knows nothing of Strata. It makes each call that the README's
// recipe renames, and frees blocks in each way that CUDA allows. Only with an argument does it make
// the calls that need a GPU.
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

static void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("error %d\n", static_cast<int>(error));
  std::exit(1);
}

__global__ void square(const float* input, float* scratch, float* output) {
  *scratch = *input;
  *output = *scratch * *scratch;
}

// As a library that is not rebuilt would hand one over.
static void* block_from_the_driver() {
  void* call = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
  void* block = nullptr;
  check(reinterpret_cast<cudaError_t (*)(void**, size_t)>(call)(&block, 5000));
  return block;
}

static void mix_frees() {
  float *plain, *ordered;
  check(cudaMalloc(&plain, 700));
  check(cudaMallocAsync(&ordered, 800, 0));
  check(cudaFreeAsync(plain, 0));
  check(cudaFree(ordered));
  check(cudaFree(block_from_the_driver()));
  check(cudaFreeAsync(block_from_the_driver(), 0));
}

// These allocations keep their names, or their pool, and their frees are renamed.
static void free_blocks_of_the_runtime() {
  cudaMemPool_t pool;
  float *from_pool, *from_overload;
  cudaPitchedPtr volume;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMallocFromPoolAsync(&from_pool, 5000, pool, 0));
  check(cudaMallocAsync(&from_overload, 5000, pool, 0));
  check(cudaMalloc3D(&volume, make_cudaExtent(64, 2, 2)));
  check(cudaFreeAsync(from_pool, 0));
  check(cudaFree(from_overload));
  check(cudaFree(volume.ptr));

  cudaArray_t array;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  check(cudaMallocArray(&array, &format, 16));
  check(cudaFreeArray(array));
}

int main(int argc, char**) {
  float *input, *output, *first, *second, *rows, *scratch, *managed, *attached;
  size_t pitch;
  check(cudaMallocHost(&input, 100));
  check(cudaHostAlloc(&output, 200, cudaHostAllocDefault));
  // Two calls on one line, with a cast and without.
  check(cudaMalloc(&first, 300)), check(cudaMalloc((void**)&second, 400));
  check(cudaMallocPitch(&rows, &pitch, 512, 2));
  check(cudaMallocAsync(&scratch, 600, 0));
  check(cudaMallocManaged(&managed, 900));
  check(cudaMallocManaged((void**)&attached, 1000, cudaMemAttachHost));
  mix_frees();

  *input = 3;
  if (argc > 1) {
    square<<<1, 1>>>(input, scratch, managed);
    square<<<1, 1>>>(managed, scratch, output);
    check(cudaDeviceSynchronize());
    std::printf("%g\n", *output);
    free_blocks_of_the_runtime();
  }

  check(cudaFreeAsync(scratch, 0));
  check(cudaFree(managed));
  check(cudaFree(attached));
  check(cudaFree(rows));
  check(cudaFree(first)), check(cudaFree(second));
  check(cudaFreeHost(output));
  check(cudaFreeHost(input));
}
