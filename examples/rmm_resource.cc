// Makes Strata the memory of RMM's containers, and so of the libraries that are built on them.
#include <strata/cuda_resource.h>

#include <iostream>
#include <rmm/cuda_stream.hpp>
#include <rmm/device_uvector.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/version_config.hpp>

int main() try {
  strata::DeviceResource resource(0);
#if RMM_VERSION_MAJOR * 100 + RMM_VERSION_MINOR >= 2606
  rmm::mr::set_current_device_resource(resource);  // RMM keeps a copy.
#else
  rmm::mr::set_current_device_resource_ref(resource);  // It must outlive RMM's use of it.
#endif

  const rmm::cuda_stream stream;
  rmm::device_uvector<int> values(1000, stream);
  values.set_element(999, 42, stream);
  values.resize(2000, stream);

  const strata::Stats stats = strata::Allocator::global().stats(strata::Place::gpu(0));
  std::cout << "element " << values.element(999, stream) << '\n'
            << stats.allocations << " allocations, " << stats.live_bytes << " bytes live\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
