// The text of findings, which of them are reported, and their way to `strata run`.
#include <deque>
#include <filesystem>

#include "checks/findings.h"
#include "checks_fixture.h"
#include "sites/kernel_name.h"

namespace checks_test {
namespace {

using namespace detail;

constexpr const char* kScale = "_Z5scaleIfEvPT_";  // void scale<float>(float*)

class FindingsTest : public testing::Test {
 protected:
  void SetUp() override {
    logged.clear();
    set_log_sink([](LogLevel /*level*/, const char* text) { logged.append(text).append("\n"); });
  }
  void TearDown() override { set_log_sink(nullptr); }

  static std::string take_reports() { return std::exchange(logged, ""); }

  /// Python frames need no binary to be looked up.
  const Site* site(const std::string& file, std::uint64_t line) {
    return &sites_.emplace_back(sites_.size() + 1,
                                CallStack{{Frame::Kind::kPython, file, line, "step"}});
  }

  /// With `line` 0 it has no line info.
  Finding access(const std::string& kind, const std::string& kernel, std::uint64_t line) {
    Finding finding{kind, "a read", block_};
    finding.launches = {{kernel, launch_}};
    finding.access = {.code_offset = 0x1a0, .block = {3, 0, 0}, .thread = {31, 2, 1}};
    if (line != 0) finding.access->source.frames = {{"scale", "/src/k.cu", line}};
    return finding;
  }

  static Suppressions rules(std::string_view text) { return {text, "rules"}; }

