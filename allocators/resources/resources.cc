#include "allocators/resources/resources.h"

#include <atomic>
#include <map>
#include <utility>

#include "base/host_memory.h"
#include "base/log.h"
#include "platform/backend.h"

namespace strata {
namespace {

/// All that a user's layer has to offer. It may refuse to align further.
constexpr std::size_t kLayerAlignment = 256;

}  // namespace

void* Resource::allocate(std::size_t bytes, StreamRef stream, std::size_t alignment) {
  detail::validate_alignment(alignment);
  if (bytes == 0) return nullptr;
  if (bytes > std::min(capacity(), detail::kMaxBytes)) detail::fail_out_of_memory(bytes);
  return do_allocate(bytes, stream, std::max(alignment, kLayerAlignment));
}

void Resource::deallocate(void* pointer, StreamRef stream) {
  if (pointer != nullptr) do_deallocate(pointer, stream);
}

namespace detail {
namespace {

/// Padding could cost the upstream a whole granule, so it starts only once a segment needs it.
class ResourceSource final : public Source {
 public:
  explicit ResourceSource(Resource& upstream) : upstream_(upstream) {}

  Address acquire(std::size_t bytes) override {
    try {
      if (!pads_) {
        void* segment = upstream_.allocate(bytes, {}, kLayerAlignment);
        if (address_of(segment) % kMinAlignment == 0) return address_of(segment);
        pads_ = true;
        upstream_.deallocate(segment);
      }
      return acquire_padded(bytes);
    } catch (const OutOfMemory&) {
      return 0;
    }
  }

  void release(Address segment) noexcept override {
    try {
      upstream_.deallocate(take_allocation_of(segment));
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, std::string("A layer's upstream refused a free. ") + error.what());
    }
  }

 private:
  Address acquire_padded(std::size_t bytes) {
    void* allocation = upstream_.allocate(bytes + kMinAlignment, {}, kLayerAlignment);
    const Address segment = round_up(address_of(allocation), kMinAlignment);
    try {
      const std::lock_guard lock(mutex_);
      padded_[segment] = allocation;
    } catch (const std::bad_alloc&) {
      upstream_.deallocate(allocation);
      throw;
    }
    return segment;
  }

  void* take_allocation_of(Address segment) {
    const std::lock_guard lock(mutex_);
    const auto padded = padded_.extract(segment);
    return padded.empty() ? pointer_to(segment) : padded.mapped();
  }

  Resource& upstream_;
  std::atomic<bool> pads_{false};
  Mutex mutex_;
  std::map<Address, void*> padded_;  // The upstream's pointer for each padded segment.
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
  return BestFit::over_segments(std::make_unique<ResourceSource>(*upstream_), account_, sizes);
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
