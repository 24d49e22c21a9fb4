// The search, against programs that are functions of the fill.
#include "cli/hunt/search/search.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>
#include <set>

#include "base/bytes.h"
#include "base/status.h"
#include "hunt/fake_program.h"
#include "support/messages.h"

namespace strata::detail::hunting {
namespace {

TEST(HuntSearch, ACorrectProgramTakesFourRuns) {
  const HuntResult result = hunt_in(100, [](auto&) { return sum(1); });
  EXPECT_EQ(result.verdict, Verdict::kClean);
  EXPECT_EQ(result.runs, 4);
}

std::uint64_t run_budget(std::size_t sites) {
  return static_cast<std::uint64_t>(2 * std::log2(sites) + 6);
}

/// Every position among a few sites, and the ends and the middle among many.
void for_each_culprit(const std::function<void(std::size_t sites, std::size_t culprit)>& visit) {
  for (std::size_t sites = 1; sites <= 17; ++sites) {
    for (std::size_t culprit = 0; culprit < sites; ++culprit) visit(sites, culprit);
  }
  for (const std::size_t sites : {31, 32, 33, 100, 1024, 1025, 4097}) {
    for (const std::size_t culprit : {0UL, sites / 2, sites - 1}) visit(sites, culprit);
  }
}

/// The worst cases: a NaN vanishes, so only the last fill shows the fault.
constexpr std::array kSymptoms{"sum 2\n", "sum inf\n", "crash"};

TEST(HuntSearch, NamesOneSiteWithinTheRunBudgetWithAndWithoutNoise) {
  std::mt19937 random(1);
  int run = 0;
  // A timing, an address, float rounding, a count with no unit, and lines in either order.
  const auto noise = [&] {
    ++run;
    return "took " + std::to_string(random() % 2) + " ms at " +
           format_address(0x7f0000000000 + random()) + "\nmean 0.500000" +
           std::to_string(1 + run % 9) + "\nretries " + std::to_string(run % 5) +
           (run % 2 == 0 ? "\nleft\nright\n" : "\nright\nleft\n");
  };
  for_each_culprit([&](std::size_t sites, std::size_t culprit) {
    for (const std::string symptom : kSymptoms) {
      for (const bool is_noisy : {false, true}) {
        const auto body = [&](const Memory& memory) {
          const std::string result = memory.read(culprit) == 0x7b ? symptom : sum(1);
          return is_noisy && result != "crash" ? noise() + result : result;
        };
        const HuntResult result = hunt_in(sites, body);
        ASSERT_EQ(blamed(result), std::set{id_of(culprit)});
        EXPECT_LE(result.findings[0].named_after_runs, run_budget(sites))
            << culprit << " of " << sites << ", " << symptom << (is_noisy ? " with noise" : "");
      }
    }
  });
}

TEST(HuntSearch, NoiseThatTheBaselineMissedCostsAFewRunsMore) {
  for (int first_noisy_run = 3; first_noisy_run <= 12; ++first_noisy_run) {
    for (const std::size_t sites : {1, 2, 3, 8, 100}) {
      for (const std::size_t culprit : {0UL, sites / 2, sites - 1}) {
        for (const bool comes_first : {false, true}) {
          int run = 0;
          const HuntResult result = hunt_in(sites, [&](const Memory& memory) {
            const std::string ticks = ++run < first_noisy_run ? "ticks 1\n" : "ticks 2\n";
            const std::string value = sum(memory.read(culprit) == 0x7b);
            return comes_first ? ticks + value : value + ticks;
          });
          ASSERT_EQ(blamed(result), std::set{id_of(culprit)});
          EXPECT_LE(result.findings[0].named_after_runs, run_budget(sites) + 4)
              << culprit << " of " << sites << ", noise from run " << first_noisy_run;
        }
      }
    }
  }
}

TEST(HuntSearch, TheRunsAreCountedForEachStage) {
  const HuntResult result = hunt_in(2, [](auto& memory) { return sum(memory.read(1) == 0x7b); });
  ASSERT_EQ(result.findings.size(), 1);
  const Finding& finding = result.findings[0];
  EXPECT_EQ(finding.named_after_runs, 8);
  EXPECT_EQ(finding.runs_to_confirm, 8);
  EXPECT_EQ(finding.runs_to_narrow, result.runs - 16);
}

TEST(HuntSearch, AConfirmedNaNOutlastsNoiseThatComesLater) {
  int run = 0;
  const auto body = [&](const Memory& memory) {
    return (memory.read(3) == 0xff ? "sum nan\n" : sum(0)) + (++run <= 11 ? "ticks 1" : "ticks 2");
  };
  for (std::uint64_t max_runs = 11; max_runs < 20; ++max_runs) {
    run = 0;
    const HuntResult result = hunt_in(8, body, max_runs);
    ASSERT_EQ(blamed(result), std::set{id_of(3)}) << max_runs;
  }
}

TEST(HuntSearch, FindsEveryCulpritWhateverItsSymptom) {
  const HuntResult result = hunt_in(64, [](auto& memory) -> std::string {
    if (memory.read(63) == 0xff) return "crash";
    if (memory.read(20) == 0x7b) return "hang";
    return memory.read(0) == 0xff ? "sum nan" : sum(memory.read(21) + memory.read(22));
  });
  EXPECT_EQ(blamed(result), (std::set{id_of(0), id_of(20), id_of(21), id_of(22), id_of(63)}));
  EXPECT_EQ(result.stop_reason, "");
  for (const Finding& finding : result.findings) {
    if (finding.site.id == id_of(63)) {
      EXPECT_EQ(finding.difference.after, "signal 11 (Segmentation fault): the last words");
    }
  }
}

TEST(HuntSearch, FindsSitesThatMatterOnlyTogether) {
  const HuntResult result =
      hunt_in(30, [](auto& memory) { return sum(memory.read(4) != 0 && memory.read(25) != 0); });
  ASSERT_EQ(blamed(result), (std::set{id_of(4), id_of(25)}));
  EXPECT_EQ(result.findings[0].accomplices, std::vector{id_of(25)});
  EXPECT_EQ(text(result.findings[0].bytes), "0-3");
}

TEST(HuntSearch, NarrowsToTheAllocationsAndBytesThatAreRead) {
  for (const Interval allocations : {Interval{1, 1}, {1, 50}, {50, 50}, {17, 17}, {9, 30}}) {
    for (const Interval bytes :
         {Interval{0, 4095}, {0, 3}, {4092, 4095}, {4000, 4095}, {44, 103}}) {
      const HuntResult result =
          hunt_in(5, [&](auto& memory) { return sum(memory.read(2, allocations, bytes)); });
      ASSERT_EQ(result.findings.size(), 1);
      EXPECT_EQ(text(result.findings[0].allocations), text(allocations));
      EXPECT_EQ(text(result.findings[0].bytes), text(bytes));
      EXPECT_EQ(result.findings[0].block_bytes, kBlockBytes);
    }
  }
}

TEST(HuntSearch, AFewOddRunsDoNotMoveTheRangeWheneverTheyCome) {
  const auto hunt_with = [](Interval odd_runs) {
    return hunt_in(3, [odd_runs, run = std::uint64_t{0}](const Memory& memory) mutable {
      ++run;
      return "retries " + std::to_string(odd_runs.contains(run) ? run : 0) + "\n" +
             sum(memory.read(1, {7, 7}, {40, 47}));
    });
  };
  const std::uint64_t runs = hunt_with({0, 0}).runs;
  for (std::uint64_t first = 1; first <= runs; ++first) {
    for (std::uint64_t last = first; last < first + 4; ++last) {
      SCOPED_TRACE(text(Interval{first, last}));
      const HuntResult result = hunt_with({first, last});
      ASSERT_EQ(blamed(result), std::set{id_of(1)});
      EXPECT_EQ(text(result.findings[0].allocations), "7-7");
      EXPECT_EQ(text(result.findings[0].bytes), "40-47");
      EXPECT_EQ(result.findings[0].difference.before, "sum 0");
    }
  }
}

TEST(HuntSearch, AReadCountsEvenIfItsEffectIsNeverTheSameTwice) {
  const HuntResult result = hunt_in(1, [run = 0](const Memory& memory) mutable {
    ++run;
    return sum(memory.read(0, {1, 1}, {0, 3})) + "peak " +
           std::to_string(run * memory.read(0, {1, 1}, {40, 43})) + "\n";
  });
  ASSERT_EQ(blamed(result), std::set{id_of(0)});
  EXPECT_EQ(text(result.findings[0].bytes), "0-43");
}

TEST(HuntSearch, TheRangeSpansReadsThatAreApart) {
  for (const bool needs_both : {false, true}) {
    const HuntResult result = hunt_in(2, [&](auto& memory) {
      const int reads =
          (memory.read(1, {3, 3}, {8, 11}) != 0) + (memory.read(1, {3, 3}, {400, 403}) != 0);
      return sum(reads > (needs_both ? 1 : 0));
    });
    ASSERT_EQ(result.findings.size(), 1);
    EXPECT_EQ(text(result.findings[0].bytes), "8-403");
  }
}

TEST(HuntSearch, ARangeOfDoublesStartsOnADouble) {
  const HuntResult result = hunt_in(1, [](auto& memory) {
    int high_halves = 0;
    for (std::uint64_t at = 80; at < 160; at += 8)
      high_halves += memory.read(0, {1, 1}, {at + 4, at + 7});
    return sum(high_halves);
  });
  ASSERT_EQ(result.findings.size(), 1);
  EXPECT_EQ(text(result.findings[0].bytes), "80-159");
}

/// A number with no unit to give it away, which often comes out the same twice.
TEST(HuntSearch, CoarseNoiseIsNeverBlamedAndHidesNoCulprit) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto noise = [&] {
      return "ticks " + std::to_string(3 + (random() % (2 + seed % 5) == 0));
    };
    const std::size_t sites = 1 + seed % 9;
    EXPECT_EQ(hunt_in(sites, [&](auto&) { return sum(1) + noise(); }).verdict, Verdict::kClean)
        << seed;
    const HuntResult faulty =
        hunt_in(sites, [&](auto& memory) { return sum(memory.read(0)) + noise(); });
    EXPECT_EQ(blamed(faulty), std::set{id_of(0)}) << seed;
  }
}