  static inline std::string logged;
  std::deque<Site> sites_;
  const Site* block_ = site("/src/a.py", 1);
  const Site* launch_ = site("/src/a.py", 2);
};

TEST_F(FindingsTest, AnAccessHasEveryLineAndLeadsWithTheUsersFrame) {
  Finding finding = access("use after free", kScale, 12);
  finding.access->source = {
      {{"load", "/include/cub/load.h", 40}, {"fetch", "/src/k.cu", 7}, {"scale", "/src/k.cu", 12}},
      1};
  finding.launches[0].captured_at = site("/src/a.py", 3);
  finding.launches[0].python_was_at = site("/src/a.py", 4);
  finding.freed_at = site("/src/a.py", 5);
  finding.copied_to = site("/src/a.py", 6);
  const TempFolder folder;
  EXPECT_TRUE(Findings(folder.path()).add(finding));
  const std::string text = R"(use after free: a read
  in kernel scale<float>
  by thread (31,2,1) of block (3,0,0)
  read at /src/k.cu:7 in fetch
    inlined from /include/cub/load.h:40 in load
    from /src/k.cu:12 in scale
  launched at /src/a.py:2 in step
  captured at /src/a.py:3 in step
  while Python was last at /src/a.py:4 in step
  allocated at /src/a.py:1 in step
  freed at /src/a.py:5 in step
  copied to a block from /src/a.py:6 in step
  site 000000000001)";
  EXPECT_EQ(take_reports(), text + "\n");
  EXPECT_EQ(finding_as_text(read_findings(folder.path()).at(0)), text);
}

TEST_F(FindingsTest, WithoutLineInfoAnAccessHasItsOffsetAndAHint) {
  Finding finding = access("buffer overflow", "", 0);
  finding.access->writes = true;
  Findings("").add(finding);
  EXPECT_MENTIONS(
      take_reports(),
      "  in an unnamed kernel\n  by thread (31,2,1) of block (3,0,0)\n  written at code "
      "offset 0x1a0; compile with -lineinfo to get the line\n  launched at ");
}

TEST_F(FindingsTest, AFaultListsItsSuspectsAndNoRuleForOneOfThemHidesIt) {
  Finding finding{"illegal address", "a fault"};
  finding.launches = {{kScale, launch_}, {"f", block_, launch_}};
  Findings("", rules("kernel=scale\nfile=a.py")).add(finding);
  EXPECT_EQ(take_reports(), R"(illegal address: a fault
  the last launches, latest first:
    kernel scale<float>, launched at /src/a.py:2 in step
    kernel f, launched at /src/a.py:1 in step, captured at /src/a.py:2 in step
)");
}

TEST_F(FindingsTest, UnwrittenMemoryIsReportedOnceForItsSiteAndOtherAccessesForEachLine) {
  Findings findings("");
  EXPECT_TRUE(findings.add(access("uninitialized read", "f", 1)));
  EXPECT_FALSE(findings.add(access("uninitialized read", "g", 2)));
  EXPECT_TRUE(findings.add(access("buffer overflow", "f", 1)));
  EXPECT_FALSE(findings.add(access("buffer overflow", "g", 1)));
  EXPECT_TRUE(findings.add(access("buffer overflow", "f", 2)));
  EXPECT_TRUE(findings.add(access("buffer overflow", "f", 0)));
  EXPECT_FALSE(findings.add(access("buffer overflow", "f", 0)));
  EXPECT_TRUE(findings.add(access("buffer overflow", "g", 0)));
  block_ = site("/src/a.py", 9);
  EXPECT_TRUE(findings.add(access("uninitialized read", "f", 1)));
  EXPECT_EQ(findings.count(), 6U);
}

TEST_F(FindingsTest, ARedZoneDoesNotRepeatWhatAKernelWasCaughtAt) {
  for (const char* text : {"", "kernel=f"}) {
    Findings findings("", rules(text));
    findings.add(access("buffer overflow", "f", 1));
    EXPECT_FALSE(findings.add({"buffer overflow", "a write", block_}));
    EXPECT_TRUE(findings.add({"buffer underflow", "a write", block_}));
    EXPECT_TRUE(findings.add({"buffer overflow", "a write", launch_}));
  }
}

TEST_F(FindingsTest, ASuppressedFindingIsRecordedOnceAndHidesNoOther) {
  const TempFolder folder;
  Findings findings(folder.path(), rules("# Padding.\nkernel=f"));
  for (const int line : {1, 1, 2}) {
    EXPECT_FALSE(findings.add(access("uninitialized read", "f", line)));
  }
  EXPECT_EQ(take_reports(), "");
  EXPECT_EQ(findings.count(), 0U);
  EXPECT_TRUE(findings.add(access("uninitialized read", "g", 1)));
  EXPECT_MENTIONS(take_reports(), "in kernel g\n");

  const std::vector<FindingReport> reports = read_findings(folder.path());
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_EQ(reports[0].suppressed_by, 2U);
  EXPECT_EQ(count_findings(folder.path()), 1U);
}

TEST_F(FindingsTest, ACopyOfUnwrittenMemoryCountsAsItsSitesRead) {
  const Finding copy{"uninitialized read", "a copy", block_, nullptr, launch_, "copy"};
  Findings findings("", rules("kernel=f"));
  EXPECT_FALSE(findings.add(access("uninitialized read", "f", 1)));
  EXPECT_TRUE(findings.add(copy));
  EXPECT_FALSE(findings.add(access("uninitialized read", "g", 1)));
}

TEST_F(FindingsTest, AnyTextSurvivesTheFileAndARecordThatIsCutShortStillCounts) {
  const TempFolder folder;
  const std::string odd = "/a \"b\"\\\n\xE9 1.py";
  Findings(folder.path()).add({"leak", odd, site(odd, 1)});
  const FindingReport report = read_findings(folder.path()).at(0);
  EXPECT_EQ(report.detail, odd);
  EXPECT_EQ(report.allocated_at.value_or(SourceStack{}).frames.at(0).file, odd);

  const auto file = std::filesystem::directory_iterator(folder.path())->path();
  for (auto bytes = std::filesystem::file_size(file); bytes > 0; --bytes) {
    std::filesystem::resize_file(file, bytes);
    const std::vector<FindingReport> cut = read_findings(folder.path());
    ASSERT_EQ(cut.size(), 1U) << bytes;
    EXPECT_FALSE(cut[0].suppressed_by) << bytes;
    EXPECT_NE(finding_as_text(cut[0]), "");
  }
}

TEST(KernelName, ShortOnesAreWhole) {
  EXPECT_EQ(short_kernel_name("f"), "f");
  EXPECT_EQ(short_kernel_name("_ZN6solver4stepEPfi"), "solver::step");
  EXPECT_EQ(short_kernel_name(kScale), "scale<float>");
  EXPECT_EQ(short_kernel_name("_Z" + std::string(500, '!')).size(), 120U);
}

TEST(KernelName, ALibrarysKernelShowsItsOperation) {
  EXPECT_EQ(
      short_kernel_name("_ZN2at6native18elementwise_kernelILi128ELi2EZNS0_22gpu_kernel_impl_"
                        "nocastINS0_13AUnaryFunctorIfffNS0_15binary_"
                        "internal10MulFunctorIfEEEEEEvRNS_18TensorIteratorBaseERKT_EUliE_EEviT1_"),
      "at::native::elementwise_kernel<... gpu_kernel_impl_nocast, AUnaryFunctor, MulFunctor ...>");
  EXPECT_EQ(short_kernel_name(
                "_ZN2at6native29vectorized_elementwise_kernelILi4EZZZNS0_18GeluCUDAKernelImplERNS_"
                "18TensorIteratorBaseEiENKUlvE_clEvENKUlvE_clEvEUlfE_St5arrayIPcLm2EEEEviT0_T1_"),
            "at::native::vectorized_elementwise_kernel<4, GeluCUDAKernelImpl::lambda, array<char*, "
            "2ul>>");
  EXPECT_EQ(
      short_kernel_name("_ZN3cub17CUB_300001_SM_7506detail8for_each13static_kernelINS2_12policy_"
                        "hub_t12policy_500_tEmN6thrust23THRUST_300001_SM_750_NS8cuda_cub20__"
                        "uninitialized_fill7functorINS7_10device_ptrIfEEfEEEEvT0_T1_"),
      "cub::CUB_300001_SM_750::detail::for_each::static_kernel<... __uninitialized_fill, functor "
      "...>");
  EXPECT_EQ(short_kernel_name("_Z4gemvIfENSt9enable_ifIXgtstT_Li1EEvE4typeES1_"), "gemv<float>");
}

}  // namespace
}  // namespace checks_test
