// The two guarantees of docs/memory.md, on whole programs. The model test holds them on random
// ones.
#include <random>

#include "bench/generator/generator.h"
#include "model/promise.h"
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

constexpr std::size_t kResult = 1'200'000;

class Guarantee : public AllocatorTest {
 protected:
  Guarantee() {
    sim_config.device_bytes = 80 * kGiB;
    sim_config.host_touches_pages = false;
  }

  /// A buffer grows by concatenation, and each step keeps a small result.
  void accumulate(std::size_t steps, std::size_t top, StreamRef stream) {
    void* all = nullptr;
    for (std::size_t step = 1; step <= steps; ++step) {
      deallocate(std::exchange(all, allocate(top / steps * step, stream)), stream);
      allocate(kResult, stream);
    }
  }
  double reserved_per_live() {
    return static_cast<double>(stats().peak_reserved_bytes) /
           static_cast<double>(stats().peak_live_bytes);
  }
};
STRATA_ON_SIM(Guarantee, one_variant());

TEST_P(Guarantee, ASmallSurvivorDoesNotPinALargeSegment) {
  sim_config.device_bytes = 1000 * kMiB;
  deallocate(allocate(600 * kMiB));
  void* workspace = allocate(200 * kMiB);
  allocate(4 * kMiB);
  deallocate(workspace);
  EXPECT_NO_THROW(allocate(960 * kMiB));
}

TEST_P(Guarantee, ASweepOfSizesThatKeepsItsResultsLeavesTheDeviceUsable) {
  for (std::size_t step = 1; step <= 40; ++step) {
    void* workspace = allocate(step * 512 * kMiB);
    allocate(kResult);
    deallocate(workspace);
  }
  EXPECT_NO_THROW(allocate(77 * kGiB));
}

TEST_P(Guarantee, OneSurvivorInEachSegmentStrandsNoMoreThanTheBudget) {
  sim_config.device_bytes = kGiB;
  std::vector<void*> blocks(4 * kKiB);
  for (void*& block : blocks) block = allocate(128 * kKiB);
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    if (index % 16 != 0) deallocate(blocks[index]);
  }
  EXPECT_NO_THROW(allocate(960 * kMiB));
}

TEST_P(Guarantee, IdleSegmentsLeaveHalfOfTheSpareMemoryToOthers) {
  sim_config.device_bytes = 4 * kGiB;
  for (int round = 0; round < 4; ++round) {
    for (std::size_t bytes = kGiB; bytes <= 2 * kGiB; bytes += 256 * kMiB) {
      deallocate(allocate(bytes));
      EXPECT_LE(stats().reserved_bytes, 3 * kGiB + 128 * kMiB);
    }
  }
}

TEST_P(Guarantee, AGrowingBufferAmongKeptResultsNeedsLittleMoreThanIsLive) {
  for (const auto& [tight, limit_mb] : {std::pair{false, 0}, {true, 0}, {false, 2600}}) {
    options.tight_memory = tight;
    options.gpu_memory_limit_mb = limit_mb;
    accumulate(400, kGiB, new_lane());
    if (limit_mb == 0) {
      EXPECT_LE(reserved_per_live(), 1.06);
    }
    start_over();
  }
}

TEST_P(Guarantee, AddressesDoNotRunOutHoweverLongTheBufferGrows) {
  sim_config.device_bytes = 4 * kGiB;
  sim_config.address_bytes = 100 * kGiB;  // The steps add up to ten times this.
  EXPECT_NO_THROW(accumulate(2000, 800 * kMiB, new_lane()));
  EXPECT_EQ(calls().count(Call::kAllocateDevice), 0U);
}

TEST_P(Guarantee, WithTooFewAddressesStreamOrderedCallsUseSegments) {
  sim_config.address_bytes = 100 * kGiB;
  EXPECT_NO_THROW(accumulate(100, 30 * kGiB, new_lane()));
  EXPECT_EQ(calls().count(Call::kCreatePages), 0U);
}

TEST_P(Guarantee, SmallBlocksGetWhatLargeOnesHaveFreed) {
  const Lane& lane = new_lane();
  deallocate(allocate(4 * kGiB, lane), lane);
  for (int block = 0; block < 2000; ++block) allocate(2 * kMiB, lane);
  EXPECT_LE(reserved_per_live(), 1.05);
}

TEST_P(Guarantee, OnAFullDeviceSmallBlocksWaitForNoStream) {
  sim_config.device_bytes = 64 * kMiB;
  const Lane& lane = new_lane();
  const Lane& other = new_lane();
  rig().hold(other);
  deallocate(allocate(16 * kMiB, other), other);
  rig().hold(lane);
  deallocate(allocate(48 * kMiB, lane), lane);
  allocate(kKiB, lane);
  calls().reset_counts();
  allocate(kKiB, lane);
  EXPECT_EQ(calls().count(Call::kCreatePages), 0U);
  EXPECT_FALSE(rig().is_idle(lane));
  EXPECT_FALSE(rig().is_idle(other));
}