TEST(HuntSearch, NoiseThatStartsLateDoesNotMisleadTheSearchForANaN) {
  for (int first_noisy_run = 4; first_noisy_run < 30; ++first_noisy_run) {
    int run = 0;
    const HuntResult result = hunt_in(16, [&](auto& memory) {
      const std::string ticks = ++run < first_noisy_run ? "ticks 1" : "ticks 2";
      return (memory.read(11, {9, 9}, {80, 87}) == 0xff ? "sum nan\n" : sum(0)) + ticks;
    });
    ASSERT_EQ(blamed(result), std::set{id_of(11)}) << first_noisy_run;
    EXPECT_EQ(text(result.findings[0].bytes), "80-87") << first_noisy_run;
  }
}

TEST(HuntSearch, CannotTellWhenNothingIsInterceptedOrSteady) {
  const auto reason = [](const HuntResult& result) {
    EXPECT_EQ(result.verdict, Verdict::kCannotTell);
    return result.stop_reason;
  };
  int run = 0;
  EXPECT_TRUE(
      has(reason(hunt_in(0, [](auto&) { return sum(1); })), "no allocation was intercepted"));
  EXPECT_TRUE(has(reason(hunt_in(3, [](auto&) { return "hang"; })), "--timeout"));
  EXPECT_TRUE(
      has(reason(hunt_in(3, [&](auto&) { return ++run % 2 == 0 ? "crash" : "ok"; })), "too noisy"));
  EXPECT_TRUE(
      has(reason(hunt_in(3, [&](auto&) { return "Starting\nhash a" + std::to_string(++run); })),
          "none of its results holds steady"));
  EXPECT_TRUE(has(reason(hunt_in(3, [](auto&) { return "crash"; })), "whatever the fill"));
  EXPECT_TRUE(has(reason(hunt_in(3, [](auto&) { return "fail"; })), "status 1 whatever the fill"));
  // A flaky crash that follows the poison until a site has been named, and then does not.
  run = 0;
  const std::set crashing_runs{3, 4, 6, 7, 8};
  EXPECT_TRUE(
      has(reason(hunt_in(2, [&](auto&) { return crashing_runs.contains(++run) ? "crash" : "ok"; })),
          "too noisy"));
  run = 0;
  EXPECT_TRUE(has(reason(hunt_in(3, [&](auto&) { return ++run == 3 ? "sum nan" : "sum 1"; })),
                  "may be a race"));
}

