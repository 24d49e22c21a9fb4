// A framework's tensors and private pools, in tags and in spilled memory.
#include "sleep/sleep_fixture.h"
#include "tensors/tensor_fixture.h"

namespace strata::test {
namespace {

using checks_test::stats_of;

class TaggedTensors : public TensorTest {
 protected:
  bool is_allocating_own_state(std::size_t bytes) override { return bytes == kWorkspace; }

  static constexpr std::size_t kWorkspace = 3 * kMiB;
};
STRATA_ON_SIM_AND_GPU(TaggedTensors, tensor_variants());

TEST_P(TaggedTensors, EvenACacheHitAndNotTheFrameworksOwnStateIsTagged) {
  for (int round = 0; round < 2; ++round) heap().deallocate(heap().allocate(100, kDefaultStream));
  const TagScope scope("weights");
  heap().allocate(100, kDefaultStream);
  heap().allocate(kWorkspace, kDefaultStream);
  heap().allocate_pinned(5000);
  EXPECT_EQ(stats_of(allocator(), "weights").live_bytes, 100U);
}

TEST_P(TaggedTensors, APoolKeepsItsTagsApartAndItsGraphRunsAfterAWake) {
  const TensorStream stream = own_stream();
  void* output = nullptr;
  void* untagged = nullptr;
  const GraphId graph = capture(stream, [&] {
    free_on(stream, heap().allocate(4 * kMiB, stream));
    {
      const TagScope scope("graph");
      output = heap().allocate(4 * kMiB, stream);
      rig().write(stream.handle, output, 4 * kMiB, 1);
      free_on(stream, heap().allocate(6 * kMiB, stream));
      EXPECT_MENTIONS(error_of([&] { allocator().sleep(); }), "being captured");
    }
    untagged = heap().allocate(6 * kMiB, stream);
  });
  allocator().sleep("graph", SleepBytes::kDrop);
  EXPECT_EQ(stats_of(allocator(), "graph").resident_bytes, 0U);
  rig().write(stream.handle, untagged, 6 * kMiB, 2);
  divert_all();
  {
    const TagScope scope("graph");
    EXPECT_MENTIONS(error_of([&] { heap().allocate(2 * kMiB, stream); }), "it is asleep");
  }
  heap().end_diverting(kGpu, kPool);
  allocator().wake();
  rig().launch(graph, stream.handle);
  rig().verify(stream.handle, output, 4 * kMiB, 1);
}

TEST_P(TaggedTensors, TheFrameworksSpareTensorsGoBeforeAnythingSpills) {
  options.gpu_memory_limit_mb = 64;
  options.spill_to_host_mb = 64;
  spare = heap().allocate(60 * kMiB, kDefaultStream);
  heap().allocate(60 * kMiB, kDefaultStream);
  EXPECT_EQ(spare, nullptr);
  EXPECT_EQ(stats().spills, 0U);
}

TEST_P(TaggedTensors, APoolLendsBeforeAnythingSpills) {
  options.gpu_memory_limit_mb = 64;
  options.spill_to_host_mb = 64;
  divert_all();
  void* lent = heap().allocate(60 * kMiB, kDefaultStream);
  free_on(kDefaultStream, lent);
  heap().end_diverting(kGpu, kPool);
  heap().set_trait(kGpu, kPool, PoolTrait::kLends, true);
  EXPECT_EQ(heap().allocate(40 * kMiB, kDefaultStream), lent);
  EXPECT_EQ(stats().spills, 0U);
  heap().allocate(40 * kMiB, kDefaultStream);
  EXPECT_EQ(stats().spilled_bytes, 36 * kMiB);
}

TEST_P(TaggedTensors, APoolUsesItsSpilledMemoryAgainOnlyWhileTheDeviceIsFull) {
  options.gpu_memory_limit_mb = 64;
  options.spill_to_host_mb = 64;
  void* ballast = heap().allocate(64 * kMiB, kDefaultStream);
  divert_all();
  void* spilled = heap().allocate(20 * kMiB, kDefaultStream);
  free_on(kDefaultStream, spilled);
  EXPECT_EQ(heap().allocate(20 * kMiB, kDefaultStream), spilled);
  free_on(kDefaultStream, spilled);
  free_on(kDefaultStream, ballast);
  EXPECT_NE(heap().allocate(20 * kMiB, kDefaultStream), spilled);
  EXPECT_EQ(stats().spills, 1U);
}

}  // namespace
}  // namespace strata::test
