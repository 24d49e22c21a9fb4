// The simulated machine's memory: what exists, what it costs each device, and who can reach it.
// It knows nothing of streams or contexts. The machine's lock protects it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "platform/driver.h"
#include "platform/sim/host_pages.h"
#include "platform/sim/sim_types.h"

namespace strata::detail::sim {

/// The result of cuMemAlloc, cuMemAllocManaged, cuMemHostAlloc or cuMemHostRegister.
struct Segment {
  Range range;
  int device = 0;  ///< The one whose context owns it.
  bool pinned = false;
  unsigned host_flags = 0;
  bool registered = false;                   ///< The program has mapped it, and will unmap it.
  std::optional<SimManagedState> managed{};  ///< Managed memory takes up no room on the device.
  std::uint64_t serial = 0;                  ///< Tells it from earlier ones at its address.
};

class Memory {
 public:
  /// Stands for the copy engines in can_reach(), which need no peer access.
  static constexpr int kAnyDevice = -1;

  explicit Memory(const SimConfig& config);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  /// `wanted` has a size and no address.
  Status allocate(Segment wanted, Address* address);
  /// For memory that exists already.
  void add(const Segment& segment);
  void free(Address address);
  [[nodiscard]] std::optional<Segment> segment_at(Address address) const;
  /// Null unless `range` lies in one managed segment.
  SimManagedState* managed_state(Range range);
  /// Frees a context's segments and ends its peer access.
  void drop_context(int device);
  /// Lets `device` reach the segments of `peer`. False if it already could.
  bool enable_peer(int device, int peer);

  Status reserve(std::size_t bytes, Address* address);
  Status unreserve(Range range);
  Status create_pages(int device, std::size_t bytes, PagesHandle* handle, bool is_pinned = false);
  Status release_pages(PagesHandle handle);
  Status map_pages(Range range, PagesHandle handle);
  Status unmap_pages(Range range);
  Status grant_access(Range range, int device);

  // Sharing pages: see shared_pages.cc.
  /// The range of the mapping that holds `address`, if there is one.
  [[nodiscard]] std::optional<Range> mapping_at(Address address) const;
  Status retain_pages(Address address, PagesHandle* handle);
  Status export_pages(PagesHandle handle, int* descriptor);
  Status import_pages(int descriptor, PagesHandle* handle);

  /// Lets the host, on which `work` runs, touch the mapped pages that it names.
  Status bring_to_host(const SimKernel& work);

  /// False for pageable host memory.
  [[nodiscard]] bool is_known(Address address) const;
  [[nodiscard]] bool can_reach(int device, Range range) const;

  [[nodiscard]] std::size_t device_bytes(int device) const;
  [[nodiscard]] std::size_t pinned_bytes() const { return pinned_bytes_; }
  [[nodiscard]] std::size_t handle_bytes_under(const std::vector<Range>& ranges) const;
  [[nodiscard]] std::size_t largest_handle_bytes() const;
  void list_leaks(std::vector<std::string>& leaks) const;

 private:
  struct Device {
    std::size_t used_bytes = 0;
    std::uint64_t peers = 0;  ///< A bit for each device whose segments this one can reach.
  };
  struct Reservation {
    Range range;
  };
  struct Pages {
    int device;
    std::size_t bytes;
    bool is_pinned = false;  ///< They are the host's, and take no room on the device.
    std::optional<std::uint64_t> offset{};  ///< In the file, while the host needs them there.
    int mappings = 0;
    int references = 1;  ///< The memory lasts until it is both released and unmapped.
    bool exported = false;
    std::shared_ptr<const PageFile> exporters_file{};  ///< Set if the pages were imported.
  };
  struct Mapping {
    Range range;
    PagesHandle pages;
    std::uint64_t readers = 0;  ///< A bit for each device that was granted access.
    bool on_host = false;
  };
  using Mappings = std::map<Address, Mapping>;

  Device& state_of(int device) { return devices_[static_cast<std::size_t>(device)]; }
  std::size_t& bytes_in_use(int device, bool is_pinned) {
    return is_pinned ? pinned_bytes_ : state_of(device).used_bytes;
  }
  [[nodiscard]] bool fits(int device, std::size_t bytes) const;
  [[nodiscard]] bool is_whole_pages(std::size_t bytes) const;
  [[nodiscard]] bool is_whole_mappings(Range range) const;
  [[nodiscard]] bool overlaps_mapping(Range range) const;
  Status bring_to_host(Range range);
  void collect(PagesHandle handle);
  void return_to_host(Range range);

  const SimConfig config_;
  std::vector<Device> devices_;
  std::size_t pinned_bytes_ = 0;
  std::map<Address, Segment> segments_;
  std::uint64_t segments_made_ = 0;
  std::map<Address, Reservation> reservations_;
  std::size_t reserved_bytes_ = 0;
  std::vector<Range> stranded_;  ///< Freed, but the host had no mapping to spare for the cut.
  Mappings mappings_;
  std::unordered_map<PagesHandle, Pages> pages_;
  PagesHandle last_handle_ = 0;
  PageFile file_;
  std::map<std::uint64_t, std::weak_ptr<const PageFile>> exporters_files_;  ///< By their inodes.
};

}  // namespace strata::detail::sim
