#include "platform/sim/memory.h"

#include <algorithm>
#include <unordered_set>

#include "platform/sim/violations.h"

namespace strata::detail::sim {
namespace {

// The driver gives a large segment pages of its own, and packs small ones 512 bytes apart. Small
// ones are offset here by that much, so that nobody comes to rely on more alignment.
constexpr std::size_t kLargestPacked = kMiB;
constexpr std::size_t kPackedUnit = 512;
constexpr std::size_t kLargeUnit = 2 * kMiB;

std::size_t lead_of(std::size_t bytes) { return bytes <= kLargestPacked ? kPackedUnit : 0; }
std::size_t unit_of(std::size_t bytes) {
  return bytes <= kLargestPacked ? kPackedUnit : kLargeUnit;
}
std::size_t cost_of(const Segment& segment) {
  const std::size_t bytes = segment.range.bytes;
  return segment.managed ? 0 : round_up(bytes, segment.pinned ? kPackedUnit : unit_of(bytes));
}

/// Whole units leave no gap between segments, so the kernel makes one mapping of neighbours.
std::size_t host_bytes_of(std::size_t bytes) {
  return round_up(bytes, unit_of(bytes)) + lead_of(bytes);
}
Range host_range_of(Range segment) {
  return {segment.address - lead_of(segment.bytes), host_bytes_of(segment.bytes)};
}

std::uint64_t bit_of(int device) { return std::uint64_t{1} << static_cast<unsigned>(device); }

/// The entry whose range holds `address`, or null.
template <typename Entry>
const Entry* holder_of(const std::map<Address, Entry>& entries, Address address) {
  auto next = entries.upper_bound(address);
  if (next == entries.begin()) return nullptr;
  const Entry& entry = (--next)->second;
  return entry.range.contains(address) ? &entry : nullptr;
}

/// The entries whose ranges overlap `range`, as two iterators.
template <typename Entries>
auto entries_under(Entries& entries, Range range) {
  const auto last = entries.lower_bound(range.end());
  if (range.empty()) return std::pair(last, last);
  auto first = entries.upper_bound(range.address);
  if (first != entries.begin() && std::prev(first)->second.range.contains(range.address)) --first;
  return std::pair(first, last);
}

}  // namespace

Memory::Memory(const SimConfig& config)
    : config_(config), devices_(static_cast<std::size_t>(config.device_count)) {}

Memory::~Memory() {
  while (!segments_.empty()) free(segments_.begin()->first);
  for (const auto& entry : reservations_) return_to_host(entry.second.range);
  for (const Range range : stranded_) unmap(range);
}

// A free that failed would leave the device fuller than the program has made it.
void Memory::return_to_host(Range range) {
  if (!unmap(range)) return stranded_.push_back(range);
  while (!stranded_.empty() && unmap(stranded_.back())) stranded_.pop_back();
}

std::size_t Memory::device_bytes(int device) const {
  return devices_[static_cast<std::size_t>(device)].used_bytes;
}

bool Memory::fits(int device, std::size_t bytes) const {
  return bytes <= config_.device_bytes - device_bytes(device);
}

Status Memory::allocate(Segment wanted, Address* address) {
  const std::size_t bytes = wanted.range.bytes;
  if (bytes > kMaxBytes || (!wanted.pinned && !fits(wanted.device, cost_of(wanted)))) {
    return Status::kOutOfMemory;
  }
  Address base = 0;
  const Status status = map_anonymous(host_bytes_of(bytes), unit_of(bytes), true, &base);
  if (status != Status::kSuccess) return status;
  *address = wanted.range.address = base + lead_of(bytes);
  add(wanted);
  return Status::kSuccess;
}

void Memory::add(const Segment& segment) {
  (segments_[segment.range.address] = segment).serial = ++segments_made_;
  bytes_in_use(segment.device, segment.pinned) += cost_of(segment);
}

void Memory::free(Address address) {
  const auto found = segments_.find(address);
  if (found == segments_.end()) return;
  const Segment& segment = found->second;
  bytes_in_use(segment.device, segment.pinned) -= cost_of(segment);
  if (!segment.registered) return_to_host(host_range_of(segment.range));
  segments_.erase(found);
}

SimManagedState* Memory::managed_state(Range range) {
  const Segment* found = holder_of(segments_, range.address);
  if (found == nullptr || range.end() > found->range.end()) return nullptr;
  std::optional<SimManagedState>& state = segments_.at(found->range.address).managed;
  return state ? &*state : nullptr;
}

std::optional<Segment> Memory::segment_at(Address address) const {
  const Segment* segment = holder_of(segments_, address);
  return segment != nullptr ? std::optional(*segment) : std::nullopt;
}

void Memory::drop_context(int device) {
  for (auto next = segments_.begin(); next != segments_.end();) {
    const Segment segment = (next++)->second;
    if (segment.device == device) free(segment.range.address);
  }
  state_of(device).peers = 0;
  for (Device& other : devices_) other.peers &= ~bit_of(device);
}

bool Memory::enable_peer(int device, int peer) {
  std::uint64_t& peers = state_of(device).peers;
  return (std::exchange(peers, peers | bit_of(peer)) & bit_of(peer)) == 0;
}

bool Memory::is_whole_pages(std::size_t bytes) const {
  return config_.page_bytes != 0 && bytes != 0 && bytes % config_.page_bytes == 0;
}

Status Memory::reserve(std::size_t bytes, Address* address) {
  if (config_.page_bytes == 0) return Status::kNotSupported;
  if (!is_whole_pages(bytes)) return Status::kInvalidValue;
  if (bytes > std::min(kMaxBytes, config_.address_bytes - reserved_bytes_)) {
    return Status::kOutOfMemory;
  }
  const Status status = map_anonymous(bytes, config_.page_bytes, false, address);
  // The real driver's addresses are the host's too, and this is its answer under `ulimit -v`.
  if (status == Status::kHostMemoryLimit) return Status::kOutOfMemory;
  if (status != Status::kSuccess) return status;
  reservations_[*address] = {{*address, bytes}};
  reserved_bytes_ += bytes;
  return Status::kSuccess;
}

Status Memory::unreserve(Range range) {
  const auto found = reservations_.find(range.address);
  if (found == reservations_.end() || found->second.range.bytes != range.bytes ||
      overlaps_mapping(range)) {
    return Status::kInvalidValue;
  }
  return_to_host(range);
  reserved_bytes_ -= range.bytes;
  reservations_.erase(found);
  return Status::kSuccess;
}

Status Memory::create_pages(int device, std::size_t bytes, PagesHandle* handle, bool is_pinned) {
  if (config_.page_bytes == 0) return Status::kNotSupported;
  if (!is_whole_pages(bytes)) return Status::kInvalidValue;
  if (!is_pinned && !fits(device, bytes)) return Status::kOutOfMemory;
  *handle = ++last_handle_;
  pages_.emplace(*handle, Pages{device, bytes, is_pinned});
  bytes_in_use(device, is_pinned) += bytes;
  return Status::kSuccess;
}

Status Memory::release_pages(PagesHandle handle) {
  const auto found = pages_.find(handle);
  if (found == pages_.end() || found->second.references == 0) return Status::kInvalidValue;
  --found->second.references;
  collect(handle);
  return Status::kSuccess;
}

void Memory::collect(PagesHandle handle) {
  Pages& pages = pages_.at(handle);
  if (pages.mappings > 0) return;
  // Pages with no bytes to keep get their next extent beside their next neighbours. Nothing says
  // when another process has done with an extent, so a shared one stays.
  const bool is_shared = pages.exported || pages.exporters_file != nullptr;
  if (pages.offset && !is_shared && (pages.references == 0 || file_.is_untouched(*pages.offset))) {
    file_.remove_extent(*pages.offset);
    pages.offset.reset();
  }
  if (pages.references > 0) return;
  if (pages.exporters_file == nullptr) bytes_in_use(pages.device, pages.is_pinned) -= pages.bytes;
  pages_.erase(handle);
}

bool Memory::overlaps_mapping(Range range) const {
  const auto [first, last] = entries_under(mappings_, range);
  return first != last;
}

bool Memory::is_whole_mappings(Range range) const {
  Address covered = range.address;
  for (auto next = mappings_.find(covered);
       covered < range.end() && next != mappings_.end() && next->first == covered; ++next) {
    covered = next->second.range.end();
  }
  return !range.empty() && covered == range.end();
}

Status Memory::map_pages(Range range, PagesHandle handle) {
  const auto found = pages_.find(handle);
  const Reservation* reservation = holder_of(reservations_, range.address);
  if (found == pages_.end() || found->second.references == 0 ||
      found->second.bytes != range.bytes || reservation == nullptr ||
      range.end() > reservation->range.end() || !is_whole_pages(range.address) ||
      overlaps_mapping(range)) {
    return Status::kInvalidValue;
  }
  mappings_[range.address] = {range, handle};
  ++found->second.mappings;
  return Status::kSuccess;
}

Status Memory::unmap_pages(Range range) {
  if (!is_whole_mappings(range)) return Status::kInvalidValue;
  auto [next, last] = entries_under(mappings_, range);
  if (std::any_of(next, last, [](const auto& entry) { return entry.second.on_host; })) {
    close_range(range);
  }
  while (next != last) {
    --pages_.at(next->second.pages).mappings;
    collect(next->second.pages);
    next = mappings_.erase(next);
  }
  return Status::kSuccess;
}

Status Memory::grant_access(Range range, int device) {
  if (!is_whole_mappings(range)) return Status::kInvalidValue;
  const auto [first, last] = entries_under(mappings_, range);
  for (auto next = first; next != last && !config_.peer_access; ++next) {
    if (pages_.at(next->second.pages).device != device) return Status::kInvalidDevice;
  }
  const Status status = config_.host_touches_pages ? bring_to_host(range) : Status::kSuccess;
  if (status != Status::kSuccess) return status;
  for (auto next = first; next != last; ++next) next->second.readers |= bit_of(device);
  return Status::kSuccess;
}

Status Memory::bring_to_host(Range range) {
  for (auto [next, last] = entries_under(mappings_, range); next != last; ++next) {
    Mapping& mapping = next->second;
    if (mapping.on_host) continue;
    Pages& pages = pages_.at(mapping.pages);
    std::uint64_t offset = pages.offset.value_or(0);
    Status status = pages.offset ? Status::kSuccess : file_.add_extent(mapping.range, &offset);
    if (status != Status::kSuccess) return status;
    pages.offset = offset;
    status = (pages.exporters_file != nullptr ? *pages.exporters_file : file_)
                 .map(mapping.range, offset);
    if (status != Status::kSuccess) return status;
    mapping.on_host = true;
  }
  return Status::kSuccess;
}

Status Memory::bring_to_host(const SimKernel& work) {
  if (config_.host_touches_pages) return Status::kSuccess;  // Granting access has done it.
  for (const auto* ranges : {&work.reads, &work.writes}) {
    for (const Range range : *ranges) {
      if (const Status status = bring_to_host(range); status != Status::kSuccess) return status;
    }
  }
  return Status::kSuccess;
}

bool Memory::is_known(Address address) const {
  return holder_of(segments_, address) != nullptr || holder_of(reservations_, address) != nullptr;
}

bool Memory::can_reach(int device, Range range) const {
  if (range.empty()) return true;
  if (const Segment* segment = holder_of(segments_, range.address)) {
    if (range.bytes > segment->range.end() - range.address) return false;
    return segment->pinned || segment->managed || device == kAnyDevice ||
           device == segment->device ||
           (devices_[static_cast<std::size_t>(device)].peers & bit_of(segment->device)) != 0;
  }
  const std::uint64_t wanted = device == kAnyDevice ? ~std::uint64_t{0} : bit_of(device);
  for (Address next = range.address; range.contains(next);) {
    const Mapping* mapping = holder_of(mappings_, next);
    if (mapping == nullptr || (mapping->readers & wanted) == 0) return false;
    next = mapping->range.end();
  }
  return true;
}

std::size_t Memory::handle_bytes_under(const std::vector<Range>& ranges) const {
  std::unordered_set<PagesHandle> seen;
  std::size_t bytes = 0;
  for (const Range range : ranges) {
    for (auto [next, last] = entries_under(mappings_, range); next != last; ++next) {
      if (seen.insert(next->second.pages).second) bytes += next->second.range.bytes;
    }
  }
  return bytes;
}

std::size_t Memory::largest_handle_bytes() const {
  std::size_t largest = 0;
  for (const auto& entry : pages_) largest = std::max(largest, entry.second.bytes);
  return largest;
}

void Memory::list_leaks(std::vector<std::string>& leaks) const {
  for (const auto& [address, segment] : segments_) {
    leaks.push_back((segment.pinned ? "pinned memory: " : "device memory: ") +
                    format_range(segment.range));
  }
  for (const auto& entry : pages_) leaks.push_back("pages: " + format_bytes(entry.second.bytes));
  for (const auto& entry : reservations_) {
    leaks.push_back("addresses: " + format_range(entry.second.range));
  }
}

}  // namespace strata::detail::sim
