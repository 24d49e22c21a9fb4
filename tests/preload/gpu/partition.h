// A green context of eight SMs, and a stream in it.
#pragma once

#include <cuda.h>

#include "expect.h"

#if CUDA_VERSION >= 12050
class Partition {
 public:
  Partition() {
    OK(cudaSetDevice(0));
    CUdevResource whole{};
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    OK(cuDeviceGetDevResource(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(&part, &parts, &whole, nullptr, 0, 8));
    OK(cuDevResourceGenerateDesc(&description, &part, 1));
    OK(cuGreenCtxCreate(&green_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuGreenCtxStreamCreate(&stream_, green_, CU_STREAM_NON_BLOCKING, 0));
  }
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition() {
    OK(cuStreamSynchronize(stream_));
    OK(cuStreamDestroy(stream_));
    OK(cuGreenCtxDestroy(green_));
  }

  cudaStream_t stream() const { return stream_; }
  CUcontext context() const {
    CUcontext context = nullptr;
    OK(cuCtxFromGreenCtx(&context, green_));
    return context;
  }

 private:
  CUgreenCtx green_ = nullptr;
  CUstream stream_ = nullptr;
};
#endif
