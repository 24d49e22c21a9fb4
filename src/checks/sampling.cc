#include "checks/sampling.h"

#include <bit>

namespace strata::detail {
namespace {

constexpr std::size_t kBytesAtEachEnd = 32 * kKiB;
constexpr std::size_t kLargestAlwaysRead = 256 * kKiB;
constexpr std::uint64_t kBytesBeforeSampling = kGiB;
constexpr std::uint64_t kOneBlockIn = 32;

}  // namespace

bool is_sampled(std::uint64_t number, std::uint64_t one_in) {
  StableHash hash;
  hash.add(number);
  hash.add(one_in);
  return one_in != 0 && hash.value() % one_in == 0;
}

bool FreedBlockSample::reads_in_full(const TrackedBlock& block) {
  const std::size_t bytes = block.range.bytes;
  if (block.place.kind != Place::Kind::kGpu || bytes <= kLargestAlwaysRead) return true;
  const std::lock_guard lock(mutex_);
  bytes_seen_ += bytes;
  const bool is_new =
      kinds_seen_.emplace(block.allocated_at, block.freed_at, std::bit_floor(bytes)).second;
  return is_new || bytes_seen_ <= kBytesBeforeSampling || is_sampled(block.serial, kOneBlockIn);
}

Ends FreedBlockSample::ends_of(const TrackedBlock& block) {
  return {Range{block.range.address, kBytesAtEachEnd},
          Range{block.body().end() - kBytesAtEachEnd, kBytesAtEachEnd}};
}

}  // namespace strata::detail
