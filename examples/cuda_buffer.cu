// CCCL's buffers in Strata's device and pinned memory. It needs CCCL 3.2 or later.
#include <strata/cuda_resource.h>

#include <cuda/buffer>
#include <cuda/stream>
#include <iostream>

int main() try {
  const cuda::stream stream{cuda::device_ref{0}};
  const auto on_device = cuda::make_buffer<int>(stream, strata::DeviceResource(0), 1000, 42);
  const auto on_host = cuda::make_buffer<int>(stream, strata::PinnedResource(), on_device);
  stream.sync();

  strata::Allocator& allocator = strata::Allocator::global();
  std::cout << "element " << on_host.data()[999] << '\n'
            << allocator.stats(strata::Place::gpu(0)).allocations << " device and "
            << allocator.stats(strata::Place::pinned()).allocations << " pinned allocation\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
