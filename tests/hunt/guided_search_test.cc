// The search that starts from a watched run.
#include <gtest/gtest.h>

#include <random>

#include "cli/hunt/program/injected_program.h"
#include "cli/hunt/program/same_site.h"
#include "cli/hunt/report/hunt_report.h"
#include "cli/json.h"
#include "hunt/fake_program.h"
#include "support/messages.h"

namespace strata::detail::hunting {
namespace {

using Body = std::function<std::string(const Memory&)>;

constexpr Interval kRead{40, 103};

WatchedRead read_of(std::size_t site, std::uint64_t allocation = 1, Interval bytes = kRead) {
  return {id_of(site), allocation, kBlockBytes, bytes, "_Z5scalePf", "scale.cu", 12};
}

HuntResult hunt_watched(std::vector<WatchedRead> reads, Body body, std::uint64_t allocations = 1,
                        std::uint64_t max_runs = 0) {
  FakeProgram program(64, std::move(body));
  program.reads = std::move(reads);
  program.allocations = allocations;
  return hunt(program, {.max_runs = max_runs});
}

/// Prints one of three texts, by the fill that it finds in site 7.
Body prints(const std::string& clean, const std::string& with_ff, const std::string& with_7b,
            Interval allocations = {1, 1}) {
  return [=](const Memory& memory) {
    const int fill = memory.read(7, allocations, kRead);
    if (fill == 0) return clean;
    return fill == 0xff ? with_ff : with_7b;
  };
}

std::set<SiteId> harmless(const HuntResult& result) {
  std::set<SiteId> ids;
  for (const OtherRead& other : result.other_reads) {
    if (other.is_harmless) ids.insert(other.site.id);
  }
  return ids;
}

TEST(GuidedHunt, TheWholeHuntOfOneCulpritTakesFewRuns) {
  const std::vector<std::pair<Body, std::uint64_t>> cases{
      {prints("sum 1", "sum nan", "sum inf"), 7},
      {prints("sum 1", "crash", "crash"), 8},
      {prints("peak 0.5", "peak 0.5", "peak 1.3e+36"), 8},
      {prints("count 3709", "count 3708", "count 2071693816"), 9},
      {prints("tokens 0 1 2 1 4", "tokens 0 0 0 0 0", "tokens 0 1 2 1 4"), 8},
      {prints("sum 0", "sum 255", "sum 123"), 8},
      // One number that moves a little is just what noise does.
      {prints("label 7", "label 0", "label 7"), 14},
      {prints("label 7", "label 0", "label 0"), 14},
  };
  for (const auto& [body, runs] : cases) {
    const HuntResult result = hunt_watched({read_of(7)}, body);
    ASSERT_EQ(blamed(result), std::set{id_of(7)});
    const Finding& finding = result.findings[0];
    EXPECT_EQ(result.runs, runs) << describe(finding.difference);
    EXPECT_EQ(finding.named_after_runs + finding.runs_to_confirm + finding.runs_to_narrow, runs);
    EXPECT_EQ(text(finding.allocations) + " " + text(finding.bytes), "1-1 40-103");
    EXPECT_EQ(finding.reader.value().file, "scale.cu");
  }
}

TEST(GuidedHunt, NoiseThatShowsAtOnceCostsLittle) {
  const Body body = prints("sum 1", "sum nan", "sum inf");
  const HuntResult result = hunt_watched({read_of(7)}, [&, run = 0](auto& memory) mutable {
    return "work " + std::to_string(1000 + 37 * ++run) + "\n" + body(memory);
  });
  EXPECT_EQ(blamed(result), std::set{id_of(7)});
  EXPECT_LE(result.runs, 8);
}

TEST(GuidedHunt, TheAllocationsAreEstablishedAndNotAssumed) {
  for (const auto& [matter, watched, runs] : {std::tuple{Interval{1, 50}, 1, 8},
                                              {Interval{17, 17}, 17, 8},
                                              {Interval{1, 1}, 1, 9},
                                              {Interval{9, 30}, 9, 20},
                                              {Interval{9, 30}, 12, 20}}) {
    const HuntResult result =
        hunt_watched({read_of(7, watched)}, prints("sum 1", "sum nan", "sum 1", matter), 50);
    EXPECT_EQ(text(result.findings.at(0).allocations), text(matter));
    EXPECT_LE(result.runs, runs) << text(matter);
  }
}

TEST(GuidedHunt, BytesThatTheWatchMissedAreSearchedFor) {
  const Body body = prints("sum 1", "sum nan", "sum 1");
  EXPECT_TRUE(hunt_watched({read_of(7)}, body).findings.at(0).bytes_are_watched);
  const Finding finding = hunt_watched({read_of(7, 1, {60, 63})}, body).findings.at(0);
  EXPECT_EQ(text(finding.bytes), text(kRead));
  EXPECT_FALSE(finding.bytes_are_watched);
}

TEST(GuidedHunt, AReadWithNoEffectIsHarmless) {
  const HuntResult clean = hunt_watched({read_of(3), read_of(9)}, [](auto&) { return sum(1); });
  EXPECT_EQ(clean.verdict, Verdict::kClean);
  EXPECT_EQ(harmless(clean), (std::set{id_of(3), id_of(9)}));
  EXPECT_EQ(hunt_watched({}, [](auto&) { return sum(1); }).runs, 5);

  const HuntResult mixed =
      hunt_watched({read_of(3), read_of(7), read_of(9)}, prints("sum 1", "sum nan", "sum 1"));
  EXPECT_EQ(blamed(mixed), std::set{id_of(7)});
  EXPECT_EQ(harmless(mixed), (std::set{id_of(3), id_of(9)}));
  EXPECT_LE(mixed.runs, 9);
}

TEST(GuidedHunt, AReadIsNotCalledHarmlessWithoutProof) {
  const auto is_undecided = [](const HuntResult& result) {
    return result.other_reads.size() == 1 && !result.other_reads[0].is_harmless;
  };
  EXPECT_TRUE(is_undecided(hunt_watched(
      {read_of(3)}, [](auto&) { return sum(1); }, 1, 4)));
  EXPECT_TRUE(is_undecided(hunt_watched({read_of(3)}, [](auto&) { return "fail"; })));
  EXPECT_TRUE(is_undecided(hunt_watched({read_of(3)}, [](auto&) { return "done"; })));
  EXPECT_TRUE(is_undecided(hunt_watched({read_of(500)}, [](auto&) { return sum(1); })));
}

TEST(GuidedHunt, WhatTheWatchIsBlindToIsStillFound) {
  const Body body = [](const Memory& memory) {
    return sum(memory.read(7, {1, 1}, kRead)) + "peak " + std::to_string(memory.read(60) == 0x7b) +
           "\nmean " + (memory.read(30, {1, 1}, kRead) == 0xff ? "nan" : "1");
  };
  const std::vector<std::vector<WatchedRead>> watches{
      {}, {read_of(7)}, {read_of(30), read_of(7)}, {read_of(60)}, {read_of(7, 99), read_of(2)}};
  for (const std::vector<WatchedRead>& reads : watches) {
    const HuntResult result = hunt_watched(reads, body);
    EXPECT_EQ(blamed(result), (std::set{id_of(7), id_of(30), id_of(60)}));
    for (const Finding& finding : result.findings) {
      EXPECT_EQ(text(finding.bytes), finding.site.id == id_of(60) ? "0-3" : text(kRead));
    }
  }
}

TEST(GuidedHunt, ReadsThatMatterOnlyTogetherAreBothFound) {
  const HuntResult result = hunt_watched({read_of(4), read_of(25)}, [](const Memory& memory) {
    return sum(memory.read(4, {1, 1}, kRead) != 0 && memory.read(25, {1, 1}, kRead) != 0);
  });
  EXPECT_EQ(blamed(result), (std::set{id_of(4), id_of(25)}));
}

TEST(GuidedHunt, AWatchedRunThatCrashesOrHangsIsNoResult) {
  for (const Ending ending : {Ending{Ending::Kind::kSignalled, 11}, {Ending::Kind::kTimedOut}}) {
    for (const std::string poisoned : {"sum 1", "sum nan"}) {
      FakeProgram program(100, prints("sum 1", poisoned, "sum 1"));
      program.reads = {read_of(7)};
      program.allocations = 1;
      program.watched_ending = ending;
      const HuntResult result = hunt(program, {});
      EXPECT_EQ(result.verdict, poisoned == "sum 1" ? Verdict::kClean : Verdict::kDependsOnFill);
      EXPECT_EQ(result.runs, poisoned == "sum 1" ? 7 : 8);
      EXPECT_TRUE(has(result.method, describe(ending)));
    }
  }
}

TEST(GuidedHunt, WhatIsCutShortIsASuspect) {
  for (std::uint64_t max_runs = 3; max_runs < 7; ++max_runs) {
    const HuntResult result =
        hunt_watched({read_of(7)}, prints("sum 1", "sum nan", "sum 1"), 1, max_runs);
    EXPECT_EQ(result.verdict, Verdict::kCannotTell);
    EXPECT_EQ(result.suspicion.value().suspects.at(0).id, id_of(7));
  }
}

/// The share of hunts that blame a harmless read, when a fair coin chooses what the program prints.
double chance_of_blame(const std::string& heads, const std::string& tails) {
  constexpr int kHunts = 2000;
  int blames = 0;
  for (int seed = 0; seed < kHunts; ++seed) {
    std::mt19937 random(seed);
    const auto body = [&](auto&) { return "rows 4\n" + (random() % 2 == 0 ? heads : tails); };
    blames += hunt_watched({read_of(7)}, body).findings.empty() ? 0 : 1;
  }
  return static_cast<double>(blames) / kHunts;
}

TEST(GuidedHunt, ACoinSeldomPassesForTheEffectOfAHarmlessRead) {
  EXPECT_LE(chance_of_blame("ticks 3", "ticks 4"), 0.001);
  EXPECT_LE(chance_of_blame("order 1 2 3", "order 3 1 2"), 0.02);
  EXPECT_LE(chance_of_blame("sum 1", "sum nan"), 0.04);
}

TEST(GuidedHunt, CoarseNoiseIsNeverBlamedAndHidesNoCulprit) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    const auto noise = [&] {
      return "ticks " + std::to_string(3 + (random() % (2 + seed % 5) == 0)) + "\n";
    };
    const std::vector reads{read_of(3), read_of(7)};
    const HuntResult correct = hunt_watched({read_of(7)}, [&](auto&) { return noise() + sum(1); });
    EXPECT_EQ(correct.verdict, Verdict::kClean) << seed;
    const HuntResult faulty = hunt_watched(reads, [&](auto& memory) {
      return noise() + sum(memory.read(7, {1, 1}, kRead));
    });
    ASSERT_EQ(blamed(faulty), std::set{id_of(7)}) << seed;
    EXPECT_EQ(text(faulty.findings[0].bytes), text(kRead)) << seed;
  }
}

