// The public layers that ignore streams: the memory sources and best fit.
#include <utility>

#include "allocators/resources/resources.h"

namespace strata {
namespace detail {
namespace {

void* or_out_of_memory(void* block, std::size_t bytes) {
  if (block == nullptr) fail_out_of_memory(bytes);
  return block;
}

/// A heap that keeps nothing is a source that can align, and can tell a bad free.
class SourceResource : public SystemMemory {
 public:
  template <typename MakeBacking>
  SourceResource(std::size_t capacity, std::size_t granularity, MakeBacking make_backing)
      : capacity_(capacity), granularity_(granularity), heap_(make_backing(account_)) {}

  [[nodiscard]] std::size_t capacity() const override { return capacity_; }
  [[nodiscard]] std::size_t granularity() const override { return granularity_; }

 protected:
  void* do_allocate(std::size_t bytes, StreamRef /*stream*/, std::size_t alignment) override {
    return or_out_of_memory(heap_.allocate(bytes, alignment, /*reuse=*/false), bytes);
  }
  void do_deallocate(void* pointer, StreamRef /*stream*/) override {
    heap_.deallocate(address_of(pointer));
    heap_.shrink();
  }

 private:
  std::size_t capacity_;
  std::size_t granularity_;
  Account account_{Place{}};
  BestFit heap_;
};

std::unique_ptr<Resource> source_resource(
    std::unique_ptr<Source> source, std::size_t capacity,
    std::size_t granularity = tuning::kHostSegmentGranularity) {
  return std::make_unique<SourceResource>(capacity, granularity, [&](Account& account) {
    return BestFit::over_segments(std::move(source), account);
  });
}

class VirtualResource final : public SourceResource, public GrowsInPlace {
 public:
  explicit VirtualResource(std::shared_ptr<Context> context)
      : SourceResource(context->device_info().total_bytes, context->device_info().page_bytes,
                       [&](Account& account) {
                         return BestFit::over_pages({context, account}, {.single_pages = true});
                       }),
        context_(std::move(context)) {}

  std::unique_ptr<Backing> make_backing(Account& account, PageSizes sizes) override {
    return BestFit::over_pages({context_, account}, sizes);
  }
  void synchronize() override { context_->synchronize(); }

 private:
  // cuMemFree waits for the device, and unmapping has to be told to.
  void do_deallocate(void* pointer, StreamRef stream) override {
    synchronize();
    SourceResource::do_deallocate(pointer, stream);
  }

  std::shared_ptr<Context> context_;
};

class BestFitResource final : public Resource {
 public:
  BestFitResource(std::unique_ptr<Resource> upstream, std::size_t chunk_bytes)
      : upstream_(std::move(upstream)), heap_(upstream_.make_backing(chunk_bytes)) {}

  std::size_t trim() override {
    upstream_.wait_before_unmapping();
    const std::size_t bytes = heap_.shrink();
    upstream_.resource().trim();
    return bytes;
  }
  [[nodiscard]] std::size_t capacity() const override { return upstream_.capacity(); }

 private:
  void* do_allocate(std::size_t bytes, StreamRef /*stream*/, std::size_t alignment) override {
    const auto take = [&](std::size_t size) {
      return address_of(or_out_of_memory(heap_.allocate(size, alignment, /*reuse=*/true), bytes));
    };
    return upstream_.shifted().allocate(bytes, alignment, take,
                                        [&](Address block) { heap_.deallocate(block); });
  }
  void do_deallocate(void* pointer, StreamRef /*stream*/) override {
    heap_.deallocate(upstream_.shifted().block_of(pointer));
  }

  Upstream upstream_;
  BestFit heap_;
};

}  // namespace
}  // namespace detail

std::unique_ptr<Resource> cpu_memory() {
  return detail::source_resource(detail::make_cpu_source(), SIZE_MAX);
}

std::unique_ptr<Resource> pinned_memory(unsigned host_flags) {
  const auto driver = detail::resource_driver();
  auto context = detail::resource_context(detail::current_device(*driver));
  return detail::source_resource(detail::make_pinned_source(std::move(context), host_flags),
                                 SIZE_MAX);
}

std::unique_ptr<Resource> device_memory(int device) {
  const auto context = detail::resource_context(device);
  return detail::source_resource(detail::make_device_source(context),
                                 context->device_info().total_bytes,
                                 detail::tuning::kDeviceSegmentGranularity);
}

std::unique_ptr<Resource> virtual_memory(int device) {
  return std::make_unique<detail::VirtualResource>(detail::resource_context(device));
}

std::unique_ptr<Resource> best_fit(std::unique_ptr<Resource> upstream, std::size_t chunk_bytes) {
  return std::make_unique<detail::BestFitResource>(std::move(upstream), chunk_bytes);
}

}  // namespace strata
