// What happens when a request does not fit: the retry steps, and then the report.
#include <array>
#include <atomic>
#include <thread>

#include "strata/resource.h"
#include "support/allocator_fixture.h"

namespace strata::test {
namespace {

/// Long enough that a test which waits it out is killed.
constexpr std::uint64_t kForEver = 3'600'000;

class RunningOut : public AllocatorTest {
 protected:
  RunningOut() { options.gpu_memory_limit_mb = 32; }
};
STRATA_ON_SIM_AND_GPU(RunningOut, all_variants());

TEST_P(RunningOut, TheCallbackComesAfterTheCaches) {
  const Lane& lane = new_lane();
  const Lane& other = new_lane();
  int runs = 0;
  allocator().set_out_of_memory_callback([&](Place, std::size_t) { return ++runs < 0; });
  deallocate(allocate(kKiB, other), other);
  deallocate(allocate(10 * kMiB, other), other);
  deallocate(allocate(10 * kMiB));
  EXPECT_NE(allocate(32 * kMiB, lane), nullptr);
  EXPECT_EQ(runs, 0);
  EXPECT_THROW(allocate(kKiB, lane), OutOfMemory);
  EXPECT_EQ(runs, 1);
}

TEST_P(RunningOut, TheCallbackRepeatsAndComesBeforeTheWait) {
  options.gpu_allocator_retry_time = kForEver;
  const Lane& lane = new_lane();
  std::vector<void*> spare(4);
  for (void*& block : spare) block = allocate(8 * kMiB, lane);
  allocator().set_out_of_memory_callback([&](Place place, std::size_t bytes) {
    EXPECT_EQ(place, kGpu);
    EXPECT_EQ(bytes, 24 * kMiB);
    if (spare.empty()) throw std::logic_error("nothing is left to free");
    deallocate(spare.back(), lane);
    spare.pop_back();
    return true;
  });
  EXPECT_NE(allocate(24 * kMiB, lane), nullptr);
  EXPECT_EQ(spare.size(), 1U);
}

TEST_P(RunningOut, AFreeFromAnyThreadEndsTheWait) {
  options.gpu_allocator_retry_time = 20'000;
  const Lane& waiter = new_lane();
  const Lane& other = new_lane();
  // A small block goes to its stream's cache, which must not hide it from the waiter.
  for (const std::size_t bytes : {kKiB, 16 * kMiB}) {
    for (const StreamRef stream : {StreamRef(other), StreamRef()}) {
      void* obstacle = allocate(bytes, stream);
      std::thread freer([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        deallocate(obstacle, stream);
      });
      EXPECT_NO_THROW(deallocate(allocate(32 * kMiB, waiter), waiter));
      freer.join();
    }
  }
}

TEST_P(RunningOut, TheWaitEndsAndIsSkippedForWhatCanNeverFit) {
  options.gpu_allocator_retry_time = 30;
  allocate(20 * kMiB);
  const auto start = std::chrono::steady_clock::now();
  EXPECT_THROW(allocate(20 * kMiB, new_lane()), OutOfMemory);
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(30));

  start_over();
  options.gpu_allocator_retry_time = kForEver;
  EXPECT_THROW(allocate(33 * kMiB, new_lane()), OutOfMemory);
}

TEST_P(RunningOut, TheReportAccountsForTheMemory) {
  const Lane& lane = new_lane();
  allocate(20 * kMiB, lane);
  const std::string report = error_of([&] { allocate(14 * kMiB, lane); });
  for (const char* part : {"gpu:0", "14.00 MiB", "20.00 MiB", "32.00 MiB", "live", "reserved",
                           "largest free", "streams", "graphs", "gpu_memory_limit_mb"}) {
    EXPECT_MENTIONS(report, part);
  }
}

TEST_P(RunningOut, TheReportBlamesGraphsThatHoldTheMemory) {
  Lane& lane = new_lane();
  begin_capture(lane);
  deallocate(allocate_written(26 * kMiB, lane, 1), lane);
  end_capture(lane);
  const std::string report = error_of([&] { allocate(14 * kMiB, lane); });
  EXPECT_MENTIONS(report, "26.00 MiB");
  EXPECT_MENTIONS(report.substr(report.rfind('\n') + 1), "graph");
}

using SimulatedRunningOut = AllocatorTest;
STRATA_ON_SIM(SimulatedRunningOut, one_variant());

TEST_P(SimulatedRunningOut, TheReportBlamesTheRestOfTheDevice) {
  sim_config.device_bytes = 128 * kMiB;
  detail::Address foreign = 0;
  ASSERT_EQ(driver().allocate_device(100 * kMiB, &foreign), Status::kSuccess);
  const std::string report = error_of([&] { allocate(40 * kMiB, new_lane()); });
  EXPECT_MENTIONS(report, "100.00 MiB");
  EXPECT_MENTIONS(report.substr(report.rfind('\n') + 1), "ther");
  EXPECT_EQ(sim().device_bytes_in_use(0), 100 * kMiB + stats().reserved_bytes);

  EXPECT_EQ(driver().free_device(foreign), Status::kSuccess);
  EXPECT_NE(allocate(128 * kMiB, new_lane()), nullptr);
}

class Advice : public AllocatorTest {
 protected:
  Advice() { sim_config.host_touches_pages = false; }

