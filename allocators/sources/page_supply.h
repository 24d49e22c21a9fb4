// Where a PageSource gets its handles, and how it maps them. This one is the driver.
#pragma once

#include <atomic>
#include <memory>

#include "allocators/sources/account.h"
#include "platform/context.h"

namespace strata::detail {

struct PageHandle {
  PagesHandle pages = 0;
  std::size_t bytes = 0;
};

/// Each call is as the Driver's. Thread-safe.
class PageSupply {
 public:
  /// If set, it runs before a handle goes back to the driver, which may then reuse its value.
  static inline constinit std::atomic<void (*)(Driver&, PagesHandle) noexcept> release_listener{};
  /// The one way in which a source releases a handle.
  static Status release_handle(Driver& driver, PagesHandle pages) noexcept {
    if (const auto listener = release_listener.load()) listener(driver, pages);
    return driver.release_pages(pages);
  }

  PageSupply(std::shared_ptr<Context> context, Account& account)
      : context_(std::move(context)), account_(account) {}
  PageSupply(const PageSupply&) = delete;
  PageSupply& operator=(const PageSupply&) = delete;
  virtual ~PageSupply() = default;

  /// The caller has charged the account.
  virtual Status create(std::size_t bytes, PagesHandle* pages) {
    return driver().create_pages(context_->device(), bytes, pages);
  }
  /// It refunds the account.
  virtual void release(PageHandle handle) noexcept {
    release_handle(driver(), handle.pages);
    account_.refund(handle.bytes);
  }
  virtual Status map(Range range, PagesHandle pages) { return driver().map_pages(range, pages); }
  virtual Status unmap(Range range) { return driver().unmap_pages(range); }
  /// For host pages that are mapped behind this supply's own.
  virtual Status unmap_spilled(Range range) { return driver().unmap_pages(range); }
  virtual Status grant(Range range, int device) { return driver().grant_access(range, device); }

  [[nodiscard]] const std::shared_ptr<Context>& context() const { return context_; }
  [[nodiscard]] Account& account() const { return account_; }
  [[nodiscard]] Driver& driver() const { return context_->driver(); }

 private:
  const std::shared_ptr<Context> context_;
  Account& account_;
};

}  // namespace strata::detail
