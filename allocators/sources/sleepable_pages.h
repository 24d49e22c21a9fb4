// A supply of pages that can all go back to the driver, and later return to the same addresses.
//
// The heap above is given names that stand for the driver's handles, so it never learns of a sleep.
// Meanwhile it may unmap and release as usual. It must not create or map.
//
// A sleep and a wake each have a part that can fail and be undone, and one that cannot fail. So
// several supplies can move as one. Thread-safe. The mutex is held across the driver.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "allocators/sources/page_supply.h"
#include "allocators/sources/saved_bytes.h"

namespace strata::detail {

class SleepablePages final : public PageSupply {
 public:
  SleepablePages(const std::shared_ptr<Context>& context, Account& device, Account& pinned)
      : PageSupply(context, device), copy_(context, pinned) {}

  Status create(std::size_t bytes, PagesHandle* name) override;
  void release(PageHandle named) noexcept override;
  Status map(Range range, PagesHandle name) override;
  Status unmap(Range range) override;
  Status unmap_spilled(Range range) override;
  Status grant(Range range, int device) override;

  /// Until it is released, nothing is unmapped.
  [[nodiscard]] std::unique_lock<std::mutex> hold_mappings() { return std::unique_lock(mutex_); }

  /// Each mapped byte outside `free`, once, at the address where its page was first mapped.
  std::vector<Range> ranges_outside(std::vector<Range> free);

  /// Copies `kept` to the host, and unmaps everything. No queued work may touch the pages.
  void begin_sleep(const std::vector<Range>& kept);
  /// If even this fails it returns false, and the bytes are safe until a wake.
  bool undo_sleep() noexcept;
  void finish_sleep(bool has_dropped_bytes) noexcept;

  /// Maps everything, and copies the bytes back. Throws OutOfMemory if the device has too little.
  void begin_wake();
  void undo_wake() noexcept;
  void finish_wake() noexcept;

  /// Releases what no wake will need, which is all of the copy if the pages are awake.
  void release_needless_copy();

  [[nodiscard]] bool is_awake() const { return bytes_are_ == Whereabouts::kMapped; }
  [[nodiscard]] bool has_dropped_bytes() const { return bytes_are_ == Whereabouts::kDropped; }
  [[nodiscard]] std::size_t resident_bytes() const { return resident_bytes_; }
  [[nodiscard]] std::size_t sleeping_bytes() const { return sleeping_bytes_; }
  [[nodiscard]] std::size_t host_bytes() const { return copy_.bytes(); }
  /// What the latest sleep or wake has copied.
  [[nodiscard]] std::size_t copied_bytes() const { return copied_bytes_; }

 private:
  enum class Whereabouts : std::uint8_t {
    kMapped,
    kInHandles,  ///< Some of which are unmapped.
    kOnHost,
    kDropped,
  };
  struct Pages {
    std::size_t bytes = 0;
    PagesHandle handle = 0;  ///< 0 while they sleep. The account is charged for the others.
    Address home = 0;
    int times_mapped = 0;  ///< In the driver.
  };
  struct Mapping {
    Pages* pages = nullptr;
    bool is_in_driver = true;
  };
  using Mappings = std::map<Address, Mapping>;
  class MoveScope;

  static Range range_of(const Mappings::value_type& entry) {
    return {entry.first, entry.second.pages->bytes};
  }
  /// The parts of `range` that the heap has mapped.
  [[nodiscard]] std::vector<Range> mapped_parts(Range range) const;
  Status unmap_in_driver(Mappings::value_type& entry);
  void map_in_driver(Mappings::value_type& entry);
  void wake_pages(Pages& pages);
  void release_unmapped_handles() noexcept;

  std::mutex mutex_;
  std::map<PagesHandle, Pages> pages_;  // By their names.
  PagesHandle last_name_ = 0;
  Mappings mappings_;
  std::set<int> devices_;  // Those that were granted anything get everything at a wake.
  SavedBytes copy_;
  bool had_copy_ = false;  // Before the sleep under way.
  std::atomic<Whereabouts> bytes_are_{Whereabouts::kMapped};
  std::atomic<std::size_t> resident_bytes_{0};
  std::atomic<std::size_t> sleeping_bytes_{0};
  std::atomic<std::size_t> copied_bytes_{0};
};

}  // namespace strata::detail
