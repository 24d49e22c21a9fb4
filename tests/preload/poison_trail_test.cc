// The launches that a hunt's run lists, and the healing by which it finds the one that matters.
#include <array>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <optional>

#include "base/temporary_folder.h"
#include "checks/launch_file.h"
#include "preload/kernels.h"
#include "strata/allocator.h"

namespace strata::detail {
namespace {

constexpr int kPoison = 0xFF;
constexpr int kBaseline = 0x11;
constexpr std::size_t kBytes = 4000;
constexpr std::size_t kTooSmallToPoison = 1000;

struct HuntRun {
  std::string launches;  ///< "1 name 0-3999; " for each.
  std::string printed;
};

HuntRun hunt_run(const std::function<void()>& body, std::vector<std::string> variables = {},
                 const std::string& sites = "all") {
  static std::optional<TemporaryFolder> folder;  // The run's own copy goes at its exit.
  folder.emplace();
  variables.emplace_back("STRATA_HUNT_LIST_LAUNCHES=1");
  HuntRun run;
  run.printed =
      injected({"--alloc_fill_value=255", "--alloc_fill_baseline=17", "--alloc_fill_min_bytes=1024",
                "--alloc_fill_sites=" + sites, "--report_dir=" + folder->path()},
               body, variables);
  for (const SuspectLaunch& launch : read_suspect_launches(folder->path())) {
    EXPECT_FALSE(launch.launched_at.empty());
    run.launches += std::to_string(launch.ordinal) + " " + launch.kernel +
                    (launch.is_graph ? "graph" : "") + (launch.is_copy ? "copy" : "");
    if (const auto bytes = launch.poisoned_bytes) {
      run.launches += " " + std::to_string(bytes->first) + "-" + std::to_string(bytes->last);
    }
    run.launches += "; ";
  }
  return run;
}

std::string heal_before(int ordinal) {
  return "STRATA_HUNT_HEAL_BEFORE=" + std::to_string(ordinal);
}
std::string heal_after(int ordinal) { return "STRATA_HUNT_HEAL_AFTER=" + std::to_string(ordinal); }

void run_kernel(const char* name, Address argument, const std::function<void(Address)>& body = {},
                StreamHandle stream = nullptr) {
  StandInKernel kernel = kernel_named(name, body);
  EXPECT_OK(launch(kernel, argument, stream));
}

void write_bytes(Address start, std::size_t bytes) {
  run_kernel("write", start, [=](Address to) { std::memset(pointer_to(to), 1, bytes); });
}

void print_byte(Address address) {
  run_kernel("print", address, [](Address from) {
    std::fprintf(stderr, "<%x>", *static_cast<const unsigned char*>(pointer_to(from)));
  });
}

TEST(PoisonTrail, ASleepingBlockIsNotReadAndIsHealedAtItsWake) {
  const auto body = [] {
    const Address awake = device_block(kBytes);
    const TagScope scope("cache");
    const Address sleeper = address_of(Allocator::global().allocate(Place::gpu(0), kBytes));
    Allocator::global().sleep();
    run_kernel("passes", sleeper);
    run_kernel("reads", awake);
    Allocator::global().wake();
    print_byte(sleeper);
  };
  const HuntRun listing = hunt_run(body);
  EXPECT_EQ(listing.launches, "1 reads 0-3999; 2 print 0-3999; ");
  EXPECT_EQ(listing.printed, "<ff>");
  EXPECT_EQ(hunt_run(body, {heal_before(1)}).printed, "<11>");
}

TEST(PoisonTrail, ALaunchIsListedWhileItPointsIntoABlockWithPoison) {
  const std::vector<std::function<Address()>> kinds{
      [] { return device_block(kBytes); }, [] { return ordered_block(kBytes, nullptr); },
      [] { return managed_block(kBytes); }, [] { return address_of(pinned_block(kBytes)); }};
  for (const auto& allocate : kinds) {
    const auto body = [&] {
      const Address block = allocate();
      run_kernel("unrelated", device_block(kTooSmallToPoison));
      write_bytes(block, 3000);
      run_kernel("inside", block + 8);
      run_kernel("outside", block + kBytes);
      write_bytes(block + 3000, 1000);
      run_kernel("too_late", block);
    };
    EXPECT_EQ(hunt_run(body).launches, "1 write 0-3999; 2 inside 3000-3999; 3 write 3000-3999; ");
  }
}

TEST(PoisonTrail, EveryKindOfLaunchHasItsParametersRead) {
  const auto body = [] {
    const Address block = device_block(kBytes);
    for (const bool is_function : {false, true}) {
      for (const Launcher& launcher : every_launcher()) {
        StandInKernel kernel = kernel_named("k");
        kernel.is_function = is_function;
        EXPECT_OK(launcher(kernel, 7));
        EXPECT_OK(launcher(kernel, block));
      }
    }
  };
  std::string expected;
  for (std::size_t i = 1; i <= 2 * every_launcher().size(); ++i) {
    expected += std::to_string(i) + " k 0-3999; ";
  }
  EXPECT_EQ(hunt_run(body).launches, expected);
}

TEST(PoisonTrail, APointerCountsInsideAStructureAndInAnUploadedTable) {
  const auto body = [] {
    std::array<Address, 16> map{};
    map[9] = device_block(kBytes);
    int scalar = 0;
    std::array<void*, 2> values{&scalar, &map};
    StandInKernel kernel = kernel_named("by_value");
    kernel.parameter_bytes = {sizeof scalar, sizeof map};
    EXPECT_OK(cuLaunchKernel(&kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, values.data(), nullptr));

    const Address table = device_block(sizeof map);
    run_kernel("before_the_upload", table);
    EXPECT_OK(cuMemcpyHtoDAsync_v2(table, &map, sizeof map, nullptr));
    run_kernel("by_table", table);
  };
  EXPECT_EQ(hunt_run(body).launches, "1 by_value 0-3999; 2 by_table 0-3999; ");
}

TEST(PoisonTrail, OnlyLaunchesBeforeTheHealingSeePoisonAndLaterBlocksHaveNone) {
  const auto body = [] {
    const Address first = device_block(kBytes);
    const Address second = ordered_block(kBytes, nullptr);
    for (const Address block : {first, first, second}) print_byte(block);
    print_byte(device_block(kBytes));
  };
  EXPECT_EQ(hunt_run(body).printed, "<ff><ff><ff><ff>");
  EXPECT_EQ(hunt_run(body, {heal_before(1)}).printed, "<11><11><11><11>");
  const HuntRun second = hunt_run(body, {heal_before(2)});
  EXPECT_EQ(second.printed, "<ff><11><11><11>");
  EXPECT_EQ(second.launches, "1 print 0-3999; 2 print 0-3999; ");
  EXPECT_EQ(hunt_run(body, {heal_after(2)}).printed, "<ff><ff><11><11>");
  EXPECT_EQ(hunt_run(body, {heal_before(5)}).printed, "<ff><ff><ff><ff>");
}

TEST(PoisonTrail, HealingLeavesWrittenDataAlone) {
  const auto body = [] {
    constexpr std::size_t kOddSize = 3 * kMiB + 3;
    const Address block = device_block(kOddSize);
    EXPECT_OK(cuMemsetD8Async(block + 100, kPoison, 20, nullptr));
    write_bytes(block + 201, 1);
    run_kernel("read", block);
    EXPECT_TRUE(is_filled_with(block, 100, kBaseline));
    EXPECT_TRUE(is_filled_with(block + 100, 20, kPoison));
    EXPECT_TRUE(is_filled_with(block + 120, 80, kBaseline));
    EXPECT_EQ(std::memcmp(pointer_to(block + 200), "\xFF\x01\xFF\xFF", 4), 0);
    EXPECT_TRUE(is_filled_with(block + 204, kOddSize - 204, kBaseline));
  };
  EXPECT_EQ(hunt_run(body, {heal_before(2)}).launches, "1 write 0-3145730; 2 read 0-3145730; ");
}

TEST(PoisonTrail, OnlyTheChosenAllocationsAndBytesCount) {
  const auto body = [] {
    for (int allocation = 1; allocation <= 3; ++allocation) {
      const Address block = device_block(kBytes);
      std::memset(pointer_to(block), kPoison, 16);  // Data, as it is outside the chosen bytes.
      run_kernel("read", block);
      EXPECT_TRUE(is_filled_with(block, 16, kPoison));
      EXPECT_TRUE(is_filled_with(block + 16, kBytes - 16, kBaseline));
    }
  };
  EXPECT_EQ(hunt_run(body, {heal_before(1)}, "000000000000-ffffffffffff:2/30-49").launches,
            "1 read 30-49; ");
}

TEST(PoisonTrail, AFreedBlockIsForgottenAndACopyOfPoisonIsListed) {
  const auto body = [] {
    const Address freed = device_block(2 * kBytes);
    EXPECT_OK(cuMemFree_v2(freed));
    run_kernel("dangling", freed);
    const Address block = device_block(kBytes);
    const Address copy = device_block(kTooSmallToPoison);
    write_bytes(block, 3000);
    EXPECT_OK(cuMemcpyAsync(copy, block, 1000, nullptr));
    EXPECT_OK(cuMemcpyAsync(copy, block + 3000, 1000, nullptr));
    EXPECT_TRUE(is_filled_with(copy, 1000, kBaseline));
  };
  EXPECT_EQ(hunt_run(body, {heal_before(2)}).launches, "1 write 0-3999; 2 copy 3000-3999; ");
}

TEST(PoisonTrail, APartThatAPoolRefillsIsABlockOfItsOwn) {
  const auto body = [] {
    const Address segment = device_block(4 * kBytes);
    const Address tensor = segment + kBytes;
    Allocator::global().refill({pointer_to(tensor), kBytes, Place::gpu(0)}, {});
    write_bytes(tensor, kBytes);
    run_kernel("written", tensor);
    Allocator::global().refill({pointer_to(tensor), 2 * kBytes, Place::gpu(0)}, {});
    run_kernel("reused", tensor);
    EXPECT_OK(cuMemFree_v2(segment));
    run_kernel("dangling", tensor);
  };
  EXPECT_EQ(hunt_run(body).launches, "1 write 0-3999; 2 reused 0-7999; ");
}

TEST(PoisonTrail, ACaptureSurvivesAndItsGraphIsOneLaunch) {
  const auto body = [] {
    const Address block = device_block(kBytes);
    StreamHandle other = new_stream();
    void* graph = capture([&](StreamHandle stream) {
      const auto check = [](Address from) { EXPECT_TRUE(is_filled_with(from, kBytes, kBaseline)); };
      run_kernel("captured", block, check, stream);
      run_kernel("beside_the_capture", block, {}, other);
    });
    EXPECT_OK(cuGraphLaunch(graph, nullptr));
  };
  EXPECT_EQ(hunt_run(body, {heal_before(1)}).launches, "1 graph 0-3999; ");
}

TEST(PoisonTrail, AnOldDriverListsEveryLaunchWhileThereIsPoison) {
  const OldDriver driver(12000);
  const auto body = [] {
    run_kernel("early", 0);
    device_block(kBytes);
    run_kernel("any", 0);
  };
  EXPECT_EQ(hunt_run(body, driver.variables()).launches, "1  0-3999; ");
}

TEST(PoisonTrail, TheListHasAnEnd) {
  const auto body = [] {
    const Address block = device_block(kBytes);
    for (std::uint64_t i = 0; i < kMostSuspectLaunches + 10; ++i) run_kernel("k", block);
  };
  const std::string launches = hunt_run(body).launches;
  EXPECT_TRUE(launches.ends_with("; " + std::to_string(kMostSuspectLaunches) + " k 0-3999; "));
}

TEST(PoisonTrail, ABadOrdinalIsNamed) {
  const auto body = [] { device_block(kBytes); };
  EXPECT_TRUE(has(hunt_run(body, {"STRATA_HUNT_HEAL_BEFORE=first"}).printed,
                  "STRATA_HUNT_HEAL_BEFORE must be a launch's number, from 1, and is 'first'"));
}

TEST(LaunchFile, AnyNameSurvivesAndADamagedLineIsAnError) {
  const TemporaryFolder folder;
  const SuspectLaunch written{.kernel = "odd name: <%\n",
                              .launched_at = {{Frame::Kind::kPython, "my step.py", 7, "f"}},
                              .ordinal = 3};
  LaunchFile(folder.path()).add(written);
  const std::vector<SuspectLaunch> read = read_suspect_launches(folder.path());
  ASSERT_EQ(read.size(), 1U);
  EXPECT_EQ(read[0].kernel, written.kernel);
  EXPECT_EQ(read[0].launched_at, written.launched_at);
  EXPECT_EQ(read[0].ordinal, 3U);
  EXPECT_FALSE(read[0].poisoned_bytes);

  for (const char* line : {"x kernel 0 1 elf::0x0:k", "1 other 0 1 elf::0x0:k",
                           "1 kernel 0 - elf::0x0:k", "1 kernel 0 1"}) {
    std::ofstream(folder.path() + "/other.launches") << line << "\n";
    EXPECT_TRUE(has(error_of([&] { read_suspect_launches(folder.path()); }), "damaged"));
  }
}

}  // namespace
}  // namespace strata::detail
