// A framework's ordinary tensors.
#include "tensors/tensor_fixture.h"

namespace strata::test {
namespace {

using Tensors = TensorTest;
STRATA_ON_SIM_AND_GPU(Tensors, tensor_variants());

TEST_P(Tensors, AnotherReleasesPluginIsRefused) {
  EXPECT_MENTIONS(error_of([&] { detail::make_tensor_heap(allocator(), *this, 0); }),
                  "different releases");
}

TEST_P(Tensors, AreCountedBySize) {
  void* small = heap().allocate(1000, kDefaultStream);
  free_on(kDefaultStream, heap().allocate(3 * kMiB, kDefaultStream));
  const detail::TensorStats figures = heap().stats(kGpu);
  EXPECT_EQ(figures.tensors[0].added, 2);
  EXPECT_EQ(figures.requested_bytes[1].current, 1000);
  EXPECT_EQ(figures.padded_bytes[1].current, 1024);
  EXPECT_EQ(figures.padded_bytes[2].removed, 3 * kMiB);
  EXPECT_EQ(figures.reserved_bytes[0].added, stats().reserved_bytes);
  expect_figures_add_up();
  EXPECT_FALSE(heap().deallocate(advance(small, 512)));
  free_on(kDefaultStream, small);
  EXPECT_FALSE(heap().deallocate(small));
  heap().empty_cache(kGpu, {});
  heap().reset_peaks(kGpu);
  EXPECT_EQ(heap().stats(kGpu).reserved_bytes[0].peak, 0);
}

TEST_P(Tensors, ARecordedStreamKeepsTheMemoryUntilItHasFinishedAndNoLonger) {
  const TensorStream home = own_stream();
  for (const TensorStream user : {own_stream(), external_stream(), kDefaultStream}) {
    void* tensor = heap().allocate(8 * kMiB, home);
    const HoldId hold = rig().hold(handle_of(user));
    heap().record_use(tensor, user);
    free_on(home, tensor);
    void* successor = heap().allocate(8 * kMiB, home);
    EXPECT_NE(successor, tensor);
    rig().release(hold);
    rig().sync_device();
    const std::size_t reserved = stats().reserved_bytes;
    void* third = heap().allocate(8 * kMiB, home);
    EXPECT_EQ(stats().reserved_bytes, reserved);
    for (void* each : {successor, third}) free_on(home, each);
    heap().empty_cache(kGpu, {});
  }
}

TEST_P(Tensors, OtherStreamsWaitForTheOneThatIsCurrentAtTheFreeButItsOwnDoesNot) {
  const TensorStream other = own_stream();
  for (const auto& [home, reader] :
       {std::pair(own_stream(), kDefaultStream), std::pair(kDefaultStream, own_stream())}) {
    void* tensor = heap().allocate(8 * kMiB, home);
    const HoldId hold = rig().hold(handle_of(reader));
    free_on(reader, tensor);
    EXPECT_EQ(heap().allocate(8 * kMiB, home), tensor);
    free_on(home, tensor);
    rig().sync(handle_of(home));
    void* elsewhere = heap().allocate(8 * kMiB, other);
    EXPECT_NE(elsewhere, tensor);
    rig().release(hold);
    free_on(other, elsewhere);
    heap().empty_cache(kGpu, {});
  }
}

TEST_P(Tensors, InAShortageAnotherStreamIsOrderedBehindTheOneThatWasCurrent) {
  allocator().set_limit(kGpu, 64 * kMiB);
  const TensorStream home = own_stream();
  const TensorStream reader = own_stream();
  const TensorStream other = own_stream();
  void* tensor = heap().allocate(48 * kMiB, home);
  rig().write(home.handle, tensor, 48 * kMiB, 1);
  rig().sync(home.handle);
  rig().release_soon(rig().hold(reader.handle));
  rig().verify(reader.handle, tensor, 48 * kMiB, 1);
  free_on(reader, tensor);
  rig().write(other.handle, heap().allocate(48 * kMiB, other), 48 * kMiB, 2);
  rig().sync(other.handle);
  EXPECT_TRUE(rig().is_idle(reader.handle));
}

TEST_P(Tensors, MayOutliveAnExternalStreamWhoseHandleIsGivenOutAgain) {
  const TensorStream first = external_stream();
  void* tensor = heap().allocate(8 * kMiB, first);
  const HoldId hold = rig().hold(first.handle);
  rig().write(first.handle, tensor, 8 * kMiB, 1);
  rig().destroy_stream(first.handle);
  const TensorStream second = external_stream();
  free_on(second, tensor);
  void* successor = heap().allocate(8 * kMiB, second);
  EXPECT_NE(successor, tensor);
  free_on(second, successor);
  EXPECT_EQ(heap().allocate(8 * kMiB, second), successor);
  rig().release(hold);
}

TEST_P(Tensors, EmptyingTheCacheWaitsOnlyIfItCanReleaseSomething) {
  const TensorStream stream = own_stream();
  const TensorStream unrecorded = own_stream();
  void* kept = heap().allocate(4 * kKiB, stream);
  heap().empty_cache(kGpu, {});
  const HoldId own = rig().hold(stream.handle);
  free_on(stream, heap().allocate(4 * kKiB, stream));
  heap().empty_cache(kGpu, {});
  EXPECT_FALSE(rig().is_idle(stream.handle));
  rig().release(own);

  free_on(stream, kept);
  rig().release_soon(rig().hold(unrecorded.handle));
  heap().empty_cache(kGpu, {});
  EXPECT_TRUE(rig().is_idle(unrecorded.handle));
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_P(Tensors, AShortageHasTheFrameworkDropItsSpareTensors) {
  allocator().set_limit(kGpu, 64 * kMiB);
  spare = heap().allocate(40 * kMiB, kDefaultStream);
  EXPECT_NE(heap().allocate(40 * kMiB, kDefaultStream), nullptr);
  EXPECT_THROW(heap().allocate(40 * kMiB, kDefaultStream), OutOfMemory);
  EXPECT_THROW(heap().allocate(SIZE_MAX, kDefaultStream), OutOfMemory);
  const detail::TensorStats figures = heap().stats(kGpu);
  EXPECT_EQ(figures.recoveries, 1);
  EXPECT_EQ(figures.failures, 2);
}

TEST_P(Tensors, OneThatIsFreedInACaptureIsKeptUntilThatHasEndedEvenByFailing) {
  const TensorStream stream = own_stream();
  for (const bool fails : {false, true}) {
    void* tensor = heap().allocate(8 * kMiB, stream);
    heap().expect_capture(stream);
    rig().begin_capture(stream.handle, CaptureMode::kGlobal);
    free_on(stream, tensor);
    heap().empty_cache(kGpu, {});
    EXPECT_EQ(stats().live_bytes, 8 * kMiB);
    std::uint64_t id = 0;
    if (fails) driver().stream_id(stream.handle, &id);
    EXPECT_EQ(rig().end_capture(stream.handle) == 0, fails);
    heap().empty_cache(kGpu, {});
    EXPECT_EQ(stats().reserved_bytes, 0U);
  }
}

TEST_P(Tensors, AnotherThreadGoesOnReusingMemoryDuringACapture) {
  const TensorStream capturing = own_stream();
  const TensorStream busy = own_stream();
  heap().expect_capture(capturing);
  rig().begin_capture(capturing.handle, CaptureMode::kThreadLocal);
  run_on_new_thread([&] {
    for (int round = 0; round < 20; ++round) {
      free_on(busy, heap().allocate(32 * kMiB, busy));
      heap().deallocate(heap().allocate_pinned(4 * kMiB));
    }
  });
  EXPECT_NE(rig().end_capture(capturing.handle), 0U);
  EXPECT_EQ(stats().peak_reserved_bytes, 32 * kMiB);
  EXPECT_EQ(stats(Place::pinned()).peak_reserved_bytes, 4 * kMiB);
}

TEST_P(Tensors, AFailedCaptureOfAnExternalStreamEndsWithItsThread) {
  const TensorStream stream = external_stream();
  heap();
  run_on_new_thread([&] { heap().expect_capture(stream); });
  free_on(kDefaultStream, heap().allocate(8 * kMiB, kDefaultStream));
  heap().empty_cache(kGpu, {});
  EXPECT_EQ(stats().reserved_bytes, 0U);
}

TEST_P(Tensors, ACaptureThatNobodyDeclaresKeepsItsTemporariesAndSurvivesOtherFrees) {
  const TensorStream stream = own_stream();
  void* orphan = heap().allocate(4 * kKiB, external_stream());
  free_on(stream, heap().allocate(8 * kMiB, stream));
  rig().begin_capture(stream.handle, CaptureMode::kRelaxed);
  void* temporary = heap().allocate(8 * kMiB, stream);
  rig().write(stream.handle, temporary, 8 * kMiB, 1);
  free_on(stream, temporary);
  free_on(kDefaultStream, orphan);
  ASSERT_NE(rig().end_capture(stream.handle), 0U);
  rig().sync_device();
  for (const TensorStream later : {stream, kDefaultStream, kDefaultStream}) {
    EXPECT_NE(heap().allocate(8 * kMiB, later), temporary);
  }
}

TEST_P(Tensors, OtherLibrariesSegmentsAreOutsideTheLimitAndTheFiguresUnlessTensorsShareThem) {
  allocator().set_limit(kGpu, 64 * kMiB);
  heap().allocate(40 * kMiB, kDefaultStream);
  if (GetParam().segments) {
    EXPECT_THROW(allocate(128 * kMiB), OutOfMemory);
    return;
  }
  allocate(128 * kMiB);
  heap().allocate(20 * kMiB, kDefaultStream);
  EXPECT_THROW(heap().allocate(20 * kMiB, kDefaultStream), OutOfMemory);
  EXPECT_LE(heap().stats(kGpu).reserved_bytes[0].peak, 64 * kMiB);
  expect_figures_add_up();
}

}  // namespace
}  // namespace strata::test
