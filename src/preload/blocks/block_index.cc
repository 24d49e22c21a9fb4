#include "preload/blocks/block_index.h"

namespace strata::detail::preload {

std::vector<BlockIndex::Entry> BlockIndex::all() const {
  std::vector<Entry> entries;
  for (const Region& region : regions_) {
    for (Address end = region.start + kRegionBytes; end > region.start;) {
      const Entry entry = at_or_below<2>(region.top, end - 1);
      if (entry.empty()) break;
      end = entries.emplace_back(entry).start;
    }
  }
  return entries;
}

void BlockIndex::add_spares() {
  while (spare_count_ < 2) add_spare(nodes_.emplace_back());
}

BlockIndex::Region& BlockIndex::make_region(Address address) {
  std::atomic<Region*>& bucket = buckets_[bucket_of(address)];
  Region& region = regions_.emplace_back();
  region.start = round_down(address, kRegionBytes);
  region.next = bucket.load(std::memory_order_relaxed);
  bucket.store(&region, std::memory_order_release);
  return region;
}

void BlockIndex::add_spills(Entry entry) {
  const Address first = round_down(entry.start, kRegionBytes) + kRegionBytes;
  const Address end = entry.range().end();
  for (Address start = first; start <= end; start += kRegionBytes) add_region(start);
  for (Address start = first; start <= end; start += kRegionBytes) {
    Region& region = add_region(start);
    region.touch(0, end - start < kRegionBytes ? digit_of<2>(end) : 63);
    if (start < end) region.spill = entry;
  }
}

void BlockIndex::remove_spills(Range block) {
  for (Address start = round_down(block.address, kRegionBytes) + kRegionBytes; start < block.end();
       start += kRegionBytes) {
    Entry& spill = add_region(start).spill;
    if (spill.start == block.address) spill = {};
  }
}

}  // namespace strata::detail::preload
