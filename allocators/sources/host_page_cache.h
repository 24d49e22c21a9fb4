// Host pages that can be mapped at a device's addresses, up to a limit. Thread-safe.
//
// The driver is slow to make them, so idle ones are kept. Their sizes are powers of two, which lets
// any number of pages be made up from handles that were made for other numbers.
#pragma once

#include <map>
#include <vector>

#include "allocators/sources/page_supply.h"
#include "base/mutex.h"

namespace strata::detail {

class HostPageCache {
 public:
  using Handles = std::vector<PageHandle>;

  HostPageCache(std::shared_ptr<Context> context, Account& account, std::size_t limit);
  HostPageCache(const HostPageCache&) = delete;
  HostPageCache& operator=(const HostPageCache&) = delete;
  ~HostPageCache() { release_idle(); }

  /// Handles that add up to `bytes`, which is in whole pages, or none if that many cannot be had.
  Handles take(std::size_t bytes);
  /// For unmapped handles.
  void give_back(const Handles& handles) noexcept;
  std::size_t release_idle() noexcept;

  [[nodiscard]] std::size_t limit() const { return limit_; }
  /// What take() may yet hand out.
  std::size_t room();
  /// Why the latest attempt to make pages failed within the limit, or success.
  [[nodiscard]] Status refusal() const { return refusal_; }

 private:
  /// The largest that is no larger than `most`, or an empty one.
  PageHandle take_idle(std::size_t most);
  PageHandle create(std::size_t bytes);

  const std::shared_ptr<Context> context_;
  Account& account_;
  const std::size_t limit_;
  std::atomic<Status> refusal_{Status::kSuccess};
  Mutex mutex_;
  std::multimap<std::size_t, PagesHandle> idle_;  // By size.
  std::size_t idle_bytes_ = 0;
  std::size_t taken_bytes_ = 0;
};

}  // namespace strata::detail
