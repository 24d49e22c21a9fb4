#include "model/promise.h"

#include <vector>

namespace strata::test {
namespace {

using detail::kKiB;
using detail::kMiB;
using detail::round_up;

// These are the documented figures, and do not follow the allocator's constants.
constexpr std::size_t kPage = 2 * kMiB;
constexpr std::size_t kLargestSmall = kMiB;
constexpr std::size_t kSparePercent = 3;

}  // namespace

std::size_t Promise::plain_bytes(std::size_t bytes, std::size_t alignment) const {
  const std::size_t padded = bytes + alignment - kMinAlignment;
  if (padded <= kLargestSmall) return round_up(padded, detail::kDriverAlignment);
  return round_up(padded, on_device_ ? kPage : 4 * kKiB);
}

std::size_t Promise::most_after_trim() const {
  std::size_t plain = 0;
  std::vector<detail::Range> on_pages;
  for (const auto& [address, block] : live_) {
    if (sim_.handle_bytes_under({block.range}) == 0) {
      plain += plain_bytes(block.range.bytes, block.alignment);
    } else if (block.range.bytes > kLargestSmall) {
      on_pages.push_back(block.range);
    } else {  // It keeps its chunk, which is somewhere in these addresses.
      on_pages.push_back({block.range.end() - kPage, 2 * kPage - block.range.bytes});
    }
  }
  const std::size_t spare = plain > 0 ? capacity_ / 100 * kSparePercent : 0;
  return plain + spare + sim_.handle_bytes_under(on_pages);
}

bool Promise::covers(std::size_t bytes, std::size_t alignment) const {
  const std::size_t in_pages = on_device_ ? round_up(bytes, kPage) : 0;
  return most_after_trim() + std::max(plain_bytes(bytes, alignment), in_pages) <= capacity_;
}

}  // namespace strata::test
