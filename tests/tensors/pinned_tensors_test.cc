// A framework's pinned tensors.
#include "tensors/tensor_fixture.h"

namespace strata::test {
namespace {

using PinnedTensors = TensorTest;
STRATA_ON_SIM_AND_GPU(PinnedTensors, one_variant());

TEST_P(PinnedTensors, TakeWhatWasAskedForAndGiveItBack) {
  std::vector<void*> tensors(8);
  for (void*& tensor : tensors) tensor = heap().allocate_pinned(33 * kMiB);
  EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 8 * 33 * kMiB);
  expect_figures_add_up(Place::pinned());
  for (void* tensor : tensors) heap().deallocate(tensor);
  heap().empty_cache(Place::pinned(), {});
  EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 0U);
}

TEST_P(PinnedTensors, WaitForTheirCopiesAndForNothingElse) {
  for (const TensorStream stream : {own_stream(), external_stream(), kDefaultStream}) {
    const HoldId hold = rig().hold(handle_of(stream));
    void* tensor = heap().allocate_pinned(4 * kMiB);
    heap().deallocate(tensor);
    ASSERT_EQ(heap().allocate_pinned(4 * kMiB), tensor);
    heap().record_use(tensor, stream);
    heap().deallocate(tensor);
    EXPECT_NE(heap().allocate_pinned(4 * kMiB), tensor);
    EXPECT_FALSE(rig().is_idle(handle_of(stream)));
    rig().release(hold);
    rig().sync_device();
    EXPECT_EQ(heap().allocate_pinned(4 * kMiB), tensor);
  }
}

TEST_P(PinnedTensors, OnesThatKeepGrowingNeitherPileUpNorPinAtEachStep) {
  std::size_t bytes = 2 * kMiB;
  for (; bytes < 128 * kMiB; bytes += 128 * kKiB) heap().deallocate(heap().allocate_pinned(bytes));
  const Stats pinned = stats(Place::pinned());
  EXPECT_LE(pinned.peak_reserved_bytes, 3 * bytes + detail::tuning::kPinnedIdleAllowance);
  EXPECT_LE(pinned.allocations - pinned.cache_hits, 60U);
}

TEST_P(PinnedTensors, OnesThatKeepGrowingInAPoolDoNotPileUp) {
  divert_all(Place::pinned());
  heap().set_trait(Place::pinned(), kPool, PoolTrait::kFreshMemory, true);
  for (std::size_t bytes = 2 * kMiB; bytes <= 32 * kMiB; bytes += kMiB) {
    heap().deallocate(heap().allocate_pinned(bytes));
  }
  EXPECT_LE(stats(Place::pinned()).reserved_bytes, 64 * kMiB);
}

TEST_P(PinnedTensors, OneThatAGraphCopiesIsKeptAsLongAsItsPool) {
  const TensorStream stream = own_stream();
  void* target = heap().allocate(kKiB, stream);
  void* copied = nullptr;
  const GraphId graph = capture(stream, [&] {
    copied = heap().allocate_pinned(kKiB);
    heap().deallocate(copied);
    EXPECT_EQ(heap().allocate_pinned(kKiB), copied);
    rig().copy(stream.handle, target, copied, kKiB);
    heap().record_use(copied, stream);
    heap().deallocate(copied);
  });
  heap().empty_cache(Place::pinned(), {});
  capture(stream, [&] {
    void* later = heap().allocate_pinned(kKiB);
    EXPECT_NE(later, copied);
    heap().deallocate(later);
  });
  rig().launch(graph, stream.handle);
  for (int user = 0; user < 2; ++user) heap().release_pool(Place::pinned(), kPool);
  heap().empty_cache(Place::pinned(), {});
  EXPECT_EQ(stats(Place::pinned()).reserved_bytes, 0U);
}

}  // namespace
}  // namespace strata::test
