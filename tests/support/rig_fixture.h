// The fixture of tests that run on a rig, and small helpers that they share.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "support/messages.h"
#include "support/pattern.h"
#include "support/rig.h"

namespace strata::test {

using detail::address_of;
using detail::Call;
using detail::CallSet;
using detail::error_of;
using detail::kGiB;
using detail::kKiB;
using detail::kMiB;
using detail::legacy_stream;
using detail::per_thread_stream;
using detail::Range;

inline constexpr std::initializer_list<CaptureMode> kCaptureModes = {
    CaptureMode::kGlobal, CaptureMode::kThreadLocal, CaptureMode::kRelaxed};

/// What a test body runs on.
struct Variant {
  const char* name;
  bool gpu = false;
  bool registered = false;  ///< Streams are registered with the allocator.
  bool segments = false;    ///< The allocator uses no virtual memory.
  int subject = 0;          ///< An index into a suite's own list of things under test.
};
inline void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

/// Runs a suite as `Sim/Suite.Test/name` and `Gpu/Suite.Test/name` for each of `variants`.
#define STRATA_ON_SIM(Suite, variants)                              \
  INSTANTIATE_TEST_SUITE_P(Sim, Suite, testing::ValuesIn(variants), \
                           testing::PrintToStringParamName())
#define STRATA_ON_SIM_AND_GPU(Suite, variants)                              \
  STRATA_ON_SIM(Suite, variants);                                           \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, testing::ValuesIn(on_gpu(variants)), \
                           testing::PrintToStringParamName())

std::vector<Variant> on_gpu(std::vector<Variant> variants);
std::vector<Variant> one_variant();

/// On the simulator, a violation or a leak fails the test.
class RigTest : public testing::TestWithParam<Variant> {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Made at first use, so a test can change `sim_config` before that.
  Rig& rig();
  /// The next rig() is a new one. Nothing may be left that uses this one.
  void discard_machine();
  detail::Driver& driver() { return *rig().driver(); }
  detail::SimDriver& sim();
  detail::CallMonitor& calls() { return sim().calls(); }
  [[nodiscard]] static bool on_sim() { return !GetParam().gpu; }

  virtual std::shared_ptr<detail::SimDriver> make_sim();

  detail::SimConfig sim_config{.device_bytes = 4 * kGiB};

 private:
  std::shared_ptr<detail::SimDriver> sim_;
  std::unique_ptr<Rig> rig_;
};

/// Runs `body(index)` on `count` new threads and joins them. An exception fails the test.
void run_on_threads(int count, const std::function<void(int)>& body);
void run_on_new_thread(const std::function<void()>& body);

/// Whether `condition` comes true within five seconds.
bool eventually(const std::function<bool()>& condition);

#define EXPECT_MENTIONS(text, part) EXPECT_TRUE(strata::detail::has(text, part))

inline Range range_of(const void* pointer, std::size_t bytes) {
  return {address_of(pointer), bytes};
}
inline bool overlap(Range left, Range right) {
  return left.address < right.end() && right.address < left.end();
}
inline void* advance(void* pointer, std::size_t bytes) {
  return static_cast<char*>(pointer) + bytes;
}

/// The number in an environment variable, or `otherwise`.
std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise);

}  // namespace strata::test
