// A read of unwritten memory by the user's functor, inlined deep in a kernel of Thrust's.
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include "planted.h"

struct Decay {
  float* weights;

  __device__ void operator()(int i) const {
    weights[i] *= 0.5F;  // access
  }
};

void thrust_functor(bool fixed) {
  float* weights = nullptr;
  OK(cudaMalloc(&weights, kCount * sizeof(float)));  // allocation
  OK(cudaMemset(weights, 0, (fixed ? kCount : kCount - 1) * sizeof(float)));
  const thrust::counting_iterator<int> first(0);
  thrust::for_each(thrust::device, first, first + kCount, Decay{weights});  // launch
  OK(cudaFree(weights));
}

int main(int argc, char** argv) { return run_case({CHECK(thrust_functor)}, argc, argv); }
