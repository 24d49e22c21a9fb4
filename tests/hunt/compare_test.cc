// What counts as a difference between two runs, and what is learned as noise.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "cli/hunt/compare/baseline.h"
#include "cli/hunt/compare/line_index.h"
#include "support/messages.h"

namespace strata::detail::hunting {
namespace {

using Names = std::vector<std::string>;

Outcome printing(std::string text) { return {{}, {{"out", std::move(text)}}, {}}; }

Baseline learned_from(const std::vector<std::string>& runs, const CompareRules& rules = {}) {
  Baseline baseline(printing(runs.front()), rules);
  for (const std::string& run : runs) {
    baseline.learn(printing(run));
    EXPECT_FALSE(baseline.compare(printing(run))) << "did not learn: " << run;
  }
  return baseline;
}

/// "same", or "before -> after".
std::string change(const Baseline& baseline, const std::string& text) {
  const auto difference = baseline.compare(printing(text));
  return difference ? difference->before + " -> " + difference->after : "same";
}

template <typename Number>
std::string bytes_of(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

TEST(HuntCompare, SteadyOutputIsComparedExactly) {
  const Baseline baseline = learned_from({"sum 1.50\nid 18446744073709551615 a3f\nPASS\n"});
  EXPECT_EQ(change(baseline, "sum 1.51\nid 18446744073709551615 a3f\nPASS\n"),
            "sum 1.50 -> sum 1.51");
  EXPECT_NE(change(baseline, "sum 1.50\nid 18446744073709551614 a3f\nPASS\n"), "same");
  EXPECT_NE(change(baseline, "sum 1.50\nid 18446744073709551615 a4f\nPASS\n"), "same");
  EXPECT_EQ(change(baseline, "sum 1.50\nid 18446744073709551615 a3f\nFAIL\n"), "PASS -> FAIL");
  EXPECT_EQ(change(baseline, "sum 1.50\nid 18446744073709551615 a3f\n"), "PASS -> (no such line)");
}

TEST(HuntCompare, TimingsAreNoiseEvenIfTwoRunsAgreed) {
  for (const auto& [first, second] :
       std::vector<std::pair<std::string, std::string>>{{"3 ms", "41 ms"},
                                                        {"3ms", "4ms"},
                                                        {"in 0.25s.", "in 1.5s."},
                                                        {"elapsed: 3", "elapsed: 9"},
                                                        {"  99.5 GB/s", "1203.1 GB/s"},
                                                        {"7.1 it/s", "inf it/s"},
                                                        {"[12:59:59.100] go", "[13:00:00.003] go"},
                                                        {"took 3, ok", "took 9, ok"},
                                                        {"took 3 s", "took 9 s"},
                                                        {"5s 20ms/step", "9s 31ms/step"},
                                                        {"pid 100", "pid 2000"}}) {
    const Baseline baseline = learned_from({"n=5, " + first});
    EXPECT_EQ(change(baseline, "n=5, " + second), "same") << first;
    EXPECT_NE(change(baseline, "n=6, " + second), "same") << first;
  }
}

TEST(HuntCompare, ResultsThatOnlyResembleTimingsAreCompared) {
  EXPECT_NE(change(learned_from({"n=1 s=2"}), "n=3 s=2"), "same");
  EXPECT_NE(change(learned_from({"n=1 s=2"}), "n=1 s=3"), "same");
  EXPECT_NE(change(learned_from({"time step error 0.5"}), "time step error 0.6"), "same");
  for (const std::string form : {"# samples", "wind # m/s", "after # cycles", "eta = #", "time = #",
                                 "took # iterations", "first # second 4", "h # s 4"}) {
    const auto with = [&](const char* value) {
      return std::string(form).replace(form.find('#'), 1, value);
    };
    EXPECT_NE(change(learned_from({with("5")}), with("6")), "same") << form;
  }
  EXPECT_NE(change(learned_from({"step 0.25 s"}), "step 1.3e36 s"), "same");
  EXPECT_FALSE(learned_from({"time: 1.5", "time: 2.5"}).coverage().has_wild_result);
}

TEST(HuntCompare, NoiseCoversAColumnAndNothingElse) {
  const Baseline baseline = learned_from({"a 1 0.5\na 2 0.7\nb 7\n", "a 1 0.6\na 2 0.7\nb 7\n"});
  EXPECT_EQ(change(baseline, "a 1 0.4\na 2 0.9\nb 7\n"), "same");
  EXPECT_EQ(change(baseline, "a 1 0.5\na 3 0.7\nb 7\n"), "a 2 0.7 -> a 3 0.7");
  EXPECT_EQ(change(baseline, "a 1 0.5\na 2 1.3e36\nb 7\n"), "a 2 0.7 -> a 2 1.3e36");
  EXPECT_EQ(baseline.coverage().noisy, Names{"out, line 1: a 1 0.5 (value 2, in 2 lines)"});
}

bool is_all_noise(const std::vector<std::string>& runs) {
  return learned_from(runs).coverage().all_noise == Names{"out"};
}

/// Two runs that print 0.25 and 0.75 for each "@".
std::vector<std::string> varying(const std::string& form) {
  std::vector<std::string> runs(2);
  for (const char letter : form) {
    runs[0] += letter == '@' ? "0.25" : std::string(1, letter);
    runs[1] += letter == '@' ? "0.75" : std::string(1, letter);
  }
  return runs;
}

TEST(HuntCompare, HeadersAndRowNumbersDoNotRedeemAnOutputOfNoise) {
  for (const char* form : {"@\n", "\xEF\xBB\xBF@\n", "price\n@\n", "solver 1.0\n2 rows\n@ @\n@ @\n",
                           "x1,ok\r\n@,@\r\n", "# 100 paths\nprice @\n", "step,loss\n1,@\n2,@\n",
                           "t=0.1 u=@\nt=0.2 u=@\nt=0.3 u=@\n", "Timings\ncopy 3 ms\npid 7\n"}) {
    EXPECT_TRUE(is_all_noise(varying(form))) << form;
    EXPECT_FALSE(learned_from(varying(form)).coverage().has_steady_result) << form;
  }
  for (const char* form :
       {"", "words\n", "1\n2\n3\n", "# 5\n", "4 4\n9 2\n@\n", "sum 5\nseed @\n", "@\nPASSED\n",
        "sum 5\ntook 3 ms\n", "7,@\n3,@\n4,@\n", "labels\ncat\ntook 3 ms\n"}) {
    EXPECT_FALSE(is_all_noise(varying(form))) << form;
  }
  EXPECT_FALSE(is_all_noise({"1.0000001\n", "1.0000002\n"}));
  EXPECT_FALSE(is_all_noise({"5.5\n1e-9\n", "5.5\n3e-9\n"})) << "5.5 is still compared closely";
}

TEST(HuntCompare, ABinaryOutputIsAllNoiseIfMostOfWhatFollowsItsHeaderIs) {
  const std::string header = "{'descr': '<i4', 'shape': (2,)} ";
  EXPECT_TRUE(is_all_noise({header + bytes_of<int>({1, 2}), header + bytes_of<int>({3, 4})}));
  EXPECT_TRUE(is_all_noise({bytes_of<int>({3, 1, 2, 3}), bytes_of<int>({3, 4, 5, 6})}));
  EXPECT_FALSE(is_all_noise({bytes_of<int>({3, 1, 2, 3}), bytes_of<int>({3, 1, 2, 6})}));
  EXPECT_FALSE(
      is_all_noise({bytes_of<float>({0, 1, 2}), bytes_of<float>({0, 1.000001, 2.000001})}));
}

TEST(HuntCompare, NoiseInResultsIsListedBeforeTimingsWhateverItsOutput) {
  const auto run = [](const char* printed, const char* written) {
    return Outcome{{}, {{"out", printed}, {"file", written}}, {}};
  };
  Baseline baseline(run("took 3 ms\nat 0x7f12a000000\nsum 1000 of 7\n", "2.5\n"), {});
  baseline.learn(run("took 4 ms\nat 0x7f55a000000\nsum 1001 of 7\n", "7.5\n"));
  EXPECT_EQ(baseline.coverage().noisy,
            (Names{"file, line 1: 2.5", "out, line 3: sum 1000 of 7 (value 1)",
                   "out, line 1: took 3 ms", "out, line 2: at 0x7f12a000000"}));
  EXPECT_EQ(baseline.coverage().all_noise, Names{"file"});
}

TEST(HuntCompare, TheListOfNoiseStaysShort) {
  std::string table;
  std::string named;
  for (int row = 0; row < 3000; ++row) {
    table += "5 @ @ 6 @\n";
    for (const char digit : std::to_string(row)) named += static_cast<char>(digit - '0' + 'a');
    named += row < 2999 ? ": 3 ms\n" : ": @\n";
  }
  EXPECT_EQ(learned_from(varying(table)).coverage().noisy,
            Names{"out, line 1: 5 0.25 0.25 6 0.25 (values 2-3, 5, in 3000 lines)"});
  const Names listed = learned_from(varying(named)).coverage().noisy;
  ASSERT_EQ(listed.size(), 1001);
  EXPECT_EQ(listed.front(), "out, line 3000: cjjj: 0.25");
  EXPECT_EQ(listed.back(), "out, lines of 2000 more wordings");
}

TEST(HuntCompare, RoundingInOneNumberIsAllowedInOthers) {
  const Baseline baseline = learned_from({"x 1.0000001 y 500.00000", "x 1.0000002 y 500.00000"});
  EXPECT_EQ(change(baseline, "x 1.0000001 y 500.00005"), "same");
  EXPECT_NE(change(baseline, "x 1.0000001 y 500.1"), "same");
}

TEST(HuntCompare, ANaNIsNeverNoiseAndIsReportedFirst) {
  Baseline baseline = learned_from({"n 1\nloss 0.1\n", "n 1\nloss 0.9\n"});
  for (const std::string word : {"nan", "-nan", "NaN", "inf", "-Infinity"}) {
    baseline.learn(printing("n 1\nloss " + word));
    const auto difference = baseline.compare(printing("n 2\nloss " + word));
    ASSERT_TRUE(difference) << word;
    EXPECT_EQ(difference->evidence, Evidence::kNotFinite);
    EXPECT_EQ(difference->where, "out, line 2");
  }
  EXPECT_EQ(change(learned_from({"info nan"}), "info -nan"), "same");
}

TEST(HuntCompare, ANaNShowsBetweenTwoRandomWords) {
  const Baseline baseline = learned_from(
      {"job abc loss 1.5 best inf saved to def.", "job ghi loss 1.5 best inf saved to jkl."});
  EXPECT_EQ(change(baseline, "job m7 loss 1.5 best inf saved to n8."), "same");
  const auto difference = baseline.compare(printing("job mno loss nan best inf saved to pqr."));
  ASSERT_TRUE(difference);
  EXPECT_EQ(difference->evidence, Evidence::kNotFinite);
}

TEST(HuntCompare, AnInfinityExcusesOnlyInfinitiesInItsOwnColumn) {
  const std::string first = "loss 7 best inf\n";
  const std::string next = "loss 7 best 7\n";
  const Baseline baseline = learned_from({first + next, first + next + next});
  EXPECT_EQ(change(baseline, first + first + next + next), "same");
  for (const char* last : {"loss nan best 7", "loss inf best 7", "loss 8 best 7", "loss 7 best nan",
                           "loss 7 best 8"}) {
    EXPECT_NE(change(baseline, first + last), "same") << last;
  }
}

TEST(HuntCompare, TheHuntsOwnVariablesAreNotCompared) {
  const Baseline baseline = learned_from({"STRATA_ALLOC_FILL_SITES=none\nSTRATA_COUNT 5\n"});
  EXPECT_EQ(
      change(baseline, "STRATA_ALLOC_FILL_SITES=d3\nSTRATA_HUNT_HEAL_AFTER=2\nSTRATA_COUNT 5\n"),
      "same");
  EXPECT_NE(change(baseline, "STRATA_ALLOC_FILL_SITES=none\nSTRATA_COUNT 6\n"), "same");
}

TEST(HuntCompare, AddressesAndRandomNamesAreLearned) {
  const Baseline baseline = learned_from({"at 0x7f12a0000000\nwrote /tmp/qzx.dat, 5 rows\n",
                                          "at 0x7fe4c0000000\nwrote /tmp/bbk.dat, 5 rows\n"});
  EXPECT_EQ(change(baseline, "at 0x7f0000000200\nwrote /tmp/a7_k.dat, 5 rows\n"), "same");
  EXPECT_NE(change(baseline, "at 0x7f0000000200\nwrote /tmp/abc.dat, 6 rows\n"), "same");
}

TEST(HuntCompare, AnAddressMayMoveEvenIfItHeldSteady) {
  const Baseline baseline = learned_from({"at 0x7fffffffd130"});
  EXPECT_EQ(change(baseline, "at 0x7fffffffd120"), "same");
  EXPECT_NE(change(baseline, "at 0x7b7b7b7b7b7b7b7b"), "same");
}

TEST(HuntCompare, ARandomWordExcusesNoOtherLine) {
  const std::string rest = "\nrunning 7\nrun 3 loss 0.5\nrun 8\n";
  const Baseline baseline = learned_from({"run abc" + rest, "run xyz" + rest});
  EXPECT_EQ(change(baseline, "run qqq" + rest), "same");
  EXPECT_NE(change(baseline, "run qqq\nrunning 9\nrun 3 loss 0.5\nrun 8\n"), "same");
  EXPECT_NE(change(baseline, "run qqq\nrunning 7\nrun 3 loss 0.6\nrun 8\n"), "same");
  EXPECT_NE(change(baseline, "run qqq\nrunning 7\nrun 3 loss 0.5\nrun 9\n"), "same");
}

TEST(HuntCompare, LinesThatVaryInNumberKeepTheirSteadyColumns) {
  const Baseline baseline = learned_from({"it 1 loss 7\nit 2 loss 7\n", "it 1 loss 7\n"});
  EXPECT_EQ(change(baseline, "it 1 loss 7\nit 2 loss 7\nit 3 loss 7\n"), "same");
  EXPECT_EQ(change(baseline, "it 1 loss 8\n"), "it 1 loss 7 -> it 1 loss 8");
}

TEST(HuntCompare, OrderMattersUntilItHasVaried) {
  const std::string first = "rank 0 sum 5\nrank 1 sum 7\ndone\n";
  const std::string swapped = "rank 1 sum 7\nrank 0 sum 5\ndone\n";
  EXPECT_NE(change(learned_from({first}), swapped), "same");
  const Baseline baseline = learned_from({first, swapped});
  EXPECT_EQ(change(baseline, "done\n" + std::string("rank 1 sum 7\nrank 0 sum 5\n")), "same");
  EXPECT_EQ(change(baseline, "rank 1 sum 8\nrank 0 sum 5\ndone\n"), "rank 1 sum 7 -> rank 1 sum 8");
}

TEST(HuntCompare, LinesFindTheirPartnersAcrossBatches) {
  std::vector<std::size_t> rows(3 * kBatchLines);
  std::iota(rows.begin(), rows.end(), 0);
  const auto shuffled = [&](unsigned seed) {
    std::shuffle(rows.begin(), rows.end(), std::mt19937(seed));
    std::string text;
    for (const std::size_t row : rows) {
      text += (row % 2 == 0 ? "even " : "odd ") + std::to_string(row) + " is 5\n";
    }
    return text;
  };
  const Baseline baseline = learned_from({shuffled(1), shuffled(2)});
  EXPECT_EQ(baseline.coverage().noisy, Names{"out, the order of its lines"});
  std::string text = shuffled(3);
  const std::size_t line = std::ranges::find(rows, 70001) - rows.begin() + 1;
  text.replace(text.find("odd 70001 is 5"), 14, "odd 70001 is 6");
  const auto difference = baseline.compare(printing(text));
  ASSERT_TRUE(difference);
  EXPECT_EQ(difference->where, "out, line " + std::to_string(line));
  EXPECT_EQ(difference->before, "odd 70001 is 5");
}

TEST(HuntCompare, LongLinesThatDifferOnlyAtTheEndMayComeInAnyOrder) {
  std::string zeros;
  for (int i = 0; i < 7000; ++i) zeros += "0.00000000 ";
  const auto ending_in = [&](std::string_view digits) {
    std::string text;
    for (const char digit : digits) text += zeros + digit + '\n';
    return text;
  };
  const Baseline baseline = learned_from({ending_in("123"), ending_in("312")});
  EXPECT_EQ(change(baseline, ending_in("231")), "same");
  EXPECT_NE(change(baseline, ending_in("124")), "same");
}

TEST(HuntCompare, ALineThatOnlySomeRunsPrintIsListed) {
  EXPECT_EQ(learned_from({"sum 5\n", "retry\nsum 5\n"}).coverage().noisy,
            Names{"out, lines that only some runs have, such as: retry"});
}

TEST(HuntCompare, AProgressBarMayRedrawAnyNumberOfTimes) {
  const Baseline baseline = learned_from({"at 10%\rat 90%\nsum 2\n", "at 50%\nsum 2\n"});
  EXPECT_EQ(change(baseline, "at 1%\rat 2%\rat 3%\nsum 2\n"), "same");
  EXPECT_EQ(change(baseline, "at 1%\nsum 3\n"), "sum 2 -> sum 3");
  EXPECT_NE(change(baseline, "at nan%\nsum 2\n"), "same");
}

TEST(HuntCompare, TolerancesAndIgnoredLines) {
  const Baseline baseline =
      learned_from({"x 100 y 0.0\nhost12 up\n"},
                   {{.relative = 0.01, .absolute = 0.1}, LineFilter({"^host[\\d]\\d* "})});
  EXPECT_EQ(change(baseline, "x 101 y -0.05\nhost7 down nan\n"), "same");
  EXPECT_NE(change(baseline, "x 102 y 0.0\n"), "same");
  EXPECT_NE(change(baseline, "x 100 y 0.2\n"), "same");
  EXPECT_TRUE(has(error_of([] { LineFilter({"a(b"}); }), "--ignore='a(b' is not"));
}

TEST(HuntCompare, ALongLineIsCutDownToTheChange) {
  std::string before;
  for (int i = 0; i < 1000; ++i) before += std::to_string(i) + ",";
  std::string after = before;
  after.replace(after.find(",700,"), 5, ",nan,");
  const std::string shown = change(learned_from({before}), after);
  EXPECT_TRUE(has(shown, "699,nan,701"));
  EXPECT_LT(shown.size(), 300);
}

TEST(HuntCompare, BinaryOutputIsExactApartFromTheWordsThatVaried) {
  const Baseline baseline =
      learned_from({bytes_of<int>({0, 1000000, 5}), bytes_of<int>({0, 1000001, 5})});
  EXPECT_EQ(change(baseline, bytes_of<int>({0, -9, 5})), "same");
  EXPECT_EQ(change(baseline, bytes_of<int>({0, 1000000, 6})), "05 00 00 00 -> 06 00 00 00");
  EXPECT_EQ(change(baseline, bytes_of<int>({0})), "12 bytes -> 4 bytes");
}

template <typename Float>
void expect_rounding_is_learned() {
  const auto next = [](Float value) { return std::nextafter(value, Float{100}); };
  const Float third = Float{1} / 3;
  const Baseline baseline = learned_from({bytes_of<Float>({0, third, 2, 3, 4, 5}),
                                          bytes_of<Float>({0, next(third), 2, 3, next(4), 5})});
  EXPECT_EQ(change(baseline, bytes_of<Float>({0, third, next(2), next(3), 4, next(5)})), "same");
  EXPECT_NE(change(baseline, bytes_of<Float>({0, third, Float{2.01}, 3, 4, 5})), "same");
  EXPECT_NE(change(baseline, bytes_of<Float>({0, NAN, 2, 3, 4, 5})), "same");
}

TEST(HuntCompare, RoundingIsLearnedInArraysOfFloatsAndDoubles) {
  expect_rounding_is_learned<float>();
  expect_rounding_is_learned<double>();
}

TEST(HuntCompare, RoundingInLargeNumbersExcusesSmallOnesOnlyOnceASumHasCancelled) {
  const auto run = [](float large, float small, float other) {
    return bytes_of<float>({large, large, large, small, other, 0});
  };
  Baseline baseline = learned_from({run(1e8F, 0.5F, 2), run(1.00001e8F, 0.5F, 2)});
  EXPECT_NE(change(baseline, run(1e8F, 9.5F, 2)), "same");
  baseline.learn(printing(run(1.00001e8F, 9.5F, 2)));
  EXPECT_EQ(change(baseline, run(1e8F, 0.5F, 30)), "same");
  EXPECT_EQ(
      baseline.coverage().noisy,
      Names{"out, the last bits of its floating-point numbers, and any change of up to 1000"});
}

}  // namespace
}  // namespace strata::detail::hunting
