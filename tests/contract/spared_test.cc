// Segments that a framework's own limit leaves out.
#include "facade/facade.h"
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

class Spared : public AllocatorTest {
 protected:
  Spared() { sim_config.device_bytes = kGiB; }

  void limit_framework_to(std::size_t bytes) {
    allocator().set_limit(kGpu, bytes);
    detail::Access::facade(allocator()).router().account(kGpu).set_spares(true);
  }
};
STRATA_ON_SIM(Spared, both_stream_kinds());

TEST_P(Spared, OneAboveTheLimitWaitsForMemoryThatAStreamHasFreed) {
  limit_framework_to(512 * kMiB);
  HoldId hold{};
  free_while_busy(400 * kMiB, new_lane(), &hold);
  rig().release_soon(hold);
  EXPECT_NO_THROW(allocate(800 * kMiB));
}

TEST_P(Spared, ARefusalDoesNotBlameTheLimit) {
  limit_framework_to(512 * kMiB);
  allocate(400 * kMiB, new_lane());
  EXPECT_MENTIONS(error_of([&] { allocate(800 * kMiB); }), "fill the memory");
}

}  // namespace
}  // namespace strata::test
