// The ladder's very last step: blocks that lie partly or wholly in host pages. Thread-safe.
//
// Only the ladder asks these pools for memory, and each releases a segment as soon as it is idle.
// So no block gets host pages while the device would do.
#pragma once

#include "allocators/stream_safe/stream_safe.h"

namespace strata::detail {

class Spill {
 public:
  struct Spilled {
    void* pointer = nullptr;  ///< Null if the host pages have run out too.
    std::size_t host_bytes = 0;
  };

  /// See SpillSource for the arguments.
  Spill(const std::shared_ptr<PageSupply>& device, HostPageCache& host, std::size_t headroom);

  Spilled allocate(const Request& request);

  [[nodiscard]] HostPageCache& host_pages() const { return host_; }
  template <typename Visit>
  void for_each_pool(const Visit& visit) const {
    visit(*shared_.pool);
    visit(*whole_.pool);
  }
  /// Null if neither pool has the address.
  [[nodiscard]] Pool* holder_of(Address address) const {
    if (shared_.pool->holds(address)) return shared_.pool.get();
    return whole_.pool->holds(address) ? whole_.pool.get() : nullptr;
  }
  /// How much of a range that starts in one of its live blocks is on the host.
  [[nodiscard]] std::size_t host_bytes_in(Range range) const {
    return (shared_.pool->holds(range.address) ? shared_ : whole_).source->host_bytes_in(range);
  }

 private:
  struct Part {
    SpillSource* source;  ///< The pool owns it.
    std::unique_ptr<Pool> pool;
  };

  Part make_part(const std::shared_ptr<PageSupply>& device, std::size_t headroom, bool shares);

  HostPageCache& host_;
  const Part shared_;  // Small blocks share a page.
  const Part whole_;   // Any other has a segment to itself, which no survivor can keep.
};

}  // namespace strata::detail
