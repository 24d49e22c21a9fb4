#include "allocators/sources/source.h"

#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <utility>

#include "allocators/sources/huge_pages.h"
#include "allocators/tuning.h"
#include "base/log.h"
#include "base/mutex.h"

namespace strata::detail {
namespace {

class CpuSource final : public Source {
 public:
  Address acquire(std::size_t bytes) override {
    void* memory = nullptr;
    return posix_memalign(&memory, kMinAlignment, bytes) == 0 ? address_of(memory) : 0;
  }
  void release(Address segment) noexcept override { std::free(pointer_to(segment)); }
};

/// Memory that belongs to a context and dies with it.
class DriverSource : public Source {
 public:
  explicit DriverSource(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  Address acquire(std::size_t bytes) final {
    const DriverScope scope(*context_);
    Address segment = 0;
    const Status status = allocate(context_->driver(), bytes, &segment);
    if (status == Status::kOutOfMemory) return 0;
    if (status != Status::kSuccess) fail_call(status, "Allocating " + format_bytes(bytes));
    return segment;
  }

  void release(Address segment) noexcept final {
    if (!context_->alive()) return;
    try {
      const DriverScope scope(*context_);
      check(free(context_->driver(), segment), "Releasing a segment");
    } catch (const std::exception& error) {
      log(LogLevel::kVerbose, error.what());
    }
  }

 protected:
  [[nodiscard]] const Context& context() const { return *context_; }

 private:
  virtual Status allocate(Driver& driver, std::size_t bytes, Address* segment) = 0;
  virtual Status free(Driver& driver, Address segment) = 0;

  std::shared_ptr<Context> context_;
};

class DeviceSource final : public DriverSource {
 public:
  DeviceSource(std::shared_ptr<Context> context, std::size_t headroom)
      : DriverSource(std::move(context)), headroom_(headroom) {}

  // The driver packs small allocations into shared pages, and gives larger ones whole pages.
  [[nodiscard]] std::size_t footprint(std::size_t bytes) const override {
    return bytes > kMiB ? round_up(bytes, 2 * kMiB) : bytes;
  }

 private:
  Status allocate(Driver& driver, std::size_t bytes, Address* segment) override {
    if (headroom_ != 0 && context().memory().free_bytes < footprint(bytes) + headroom_) {
      return Status::kOutOfMemory;
    }
    return driver.allocate_device(bytes, segment);
  }
  Status free(Driver& driver, Address segment) override { return driver.free_device(segment); }

  const std::size_t headroom_;
};

class ManagedSource final : public DriverSource {
 public:
  using DriverSource::DriverSource;

 private:
  Status allocate(Driver& driver, std::size_t bytes, Address* segment) override {
    return driver.allocate_managed(bytes, kAttachGlobal, segment);
  }
  Status free(Driver& driver, Address segment) override { return driver.free_device(segment); }
};

class PinnedSource final : public DriverSource {
 public:
  PinnedSource(std::shared_ptr<Context> context, unsigned host_flags)
      : DriverSource(std::move(context)), host_flags_(host_flags) {}

 private:
  Status allocate(Driver& driver, std::size_t bytes, Address* segment) override {
    return driver.allocate_pinned(bytes, host_flags_, segment);
  }
  Status free(Driver& driver, Address segment) override { return driver.free_pinned(segment); }

  unsigned host_flags_;
};

/// Makes large segments of huge pages, and leaves the rest to `small`.
///
/// A segment starts one page into what is registered. The driver then refuses to unregister any
/// block, as it does for memory of its own.
class HugePinnedSource final : public Source {
 public:
  HugePinnedSource(std::shared_ptr<Context> context, unsigned host_flags, bool is_inherited,
                   std::unique_ptr<Source> small)
      : context_(std::move(context)),
        host_flags_(host_flags),
        is_inherited_(is_inherited),
        small_(std::move(small)) {}

  Address acquire(std::size_t bytes) override {
    const Address segment =
        bytes >= tuning::kLeastHugeSegment && !driver_refuses_ ? acquire_huge(bytes) : 0;
    return segment != 0 ? segment : small_->acquire(bytes);
  }

  void release(Address segment) noexcept override {
    std::unique_lock lock(mutex_);
    const auto huge = sizes_.extract(segment);
    lock.unlock();
    if (!huge) return small_->release(segment);
    try {
      if (context_->alive()) {
        const DriverScope scope(*context_);
        check(context_->driver().unregister_host(segment - kLead), "Releasing a segment");
      }
      unmap_huge_pages({segment - kLead, kLead + huge.mapped()});
    } catch (const std::exception& error) {
      log(LogLevel::kVerbose, error.what());
    }
  }

 private:
  static constexpr std::size_t kLead = 64 * kKiB;  // A whole page on any host.

  Address acquire_huge(std::size_t bytes) {
    const DriverScope scope(*context_);
    std::map<Address, std::size_t> entry{{0, bytes}};  // Nothing may throw once it is mapped.
    const Range whole{map_huge_pages(kLead + bytes), kLead + bytes};
    if (whole.address == 0) return 0;
    if (!is_inherited_)
      madvise(pointer_to(whole.address), round_up(whole.bytes, 2 * kMiB), MADV_DONTFORK);
    // The driver maps its own pinned memory whether or not that is asked for, and says so.
    constexpr unsigned kMapped = 2;
    const Status status = context_->driver().register_host(whole, host_flags_ | kMapped);
    if (status != Status::kSuccess) {
      if (status == Status::kNotSupported) driver_refuses_ = true;
      unmap_huge_pages(whole);
      return 0;
    }
    auto node = entry.extract(0);
    node.key() = whole.address + kLead;
    const std::lock_guard lock(mutex_);
    sizes_.insert(std::move(node));
    return whole.address + kLead;
  }

  const std::shared_ptr<Context> context_;
  const unsigned host_flags_;
  const bool is_inherited_;
  const std::unique_ptr<Source> small_;
  std::atomic<bool> driver_refuses_{false};
  Mutex mutex_;
  std::map<Address, std::size_t> sizes_;
};

std::unique_ptr<Source> pinned_source(std::shared_ptr<Context> context, unsigned host_flags,
                                      bool is_inherited) {
  auto drivers = std::make_unique<PinnedSource>(context, host_flags);
  // Only the driver can make write-combined memory.
  constexpr unsigned kWriteCombined = 4;
  if (!context->device_info().registers_in_place || (host_flags & kWriteCombined) != 0) {
    return drivers;
  }
  return std::make_unique<HugePinnedSource>(std::move(context), host_flags, is_inherited,
                                            std::move(drivers));
}

}  // namespace

std::unique_ptr<Source> make_cpu_source() { return std::make_unique<CpuSource>(); }

std::unique_ptr<Source> make_device_source(std::shared_ptr<Context> context, std::size_t headroom) {
  return std::make_unique<DeviceSource>(std::move(context), headroom);
}

std::unique_ptr<Source> make_managed_source(std::shared_ptr<Context> context) {
  return std::make_unique<ManagedSource>(std::move(context));
}

std::unique_ptr<Source> make_pinned_source(std::shared_ptr<Context> context, unsigned host_flags) {
  return pinned_source(std::move(context), host_flags, true);
}

std::unique_ptr<Source> make_uninherited_pinned_source(std::shared_ptr<Context> context) {
  return pinned_source(std::move(context), 0, false);
}

}  // namespace strata::detail
