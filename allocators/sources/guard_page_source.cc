// Device memory in which each segment ends at a page that is never mapped.
#include <mutex>
#include <unordered_map>
#include <utility>

#include "allocators/sources/source.h"

namespace strata::detail {
namespace {

class GuardPageSource final : public Source {
 public:
  GuardPageSource(std::shared_ptr<Context> context, Account& account)
      : context_(std::move(context)),
        driver_(context_->driver()),
        account_(account),
        page_bytes_(context_->device_info().page_bytes) {}

  Address acquire(std::size_t bytes) override {
    const DriverScope scope(*context_);
    Mapping mapping{.pages = {0, round_up(bytes, page_bytes_)}};
    mapping.unused = mapping.pages.bytes - round_up(bytes, kMinAlignment);
    if (!account_.charge(mapping.unused)) return 0;
    const Status status = map(mapping);
    if (status != Status::kSuccess) {
      undo(mapping);
      if (status == Status::kOutOfMemory) return 0;
      fail_call(status, "Mapping a guarded block of " + format_bytes(bytes));
    }
    const Address segment = mapping.pages.address + mapping.unused;
    const std::lock_guard lock(mutex_);
    mappings_[segment] = mapping;
    return segment;
  }

  // The pool releases only idle memory, so there is nothing to wait for.
  void release(Address segment) noexcept override {
    const RelaxedCapture relaxed(driver_);
    std::unique_lock lock(mutex_);
    const Mapping mapping = mappings_.extract(segment).mapped();
    lock.unlock();
    undo(mapping);
  }

 private:
  enum class Step : std::uint8_t { kNone, kReserved, kCreated, kMapped };

  struct Mapping {
    Range pages;
    std::size_t unused = 0;  ///< At the start of the pages.
    PagesHandle handle = 0;
    Step done = Step::kNone;
  };

  Status map(Mapping& mapping) {
    Range& pages = mapping.pages;
    Status status = driver_.reserve_addresses(pages.bytes + page_bytes_, &pages.address);
    if (status != Status::kSuccess) return status;
    mapping.done = Step::kReserved;
    status = driver_.create_pages(context_->device(), pages.bytes, &mapping.handle);
    if (status != Status::kSuccess) return status;
    mapping.done = Step::kCreated;
    status = driver_.map_pages(pages, mapping.handle);
    if (status != Status::kSuccess) return status;
    mapping.done = Step::kMapped;
    // The block may stand in for cudaMalloc's, which a program can open to a peer at any time.
    for (const int peer : possible_peers(driver_, context_->device()))
      driver_.grant_access(pages, peer);
    return driver_.grant_access(pages, context_->device());
  }

  void undo(const Mapping& mapping) noexcept {
    const Range pages = mapping.pages;
    if (mapping.done >= Step::kMapped) driver_.unmap_pages(pages);
    if (mapping.done >= Step::kCreated) PageSupply::release_handle(driver_, mapping.handle);
    if (mapping.done >= Step::kReserved) {
      driver_.free_addresses({pages.address, pages.bytes + page_bytes_});
    }
    account_.refund(mapping.unused);
  }

  const std::shared_ptr<Context> context_;
  Driver& driver_;
  Account& account_;
  const std::size_t page_bytes_;
  Mutex mutex_;
  std::unordered_map<Address, Mapping> mappings_;
};

}  // namespace

std::unique_ptr<Source> make_guard_page_source(std::shared_ptr<Context> context, Account& account) {
  if (context->device_info().page_bytes == 0) {
    fail(Status::kNotSupported, "guard_pages needs virtual memory, which device " +
                                    std::to_string(context->device()) + " does not have");
  }
  return std::make_unique<GuardPageSource>(std::move(context), account);
}

}  // namespace strata::detail