TEST(HuntSearch, AHangOnTheBaselineFillIsAFindingToo) {
  const HuntResult result =
      hunt_in(8, [](auto& memory) { return memory.read(5) == 0 ? "hang" : "done"; });
  EXPECT_EQ(blamed(result), std::set{id_of(5)});
  EXPECT_EQ(result.fills.front(), 0xff);
}

TEST(HuntSearch, MaxRunsReportsWhatIsKnown) {
  const auto body = [](auto& memory) { return sum(memory.read(40)); };
  const HuntResult early = hunt_in(64, body, 3);
  EXPECT_EQ(early.verdict, Verdict::kCannotTell);
  EXPECT_TRUE(has(early.notes.at(0), "'sum 0' became 'sum 255'"));
  const HuntResult result = hunt_in(64, body, 8);
  EXPECT_EQ(result.runs, 8);
  EXPECT_EQ(result.verdict, Verdict::kCannotTell);
  EXPECT_TRUE(has(result.stop_reason, "--max_runs=8"));
  ASSERT_TRUE(result.suspicion);
  ASSERT_EQ(result.suspicion->suspects.size(), 8);
  EXPECT_EQ(result.suspicion->suspects.front().id, id_of(40));
}

TEST(HuntSearch, ASiteThatIsNamedButNotConfirmedIsASuspect) {
  const auto body = [](auto& memory) { return sum(memory.read(1)); };
  const Finding finding = hunt_in(4, body).findings.at(0);
  const std::uint64_t confirmed = finding.named_after_runs + finding.runs_to_confirm;
  for (std::uint64_t max_runs = finding.named_after_runs; max_runs < confirmed; ++max_runs) {
    const HuntResult result = hunt_in(4, body, max_runs);
    EXPECT_EQ(result.verdict, Verdict::kCannotTell);
    EXPECT_TRUE(result.findings.empty());
    ASSERT_EQ(result.suspicion.value().suspects.size(), 1);
    EXPECT_EQ(result.suspicion->suspects[0].id, id_of(1));
  }
  EXPECT_EQ(hunt_in(4, body, confirmed).verdict, Verdict::kDependsOnFill);
}

