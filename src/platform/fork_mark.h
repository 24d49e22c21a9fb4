// Tells an object that it has been inherited by a forked child.
#pragma once

#include <atomic>
#include <cstdint>

namespace strata::detail {

[[gnu::visibility("hidden")]] extern constinit std::atomic<std::uint64_t> forks_so_far;

/// A child has none of its parent's threads, may find their locks held, and must not call CUDA.
class ForkMark {
 public:
  ForkMark();

  /// Whether this was made in another process. It costs no system call.
  [[nodiscard]] bool inherited() const { return forks_so_far != forks_at_birth_; }

 private:
  std::uint64_t forks_at_birth_;
};

}  // namespace strata::detail
