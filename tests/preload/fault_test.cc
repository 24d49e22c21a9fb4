// A kernel's fault is a finding that names the launch, however the program goes on.
#include <unistd.h>

#include "preload/kernels.h"
#include "strata/strata.h"

namespace strata::detail {
namespace {

constexpr const char* kOnlyTheCulprit = "  in kernel scatter\n";

/// The simulator counts a fault among its violations.
void forgive_the_fault() { EXPECT_STRNE(standInViolations(), ""); }

void launch_scatter(StreamHandle stream = nullptr) {
  StandInKernel kernel = wild_kernel("_Z7scatterPil");
  launch(kernel, 0, stream);
}

void launch_harmless(const char* name, StreamHandle stream = nullptr) {
  StandInKernel kernel = kernel_named(name);
  launch(kernel, 0, stream);
}

/// Returns the report.
std::string one_finding(const std::function<void()>& body, const std::string& flag = "--check",
                        const std::vector<std::string>& variables = {}) {
  const auto forgiven = [&] {
    body();
    forgive_the_fault();
  };
  const ProgramResult result = run_injected({flag}, forgiven, variables);
  EXPECT_EQ(result.status, 1) << result.err;
  EXPECT_TRUE(has(result.err, " 1 finding"));
  return result.err;
}

TEST(InjectedFaults, AProgramThatIgnoresErrorsFailsUnderEachCheck) {
  const auto body = [] {
    const Address block = device_block(4000);
    launch_scatter();
    cuMemFree_v2(block);
  };
  for (const char* flag : {"--check", "--check_leaks", "--check_frees", "--guard_pages=1"}) {
    const std::string report = one_finding(body, flag);
    EXPECT_TRUE(has(report, "illegal address: a kernel touched an unmapped address"));
    EXPECT_TRUE(has(report, kOnlyTheCulprit));
    EXPECT_TRUE(has(report, "launched at"));
  }
}

TEST(InjectedFaults, WithNoCheckItIsTheProgramsOwnBusiness) {
  const auto body = [] {
    cuMemFree_v2(device_block(1));
    launch_scatter();
    EXPECT_EQ(cuStreamQuery(nullptr), Status::kIllegalAddress);
    EXPECT_EQ(cuCtxSynchronize(), Status::kIllegalAddress);
    forgive_the_fault();
  };
  EXPECT_EQ(injected({}, body), "");
  EXPECT_EQ(injected({"--alloc_fill_value=255"}, body), "");
}

TEST(InjectedFaults, ItIsFoundEvenIfNoCallEverReturnsIt) {
  const std::vector<std::function<void()>> endings{[] {}, [] { cuDevicePrimaryCtxReset(0); },
                                                   [] { cuDevicePrimaryCtxReset_v2(0); },
                                                   [] { cuDevicePrimaryCtxRelease_v2(0); }};
  for (const char* flag : {"--check", "--check_leaks"}) {
    for (const auto& ending : endings) {
      const auto body = [&] {
        launch_scatter();
        ending();
      };
      EXPECT_TRUE(has(one_finding(body, flag), kOnlyTheCulprit));
    }
  }
}

TEST(InjectedFaults, TheReportIsOutBeforeTheProgramLearnsOfIt) {
  const std::vector<std::function<Status(Address, EventHandle)>> calls{
      [](Address, EventHandle) { return cuCtxSynchronize(); },
      [](Address, EventHandle) { return cuStreamSynchronize(nullptr); },
      [](Address, EventHandle) { return cuStreamQuery(nullptr); },
      [](Address, EventHandle event) { return cuEventSynchronize(event); },
      [](Address, EventHandle event) { return cuEventQuery(event); },
      [](Address block, EventHandle) { return cuMemFree_v2(block); }};
  for (const auto& call : calls) {
    const auto body = [&] {
      const Address block = device_block(100);
      EventHandle event = nullptr;
      EXPECT_OK(cuEventCreate(&event, 0));
      launch_scatter();
      cuEventRecord(event, nullptr);
      _exit(call(block, event) == Status::kIllegalAddress ? 0 : 98);
    };
    EXPECT_TRUE(has(one_finding(body), kOnlyTheCulprit));
  }
}

TEST(InjectedFaults, EveryKindOfLaunchIsNamed) {
  bool is_function = false;
  for (const Launcher& launcher : every_launcher()) {
    is_function = !is_function;
    const auto body = [&] {
      StandInKernel kernel = wild_kernel("_Z7scatterPil");
      kernel.is_function = is_function;
      EXPECT_OK(launcher(kernel, 0));
    };
    EXPECT_TRUE(has(one_finding(body), kOnlyTheCulprit));
  }
}

TEST(InjectedFaults, FinishedAndRefusedLaunchesAreNotSuspects) {
  const auto body = [] {
    launch_harmless("before_a_device_wait", new_stream());
    EXPECT_OK(cuCtxSynchronize());
    StreamHandle stream = new_stream();
    launch_harmless("before_a_stream_wait", stream);
    EXPECT_OK(cuStreamSynchronize(stream));
    launch_harmless("on_a_stream_that_went_idle");
    EXPECT_EQ(cuGraphLaunch(pointer_to(12345), nullptr), Status::kInvalidValue);
    launch_scatter();
    launch_harmless("after_the_fault");
  };
  EXPECT_TRUE(has(one_finding(body), kOnlyTheCulprit));
}

TEST(InjectedFaults, UnfinishedLaunchesAreListedOnceEachAndTheLatestFirst) {
  const std::string report = one_finding([] {
    StreamHandle stream = new_stream();
    const std::uint64_t hold = standInHold(stream);
    launch_scatter(stream);
    EXPECT_OK(cuStreamSynchronize(new_stream()));
    for (int step = 0; step < 1000; ++step) launch_harmless("looped", stream);
    standInRelease(hold);
  });
  EXPECT_TRUE(has(report, "CUDA_LAUNCH_BLOCKING=1"));
  EXPECT_TRUE(has(report, "kernel scatter, launched at"));
  EXPECT_LT(report.find("kernel looped"), report.find("kernel scatter")) << report;
  EXPECT_EQ(report.find("kernel looped"), report.rfind("kernel looped")) << report;
}

TEST(InjectedFaults, AListThatIsCutShortSaysSo) {
  const std::string report = one_finding([] {
    const std::uint64_t hold = standInHold(nullptr);
    launch_scatter();
    for (int i = 0; i < 100; ++i) launch_harmless(("later" + std::to_string(i)).c_str());
    standInRelease(hold);
  });
  EXPECT_TRUE(has(report, "kernel later99"));
  EXPECT_TRUE(has(report, "an earlier one than those listed"));
}

TEST(InjectedFaults, BlockingLaunchesLeaveOneSuspect) {
  const auto body = [] {
    launch_harmless("elsewhere", new_stream());
    launch_scatter(new_stream());
  };
  EXPECT_TRUE(has(one_finding(body), "kernel elsewhere"));
  EXPECT_TRUE(has(one_finding(body, "--check", {"CUDA_LAUNCH_BLOCKING=1"}), kOnlyTheCulprit));
}

TEST(InjectedFaults, ACaptureSurvivesAndItsGraphsLaunchIsTheSuspect) {
  const std::string report = one_finding([] {
    StreamHandle other = new_stream();
    void* graph = capture([&](StreamHandle stream) {
      launch_scatter(stream);
      launch_harmless("beside_the_capture", other);
    });
    EXPECT_OK(cuCtxSynchronize());
    EXPECT_OK(cuGraphLaunch(graph, nullptr));
  });
  EXPECT_TRUE(has(report, "  in an unnamed kernel\n  launched at"));
}

TEST(InjectedFaults, AGuardPagesFaultNamesTheLaunchAndTheBlocks) {
  const auto body = [] {
    const Address block = device_block(4096);
    StandInKernel kernel{"stencil", {}, [=](const void*) {
                           return SimKernel{.reads = {{block + 4096, 4}}};
                         }};
    launch(kernel);
  };
  const std::string report = one_finding(body, "--guard_pages=1");
  EXPECT_TRUE(has(report, "  in kernel stencil\n"));
  EXPECT_TRUE(has(report, "4.00 KiB in 1 block"));
}

TEST(InjectedFaults, EachErrorOfAKernelHasItsKindAndOthersAreWarnings) {
  const auto fault_with = [](int code) {
    return [code] {
      standInReportFaultsAs(Status{code});
      launch_scatter();
    };
  };
  EXPECT_TRUE(has(one_finding(fault_with(716)), "misaligned address: "));
  EXPECT_TRUE(has(one_finding(fault_with(710)), "device assert: "));
  EXPECT_TRUE(has(one_finding(fault_with(715)), "kernel fault: a kernel ran an illegal instr"));
  EXPECT_TRUE(has(one_finding(fault_with(719)), "kernel fault: "));
  const auto ended_from_outside = [&] {
    fault_with(810)();
    forgive_the_fault();
  };
  EXPECT_TRUE(has(injected({"--check"}, ended_from_outside), "the checks are incomplete"));
}

TEST(InjectedFaults, AnOldDriverGivesTheLaunchWithoutItsName) {
  const OldDriver driver(12000);
  const std::string report = one_finding([] { launch_scatter(); }, "--check", driver.variables());
  EXPECT_TRUE(has(report, "  in an unnamed kernel\n  launched at"));
}

TEST(LinkedFaults, AFreeThatFailsReportsItAtOnce) {
  const auto body = [] {
    void* block = nullptr;
    EXPECT_OK(strata_malloc(&block, 100));
    launch_scatter();
    testing::internal::CaptureStderr();
    EXPECT_EQ(strata_free(block), static_cast<int>(Status::kIllegalAddress));
    EXPECT_TRUE(has(testing::internal::GetCapturedStderr(), "illegal address: "));
    forgive_the_fault();
  };
  linked(body, {"STRATA_CHECK=1"});
}

}  // namespace
}  // namespace strata::detail
