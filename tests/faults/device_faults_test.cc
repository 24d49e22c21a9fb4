// Resets, several devices, a failing driver, and sharing the device with others.
#include <array>

#include "platform/cuda_driver.h"
#include "support/allocator_fixture.h"
#include "support/process.h"

namespace strata::test {
namespace {

using detail::Address;

using DeviceFaults = AllocatorTest;
STRATA_ON_SIM_AND_GPU(DeviceFaults, one_variant());

TEST_P(DeviceFaults, AResetLeavesNothingStaleAndNothingLeaked) {
  options.alloc_fill_value = 7;
  const auto use_everything = [&] {
    StreamHandle stream = rig().create_stream();
    for (const StreamRef order : {StreamRef(), StreamRef(stream), StreamRef(legacy_stream())}) {
      for (const Place place : {kGpu, Place::pinned()}) {
        for (const std::size_t bytes : kSmallAndLarge) {
          void* block = allocator().allocate(place, bytes, order);
          rig().sync_device();
          EXPECT_TRUE(rig().is_filled(block, bytes, 7));
          deallocate(block, order);
        }
      }
    }
    return stream;
  };

  for (const bool strata_comes_first : {false, true}) {
    StreamHandle stream = use_everything();
    for (void* abandoned : {allocate(kKiB), allocate(kKiB, stream), allocate_pinned(kKiB)}) {
      EXPECT_NE(abandoned, nullptr);
    }
    rig().reset_device();
    if (strata_comes_first) deallocate(allocate(kKiB));
    rig().use_device(0);
  }
  use_everything();
  for (const Place place : {kGpu, Place::pinned()}) {
    EXPECT_EQ(stats(place).live_bytes, 0U);
    EXPECT_TRUE(trims_to_nothing(place));
  }
}

TEST_P(DeviceFaults, ATrimLetsOthersAllocate) {
  const Lane& lane = new_lane();
  const std::size_t room = rig().free_bytes();
  deallocate(allocate(room / 4 * 3, lane), lane);
  Address address = 0;
  ASSERT_EQ(driver().allocate_device(room / 2, &address), Status::kOutOfMemory);
  allocator().trim();
  ASSERT_EQ(driver().allocate_device(room / 2, &address), Status::kSuccess);
  EXPECT_EQ(driver().free_device(address), Status::kSuccess);
}

// With no limit set, it is the driver's refusal that makes the cache give way.
TEST_P(DeviceFaults, MostOfTheDeviceCachedServesMoreOfItElsewhere) {
  const Lane& first = new_lane();
  const Lane& second = new_lane();
  const std::size_t room = rig().free_bytes();
  for (const StreamRef next : {StreamRef(second), StreamRef()}) {
    deallocate(allocate(room / 4 * 3, first), first);
    run_on_new_thread([&] { deallocate(allocate(room / 8 * 7, next), next); });
    EXPECT_GE(stats().peak_reserved_bytes, room / 8 * 7);
    ASSERT_TRUE(trims_to_nothing());
  }
}

TEST_P(DeviceFaults, AnUnpooledBlockIsAWholeAllocation) {
  const auto allocation_of = [&](const void* pointer) {
    Range range;
    std::optional<unsigned> flags;
    using GetRange = Status(Address*, std::size_t*, Address);
    expect_success(on_sim() ? sim().find_allocation(address_of(pointer), &range, &flags)
                            : reinterpret_cast<GetRange*>(
                                  detail::CudaDriver::load()("cuMemGetAddressRange_v2"))(
                                  &range.address, &range.bytes, address_of(pointer)),
                   "find allocation");
    return range;
  };
  void* pooled = allocate(3 * kMiB);
  EXPECT_TRUE(allocation_of(pooled).contains(address_of(pooled) + 3 * kMiB - 1));

  const std::uint64_t reserved = stats().reserved_bytes;
  for (const std::size_t bytes : kSmallAndLarge) {
    void* whole = allocator().allocate(kGpu, bytes, {}, {.unpooled = true});
    EXPECT_EQ(allocation_of(whole).address, address_of(whole));
    void* neighbour = allocate(kKiB);
    EXPECT_FALSE(allocation_of(whole).contains(address_of(neighbour)));
    deallocate(neighbour);
    deallocate(whole);
  }
  EXPECT_LE(stats().reserved_bytes, reserved + 2 * kMiB);
}

// What a machine with no GPU can show of CApi.TheRuntimesLastErrorIsLeftAlone.
TEST(RuntimeFaults, TheLibraryCallsNoRuntimeFunctionThatCouldSetTheLastError) {
  const std::string symbols = detail::run_program({"nm", detail::build_path("libstrata.so.0")}).out;
  ASSERT_NE(symbols.find(" strata_malloc\n"), std::string::npos);
  EXPECT_EQ(symbols.find(" cuda"), std::string::npos);
}

using SimulatedDeviceFaults = AllocatorTest;
STRATA_ON_SIM(SimulatedDeviceFaults, all_variants());

TEST_P(SimulatedDeviceFaults, TheCurrentDeviceNeverMatters) {
  sim_config.device_count = 3;
  options.alloc_fill_value = 1;
  rig().use_device(1);
  const Lane& lane = new_lane();
  const auto current = [&] {
    detail::ContextHandle context = nullptr;
    driver().current_context(&context);
    return context;
  };
  const auto use_device_one = [&] {
    detail::ContextHandle before = current();
    void* block = allocator().allocate(Place::gpu(1), 4 * kMiB);
    void* ordered = allocator().allocate(Place::gpu(1), 4 * kMiB, lane);
    EXPECT_TRUE(sim().can_reach(1, range_of(ordered, 4 * kMiB)));
    const HoldId hold = rig().hold(lane);
    rig().write(lane, block, 4 * kMiB, 1);
    rig().release_soon(hold);
    deallocate(block);
    EXPECT_TRUE(rig().is_idle(lane));
    deallocate(ordered, lane);
    allocator().trim();
    EXPECT_EQ(sim().device_bytes_in_use(1), 0U);
    EXPECT_EQ(current(), before);
  };

  rig().use_device(0);
  use_device_one();
  run_on_new_thread(use_device_one);
  EXPECT_EQ(sim().device_bytes_in_use(0), 0U);
  EXPECT_EQ(sim().contexts_created(2), 0);
}

TEST_P(SimulatedDeviceFaults, NoContextAppearsOnDeviceZero) {
  sim_config.device_count = 2;
  rig().reset_device();
  rig().use_device(1);
  void* device = allocator().allocate(Place::gpu(1), kKiB);
  void* pinned = allocate_pinned(kKiB);
  run_on_new_thread([&] {
    deallocate(device);
    deallocate(pinned);
    allocator().trim();
    EXPECT_EQ(stats(Place::gpu(0)).reserved_bytes, 0U);
  });
  start_over();
  EXPECT_EQ(sim().contexts_created(0), 1);
}

TEST_P(SimulatedDeviceFaults, AStreamOfAnotherDeviceIsRefused) {
  sim_config.device_count = 2;
  const Lane& lane = new_lane();
  EXPECT_MENTIONS(error_of([&] { (void)allocator().allocate(Place::gpu(1), kKiB, lane); }),
                  "stream");
  EXPECT_THROW((void)allocator().allocate(Place::gpu(2), kKiB), Error);
  EXPECT_THROW((void)allocator().allocate(Place::gpu(-1), kKiB), Error);
}

TEST_P(SimulatedDeviceFaults, AUseOnAnotherDeviceDelaysReuse) {
  sim_config.device_count = 2;
  const Lane& owner = new_lane();
  allocator().enable_peer_access(0, 1);
  rig().use_device(1);
  const Lane& remote = new_lane();
  rig().use_device(0);
  for (const bool free_remotely : {false, true}) {
    void* block = allocate_written(4 * kMiB, owner, 1);
    const HoldId hold = rig().hold(remote);
    rig().verify(remote, block, 4 * kMiB, 1);
    if (!free_remotely) allocator().record_stream(block, remote);
    deallocate(block, free_remotely ? remote : owner);
    deallocate(allocate_written(4 * kMiB, owner, 2), owner);
    rig().release_soon(hold);
    EXPECT_TRUE(trims_to_nothing());
    rig().sync(remote);
  }
}

/// Every call of a first allocation fails in turn, apart from those that undo something, whose
/// failure would leave no way back.
TEST_P(SimulatedDeviceFaults, GrowthSurvivesTheFailureOfAnyCall) {
  const CallSet fallible =
      CallSet::all() - CallSet{Call::kPopContext, Call::kExchangeCaptureMode, Call::kFreeAddresses};
  options.alloc_fill_value = 1;
  options.alloc_fill_max_bytes = 4 * kKiB;
  struct Request {
    Place place;
    std::size_t bytes;
    bool ordered;
  };
  for (const Request request : std::array<Request, 5>{{{kGpu, 300 * kMiB, true},
                                                       {kGpu, 4 * kKiB, true},
                                                       {kGpu, 4 * kKiB, false},
                                                       {Place::pinned(), 4 * kKiB, true},
                                                       {Place::pinned(), 4 * kMiB, false}}}) {
    int errors = 0;
    for (std::uint64_t ordinal = 1, seen = 1; seen > 0; ++ordinal) {
      SCOPED_TRACE(to_string(request.place) + ", " + std::to_string(request.bytes) +
                   " bytes, failing call " + std::to_string(ordinal));
      const Lane& lane = new_lane();
      const StreamRef stream = request.ordered ? StreamRef(lane) : StreamRef();
      const std::uint64_t before = calls().failures_injected();
      calls().fail_nth(fallible, ordinal);
      try {
        void* block = allocator().allocate(request.place, request.bytes, stream);
        calls().stop_failing();
        deallocate(block, stream);
      } catch (const Error&) {
        ++errors;
      }
      seen = calls().failures_injected() - before;

      void* block = allocator().allocate(request.place, request.bytes, stream);
      EXPECT_TRUE(sim().can_reach(0, range_of(block, request.bytes)));
      EXPECT_EQ(stats(request.place).live_bytes, request.bytes);
      deallocate(block, stream);
      allocator().trim();
      EXPECT_EQ(sim().device_bytes_in_use(0) + sim().pinned_bytes_in_use(), 0U);
      EXPECT_EQ(stats(request.place).reserved_bytes, 0U);
      start_over();
      ASSERT_EQ(sim().leaks(), std::vector<std::string>{});
    }
    EXPECT_GT(errors, 0);
  }
}

}  // namespace
}  // namespace strata::test
