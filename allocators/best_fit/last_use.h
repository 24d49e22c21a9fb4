// The queued work that may still touch a freed block, as much as best fit needs to know of it.
#pragma once

#include <cstdint>
#include <memory>

namespace strata::detail {

class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  virtual ~Progress() = default;

  /// It does not wait, but may call the driver.
  virtual bool has_finished(std::uint64_t epoch) = 0;
};

/// Ask it, and let go of it, with no lock held.
struct LastUse {
  std::shared_ptr<Progress> work;  ///< Null if there is none.
  std::uint64_t epoch = 0;

  [[nodiscard]] bool is_over() const { return work == nullptr || work->has_finished(epoch); }
};

}  // namespace strata::detail
