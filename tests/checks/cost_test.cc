// What the checks ask of the driver, and what reading only a sample of freed blocks still finds.
#include "checks/plan.h"
#include "checks_fixture.h"

namespace checks_test {
namespace {

class CheckCost : public ChecksTest {
 protected:
  static constexpr std::size_t kLarge = 16 * kMiB;
  static constexpr std::size_t kQuarantined = 256 * kMiB / kLarge;
  static constexpr std::size_t kUnsampled = detail::kGiB / kLarge;

  CheckCost() { options.check = true; }

  /// Frees blocks from one site, and writes to each afterwards at the offset that it is given.
  /// Returns how many blocks' worth of bytes were read.
  [[gnu::noinline]] double churn(const std::vector<std::optional<std::size_t>>& writes) {
    const std::uint64_t before = calls().bytes_copied;
    for (const std::optional<std::size_t>& offset : writes) {
      auto* block = static_cast<char*>(allocate(kLarge));
      deallocate(block);
      if (offset) block[*offset] = 0;  // The simulator's device memory is the host's.
    }
    return static_cast<double>(calls().bytes_copied - before) / kLarge;
  }
};
STRATA_ON_SIM(CheckCost, one_variant());

TEST_P(CheckCost, ABlockWaitsOnceForItsAllocationAndOnceForItsFree) {
  for (const std::size_t bytes : {kKiB, kMiB}) {
    calls().reset_counts();
    void* block = allocate(bytes);
    EXPECT_EQ(calls().count(Call::kSynchronizeStream), 1U);
    deallocate(block);
    EXPECT_EQ(calls().count(Call::kSynchronizeStream), 2U);
    EXPECT_EQ(calls().count(Call::kCopyAsync), bytes == kKiB ? 1U : 2U);
  }
}

TEST_P(CheckCost, TheFillsHaveLandedWhenTheCallsReturn) {
  sim().set_lazy(3);
  for (const char* red_zone_bytes : {"auto", "0"}) {
    options.set("red_zone_bytes", red_zone_bytes);
    auto* block = static_cast<unsigned char*>(allocate(kKiB));
    EXPECT_FALSE(sim().step());
    deallocate(block);
    EXPECT_EQ(block[kKiB - 1], 255);
    start_over();
  }
}

TEST_P(CheckCost, ASampleStillFindsTheEndsANewSiteAndABugThatRepeats) {
  using Writes = std::vector<std::optional<std::size_t>>;
  const auto pushed_out = [](Writes writes) {
    writes.resize(writes.size() + kQuarantined);
    return writes;
  };
  const Writes clean(kUnsampled + kQuarantined);
  EXPECT_GE(churn(clean), kUnsampled) << "the first gigabyte is read in full";

  // Each call of churn() is a site of its own, and a site is reported once.
  churn(pushed_out({kLarge / 2}));
  EXPECT_MENTIONS(take_reports(), "use after free: a write to byte 8388608 ");
  EXPECT_LT(churn(pushed_out({{}, {}, kLarge - 1})), 8) << "of 19";
  EXPECT_MENTIONS(take_reports(), "use after free: a write to byte 16777215 ");
  Writes repeated(80, kLarge / 4);
  repeated.front().reset();
  churn(repeated);
  EXPECT_MENTIONS(take_reports(), "use after free: a write to byte 4194304 ");
  churn({{}, kLarge / 8});
  allocator().check();
  EXPECT_MENTIONS(take_reports(), "use after free: a write to byte 2097152 ");
}

TEST(CheckCostPlan, AQuarantineThatIsGivenIsReadInFull) {
  Options options;
  options.check = true;
  options.quarantine_mb = 256;
  EXPECT_FALSE(detail::CheckPlan(options).samples_freed_bytes);
}

}  // namespace
}  // namespace checks_test
