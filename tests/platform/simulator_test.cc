// What only the simulator does. Other tests trust its checks, so each is shown to fire here.
#include <set>

#include "platform/seam_fixture.h"
#include "support/process.h"

namespace strata::test {
namespace {

using detail::Address;

class Simulator : public SeamTest {
 protected:
  std::string violations() {
    std::string all;
    for (const std::string& violation : sim().take_violations()) all += violation + "\n";
    return all;
  }
};
STRATA_ON_SIM(Simulator, one_variant());

TEST_P(Simulator, ChargesSegmentsAndPagesToTheDevice) {
  sim_config.device_bytes = 8 * kMiB;
  new_memory(3 * kMiB);
  detail::PagesHandle pages = 0;
  EXPECT_OK(driver().create_pages(0, 4 * kMiB, &pages));
  Address address = 0;
  EXPECT_STATUS(driver().allocate_device(1, &address), kOutOfMemory);

  const Range range = new_addresses(4 * kMiB);
  map(range, pages);
  EXPECT_OK(driver().release_pages(pages));
  EXPECT_EQ(rig().free_bytes(), 0U);
  EXPECT_OK(driver().unmap_pages(range));
  EXPECT_EQ(rig().free_bytes(), 4 * kMiB);
}

TEST_P(Simulator, ReportsDeadHandlesAndBadFrees) {
  StreamHandle stream = rig().create_stream();
  rig().destroy_stream(stream);
  EXPECT_STATUS(driver().synchronize_stream(stream), kInvalidHandle);
  EXPECT_MENTIONS(violations(), "SynchronizeStream names the destroyed stream");

  detail::EventHandle event = nullptr;
  Address address = 0;
  EXPECT_OK(driver().create_event(&event));
  EXPECT_OK(driver().allocate_pinned(kKiB, 0, &address));
  rig().reset_device();
  rig().use_device(0);
  EXPECT_STATUS(driver().query_event(event), kInvalidHandle);
  EXPECT_MENTIONS(violations(), "dead event");
  EXPECT_STATUS(driver().free_pinned(address), kInvalidValue);
  EXPECT_MENTIONS(violations(), "no such allocation");
  EXPECT_EQ(sim().contexts_created(0), 2);
}

TEST_P(Simulator, ReportsWorkThatOutlivesItsMemory) {
  StreamHandle stream = rig().create_stream();
  const Range range = new_addresses(2 * kMiB);
  void* memory = map(range, new_pages(2 * kMiB));
  const HoldId hold = rig().hold(stream);
  rig().write(stream, memory, kKiB, 1);
  EXPECT_OK(driver().unmap_pages(range));
  EXPECT_MENTIONS(violations(), "unfinished work touches");

  rig().release(hold);
  EXPECT_MENTIONS(violations(), "cannot reach");
  EXPECT_STATUS(driver().synchronize_stream(stream), kIllegalAddress);
  EXPECT_OK(sim().reset_device(0));
  EXPECT_OK(driver().map_pages(range, new_pages(2 * kMiB)));
  EXPECT_FALSE(sim().can_reach(0, range));  // Mapped, but with no access granted.
  EXPECT_OK(driver().unmap_pages(range));
  rig().use_device(0);
  EXPECT_EQ(rig().create_stream(), stream);
}

TEST_P(Simulator, ReportsRacesWhicheverSideRunsFirst) {
  StreamHandle first = rig().create_stream();
  StreamHandle second = rig().create_stream();
  void* memory = new_memory(2 * kKiB);
  rig().hold(first);
  rig().write(first, memory, kKiB, 1);
  rig().write(second, advance(memory, kKiB), kKiB, 2);
  EXPECT_EQ(violations(), "");
  rig().write(second, advance(memory, kKiB - 1), 1, 2);
  EXPECT_MENTIONS(violations(), "not ordered");
  rig().wait(second, first);
  rig().write(second, memory, kKiB, 2);
  EXPECT_EQ(violations(), "");
}

TEST_P(Simulator, EndsAHoldThatBlocksTheHost) {
  sim_config.hold_timeout = std::chrono::milliseconds(1);
  rig().hold(rig().create_stream());
  rig().sync_device();
  EXPECT_MENTIONS(violations(), "timed out");
}

TEST_P(Simulator, ListsLeaks) {
  const std::size_t before = sim().leaks().size();
  new_memory(kKiB);
  new_event();
  new_pages(2 * kMiB);
  new_addresses(2 * kMiB);
  rig().create_stream();
  EXPECT_EQ(sim().leaks().size(), before + 5);
}

TEST_P(Simulator, LazyWorkRunsLateAndInASeededOrder) {
  const std::vector streams = {rig().create_stream(), rig().create_stream()};
  const auto order_for = [&](std::uint64_t seed) {
    sim().set_lazy(seed);
    std::string order;
    for (const char name : std::string("aAbBcC")) {
      EXPECT_OK(sim().launch(streams[name < 'a' ? 1 : 0], {[&order, name] { order += name; }}));
    }
    EXPECT_EQ(order, "");
    rig().sync_device();
    EXPECT_LT(order.find('a'), order.find('b'));
    EXPECT_LT(order.find('B'), order.find('C'));
    return order;
  };
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 20; ++seed) orders.insert(order_for(seed));
  EXPECT_GT(orders.size(), 5U);
  EXPECT_EQ(order_for(3), order_for(3));
}

TEST_P(Simulator, PollingMakesLazyWorkRun) {
  StreamHandle stream = rig().create_stream();
  detail::EventHandle event = new_event();
  sim().set_lazy(1);
  int runs = 0;
  for (int index = 0; index < 500; ++index) EXPECT_OK(sim().launch(stream, {[&runs] { ++runs; }}));
  EXPECT_TRUE(sim().step());
  EXPECT_EQ(runs, 1);
  EXPECT_OK(driver().record_event(event, stream));
  for (int polls = 0; polls < 200 && driver().query_event(event) == Status::kNotReady;) ++polls;
  EXPECT_EQ(runs, 500);
}

TEST_P(Simulator, CountsFailsAndPausesCalls) {
  int value = 0;
  calls().fail_nth({Call::kVersion, Call::kDeviceCount}, 2, Status::kNoDevice);
  EXPECT_OK(driver().version(&value));
  EXPECT_OK(driver().current_device(&value));
  EXPECT_STATUS(driver().device_count(&value), kNoDevice);
  EXPECT_OK(driver().version(&value));
  rig().sync_device();
  EXPECT_EQ(calls().summary(), "Version x2, DeviceCount x1, CurrentDevice x1");

  calls().fail_at_random(Call::kVersion, 0.5, 1);
  for (int index = 0; index < 200; ++index) driver().version(&value);
  EXPECT_NEAR(static_cast<double>(calls().failures_injected()), 100, 40);
  calls().stop_failing();

  value = 0;
  calls().pause_next(Call::kDeviceCount);
  std::thread caller([&] { driver().device_count(&value); });
  EXPECT_TRUE(calls().wait_until_paused());
  EXPECT_EQ(value, 0);
  calls().resume();
  caller.join();
  EXPECT_EQ(value, 1);
}

TEST_P(Simulator, APeerNeedsAccessToSegmentsAndToEachMapping) {
  sim_config.device_count = 2;
  detail::ContextHandle owner = current_context();
  const Range segment = range_of(new_memory(kKiB), kKiB);
  const Range mapping = new_addresses(2 * kMiB);
  map(mapping, new_pages(2 * kMiB));
  rig().use_device(1);
  EXPECT_FALSE(sim().can_reach(1, segment));
  EXPECT_OK(driver().enable_peer_access(owner));
  EXPECT_STATUS(driver().enable_peer_access(owner), kPeerAccessAlreadyEnabled);
  EXPECT_TRUE(sim().can_reach(1, segment));
  EXPECT_FALSE(sim().can_reach(1, mapping));
  EXPECT_OK(driver().grant_access(mapping, 1));
  EXPECT_TRUE(sim().can_reach(1, mapping));
  EXPECT_OK(driver().unmap_pages(mapping));
}

TEST_P(Simulator, RefusesToEndACaptureWithAnUnjoinedFork) {
  StreamHandle origin = rig().create_stream();
  StreamHandle fork = rig().create_stream();
  rig().begin_capture(origin, CaptureMode::kGlobal);
  rig().wait(fork, origin);
  EXPECT_OK(sim().launch(fork, {}));
  detail::GraphHandle graph = nullptr;
  EXPECT_EQ(sim().end_capture(origin, &graph), detail::kCaptureUnjoined);
}

TEST_P(Simulator, IsUnusableInAForkedChild) {
  Address address = 0;
  rig();
  const auto child = [&] {
    return driver().allocate_device(kKiB, &address) == detail::Status::kNotInitialized ? 0 : 1;
  };
  EXPECT_EQ(detail::failure_in_fork(child), "");
}

}  // namespace
}  // namespace strata::test
