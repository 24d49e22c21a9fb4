// Scattered free pages serving one large request, with default options.
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

constexpr std::size_t kPiece = 16 * kMiB;
constexpr std::size_t kWhole = 4 * kPiece;

class Stitching : public AllocatorTest {
 protected:
  Stitching() { sim_config.device_bytes = 80 * kGiB; }  // Handles are as large as on a real card.

  /// Allocates eight pieces and returns every other one, whose frees leave four separate gaps.
  std::vector<void*> checkerboard(const Lane& lane) {
    std::vector<void*> gaps;
    for (std::uint32_t index = 0; index < 4; ++index) {
      gaps.push_back(allocate(kPiece, lane));
      kept_.push_back(allocate_written(kPiece, lane, index));
    }
    return gaps;
  }

  void scatter(const Lane& lane) {
    for (void* gap : checkerboard(lane)) deallocate(gap, lane);
  }

  void verify_and_free_kept(const Lane& lane) {
    for (std::uint32_t index = 0; index < kept_.size(); ++index) {
      rig().verify(lane, kept_[index], kPiece, index);
      deallocate(kept_[index], lane);
    }
  }

 private:
  std::vector<void*> kept_;
};
STRATA_ON_SIM_AND_GPU(Stitching, both_stream_kinds());

TEST_P(Stitching, NeedsNoMoreMemoryAndNoWaitForTheStream) {
  const Lane& lane = new_lane();
  const std::vector<void*> gaps = checkerboard(lane);
  const std::uint64_t reserved = stats().reserved_bytes;
  const HoldId hold = rig().hold(lane);
  for (void* gap : gaps) {
    rig().write(lane, gap, kPiece, 98);
    rig().verify(lane, gap, kPiece, 98);
    deallocate(gap, lane);
  }
  void* whole = allocate_written(kWhole, lane, 99);
  EXPECT_EQ(stats().reserved_bytes, reserved);
  EXPECT_FALSE(rig().is_idle(lane));

  rig().release(hold);
  rig().verify(lane, whole, kWhole, 99);
  deallocate(whole, lane);
  verify_and_free_kept(lane);
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(Stitching, WhileStreamsOverlapOwnPagesGoBeforeIdleOnes) {
  for (const std::size_t own_pieces : {4U, 2U}) {
    const Lane& lane = new_lane();
    const Lane& other = new_lane();
    void* spare = allocate(2 * kPiece + kWhole, other);
    std::vector<void*> pieces;
    while (pieces.size() < own_pieces) {
      allocate(kPiece, lane);
      pieces.push_back(allocate(kPiece, lane));
    }
    allocate(kPiece, lane);
    free_while_busy(4 * kWhole, new_lane());
    deallocate(spare, other);
    // One miss fences the spare. The next finds it idle, and the third stream behind.
    allocate(kPiece, lane);
    rig().sync(other);
    allocate(kPiece, lane);
    const std::uint64_t reserved = stats().reserved_bytes;

    rig().hold(lane);
    for (void* piece : pieces) {
      rig().write(lane, piece, kPiece, 1);
      deallocate(piece, lane);
    }
    void* whole = allocate_written(kWhole, lane, 2);
    void* rest = allocate_written(own_pieces * kPiece, other, 3);
    EXPECT_EQ(stats().reserved_bytes, reserved) << own_pieces << " pieces";
    rig().drain();
    EXPECT_TRUE(rig().has_pattern(whole, kWhole, 2));
    EXPECT_TRUE(rig().has_pattern(rest, own_pieces * kPiece, 3));
    start_over();
  }
}

TEST_P(Stitching, ARepeatedPatternMakesNoDriverCall) {
  const Lane& lane = new_lane();
  scatter(lane);
  deallocate(allocate(kWhole, lane), lane);
  const std::uint64_t calls = stats().driver_calls;
  for (const std::size_t bytes : {kWhole, kWhole - kPiece - 1, kWhole}) {
    void* piece = allocate_written(kPiece, lane, 7);
    rig().verify(lane, piece, kPiece, 7);
    deallocate(piece, lane);
    void* whole = allocate_written(bytes, lane, 8);
    rig().verify(lane, whole, bytes, 8);
    deallocate(whole, lane);
  }
  EXPECT_EQ(stats().driver_calls, calls);
}

TEST_P(Stitching, ItsPagesServeNothingElseWhileItIsLive) {
  const Lane& lane = new_lane();
  scatter(lane);
  void* whole = allocate_written(kWhole, lane, 50);
  for (std::uint32_t seed = 60; seed < 64; ++seed) allocate_written(kPiece, lane, seed);
  allocator().trim();
  rig().verify(lane, whole, kWhole, 50);

  const auto found = allocator().find(static_cast<char*>(whole) + kWhole - 1);
  ASSERT_TRUE(found.has_value());
  EXPECT_EQ(found->address, whole);
  deallocate(whole, lane);
  EXPECT_MENTIONS(error_of([&] { deallocate(whole, lane); }), "Cannot free");
}

TEST_P(Stitching, ATrimTakesTheUnusedEndOfAStitchInUse) {
  const Lane& lane = new_lane();
  scatter(lane);
  deallocate(allocate(kWhole, lane), lane);
  void* half = allocate_written(kWhole / 2, lane, 70);
  allocator().trim();
  EXPECT_EQ(stats().reserved_bytes, stats().live_bytes);
  rig().verify(lane, half, kWhole / 2, 70);
  deallocate(half, lane);

  void* whole = allocate_written(kWhole, lane, 71);
  rig().verify(lane, whole, kWhole, 71);
  deallocate(whole, lane);
  verify_and_free_kept(lane);
  EXPECT_TRUE(trims_to_nothing());
}

TEST_P(Stitching, AnotherStreamsUnfinishedPagesAreLeftAlone) {
  const Lane& busy = new_lane();
  const Lane& other = new_lane();
  const std::vector<void*> gaps = checkerboard(busy);
  const HoldId hold = rig().hold(busy);
  for (void* gap : gaps) {
    rig().write(busy, gap, kPiece, 80);
    deallocate(gap, busy);
  }
  void* whole = allocate_written(kWhole, other, 81);
  rig().sync(other);
  rig().release(hold);
  rig().sync(busy);
  rig().verify(other, whole, kWhole, 81);
}

}  // namespace
}  // namespace strata::test
