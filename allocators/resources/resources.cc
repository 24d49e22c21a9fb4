#include "allocators/resources/resources.h"

#include <utility>

#include "base/host_memory.h"
#include "base/log.h"
#include "platform/backend.h"

namespace strata {

void* Resource::allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) {
  detail::validate_alignment(alignment);
  if (bytes == 0) return nullptr;
  if (bytes > std::min(capacity(), detail::kMaxBytes)) detail::fail_out_of_memory(bytes);
  return do_allocate(bytes, stream, std::max(alignment, detail::kLayerAlignment));
}

void Resource::deallocate(void* pointer, StreamRef stream) {
  if (pointer != nullptr) do_deallocate(pointer, stream);
}

namespace detail {
namespace {

class ResourceSource final : public Source {
 public:
  ResourceSource(Resource& upstream, ShiftedSegments& shifted)
      : upstream_(upstream), shifted_(shifted) {}

  Address acquire(std::size_t bytes) override {
    void* segment = nullptr;
    try {
      segment = upstream_.allocate(bytes);
      return shifted_.add({address_of(segment), bytes});
    } catch (const OutOfMemory&) {
      return 0;
    } catch (const std::bad_alloc&) {
      upstream_.deallocate(segment);
      throw;
    }
  }

  void release(Address segment) noexcept override {
    try {
      upstream_.deallocate(pointer_to(shifted_.remove(segment)));
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, std::string("A layer's upstream refused a free. ") + error.what());
    }
  }

 private:
  Resource& upstream_;
  ShiftedSegments& shifted_;
};

}  // namespace

Upstream::Upstream(std::unique_ptr<Resource> upstream, std::size_t cap)
    : upstream_(required_upstream(std::move(upstream))), account_(Place{}, cap) {
  if (dynamic_cast<SystemMemory*>(upstream_.get()) == nullptr) {
    account_.growths().expect_users_code();
  }
}

std::unique_ptr<Backing> Upstream::make_backing(std::size_t least_growth, const Context* device) {
  if (auto* pages = dynamic_cast<GrowsInPlace*>(upstream_.get())) {
    return pages->make_backing(account_,
                               {.least_growth = least_growth, .one_zone = device == nullptr});
  }
  constexpr std::size_t kUnit = tuning::kHostSegmentGranularity;
  SegmentSizes sizes{kUnit, round_up(std::min(least_growth, kMaxBytes), kUnit)};
  if (least_growth == 0) {  // A user who sets the size of segments wants them to be cut.
    sizes.least = tuning::kLeastHostSegment;
    if (auto* system = dynamic_cast<SystemMemory*>(upstream_.get())) {
      sizes.granularity = system->granularity();
    }
    sizes.capacity = upstream_->capacity();
    if (sizes.capacity >= kMaxBytes) {
      sizes.capacity = device != nullptr ? device->device_info().total_bytes : host_memory_bytes();
    }
  }
  return BestFit::over_segments(std::make_unique<ResourceSource>(*upstream_, shifted_), account_,
                                sizes);
}

void Upstream::wait_before_unmapping() {
  if (auto* pages = dynamic_cast<GrowsInPlace*>(upstream_.get())) pages->synchronize();
}

std::unique_ptr<Resource> required_upstream(std::unique_ptr<Resource> upstream) {
  if (upstream == nullptr) fail(Status::kInvalidValue, "A layer's upstream is null");
  return upstream;
}

std::shared_ptr<Driver> resource_driver() { return open_backend(Options::from_process()); }

std::shared_ptr<Context> resource_context(int device) {
  const std::shared_ptr<Driver> driver = resource_driver();
  return std::make_shared<Context>(driver, primary_context(*driver, device));
}

}  // namespace detail
}  // namespace strata
