// The simulator's memory at the size of the largest cards, and at the limits of its host.
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "platform/seam_fixture.h"
#include "support/host_memory.h"
#include "support/process.h"

namespace strata::test {
namespace {

using detail::Address;
using detail::PagesHandle;
using detail::pointer_to;

constexpr std::size_t kPage = 2 * kMiB;
constexpr std::size_t kLargestCard = 288 * kGiB;

std::ptrdiff_t host_mappings() {
  const std::string maps = detail::read_file("/proc/self/maps");
  return std::count(maps.begin(), maps.end(), '\n');
}

Range page_of(Range range, std::size_t index) { return {range.address + index * kPage, kPage}; }
char& first_byte(Range range) { return *static_cast<char*>(pointer_to(range.address)); }

class SimulatorMemory : public SeamTest {
 protected:
  std::vector<PagesHandle> new_single_pages(std::size_t bytes) {
    std::vector<PagesHandle> handles(bytes / kPage);
    for (PagesHandle& handle : handles) handle = new_pages(kPage);
    return handles;
  }

  void map_in_order(Range range, const std::vector<PagesHandle>& handles) {
    for (std::size_t i = 0; i < handles.size(); ++i) {
      ASSERT_EQ(driver().map_pages(page_of(range, i), handles[i]), Status::kSuccess);
    }
    EXPECT_OK(driver().grant_access(range, 0));
  }