TEST(HuntSearch, AHuntThatIsCutShortBlamesNoCorrectProgram) {
  int suspicions = 0;
  for (unsigned seed = 0; seed < 900; ++seed) {
    std::mt19937 random(seed);
    const std::uint64_t limit = 4 + seed % 9;
    std::uint64_t run = 0;
    const auto body = [&](auto&) {
      if (++run > limit && seed / 9 % 2 == 0) throw HuntStopped("the hunt was interrupted.");
      if (run > limit) fail(Status::kInvalidValue, "the disk is full");
      return sum(1) + (random() % 3 == 0 ? "share 12" : "share 1");
    };
    const HuntResult result = hunt_in(2, body, seed / 18 % 2 == 0 ? limit : 0);
    EXPECT_NE(result.verdict, Verdict::kDependsOnFill) << seed;
    suspicions += result.suspicion ? 1 : 0;
  }
  EXPECT_GT(suspicions, 0) << "The noise never followed the poison, so nothing was tested.";
}

std::vector<SuspectLaunch> launches_of(std::uint64_t count, std::optional<Interval> poisoned = {}) {
  std::vector<SuspectLaunch> launches;
  for (std::uint64_t n = 1; n <= count; ++n) {
    launches.push_back({.kernel = std::to_string(n), .ordinal = n, .poisoned_bytes = poisoned});
  }
  return launches;
}

TEST(HuntSearch, HealingNamesTheLaunchThatReadsAndNoneForTheHost) {
  for (const std::uint64_t count : {1, 2, 9}) {
    for (std::uint64_t reader = 0; reader <= count; ++reader) {
      for (const bool is_host : {true, false}) {
        if (reader == 0 && !is_host) continue;
        FakeProgram program(3, [&](const Memory& memory) {
          return sum(memory.reaches(reader, is_host) ? memory.read(1, {5, 5}) : 0);
        });
        program.launches = launches_of(count);
        const Finding finding = hunt(program, {}).findings.at(0);
        EXPECT_EQ(finding.reader ? finding.reader->kernel : "host",
                  is_host ? "host" : std::to_string(reader));
      }
    }
  }
}

TEST(HuntSearch, NoLaunchIsNamedIfProcessesDisagreeOnIt) {
  FakeProgram program(1, [](auto& memory) { return sum(memory.reaches(2) ? memory.read(0) : 0); });
  program.launches = launches_of(3);
  program.launches.push_back({.kernel = "2", .ordinal = 2});
  EXPECT_TRUE(hunt(program, {}).findings.at(0).reader);
  program.launches.push_back({.kernel = "another", .ordinal = 2});
  EXPECT_FALSE(hunt(program, {}).findings.at(0).reader);
}

TEST(HuntSearch, TheBytesThatALaunchFoundPoisonedSaveRunsButAreNotTrusted) {
  const auto hunt_with = [](std::optional<Interval> poisoned) {
    FakeProgram program(1, [](const Memory& memory) {
      return sum(memory.reaches(1) ? memory.read(0, {1, 1}, {1000, 2999}) : 0);
    });
    program.launches = launches_of(1, poisoned);
    const HuntResult result = hunt(program, {});
    EXPECT_EQ(text(result.findings.at(0).bytes), "1000-2999") << text(poisoned);
    return result.runs;
  };
  EXPECT_LE(hunt_with(Interval{1000, 2999}) + 15, hunt_with(std::nullopt));
  for (const Interval wrong : {Interval{0, 7}, {1500, 1600}, {997, 3500}, {0, 4095}, {8, 9000}}) {
    hunt_with(wrong);
  }
}

TEST(HuntSearch, SaysSoWhenTheSiteHasANewIdInEveryRun) {
  std::size_t run = 100;
  const HuntResult result = hunt_in(16, [&](auto& memory) { return sum(memory.read(++run)); });
  EXPECT_EQ(result.verdict, Verdict::kDependsOnFill);
  EXPECT_TRUE(result.findings.empty());
  EXPECT_TRUE(has(result.stop_reason, "call stacks"));
}

}  // namespace
}  // namespace strata::detail::hunting
