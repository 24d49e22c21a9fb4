// Virtual memory: a reserved range of addresses, and physical pages to map into it.
//
// Pages come in handles, which map and unmap only whole. A handle that is unmapped can be mapped
// elsewhere, which is how memory moves without a copy. The driver does not wait before it unmaps,
// so callers pass only memory that no queued work can touch.
//
// The caller keeps the record of what is mapped where. Nothing here changes, so it is thread-safe.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "allocators/sources/account.h"
#include "platform/context.h"

namespace strata::detail {

class PageSource {
 public:
  struct Handle {
    PagesHandle pages = 0;
    std::size_t bytes = 0;
  };
  using Handles = std::vector<Handle>;
  using Mappings = std::map<Address, Handle>;
  /// The devices that may use a mapping: the owner, and then its peers.
  using Devices = std::vector<int>;

  struct Addresses {
    Range heap;
    /// For second mappings, right after `heap`. Empty with single pages, which are too many to map
    /// twice.
    Range aliases;
  };

  /// For up to `most_bytes` of memory. With `single_pages`, every handle is one page: slow to grow,
  /// but any idle page can move. Throws Error if the device has no virtual memory.
  PageSource(std::shared_ptr<Context> context, Account& account, std::size_t most_bytes,
             bool single_pages);

  [[nodiscard]] std::size_t page_bytes() const { return context_->device_info().page_bytes; }
  [[nodiscard]] int device() const { return context_->device(); }
  [[nodiscard]] Account& account() const { return account_; }

  [[nodiscard]] Addresses reserve_addresses() const;
  /// Gives everything back. Virtual memory outlives its context, so this works after a reset too.
  void tear_down(Addresses addresses, const Mappings& mapped,
                 const std::vector<Range>& aliases) const noexcept;

  /// Backs unmapped whole pages, with handles from `spares` before new ones. If it returns nothing
  /// (out of memory) or throws, the pages stay unmapped and all handles are in `spares`.
  [[nodiscard]] Mappings map(Range pages, Handles& spares, const Devices& devices) const;
  /// Maps `handles`, which may be mapped elsewhere too, one after another. False if the driver has
  /// no memory for that.
  [[nodiscard]] bool map_handles(Address address, const Handles& handles,
                                 const Devices& devices) const;
  /// Any number of whole, adjacent mappings. Nothing changes if it throws.
  void unmap(Range mappings) const;
  /// Gives unmapped handles back to the driver.
  void release(Handles& spares) const noexcept;
  void open_to_peer(const std::vector<Range>& mappings, int peer) const;

 private:
  [[nodiscard]] Driver& driver() const { return context_->driver(); }
  Status counted(Status status) const {  // NOLINT(modernize-use-nodiscard)
    account_.count_driver_call();
    account_.growths().note_progress();
    return status;
  }
  [[nodiscard]] std::size_t handle_bytes_for(std::size_t growth) const;
  bool top_up_spares(Handles& spares, std::size_t bytes) const;
  void release(Handle handle) const noexcept;

  std::shared_ptr<Context> context_;
  Account& account_;
  std::size_t most_bytes_;
  bool single_pages_;
};

}  // namespace strata::detail