  static void scatter(std::vector<PagesHandle>& handles) {
    std::shuffle(handles.begin(), handles.end(), std::mt19937(handles.front()));
  }
};
STRATA_ON_SIM(SimulatorMemory, one_variant());

TEST_P(SimulatorMemory, CapsTheAddressesThatAreReservedAtOnce) {
  sim_config.address_bytes = 3 * kPage;
  new_addresses(kPage);
  Range range{0, 2 * kPage};
  EXPECT_STATUS(driver().reserve_addresses(3 * kPage, &range.address), kOutOfMemory);
  EXPECT_OK(driver().reserve_addresses(range.bytes, &range.address));
  Address refused = 0;
  EXPECT_STATUS(driver().reserve_addresses(kPage, &refused), kOutOfMemory);
  EXPECT_OK(driver().free_addresses(range));
  new_addresses(2 * kPage);
}

TEST_P(SimulatorMemory, CountsEachHandleUnderRangesOnceAndWhole) {
  const Range range = new_addresses(8 * kPage);
  const PagesHandle twice = new_pages(2 * kPage);
  map({range.address, 2 * kPage}, twice);
  map(page_of(range, 2), new_pages(kPage));
  const Range alias{page_of(range, 5).address, 2 * kPage};
  map(alias, twice);

  EXPECT_EQ(sim().handle_bytes_under({range}), 3 * kPage);
  EXPECT_EQ(sim().handle_bytes_under({{range.address + 1, 1}, alias}), 2 * kPage);
  EXPECT_EQ(sim().handle_bytes_under({page_of(range, 1)}), 2 * kPage);
  EXPECT_EQ(sim().handle_bytes_under({{page_of(range, 2).address - 1, 2}}), 3 * kPage);
  EXPECT_EQ(sim().handle_bytes_under(
                {page_of(range, 4), {range.address + 1, 0}, range_of(new_memory(kPage), kPage)}),
            0U);
  EXPECT_OK(driver().unmap_pages({range.address, 3 * kPage}));
  EXPECT_OK(driver().unmap_pages(alias));
}

TEST_P(SimulatorMemory, TheLargestHandleLastsUntilItIsReleasedAndUnmapped) {
  EXPECT_EQ(sim().largest_handle_bytes(), 0U);
  new_pages(kPage);
  PagesHandle large = 0;
  EXPECT_OK(driver().create_pages(0, 4 * kPage, &large));
  const Range range = new_addresses(4 * kPage);
  map(range, large);
  EXPECT_OK(driver().release_pages(large));
  EXPECT_EQ(sim().largest_handle_bytes(), 4 * kPage);
  EXPECT_OK(driver().unmap_pages(range));
  EXPECT_EQ(sim().largest_handle_bytes(), kPage);
}

TEST_P(SimulatorMemory, PagesThatMoveKeepTheirBytesApartFromThoseThatTakeTheirPlace) {
  const Range range = new_addresses(3 * kPage);
  const std::vector<PagesHandle> handles = new_single_pages(range.bytes);
  for (std::size_t i = 0; i < handles.size(); ++i) {
    map(page_of(range, 0), handles[i]);
    first_byte(range) = static_cast<char>('a' + i);
    EXPECT_OK(driver().unmap_pages(page_of(range, 0)));
  }
  map_in_order(range, handles);
  std::string bytes;
  for (std::size_t i = 0; i < handles.size(); ++i) bytes += first_byte(page_of(range, i));
  EXPECT_EQ(bytes, "abc");
  EXPECT_OK(driver().unmap_pages(range));
}

/// A sanitizer keeps most addresses for itself, and makes mappings of its own for each of these.
class SimulatorAtScale : public SimulatorMemory {
 protected:
  void SetUp() override {
    if (is_sanitized()) GTEST_SKIP() << "a sanitizer changes the host's limits";
    sim_config.device_bytes = kLargestCard;
  }
};
STRATA_ON_SIM(SimulatorAtScale, one_variant());

TEST_P(SimulatorAtScale, TheHostCanTouchAWholeCardOfSinglePagesThatHaveMoved) {
  const Range range = new_addresses(kLargestCard);
  std::vector<PagesHandle> handles = new_single_pages(kLargestCard);
  EXPECT_EQ(rig().free_bytes(), 0U);
  const std::ptrdiff_t before = host_mappings();
  for (const char round : {'a', 'b'}) {
    scatter(handles);
    ASSERT_NO_FATAL_FAILURE(map_in_order(range, handles));
    first_byte(page_of(range, handles.size() - 1)) = round;
    EXPECT_LT(host_mappings(), before + 20);
    EXPECT_OK(driver().unmap_pages(range));
  }
}

TEST_P(SimulatorAtScale, WorkCanUseAWholeCardOfScatteredAliases) {
  sim_config.host_touches_pages = false;
  const Range home = new_addresses(kLargestCard);
  const Range alias = new_addresses(kLargestCard);
  std::vector<PagesHandle> handles = new_single_pages(kLargestCard);
  const PagesHandle first = handles.front();
  map_in_order(home, handles);
  scatter(handles);
  map_in_order(alias, handles);

  const Range same = page_of(alias, std::ranges::find(handles, first) - handles.begin());
  char seen = 0;
  EXPECT_OK(driver().fill_async({home.address, 1}, 'x', nullptr));
  EXPECT_OK(driver().copy_async(address_of(&seen), same.address, 1, nullptr));
  EXPECT_EQ(seen, 'x');
  EXPECT_OK(driver().unmap_pages(home));
  EXPECT_OK(driver().unmap_pages(alias));
}

TEST_P(SimulatorAtScale, AWholeCardOfSegmentsFitsAndIsGivenBackInAnyOrder) {
  std::vector<Address> segments(kLargestCard / kPage);
  rig();
  const std::ptrdiff_t before = host_mappings();
  for (Address& segment : segments) {
    ASSERT_EQ(driver().allocate_device(kMiB + 1, &segment), Status::kSuccess);
  }
  EXPECT_EQ(rig().free_bytes(), 0U);
  for (const std::size_t start : {0, 1}) {  // Every other one first, for the most holes.
    for (std::size_t i = start; i < segments.size(); i += 2) {
      ASSERT_EQ(driver().free_device(segments[i]), Status::kSuccess);
    }
  }
  EXPECT_EQ(rig().free_bytes(), kLargestCard);
  EXPECT_LT(host_mappings(), before + 20);
}

TEST_P(SimulatorAtScale, ReservationsThatComeAndGoLeaveNoHostMappings) {
  const PagesHandle pages = new_pages(kPage);
  const std::ptrdiff_t before = host_mappings();
  for (int round = 0; round < 200; ++round) {
    std::vector<Range> ranges(200, {0, 3 * kPage});
    ranges[round].bytes = 4096 * kGiB;
    for (Range& range : ranges) {
      ASSERT_EQ(driver().reserve_addresses(range.bytes, &range.address), Status::kSuccess);
      map(page_of(range, 1), pages);
    }
    for (const Range range : ranges) {
      EXPECT_OK(driver().unmap_pages(page_of(range, 1)));
      EXPECT_OK(driver().free_addresses(range));
    }
  }
  EXPECT_LT(host_mappings(), before + 20);
}

void expect_host_limit(Status status, const char* limit) {
  try {
    detail::check(status, "A call");
    ADD_FAILURE() << "the call did not meet " << limit;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), static_cast<int>(Status::kOperatingSystem));
    EXPECT_MENTIONS(error.what(), limit);
  }
}

