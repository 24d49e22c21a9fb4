// The first bytes choose the flags, the machine and the failures. The rest steer the model, which
// checks overlap, ordering, contents, totals and the guarantees after every step.
#include <bitset>

#include "facade/access.h"
#include "fuzz/targets.h"
#include "model/model.h"

namespace strata::test {
namespace {

struct FuzzedSetUp {
  static constexpr std::size_t kBytes = 5;

  explicit FuzzedSetUp(std::string_view input) {
    const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(input[i]); };
    const std::bitset<16> on(byte(0) | byte(1) << 8);
    const std::size_t memory_mb = 8 + byte(2) / 2 * 2;
    if (on[0]) options.gpu_memory_limit_mb = memory_mb;
    machine.device_bytes = on[1] ? memory_mb * kMiB : 4 * kGiB;
    if (on[2]) machine.page_bytes = 0;
    machine.context_events = !on[3];
    options.tight_memory = on[4];
    options.free_idle_chunk = on[5];
    options.free_when_no_cache_hit = on[6];
    options.defer_free = on[7];
    options.malloc_uses_virtual_memory = on[8];
    options.use_system_allocator = on[9] && on[10];
    options.alloc_fill_value = on[11] ? 255 : -1;
    options.alloc_fill_max_bytes = 64 * kKiB;
    options.auto_growth_chunk_size_in_mb = on[12] ? 6 : 0;
    options.allocator_strategy = on[13] ? Strategy::kNaiveBestFit : Strategy::kAutoGrowth;
    options.initial_gpu_memory_in_mb = memory_mb / 2;
    failure = on[14] ? Status::kOutOfMemory : Status::kUnknown;
    failure_rate = on[15] ? (1 + byte(3) % 8) * 0.01 : 0;
    makes_graphs = byte(2) % 2 == 0;
    seed = byte(4);
  }

  Options options;
  detail::SimConfig machine;
  Status failure;
  double failure_rate;
  bool makes_graphs;
  std::uint64_t seed;
};

}  // namespace

bool fuzz_allocator(std::string_view input) {
  if (input.size() < FuzzedSetUp::kBytes) return false;
  const FuzzedSetUp set_up(input);
  const auto sim = std::make_shared<detail::SimDriver>(set_up.machine);
  bool allocated = false;
  {
    const auto rig = make_sim_rig(sim);
    const auto allocator = detail::Access::make_allocator(set_up.options, sim);
    Model model(*allocator, *rig, *sim, set_up.seed, input.substr(FuzzedSetUp::kBytes));
    if (!set_up.makes_graphs) model.stay_within_guarantees();
    sim->calls().fail_at_random(kFallible, set_up.failure_rate, set_up.seed, set_up.failure);
    while (model.has_script_left() && !testing::Test::HasFailure()) model.step();
    model.finish();
    allocated = model.coverage().allocations > 0;
    if (const std::uint64_t limit_mb = set_up.options.gpu_memory_limit_mb) {
      EXPECT_LE(allocator->stats(kGpu).peak_reserved_bytes, limit_mb * kMiB);
    }
  }
  for (const std::string& leak : sim->leaks()) ADD_FAILURE() << "leaked " << leak;
  return allocated;
}

}  // namespace strata::test
