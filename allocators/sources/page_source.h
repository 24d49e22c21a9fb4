// Virtual memory: reserved addresses, and physical pages to map at them.
//
// Pages come in handles, which map and unmap only whole. A handle can be mapped at several
// addresses, which is how scattered memory is joined without a copy. The driver does not wait
// before it unmaps, so callers pass only addresses that no queued work can touch.
//
// The caller keeps the record of what is mapped where. Nothing here changes, so it is thread-safe.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "allocators/sources/page_supply.h"

namespace strata::detail {

class PageSource {
 public:
  using Handle = PageHandle;
  using Handles = std::vector<Handle>;
  using Mappings = std::map<Address, Handle>;
  /// The devices that may use a mapping: the owner, and then its peers.
  using Devices = std::vector<int>;

  /// Addresses, which go back to the driver with it. Let go of one with no lock held, and with
  /// nothing mapped in it.
  class Reservation {
   public:
    explicit Reservation(const PageSource& source) : source_(source) {}
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation();

    [[nodiscard]] Range range() const { return range_; }

   private:
    friend PageSource;
    const PageSource& source_;
    Range range_;
  };

  /// Throws Error if the device has no virtual memory.
  /// It counts the device as full while no more than `headroom` would be left.
  explicit PageSource(std::shared_ptr<PageSupply> supply, std::size_t headroom = 0);
  PageSource(std::shared_ptr<Context> context, Account& account)
      : PageSource(std::make_shared<PageSupply>(std::move(context), account)) {}

  [[nodiscard]] std::size_t page_bytes() const { return context_->device_info().page_bytes; }
  [[nodiscard]] int device() const { return context_->device(); }
  [[nodiscard]] Account& account() const { return account_; }
  /// The most that the place can ever hold, in whole pages.
  [[nodiscard]] std::size_t most_bytes() const;
  /// What the driver has left, less the headroom.
  [[nodiscard]] std::size_t free_bytes() const;

  /// Null if the process may have no more addresses, as under `ulimit -v`.
  [[nodiscard]] std::shared_ptr<Reservation> reserve(std::size_t bytes) const;
  /// Unmaps and releases all that it is given. Virtual memory outlives its context, so this works
  /// after a reset too.
  void tear_down(const Mappings& mapped, const std::vector<Range>& aliases) const noexcept;

  /// Backs unmapped whole pages with new handles of up to `handle_bytes`. If it returns nothing
  /// (out of memory) or throws, nothing has changed.
  [[nodiscard]] Mappings map(Range pages, std::size_t handle_bytes, const Devices& devices) const;
  /// Maps `handles`, which may be mapped elsewhere too, one after another. False if the driver has
  /// no memory for that.
  [[nodiscard]] bool map_handles(Address address, const Handles& handles,
                                 const Devices& devices) const;
  /// Any number of whole, adjacent mappings. Nothing changes if it throws.
  void unmap(Range mappings) const;
  /// Gives unmapped handles back to the driver.
  void release(Mappings& unmapped) const noexcept;
  void open_to_peer(const std::vector<Range>& mappings, int peer) const;

 private:
  [[nodiscard]] Driver& driver() const { return context_->driver(); }
  Status counted(Status status) const {  // NOLINT(modernize-use-nodiscard)
    account_.count_driver_call();
    account_.growths().note_progress();
    return status;
  }
  [[nodiscard]] bool create_and_map(Mappings& planned, const Devices& devices) const;

  std::shared_ptr<Context> context_;
  Account& account_;
  std::shared_ptr<PageSupply> supply_;
  std::size_t headroom_;
};

}  // namespace strata::detail
