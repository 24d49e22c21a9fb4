// Memory for streams that run side by side, with the GPU well behind the host.
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

class Overlap : public AllocatorTest {
 protected:
  static constexpr std::size_t kStreams = 4;

  Overlap() { sim_config.device_bytes = 16 * kGiB; }

  void serve(std::size_t passes, std::size_t kernels_behind, std::size_t unit) {
    lag_ = kernels_behind;
    while (lanes_.size() < kStreams) lanes_.push_back(&new_lane());
    for (std::size_t pass = 0; pass < passes; ++pass) run_network(*lanes_[pass % kStreams], unit);
    rig().drain();
    holds_.clear();
  }

 private:
  struct Tensor {
    void* data = nullptr;
    std::size_t bytes = 0;
    std::uint32_t seed = 0;
  };

  // A residual network: each stage halves the activations, and a block's input outlives its layers.
  void run_network(const Lane& lane, std::size_t unit) {
    Tensor input = layer(lane, unit, {});
    for (std::size_t wide = 8 * unit; wide >= unit; wide /= 2) {
      for (int block = 0; block < 3; ++block) {
        const Tensor inner = layer(lane, wide / 4, layer(lane, wide / 4, {}));
        const Tensor output = layer(lane, wide, layer(lane, wide, inner));
        consume(lane, std::exchange(input, output));
      }
    }
    consume(lane, input);
  }

  Tensor layer(const Lane& lane, std::size_t bytes, const Tensor& input) {
    holds_.push_back(rig().hold(lane));
    const std::uint32_t seed = ++last_seed_;
    const Tensor output{allocate_written(bytes, lane, seed), bytes, seed};
    if (input.data != nullptr) consume(lane, input);
    for (; holds_.size() > lag_; holds_.pop_front()) rig().release(holds_.front());
    return output;
  }

  void consume(const Lane& lane, const Tensor& tensor) {
    rig().verify(lane, tensor.data, tensor.bytes, tensor.seed);
    deallocate(tensor.data, lane);
  }

  std::uint32_t last_seed_ = 0;
  std::size_t lag_ = 0;
  std::vector<const Lane*> lanes_;
  std::deque<HoldId> holds_;
};
STRATA_ON_SIM(Overlap, both_stream_kinds());

TEST_P(Overlap, StreamsNeedLittleMoreThanAPoolForEachWould) {
  for (const std::size_t kernels_behind : {60U, 100U, 400U}) {
    serve(40, kernels_behind, 24 * kMiB);
    // One pass runs at a time on the host, so the peak is one stream's.
    EXPECT_LE(stats().peak_reserved_bytes, kStreams * stats().peak_live_bytes * 9 / 8)
        << kernels_behind << " kernels behind";
    allocator().trim();
    allocator().reset_peaks(kGpu);
  }
}

// Each layer's weights are gathered on one stream and its gradient is reduced on another, and the
// GPU finishes nothing meanwhile.
TEST_P(Overlap, ShardedTrainingNeedsLittleMoreThanAPoolForEachStreamWould) {
  constexpr std::size_t kLayers = 4;
  constexpr std::size_t kWeights = 32 * kMiB + 32 * kKiB;
  const Lane& compute = new_lane();
  const Lane& gather = new_lane();
  const Lane& reduce = new_lane();
  for (const Lane* lane : {&compute, &gather, &reduce}) rig().hold(*lane);
  void* gathered = nullptr;
  const auto gather_next = [&] {
    deallocate(std::exchange(gathered, allocate(kWeights, gather)), gather);
    return allocate(kWeights, compute);
  };
  for (const std::size_t tokens : {4096, 9000, 6100, 14000, 2500, 16000}) {
    std::vector<void*> saved;
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      void* weights = gather_next();
      for (int tensor = 0; tensor < 5; ++tensor)
        saved.push_back(allocate(tokens * 8 * kKiB, compute));
      deallocate(weights, compute);
    }
    std::vector<void*> gradients;
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      void* weights = gather_next();
      for (int tensor = 0; tensor < 5; ++tensor, saved.pop_back())
        deallocate(saved.back(), compute);
      deallocate(weights, compute);
      gradients.push_back(allocate(kWeights / 2, reduce));
    }
    for (void* gradient : gradients) deallocate(gradient, reduce);
  }
  // At the compute stream's peak, the others have freed one gather and all the gradients.
  const std::size_t pools = stats().peak_live_bytes + kWeights + kLayers * kWeights / 2;
  EXPECT_LE(stats().peak_reserved_bytes, pools + pools / 25);
}

TEST_P(Overlap, DefragmentationOutlastsIt) {
  for (std::size_t unit = 9 * kMiB; unit <= 48 * kMiB; unit += kMiB) serve(8, 60, unit);
  const Lane& lane = new_lane();
  std::vector<void*> blocks(64);
  for (void*& block : blocks) block = allocate(128 * kMiB, lane);
  for (std::size_t index = 0; index < blocks.size(); index += 2) deallocate(blocks[index], lane);
  for (int index = 0; index < 4; ++index) allocate(kGiB, lane);
  EXPECT_LE(stats().reserved_bytes, stats().live_bytes * 5 / 4);
}

TEST_P(Overlap, BestFitResumesOnceTheOtherStreamsHaveCaughtUp) {
  const Lane& lane = new_lane();
  const Range others = free_while_busy(64 * kMiB, new_lane());
  void* own = allocate(64 * kMiB, lane);
  rig().drain();
  allocate(6 * kMiB, lane);
  deallocate(own, lane);
  EXPECT_TRUE(others.contains(address_of(allocate(58 * kMiB, lane))));
}

TEST_P(Overlap, StreamsThatStopOverlappingShareAgain) {
  serve(12, 180, 8 * kMiB);
  const std::uint64_t reserved = stats().reserved_bytes;
  serve(12, 0, 24 * kMiB);
  EXPECT_LE(stats().reserved_bytes, reserved + reserved / 16);
}

}  // namespace
}  // namespace strata::test
