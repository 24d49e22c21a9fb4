// The generated traces are valid, depend only on their recipes, and have the intended sizes.
#include "bench/generator/generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "base/bytes.h"
#include "bench/generator/portable_random.h"

namespace strata::bench {
namespace {

using detail::Trace;
using detail::TraceAction;
using detail::TraceEvent;

std::uint64_t fingerprint(const Trace& trace) {
  constexpr std::uint64_t kPrime = 1'000'003;
  std::uint64_t hash = 0;
  for (const TraceEvent& event : trace.events) {
    hash = (hash * kPrime + event.bytes) * kPrime + event.slot;
  }
  return hash;
}

/// Plays the events and the leftovers, and compares the trace's totals with what they add up to.
void expect_consistent(const Trace& trace) {
  std::vector<TraceEvent> events = trace.events;
  events.insert(events.end(), trace.leftovers.begin(), trace.leftovers.end());
  std::vector<std::uint64_t> sizes(trace.slot_count);
  std::uint64_t live = 0;
  std::uint64_t peak = 0;
  for (const TraceEvent& event : events) {
    const bool allocates = event.action == TraceAction::kAllocate;
    const std::uint64_t bytes = event.bytes;
    ASSERT_GT(bytes, 0U);
    ASSERT_EQ(sizes.at(event.slot), allocates ? 0 : bytes);
    sizes[event.slot] = allocates ? bytes : 0;
    live = allocates ? live + bytes : live - bytes;
    peak = std::max(peak, live);
  }
  EXPECT_EQ(live, 0U);
  EXPECT_EQ(trace.peak_live_bytes, peak);
  EXPECT_EQ(2 * trace.allocations, events.size());
}

TEST(Generator, EveryKindGivesAValidTraceAtEveryScale) {
  for (const WorkKind kind : kWorkKinds) {
    for (const double scale_gib : {kLeastScaleGib, 2.0, kMostScaleGib}) {
      SCOPED_TRACE(testing::Message() << name_of(kind) << " at " << scale_gib);
      const Trace trace = generate_trace({.kind = kind, .steps = 200, .scale_gib = scale_gib});
      expect_consistent(trace);
      EXPECT_GT(trace.allocations, 400U);
    }
  }
}

// Figures measured on a changed trace cannot be compared with earlier ones.
TEST(Generator, TheStandardTracesAreTheSameEverywhere) {
  struct Expected {
    WorkKind kind;
    double peak_live_gib;
    std::uint64_t fingerprint;
  };
  for (const Expected& expected : {Expected{WorkKind::kServing, 30.6, 4774493884051607132U},
                                   {WorkKind::kJoins, 28.9, 2070520923443306405U},
                                   {WorkKind::kKeptResults, 26.5, 8499095602347484477U},
                                   {WorkKind::kPhases, 31.1, 14266875842925461580U},
                                   {WorkKind::kAccumulate, 10.3, 3647721947519142120U}}) {
    SCOPED_TRACE(name_of(expected.kind));
    const Trace trace = generate_trace(standard_recipe(expected.kind));
    EXPECT_NEAR(static_cast<double>(trace.peak_live_bytes) / detail::kGiB, expected.peak_live_gib,
                0.05);
    EXPECT_EQ(fingerprint(trace), expected.fingerprint);
  }
}

TEST(Generator, TheSeedChangesEveryKindThatDraws) {
  for (const WorkKind kind : kWorkKinds) {
    const bool same = fingerprint(generate_trace({.kind = kind, .steps = 20, .seed = 1})) ==
                      fingerprint(generate_trace({.kind = kind, .steps = 20, .seed = 2}));
    EXPECT_EQ(same, kind == WorkKind::kAccumulate) << name_of(kind);
  }
}

TEST(Generator, CallsWithNoStreamDifferOnlyInTheirStream) {
  const Trace ordered = generate_trace({.steps = 20});
  const Trace plain = generate_trace({.steps = 20, .stream_ordered = false});
  EXPECT_EQ(fingerprint(plain), fingerprint(ordered));
  EXPECT_EQ(plain.streams, std::vector<std::uint64_t>{0});
  EXPECT_NE(ordered.streams.at(0), 0U);
}

TEST(Generator, RefusesABadRecipe) {
  EXPECT_THROW(generate_trace({.steps = 0}), std::invalid_argument);
  for (const double scale_gib : {-1.0, kLeastScaleGib / 2, 2 * kMostScaleGib, std::nan("")}) {
    EXPECT_THROW(generate_trace({.scale_gib = scale_gib}), std::invalid_argument) << scale_gib;
  }
}

TEST(PortableRandom, LogUniformAgreesWithTheLibrarysFunctions) {
  PortableRandom random(7);
  PortableRandom twin(7);
  for (int draw = 0; draw < 1000; ++draw) {
    const double expected = std::exp(twin.uniform(std::log(1e-3), std::log(1e12)));
    ASSERT_NEAR(random.log_uniform(1e-3, 1e12) / expected, 1, 1e-12);
  }
}

TEST(PortableRandom, LogNormalHasItsMeanAndDeviation) {
  constexpr int kDraws = 100'000;
  PortableRandom random(7);
  double sum = 0;
  double squares = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const double offset = std::log(random.log_normal(6.5, 2)) - 6.5;
    sum += offset;
    squares += offset * offset;
  }
  EXPECT_NEAR(sum / kDraws, 0, 0.03);
  EXPECT_NEAR(std::sqrt(squares / kDraws), 2, 0.03);
}

}  // namespace
}  // namespace strata::bench
