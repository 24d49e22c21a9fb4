// Runs the model under several configurations. For a soak, or to repeat a failure:
//
//   STRATA_TEST_SEED=1000 STRATA_TEST_SEEDS=500 STRATA_TEST_STEPS=20000
//       strata_tests --gtest_filter='Sim/RandomProgram*'
#include "model/model.h"

#include "base/host_memory.h"

namespace strata::test {
namespace {

struct Configuration {
  const char* name;
  void (*apply)(Options& options, detail::SimConfig& machine);
  bool under_pressure = false;
  bool failing = false;
  bool large_blocks = false;
  bool graphs = true;
  bool huge_blocks = false;
  bool tags = false;
};

void limit(Options& options, detail::SimConfig& /*machine*/) { options.gpu_memory_limit_mb = 72; }

void limit_and_spill(Options& options, detail::SimConfig& /*machine*/) {
  options.gpu_memory_limit_mb = 48;
  options.spill_to_host_mb = 40;
}

void large_device(Options& /*options*/, detail::SimConfig& machine) {
  machine.device_bytes = 16 * kGiB;
}

void small_places(Options& options, detail::SimConfig& machine) {
  machine.device_bytes = 72 * kMiB;
  options.fraction_of_cuda_pinned_memory_to_use =
      double{70 * kMiB} / static_cast<double>(detail::host_memory_bytes());
}

const std::vector<Configuration>& configurations() {
  using Machine = detail::SimConfig;
  static const std::vector<Configuration> all = {
      {"roomy", [](Options&, Machine&) {}},
      {"large_blocks", large_device, false, false, true},
      {"failing_large_blocks", large_device, true, true, true},
      {"limited", limit, true},
      {"failing", limit, true, true},
      {"small_device", [](Options&, Machine& machine) { machine.device_bytes = 72 * kMiB; }, true},
      {.name = "promises", .apply = small_places, .under_pressure = true, .graphs = false},
      {.name = "promises_on_segments",
       .apply =
           [](Options& options, Machine& machine) {
             small_places(options, machine);
             machine.page_bytes = 0;
           },
       .under_pressure = true,
       .graphs = false},
      {.name = "promises_on_large_handles",
       .apply = large_device,
       .large_blocks = true,
       .graphs = false},
      {.name = "promises_with_huge_blocks",
       .apply = [](Options&, Machine& machine) { machine.device_bytes = 5 * kGiB; },
       .under_pressure = true,
       .large_blocks = true,
       .graphs = false,
       .huge_blocks = true},
      {.name = "failing_huge_blocks",
       .apply = large_device,
       .under_pressure = true,
       .failing = true,
       .large_blocks = true,
       .huge_blocks = true},
      {"tight", [](Options& options, Machine&) { options.tight_memory = true; }},
      {"failing_segments",
       [](Options& options, Machine& machine) {
         limit(options, machine);
         machine.page_bytes = 0;
       },
       true, true},
      {"old_driver_with_fill",
       [](Options& options, Machine& machine) {
         limit(options, machine);
         machine.context_events = false;
         options.alloc_fill_value = 255;
         options.alloc_fill_max_bytes = 64 * kKiB;
       },
       true, true},
      {"eager_release",
       [](Options& options, Machine&) {
         options.free_idle_chunk = true;
         options.free_when_no_cache_hit = true;
       }},
      {"uncached", [](Options& options, Machine&) { options.use_system_allocator = true; }},
      {.name = "tags", .apply = [](Options&, Machine&) {}, .tags = true},
      {.name = "tags_with_stitches", .apply = large_device, .large_blocks = true, .tags = true},
      {.name = "tags_with_promises",
       .apply = limit,
       .under_pressure = true,
       .graphs = false,
       .tags = true},
      {.name = "failing_tags",
       .apply = limit,
       .under_pressure = true,
       .failing = true,
       .tags = true},
      {.name = "spill_with_promises",
       .apply = limit_and_spill,
       .under_pressure = true,
       .graphs = false},
      {.name = "failing_spill_with_tags",
       .apply = limit_and_spill,
       .under_pressure = true,
       .failing = true,
       .tags = true},
      {.name = "spill_with_tags_on_a_small_device",
       .apply =
           [](Options& options, Machine& machine) {
             machine.device_bytes = 64 * kMiB;
             options.spill_to_host_mb = 64;
           },
       .under_pressure = true,
       .tags = true},
  };
  return all;
}

std::vector<Variant> variants() {
  std::vector<Variant> found;
  for (const Configuration& configuration : configurations()) {
    found.push_back({.name = configuration.name, .subject = static_cast<int>(found.size())});
  }
  return found;
}

using RandomProgram = AllocatorTest;
STRATA_ON_SIM(RandomProgram, variants());

TEST_P(RandomProgram, KeepsEveryInvariant) {
  const Configuration& configuration =
      configurations()[static_cast<std::size_t>(GetParam().subject)];
  configuration.apply(options, sim_config);
  const std::uint64_t first = number_from_environment("STRATA_TEST_SEED", 1);
  const std::uint64_t seeds = number_from_environment("STRATA_TEST_SEEDS", 2);
  const std::uint64_t steps = number_from_environment("STRATA_TEST_STEPS", 3000);

  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    SCOPED_TRACE("STRATA_TEST_SEED=" + std::to_string(seed));
    {
      Model model(allocator(), rig(), sim(), seed);
      model.favour_large_blocks(configuration.large_blocks);
      model.add_huge_blocks(configuration.huge_blocks);
      if (configuration.tags) model.use_tags();
      if (!configuration.graphs) model.stay_within_guarantees();
      if (configuration.failing) {
        calls().fail_at_random(kFallible, 0.02, seed,
                               seed % 2 == 0 ? Status::kOutOfMemory : Status::kUnknown);
      }
      for (std::uint64_t step = 0; step < steps; ++step) {
        model.step();
        ASSERT_FALSE(HasFailure()) << "at step " << step;
      }
      model.finish();
      EXPECT_GT(model.coverage().allocations, static_cast<int>(steps / 5));
      EXPECT_GE(configuration.graphs ? model.coverage().graph_launches
                                     : model.coverage().promises_checked,
                static_cast<int>(steps / 1000));
      EXPECT_TRUE(model.coverage().early_reuses > 0 || options.use_system_allocator ||
                  options.free_idle_chunk);
      EXPECT_TRUE(model.coverage().extensions > 0 || options.use_system_allocator ||
                  sim_config.page_bytes == 0);
      EXPECT_TRUE(configuration.under_pressure ||
                  model.coverage().refusals + model.coverage().refused_wakes == 0);
      EXPECT_EQ(model.coverage().blocks_woken > 0 && model.coverage().frees_in_sleep > 0,
                configuration.tags);
      EXPECT_EQ(model.coverage().spills > 0, options.spill_to_host_mb != 0);
    }
    if (options.gpu_memory_limit_mb != 0) {
      EXPECT_LE(stats().peak_reserved_bytes, options.gpu_memory_limit_mb * kMiB);
    }
    EXPECT_LE(stats().peak_spilled_bytes, options.spill_to_host_mb * kMiB);
    start_over();
  }
  EXPECT_EQ(calls().failures_injected() > 0, configuration.failing);
}

}  // namespace
}  // namespace strata::test
