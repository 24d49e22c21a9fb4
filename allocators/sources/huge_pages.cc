#include "allocators/sources/huge_pages.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "allocators/tuning.h"

namespace strata::detail {
namespace {

constexpr std::size_t kHugePage = 2 * kMiB;
constexpr int kCollapse = 25;  // MADV_COLLAPSE. It works whatever shmem_enabled says but "deny".

Address map_aligned(std::size_t bytes) {
  void* room = mmap(nullptr, bytes + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return 0;
  const Address start = round_up(address_of(room), kHugePage);
  const std::size_t lead = start - address_of(room);
  if (lead != 0) munmap(room, lead);
  munmap(pointer_to(start + bytes), kHugePage - lead);
  if (mmap(pointer_to(start), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED,
           -1, 0) != MAP_FAILED) {
    return start;
  }
  munmap(pointer_to(start), bytes);
  return 0;
}

/// A huge page can be made only around a small one, and goes to that one's node.
void seed(Range range) {
  for (Address page = range.address; page < range.end(); page += kHugePage) {
    *static_cast<volatile char*>(pointer_to(page)) = 0;
  }
}

bool collapse(Range range) {
  return madvise(pointer_to(range.address), range.bytes, kCollapse) == 0;
}

/// Most of the time goes into zeroing. A slice that fails has small pages, which only pin slower.
void collapse_in_parallel(Range range) {
  std::atomic<Address> next{range.address};
  const auto work = [&] {
    for (Address start = 0; (start = next.fetch_add(tuning::kHugePageSlice)) < range.end();) {
      collapse({start, std::min(tuning::kHugePageSlice, range.end() - start)});
    }
  };
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const std::size_t threads =
      std::min({range.bytes / tuning::kHugePageSlice, static_cast<std::size_t>(CPU_COUNT(&cores)),
                tuning::kMostHugePageThreads});
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(work);
  } catch (const std::exception&) {
    // The threads that did start do it all.
  }
  work();
}

}  // namespace

// The last part, which is less than a huge page, has small ones and so wastes nothing.
Address map_huge_pages(std::size_t bytes) {
  const Address start = map_aligned(round_up(bytes, kHugePage));
  if (start == 0) return 0;
  const Range first{start, kHugePage};
  seed(first);
  if (bytes < kHugePage || !collapse(first)) {
    unmap_huge_pages({start, bytes});
    return 0;
  }
  const Range rest{first.end(), round_down(bytes, kHugePage) - kHugePage};
  seed(rest);
  collapse_in_parallel(rest);
  return start;
}

void unmap_huge_pages(Range range) {
  munmap(pointer_to(range.address), round_up(range.bytes, kHugePage));
}

}  // namespace strata::detail