TEST_P(Guarantee, ABlockWithALargeAlignmentFindsItsSegmentAgain) {
  for (int round = 0; round < 100; ++round) {
    deallocate(allocator().allocate(kGpu, 4 * kKiB, {}, {.alignment = 2 * kMiB}));
  }
  EXPECT_LE(calls().count(Call::kAllocateDevice), 2U);
}

TEST_P(Guarantee, SegmentsDoNotPileUpWhereNoneCanBeReleased) {
  options.use_virtual_memory = false;
  Lane& lane = new_lane();
  for (std::size_t bytes = 256 * kMiB; bytes >= 8 * kMiB; bytes -= 8 * kMiB) {
    std::vector<void*> batch(256 * kMiB / bytes);
    for (void*& block : batch) block = allocate_pinned(bytes, lane);
    for (void* block : batch) deallocate(block, lane);
    rig().drain();
  }
  EXPECT_LE(stats(Place::pinned()).peak_reserved_bytes, 512 * kMiB);

  begin_capture(lane);
  for (std::size_t bytes = 8 * kGiB; bytes >= kGiB; bytes -= kGiB) {
    deallocate(allocate(bytes, lane), lane);
  }
  end_capture(lane);
  EXPECT_EQ(stats().peak_reserved_bytes, 8 * kGiB);
}

TEST_P(Guarantee, AThousandStreamsKeepLittleToThemselves) {
  std::deque<Stream> streams;
  while (streams.size() < 1000) streams.emplace_back(new_lane().handle, allocator());
  std::mt19937_64 random(1);
  std::vector<void*> blocks(4 * streams.size());
  for (std::size_t step = 0; step < 8 * blocks.size(); ++step) {
    const std::size_t slot = step < blocks.size() ? step : random() % blocks.size();
    const Stream& stream = streams[slot % streams.size()];
    deallocate(blocks[slot], stream);
    blocks[slot] = allocate(1 + random() % kMiB, stream);
  }
  EXPECT_LE(reserved_per_live(), 1.2);
}

TEST_P(Guarantee, PinnedMemoryOfOneSetOfFlagsMakesWayForAnother) {
  for (const unsigned flags : {0U, 1U, 2U, 4U, 0U}) {
    deallocate(allocator().allocate(Place::pinned(), 64 * kMiB, {}, {.host_flags = flags}));
    EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 64 * kMiB);
  }
}

TEST_P(Guarantee, TwoSetsOfPinnedFlagsThatTakeTurnsSoonKeepTheirMemory) {
  for (unsigned round = 0; round < 100; ++round) {
    deallocate(allocator().allocate(Place::pinned(), 8 * kMiB, {}, {.host_flags = round % 2}));
  }
  EXPECT_LE(calls().count(Call::kAllocatePinned), 4U);
}

class GeneratedWork : public Guarantee {
 protected:
  static detail::Trace generate(bench::WorkKind kind) {
    bench::Recipe recipe = bench::standard_recipe(kind);
    recipe.steps /= 10;
    recipe.scale_gib = 8;
    return bench::generate_trace(recipe);
  }

  /// Goes on after a refusal, which the promise must not cover. Returns the number of refusals.
  int play(const detail::Trace& trace, StreamRef stream) {
    Promise promise(sim(), kGpu, sim_config.device_bytes);
    std::map<std::size_t, void*> blocks;
    int refusals = 0;
    for (const auto& event : trace.events) {
      void*& block = blocks[event.slot];
      if (event.action == detail::TraceAction::kFree) {
        promise.remove(address_of(block));
        deallocate(std::exchange(block, nullptr), stream);
        continue;
      }
      try {
        block = allocate(event.bytes, stream);
        promise.add(range_of(block, event.bytes));
      } catch (const OutOfMemory& error) {
        EXPECT_FALSE(promise.covers(event.bytes)) << error.what();
        ++refusals;
      }
    }
    return refusals;
  }
};
STRATA_ON_SIM(GeneratedWork, one_variant());

TEST_P(GeneratedWork, StreamOrderedCallsReserveLittleMoreThanIsLive) {
  for (const bench::WorkKind kind : bench::kWorkKinds) {
    EXPECT_EQ(play(generate(kind), new_lane()), 0);
    EXPECT_LE(reserved_per_live(), 1.12) << bench::name_of(kind);
    start_over();
  }
}

TEST_P(GeneratedWork, OnADeviceThatIsTooSmallNothingIsRefusedThatIsPromised) {
  for (const bench::WorkKind kind : bench::kWorkKinds) {
    const detail::Trace trace = generate(kind);
    for (const bool ordered : {true, false}) {
      SCOPED_TRACE(std::string(bench::name_of(kind)) + (ordered ? "" : ", with no stream"));
      sim_config.device_bytes = detail::round_down(trace.peak_live_bytes / 50 * 49, 2 * kMiB);
      discard_machine();
      EXPECT_GT(play(trace, ordered ? StreamRef(new_lane()) : StreamRef()), 0);
      start_over();
    }
  }
}

}  // namespace
}  // namespace strata::test