TEST(GuidedHunt, NoiseThatAlternatesOrSetsInLateIsNotBlamed) {
  for (const std::string odd : {"order 3 1 2", "order 1 2 nan", "order 1 2 4e20", "crash"}) {
    for (int turn = 0; turn < 12; ++turn) {
      const auto is_blamed = [&](const std::function<bool(int)>& is_odd) {
        const auto body = [&, run = 0](auto&) mutable {
          return is_odd(++run) ? odd : "order 1 2 3";
        };
        return hunt_watched({read_of(7)}, body).verdict == Verdict::kDependsOnFill;
      };
      EXPECT_FALSE(is_blamed([&](int run) { return run > turn; })) << odd << turn;
      EXPECT_FALSE(is_blamed([&](int run) { return run <= turn; })) << odd << turn;
      EXPECT_FALSE(is_blamed([&](int run) { return run > turn && run % 2 == turn % 2; }))
          << odd << turn;
    }
  }
}

/// Calls from 100 up have lines, and so are the program's own.
SourceStack stack_of(std::initializer_list<std::uint64_t> calls) {
  SourceStack stack;
  for (const std::uint64_t call : calls) {
    stack.frames.push_back({.line = call < 100 ? 0 : call, .module = "app", .module_offset = call});
  }
  return stack;
}