  std::string advice_for(std::size_t bytes, StreamRef stream) {
    const std::string report = error_of([&] { allocate(bytes, stream); });
    return report.substr(report.rfind('\n') + 1);
  }
  /// Fills the device with blocks, and frees every other one. Returns the bytes that this frees.
  std::size_t scatter(std::size_t bytes, StreamRef stream) {
    allocate(sim_config.device_bytes % (2 * bytes), stream);
    std::vector<void*> blocks(sim_config.device_bytes / (2 * bytes) * 2);
    for (void*& block : blocks) block = allocate(bytes, stream);
    for (std::size_t index = 0; index < blocks.size(); index += 2)
      deallocate(blocks[index], stream);
    return blocks.size() / 2 * bytes;
  }
};
STRATA_ON_SIM(Advice, one_variant());

TEST_P(Advice, NamesTightMemoryOnlyWhereItHelps) {
  sim_config.device_bytes = 32 * kGiB;
  const Lane& lane = new_lane();
  const std::size_t freed = scatter(10 * kMiB, lane);
  EXPECT_MENTIONS(advice_for(freed - kGiB, lane), "--tight_memory");

  start_over();
  options.tight_memory = true;
  const Lane& again = new_lane();
  EXPECT_NO_THROW(allocate(scatter(10 * kMiB, again) - kGiB, again));
}

TEST_P(Advice, NamesNoFlagForPiecesOfPages) {
  sim_config.device_bytes = 256 * kMiB;
  for (const bool tight : {false, true}) {
    options.tight_memory = tight;
    const Lane& lane = new_lane();
    const std::string advice = advice_for(scatter(kMiB, lane) / 2, lane);
    EXPECT_MENTIONS(advice, "less than a page");
    EXPECT_EQ(advice.find("--"), std::string::npos);
    start_over();
  }
}

TEST_P(Advice, NamesTheSystemAllocatorOnlyWhereItHelps) {
  sim_config.device_bytes = 256 * kMiB;
  EXPECT_MENTIONS(advice_for(scatter(kMiB, {}), {}), "--use_system_allocator");

  start_over();
  options.use_system_allocator = true;
  EXPECT_NO_THROW(allocate(scatter(kMiB, {})));
}

TEST_P(Advice, BlamesALimitThatLeavesLessThanAPage) {
  options.gpu_memory_limit_mb = 101;
  const Lane& lane = new_lane();
  allocate(100 * kMiB, lane);
  EXPECT_MENTIONS(advice_for(kKiB, lane), "--gpu_memory_limit_mb");
}

TEST_P(Advice, BlamesTheDriversRoundingWhereThatIsTheCause) {
  sim_config.device_bytes = 256 * kMiB;
  for (int block = 0; block < 128; ++block) allocate(kMiB + 1);
  EXPECT_MENTIONS(advice_for(4 * kMiB, {}), "rounded up");
}

/// A layer of a user's own, which has room for one block and logs what it is asked.
class OneBlock final : public Resource {
 public:
  explicit OneBlock(std::string& log) : log_(log) {}
  std::size_t trim() override {
    log_ += "trim ";
    return 0;
  }
  [[nodiscard]] std::size_t capacity() const override { return kKiB; }

 private:
  void* do_allocate(std::size_t bytes, StreamRef /*stream*/, std::size_t /*alignment*/) override {
    if (bytes > kKiB || taken_.exchange(true)) throw OutOfMemory("the block is taken");
    return block_.data();
  }
  void do_deallocate(void* /*pointer*/, StreamRef /*stream*/) override { taken_ = false; }

  alignas(kMinAlignment) std::array<char, kKiB> block_{};
  std::string& log_;
  std::atomic<bool> taken_ = false;
};

TEST(RetryLayer, TrimsThenAsksThenWaitsForAFree) {
  std::string log;
  std::atomic<bool> asked = false;
  const auto layer =
      retry(std::make_unique<OneBlock>(log), std::chrono::seconds(20), [&](std::size_t) {
        log += "ask ";
        asked = true;
        return false;
      });
  void* block = layer->allocate(kKiB);
  std::thread freer([&] {
    EXPECT_TRUE(eventually([&] { return asked.load(); }));
    layer->deallocate(block);
  });
  EXPECT_NO_THROW(EXPECT_EQ(layer->allocate(kKiB), block));
  freer.join();
  EXPECT_EQ(log.substr(0, 9), "trim ask ");
}

TEST(RetryLayer, DoesNotWaitForWhatCanNeverFit) {
  std::string log;
  const auto layer = retry(std::make_unique<OneBlock>(log), std::chrono::milliseconds(kForEver));
  EXPECT_THROW((void)layer->allocate(2 * kKiB), OutOfMemory);
}

}  // namespace
}  // namespace strata::test
