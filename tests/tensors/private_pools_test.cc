// A framework's private pools, and the captures that allocate from them.
#include <algorithm>
#include <numeric>
#include <random>

#include "tensors/tensor_fixture.h"

namespace strata::test {
namespace {

class DriverSource final : public detail::SegmentSource {
 public:
  explicit DriverSource(detail::Driver& driver) : driver_(driver) {}
  void* acquire(std::size_t bytes, StreamHandle /*stream*/) override {
    detail::Address address = 0;
    if (driver_.allocate_device(bytes, &address) == Status::kSuccess) ++held;
    return detail::pointer_to(address);
  }
  void release(void* segment) override {
    driver_.free_device(address_of(segment));
    --held;
  }
  int held = 0;

 private:
  detail::Driver& driver_;
};

using PrivatePools = TensorTest;
STRATA_ON_SIM_AND_GPU(PrivatePools, tensor_variants());
using GrowingPools = TensorTest;
STRATA_ON_SIM_AND_GPU(GrowingPools, one_variant());

TEST_P(GrowingPools, NeedNoMoreThanTheirLargestGraphInAnyOrder) {
  const TensorStream stream = own_stream();
  std::vector<std::size_t> sizes(30);
  std::iota(sizes.begin(), sizes.end(), 1);
  for (const unsigned long long order : {1, 2, 3}) {
    if (order == 2) std::ranges::reverse(sizes);
    if (order == 3) std::ranges::shuffle(sizes, std::mt19937(order));
    const PoolName pool{0, order};
    for (const std::size_t size : sizes) {
      heap().allocate(5 * kMiB, stream);  // The warm-up's, which must not get in the way.
      const auto body = [&] {
        void* first = heap().allocate(size * 7 * kMiB / 2, stream);
        void* second = heap().allocate(size * 7 * kMiB / 2, stream);
        rig().write(stream.handle, second, size * 7 * kMiB / 2, 1);
        for (void* each : {first, second}) free_on(stream, each);
      };
      rig().launch(capture(stream, body, pool), stream.handle);
    }
    EXPECT_EQ(heap().stats(kGpu).reserved_by_pools.at(pool)[0].current, 210 * kMiB) << order;
    expect_figures_add_up();
  }
}

TEST_P(PrivatePools, KeepTheirMemoryUntilTheyAreDeadAndThenGiveItAllBack) {
  const TensorStream stream = own_stream();
  void* temporary = nullptr;
  void* output = nullptr;
  const GraphId graph = capture(stream, [&] {
    output = heap().allocate(kKiB, stream);
    temporary = heap().allocate(32 * kMiB, stream);
    rig().write(stream.handle, temporary, 32 * kMiB, 1);
    free_on(stream, temporary);
  });
  heap().empty_cache(kGpu, {});
  void* other = heap().allocate(32 * kMiB, stream);
  EXPECT_FALSE(overlap(range_of(other, 32 * kMiB), range_of(temporary, 32 * kMiB)));
  EXPECT_EQ(announced, 34 * kMiB);
  free_on(stream, other);

  rig().release_soon(rig().hold(stream.handle));
  rig().launch(graph, stream.handle);
  heap().release_pool(kGpu, kPool);
  heap().empty_cache(kGpu, {});
  EXPECT_EQ(stats().reserved_bytes, 2 * kMiB);
  free_on(stream, output);
  heap().empty_cache(kGpu, kPool);
  EXPECT_EQ(stats().reserved_bytes + announced, 0U);
  EXPECT_MENTIONS(error_of([&] { heap().release_pool(kGpu, kPool); }), "no private pool (0, 1)");
}

TEST_P(PrivatePools, ACaptureGoesOnWhileItsPoolIsStoppedAndStarted) {
  const TensorStream stream = own_stream();
  const TensorStream side = own_stream();
  const GraphId graph = capture(stream, [&] {
    heap().end_diverting(kGpu, kPool);
    divert_all();
    void* shared = heap().allocate(4 * kMiB, stream);
    rig().write(stream.handle, shared, 4 * kMiB, 1);
    rig().wait(side.handle, stream.handle);
    rig().verify(side.handle, shared, 4 * kMiB, 1);
    heap().record_use(shared, side);
    free_on(stream, shared);
    void* successor = heap().allocate(4 * kMiB, stream);
    EXPECT_NE(successor, shared);
    rig().write(stream.handle, successor, 4 * kMiB, 2);
    rig().wait(stream.handle, side.handle);
  });
  ASSERT_NE(graph, 0U);
  rig().launch(graph, stream.handle);
}

TEST_P(PrivatePools, OnRequestACaptureReusesARecordedTensorAfterTheJoin) {
  reuses = true;
  const TensorStream stream = own_stream();
  const TensorStream side = own_stream();
  capture(stream, [&] {
    void* shared = heap().allocate(4 * kMiB, stream);
    rig().wait(side.handle, stream.handle);
    rig().write(side.handle, shared, 4 * kMiB, 1);
    heap().record_use(shared, side);
    free_on(stream, shared);
    EXPECT_NE(heap().allocate(4 * kMiB, stream), shared);
    rig().wait(stream.handle, side.handle);
    EXPECT_EQ(heap().allocate(4 * kMiB, stream), shared);
  });
}

TEST_P(PrivatePools, ARecordedTensorWaitsForItsStreamAndARestoreWaitsForThat) {
  const TensorStream side = external_stream();
  divert_all();
  void* tensor = heap().allocate(kMiB, kDefaultStream);
  const std::vector<TensorInfo> checkpoint = heap().tensors(kGpu, kPool);
  EXPECT_MENTIONS(error_of([&] { heap().restore(checkpoint); }), "is not free");
  const HoldId hold = rig().hold(side.handle);
  heap().record_use(tensor, side);
  free_on(kDefaultStream, tensor);
  void* successor = heap().allocate(kMiB, kDefaultStream);
  EXPECT_NE(successor, tensor);
  free_on(kDefaultStream, successor);
  rig().release_soon(hold);
  heap().restore(checkpoint);
  EXPECT_TRUE(rig().is_idle(side.handle));
  EXPECT_EQ(heap().find(tensor).value().pool, kPool);
  EXPECT_FALSE(heap().allocate_at(tensor, kKiB, kDefaultStream));
  EXPECT_TRUE(heap().allocate_at(successor, kKiB, kDefaultStream));
}

TEST_P(PrivatePools, ASourcesSegmentsAreReservedMemoryWithinTheLimit) {
  const auto source = std::make_shared<DriverSource>(driver());
  allocator().set_limit(kGpu, 64 * kMiB);
  free_on(kDefaultStream, heap().allocate(60 * kMiB, kDefaultStream));
  heap().retain_pool(kGpu, kPool, source);
  divert_all();
  void* tensor = heap().allocate(40 * kMiB, kDefaultStream);
  EXPECT_EQ(heap().usage(kGpu), std::pair(40 * kMiB, 40 * kMiB));
  expect_figures_add_up();
  EXPECT_MENTIONS(error_of([&] { heap().allocate(40 * kMiB, kDefaultStream); }), "the limit of 64");
  heap().end_diverting(kGpu, kPool);
  free_on(kDefaultStream, tensor);
  for (const int held : {1, 0}) {
    heap().release_pool(kGpu, kPool);
    heap().empty_cache(kGpu, kPool);
    EXPECT_EQ(source->held, held);
  }
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_P(PrivatePools, WithWholeSegmentsNoTwoTensorsShareOne) {
  divert_all();
  heap().set_trait(kGpu, kPool, PoolTrait::kWholeSegments, true);
  for (const std::size_t bytes : {kKiB, kKiB, 4 * kMiB, 4 * kMiB}) {
    heap().allocate(bytes, kDefaultStream);
  }
  const std::vector<TensorSegment> segments = heap().segments(kGpu, kPool);
  const std::vector<TensorInfo> tensors = heap().tensors(kGpu, kPool);
  ASSERT_EQ(segments.size(), tensors.size());
  for (std::size_t each = 0; each < segments.size(); ++each) {
    EXPECT_EQ(segments[each].address, address_of(tensors[each].address));
    EXPECT_EQ(segments[each].bytes, tensors[each].padded_bytes);
  }
}

TEST_P(PrivatePools, OnlyOneThatLendsServesOthersInAShortage) {
  allocator().set_limit(kGpu, 40 * kMiB);
  divert_all();
  void* pools = heap().allocate(40 * kMiB, kDefaultStream);
  free_on(kDefaultStream, pools);
  heap().end_diverting(kGpu, kPool);
  EXPECT_THROW(heap().allocate(30 * kMiB, kDefaultStream), OutOfMemory);
  heap().set_trait(kGpu, kPool, PoolTrait::kLends, true);
  EXPECT_EQ(heap().allocate(30 * kMiB, kDefaultStream), pools);
  free_on(kDefaultStream, pools);
  heap().set_trait(kGpu, kPool, PoolTrait::kLends, false);
  heap().release_pool(kGpu, kPool);
  EXPECT_EQ(heap().find(heap().allocate(30 * kMiB, kDefaultStream)).value().pool, PoolName{});
}

}  // namespace
}  // namespace strata::test