TEST_P(SimulatorAtScale, TheLimitOnMappingsIsNamedAndPasses) {
  std::size_t limit = 0;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  if (limit == 0 || limit > kMiB) GTEST_SKIP() << "vm.max_map_count is out of reach";
  const Range range = new_addresses(limit * kPage);
  const PagesHandle pages = new_pages(kPage);
  Range mapped{range.address, 0};
  Status status = Status::kSuccess;
  for (; status == Status::kSuccess && mapped.bytes < range.bytes; mapped.bytes += kPage) {
    EXPECT_OK(driver().map_pages({mapped.end(), kPage}, pages));
    status = driver().grant_access({mapped.end(), kPage}, 0);
  }
  expect_host_limit(status, "vm.max_map_count");
  Address address = 0;
  expect_host_limit(driver().reserve_addresses(kPage, &address), "vm.max_map_count");
  expect_host_limit(driver().allocate_device(kPage, &address), "vm.max_map_count");
  EXPECT_OK(driver().unmap_pages(mapped));
  new_memory(kPage);
}

/// As `ulimit` does, until it is destroyed.
class SoftLimit {
 public:
  SoftLimit(int resource, rlim_t value) : resource_(resource) {
    EXPECT_EQ(getrlimit(resource, &before_), 0);
    const rlimit lowered{value, before_.rlim_max};
    EXPECT_EQ(setrlimit(resource, &lowered), 0);
  }
  SoftLimit(const SoftLimit&) = delete;
  SoftLimit& operator=(const SoftLimit&) = delete;
  ~SoftLimit() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

TEST_P(SimulatorAtScale, TheLimitOnVirtualMemoryIsOutOfMemoryOnlyForAddresses) {
  rig();
  const SoftLimit limit(RLIMIT_AS, 100 * kGiB);
  Address address = 0;
  EXPECT_STATUS(driver().reserve_addresses(200 * kGiB, &address), kOutOfMemory);
  expect_host_limit(driver().allocate_device(200 * kGiB, &address), "ulimit -v");
  expect_host_limit(driver().allocate_pinned(200 * kGiB, 0, &address), "ulimit -v");
}

TEST_P(SimulatorMemory, TheLimitOnFileSizeIsNamedOnlyOnceThePagesPassIt) {
  const Range range = new_addresses(2 * kPage);
  Status status = Status::kSuccess;
  {
    const SoftLimit limit(RLIMIT_FSIZE, kPage);
    map(page_of(range, 0), new_pages(kPage));
    EXPECT_OK(driver().map_pages(page_of(range, 1), new_pages(kPage)));
    status = driver().grant_access(page_of(range, 1), 0);
  }
  expect_host_limit(status, "ulimit -f");
  EXPECT_OK(driver().unmap_pages(range));
}

}  // namespace
}  // namespace strata::test
