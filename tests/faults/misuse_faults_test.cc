// Bad frees, and host memory that gets out of hand.
#include <atomic>

#include "base/host_memory.h"
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

using MisuseFaults = AllocatorTest;
STRATA_ON_SIM_AND_GPU(MisuseFaults, both_stream_kinds());

TEST_P(MisuseFaults, ABadFreeSaysWhichKindItIs) {
  const Lane& lane = new_lane();
  int local = 0;
  for (const Place place : {kGpu, Place::pinned(), Place::cpu()}) {
    for (const StreamRef stream : {StreamRef(lane), StreamRef()}) {
      for (const std::size_t bytes : kSmallAndLarge) {
        SCOPED_TRACE(to_string(place) + ", " + std::to_string(bytes) + " bytes");
        void* block = allocator().allocate(place, bytes, stream);
        void* guard = allocator().allocate(place, bytes, stream);
        EXPECT_MENTIONS(error_of([&] { deallocate(advance(block, 256), stream); }), "interior");
        EXPECT_MENTIONS(error_of([&] { deallocate(advance(block, 1), stream); }), "interior");
        EXPECT_MENTIONS(error_of([&] { deallocate(&local, stream); }), "foreign");
        deallocate(block, stream);
        EXPECT_MENTIONS(error_of([&] { deallocate(block, stream); }), "already free");
        run_on_new_thread([&] { EXPECT_THROW(deallocate(block, stream), Error); });
        EXPECT_THROW(allocator().record_stream(block, lane), Error);
        deallocate(guard, stream);
      }
    }
    EXPECT_EQ(stats(place).allocations, stats(place).frees);
    EXPECT_TRUE(trims_to_nothing(place));
  }
}

TEST_P(MisuseFaults, ADoubleFreeIsCaughtWhileTheFirstIsDeferred) {
  Lane& lane = new_lane();
  const Lane& reader = new_lane();
  void* recorded = allocate(kKiB, lane);
  allocator().record_stream(recorded, reader);
  deallocate(recorded, lane);
  EXPECT_THROW(deallocate(recorded, lane), Error);

  begin_capture(lane);
  void* captured = allocate(kKiB, lane);
  deallocate(captured, lane);
  EXPECT_THROW(deallocate(captured, lane), Error);
  EXPECT_NE(end_capture(lane), 0U);
  EXPECT_EQ(stats().live_bytes, 0U);
}

TEST_P(MisuseFaults, OnlyOneOfTwoRacingFreesSucceeds) {
  const std::vector<const Lane*> lanes = {&new_lane(), &new_lane()};
  std::vector<void*> blocks(500);
  for (void*& block : blocks) block = allocate(kKiB, *lanes[0]);
  std::atomic<std::size_t> refused = 0;
  run_on_threads(2, [&](int index) {
    for (void* block : blocks) {
      try {
        deallocate(block, *lanes[static_cast<std::size_t>(index)]);
      } catch (const Error&) {
        ++refused;
      }
    }
  });
  EXPECT_EQ(refused, blocks.size());
  EXPECT_TRUE(trims_to_nothing());
}

using PinnedFaults = AllocatorTest;
STRATA_ON_SIM_AND_GPU(PinnedFaults, one_variant());

TEST_P(PinnedFaults, SizesAreNotRoundedToAPowerOfTwo) {
  deallocate(allocate_pinned(kGiB + 1));
  EXPECT_LE(stats(Place::pinned()).peak_reserved_bytes, kGiB + kGiB / 50);
}

TEST_P(PinnedFaults, GrowingSizesStayUnderTheCap) {
  constexpr std::size_t kCap = 128 * kMiB;
  const auto host_bytes = static_cast<double>(detail::host_memory_bytes());
  options.fraction_of_cuda_pinned_memory_to_use = static_cast<double>(kCap) / host_bytes;
  const Lane& lane = new_lane();
  for (std::size_t bytes = kMiB + 1; bytes < 100 * kMiB; bytes += bytes / 2) {
    deallocate(allocate_pinned(bytes, lane), lane);
  }
  EXPECT_LE(stats(Place::pinned()).peak_reserved_bytes, kCap);
  EXPECT_MENTIONS(error_of([&] { allocate_pinned(kCap + 4 * kMiB); }),
                  "fraction_of_cuda_pinned_memory_to_use");
}

}  // namespace
}  // namespace strata::test
