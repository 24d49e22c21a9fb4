// Strata as a cuda::mr resource, which CCCL and RMM accept:
//
//   strata::DeviceResource resource(0);
//   rmm::device_uvector<int> values(1000, stream, resource);
//   auto buffer = cuda::make_buffer<int>(stream, resource, 1000, cuda::no_init);
#pragma once

#include <cuda/version>

#if CCCL_VERSION < 3001000 && !defined(LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
#error "This version of CCCL needs -DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"
#endif

#include <cuda/memory_resource>
#include <cuda/stream_ref>

#include "strata/detail/place_binding.h"

namespace strata {
namespace detail {

/// The calls without a stream behave like cudaMalloc and cudaFree.
class CudaResource {
 public:
  void* allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t alignment) {
    return memory_.allocate(bytes, alignment, stream.get());
  }
  void deallocate(cuda::stream_ref stream, void* pointer, std::size_t /*bytes*/,
                  std::size_t /*alignment*/) noexcept {
    memory_.deallocate(pointer, stream.get());
  }
  void* allocate_sync(std::size_t bytes, std::size_t alignment) {
    return memory_.allocate(bytes, alignment, {});
  }
  void deallocate_sync(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) noexcept {
    memory_.deallocate(pointer, {});
  }

  // The same four, as CCCL 3.0 and earlier name them.
  void* allocate_async(std::size_t bytes, std::size_t alignment, cuda::stream_ref stream) {
    return allocate(stream, bytes, alignment);
  }
  void deallocate_async(void* pointer, std::size_t bytes, std::size_t alignment,
                        cuda::stream_ref stream) noexcept {
    deallocate(stream, pointer, bytes, alignment);
  }
  void* allocate(std::size_t bytes, std::size_t alignment) {
    return allocate_sync(bytes, alignment);
  }
  void deallocate(void* pointer, std::size_t bytes, std::size_t alignment) noexcept {
    deallocate_sync(pointer, bytes, alignment);
  }

  bool operator==(const CudaResource& other) const noexcept { return memory_ == other.memory_; }
  bool operator!=(const CudaResource& other) const noexcept { return !(*this == other); }

 protected:
  CudaResource(Allocator& allocator, Place place) : memory_{&allocator, place} {}

 private:
  PlaceBinding memory_;
};

}  // namespace detail

class DeviceResource : public detail::CudaResource {
 public:
#if CCCL_VERSION >= 3002000
  /// The properties that cuda::make_buffer gives a buffer.
  using default_queries = cuda::mr::properties_list<cuda::mr::device_accessible>;
#endif

  explicit DeviceResource(int device, Allocator& allocator = Allocator::global())
      : CudaResource(allocator, Place::gpu(device)) {}

  friend void get_property(const DeviceResource& /*resource*/,
                           cuda::mr::device_accessible /*property*/) noexcept {}
};

class PinnedResource : public detail::CudaResource {
 public:
#if CCCL_VERSION >= 3002000
  using default_queries =
      cuda::mr::properties_list<cuda::mr::device_accessible, cuda::mr::host_accessible>;
#endif

  explicit PinnedResource(Allocator& allocator = Allocator::global())
      : CudaResource(allocator, Place::pinned()) {}

  friend void get_property(const PinnedResource& /*resource*/,
                           cuda::mr::device_accessible /*property*/) noexcept {}
  friend void get_property(const PinnedResource& /*resource*/,
                           cuda::mr::host_accessible /*property*/) noexcept {}
};

}  // namespace strata