TEST(GuidedHunt, AWatchedSiteIsMatchedWhateverItsRuntimesFrames) {
  const std::vector known{stack_of({1, 2, 101, 110, 9}), stack_of({1, 2, 102, 110, 9}),
                          stack_of({1, 2, 3, 103, 9}), stack_of({1, 2, 4, 103, 9})};
  EXPECT_EQ(same_stack(stack_of({1, 5, 6, 102, 110, 9}), known), 1);
  EXPECT_EQ(same_stack(stack_of({1, 5, 6, 101, 110}), known), 0);
  EXPECT_EQ(same_stack(stack_of({5, 4, 103, 9}), known), 3);
  EXPECT_EQ(same_stack(stack_of({5, 103, 9}), known), std::nullopt);
  EXPECT_EQ(same_stack(stack_of({1, 2, 104, 110, 9}), std::span(known).first(1)), std::nullopt);
}

TEST(GuidedHunt, TheReportNamesTheKernelAndTheWayThatWasTaken) {
  const HuntResult result =
      hunt_watched({read_of(7), read_of(9)}, prints("sum 1", "sum nan", "sum 1"));
  const HuntReport report = make_report(result, InjectedProgram({.command = {"solver"}}));
  const std::string words = report_as_text(report);
  EXPECT_TRUE(has(words, "read by    kernel scale at scale.cu:12\n"));
  EXPECT_TRUE(has(words, "Harmless read of memory allocated at site " + format_site(id_of(9))));
  EXPECT_TRUE(has(words, "A watched run saw uninitialized reads from 2 sites"));
  EXPECT_TRUE(has(words, "--alloc_fill_sites=" + format_site(id_of(7)) + ":1/40-103 "));
  const std::string json = hunt_as_json(report);
  for (const char* part : {R"("kernel": "scale")", R"("line": 12)", R"("found_by": "watch")",
                           R"("bytes_from_watch": true)", R"("harmless": true)"}) {
    EXPECT_TRUE(has(json, part));
  }
}

}  // namespace
}  // namespace strata::detail::hunting
