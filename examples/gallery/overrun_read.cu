// The last thread of a stencil reads a neighbour that is not there. A read leaves no mark in a red
// zone, but with a guard page the kernel faults.
//
//   strata run --watch -- build/examples/gallery/overrun_read    (or --guard_pages=1)
#include "gallery.h"

constexpr int kPoints = 4096;

/// The differences go in the first half of `grid`, and the heights are in the second.
__global__ void differences(float* grid, int last_neighbour) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float* heights = grid + kPoints;
  grid[i] = heights[min(i + 1, last_neighbour)] - heights[i];
}

int main(int argc, char** argv) {
  const int last_neighbour = wants_fix(argc, argv) ? kPoints - 1 : kPoints;
  float* grid = nullptr;
  CHECK_CUDA(cudaMalloc(&grid, 2 * kPoints * sizeof(float)));  // Strata names this line.
  CHECK_CUDA(cudaMemset(grid, 0, 2 * kPoints * sizeof(float)));

  differences<<<kPoints / 256, 256>>>(grid, last_neighbour);

  CHECK_CUDA(cudaDeviceSynchronize());
  std::puts("done");
  CHECK_CUDA(cudaFree(grid));
  return 0;
}
