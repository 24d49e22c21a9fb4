// The `strata` executable, run as a user runs it.
#include <gtest/gtest.h>

#include "base/bytes.h"
#include "platform/backend.h"
#include "support/host_memory.h"
#include "support/messages.h"
#include "support/process.h"

namespace strata::detail {
namespace {

// Its live bytes peak at 90 MiB, and it leaves a block live.
constexpr std::string_view kSmallLog =
    "Thread,Time,Action,Pointer,Size,Stream\n"
    "1,0,allocate,0xa000,41943040,0\n"
    "1,0,allocate,0xb000,20971520,0x55\n"
    "1,0,free,0xa000,41943040,0\n"
    "1,0,allocate,0xc000,73400320,0x55\n"
    "1,0,free,0xc000,73400320,0\n";

ProgramResult run_strata(std::vector<std::string> words,
                         const std::vector<std::string>& variables = {},
                         std::string_view input = {}) {
  words.insert(words.begin(), build_path("strata"));
  return run_program(words, variables, input);
}

ProgramResult replay_on_sim(std::vector<std::string> flags, std::string_view log = kSmallLog) {
  flags.insert(flags.begin(), {"replay", "-", "--device=sim"});
  return run_strata(flags, {}, log);
}

/// -1 if the key is missing.
double json_number(const ProgramResult& result, const std::string& key) {
  const std::size_t at = result.out.find('"' + key + "\": ");
  EXPECT_NE(at, std::string::npos) << key << " is not in " << result.out << result.err;
  return at == std::string::npos ? -1 : std::stod(result.out.substr(at + key.size() + 4));
}

/// The words of the line that starts with `label`, with one space between them.
std::string row(const std::string& text, const std::string& label) {
  const std::size_t start = text.find("  " + label + " ");
  if (start == std::string::npos) return text;
  std::string line;
  for (const char letter : text.substr(start, text.find('\n', start) - start)) {
    if (letter != ' ' || !(line.empty() || line.ends_with(' '))) line += letter;
  }
  return line;
}

TEST(StrataCommand, InfoShowsDevicesAndWhereEachOptionCameFrom) {
  const ProgramResult result =
      run_strata({"info", "--backend=sim", "--sim_device_count=2"},
                 {"STRATA_BACKEND=cuda", "STRATA_SIM_MEMORY_MB=24G", "FLAGS_tight_memory=ON"});
  EXPECT_EQ(result.status, 0);
  EXPECT_TRUE(has(row(result.out, "gpu:1"), "24.00 GiB"));
  EXPECT_EQ(row(result.out, "backend"), "backend sim command line");
  EXPECT_EQ(row(result.out, "sim_memory_mb"), "sim_memory_mb 24576 STRATA_SIM_MEMORY_MB");
  EXPECT_EQ(row(result.out, "tight_memory"), "tight_memory true FLAGS_tight_memory");
  EXPECT_EQ(row(result.out, "alloc_fill_value"), "alloc_fill_value -1 default");
}

TEST(StrataCommand, WithNoGpuInfoSaysSoAndReplaySuggestsTheSimulator) {
  const std::vector<std::string> no_gpu{"CUDA_VISIBLE_DEVICES="};
  const ProgramResult info = run_strata({"info"}, no_gpu);
  EXPECT_EQ(info.status, 0);
  EXPECT_TRUE(has(info.out, "unavailable"));
  const ProgramResult replay = run_strata({"replay", "-", "--json"}, no_gpu, kSmallLog);
  EXPECT_EQ(replay.status, 2);
  EXPECT_EQ(replay.out, "");
  EXPECT_TRUE(has(replay.err, "--device=sim"));
}

TEST(StrataCommand, MistakesExitWithTwo) {
  const auto expect_error = [](const ProgramResult& result, const char* message) {
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(result.out, "");
    EXPECT_TRUE(has(result.err, message));
  };
  expect_error(run_strata({}), "Usage: strata COMMAND");
  expect_error(run_strata({"repaly"}), "the nearest is replay");
  expect_error(run_strata({"info"}, {"STRATA_ALLOC_FILL_VALUE=256"}), "STRATA_ALLOC_FILL_VALUE: ");
  expect_error(replay_on_sim({"--device=tpu"}), "--device must be cuda or sim");
  expect_error(replay_on_sim({}, std::string(kSmallLog) + "1,0,free,oops\n"),
               "standard input, line 7: ");
  expect_error(run_program({"sh", "-c", "exec \"$0\" --help >/dev/full", build_path("strata")}),
               "cannot write");
}

TEST(StrataCommand, HelpGoesToStandardOutput) {
  EXPECT_TRUE(has(run_strata({"replay", "--help"}).out, "--find_min_memory"));
  EXPECT_TRUE(has(run_strata({"help", "flags"}).out, "--alloc_fill_value=-1"));
}

TEST(StrataReplay, ReportsMemoryThatTheDeviceConfirms) {
  for (const char* handles : {"--noraw_handles", "--raw_handles"}) {
    const ProgramResult result = replay_on_sim({"--json", handles});
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.err, "");
    EXPECT_EQ(json_number(result, "events"), 5);
    EXPECT_EQ(json_number(result, "streams"), 2);
    EXPECT_EQ(json_number(result, "peak_live_bytes"), 90 * kMiB);
    EXPECT_GE(json_number(result, "peak_reserved_bytes"), 90 * kMiB);
    EXPECT_EQ(json_number(result, "peak_device_bytes"), json_number(result, "peak_reserved_bytes"));
    EXPECT_GT(json_number(result, "ns_per_pair"), 0);
  }
}

TEST(StrataReplay, TheJsonIsOneLine) {
  const std::string json = replay_on_sim({"--json"}).out;
  EXPECT_TRUE(json.starts_with(R"({"device": "sim", "fits": true, "events": 5, )")) << json;
  EXPECT_EQ(json.find('\n'), json.size() - 1);
}

TEST(StrataReplay, AllocatorFlagsApply) {
  // Three allocations and three frees, the last of them the leftover's.
  EXPECT_EQ(json_number(replay_on_sim({"--json", "--use_system_allocator"}), "warm_driver_calls"),
            6);
  EXPECT_TRUE(has(replay_on_sim({"--alloc_fill_value=255", "--verbose"},
                                "Action,Pointer,Size,Stream\nallocate,0xa000,512,0\n")
                      .err,
                  "Filling 512 bytes"));
}

TEST(StrataReplay, ATraceThatDoesNotFitExitsWithOneAndTheReport) {
  for (const char* search : {"--nofind_min_memory", "--find_min_memory"}) {
    const ProgramResult result = replay_on_sim({"--json", "--sim_memory_mb=88", search});
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(has(result.out, "\"fits\": false"));
    EXPECT_TRUE(has(result.err, "event 4 of 5 failed in the cold replay"));
  }
}

TEST(StrataReplay, TheMinimumCompletesAndOneMebibyteLessDoesNot) {
  // Without virtual memory the minimum is not simply the live bytes.
  for (const char* mode : {"--use_virtual_memory", "--nouse_virtual_memory"}) {
    const auto status_under = [&](int limit) {
      return replay_on_sim({mode, "--gpu_memory_limit_mb=" + std::to_string(limit)}).status;
    };
    const auto minimum = static_cast<int>(
        json_number(replay_on_sim({mode, "--json", "--find_min_memory"}), "min_memory_mb"));
    EXPECT_GE(minimum, 90);
    EXPECT_EQ(status_under(minimum), 0);
    EXPECT_EQ(status_under(minimum - 1), 1);
  }
}

/// A log that allocates `count` blocks of 1 GiB and frees none.
std::string gibibyte_blocks(int count) {
  std::string log = "Action,Pointer,Size,Stream\n";
  for (int block = 1; block <= count; ++block) {
    log += "allocate," + format_address(block * kGiB) + ",1073741824,0\n";
  }
  return log;
}

TEST(StrataReplay, TheSimulatorModelsTheLargestCards) {
  if (test::is_sanitized()) GTEST_SKIP() << "a sanitizer leaves too few addresses";
  const std::vector<std::string> flags{"--json", "--sim_memory_mb=288GiB", "--find_min_memory"};
  EXPECT_EQ(json_number(replay_on_sim(flags, gibibyte_blocks(130)), "min_memory_mb"), 130 * 1024);
  EXPECT_EQ(json_number(replay_on_sim(flags, gibibyte_blocks(288)), "min_memory_mb"), 288 * 1024);
  EXPECT_EQ(replay_on_sim(flags, gibibyte_blocks(289)).status, 1);
}

TEST(StrataReplay, ALimitOfTheHostIsAnErrorAndNoVerdict) {
  if (test::is_sanitized()) GTEST_SKIP() << "a sanitizer cannot start under ulimit -v";
  for (const auto& [limit, flag] : {std::pair("ulimit -v", "--nouse_virtual_memory"),
                                    std::pair("ulimit -f", "--alloc_fill_value=0")}) {
    const std::string script = limit + std::string(R"( 500000; exec "$0" "$@")");
    const ProgramResult result = run_program(
        {"sh", "-c", script, build_path("strata"), "replay", "-", "--device=sim", "--json", flag},
        {}, gibibyte_blocks(1));
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(result.out, "");
    EXPECT_TRUE(has(result.err, limit));
  }
}

// Two tags of 60 and 50 MiB take turns, and the second ends asleep with a block.
constexpr std::string_view kAlternatingTrace =
    "Action,Pointer,Size,Stream,Place,Tag,Version\n"
    "allocate,0xa000,62914560,0,gpu:0,tag:trainer,2\n"
    "allocate,0xb000,4194304,0x55,gpu:0,,2\n"
    "sleep,(nil),62914560,0,gpu:0,tag:trainer,2\n"
    "allocate,0xc000,31457280,0x55,gpu:0,tag:kv%1B%FF,2\n"
    "allocate,0xd000,20971520,0x55,gpu:0,tag:kv%1B%FF,2\n"
    "sleep,(nil),0,0,gpu:0,tag:kv%1B%FF,2\n"
    "free,0xd000,20971520,0x55,gpu:0,tag:kv%1B%FF,2\n"
    "wake,(nil),62914560,0,gpu:0,tag:trainer,2\n";

TEST(StrataReplay, TagsTakeTurnsOnACardThatCannotHoldBoth) {
  for (const char* handles : {"--noraw_handles", "--raw_handles"}) {
    const ProgramResult result =
        replay_on_sim({"--gpu_memory_limit_mb=64", handles}, kAlternatingTrace);
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(row(result.out, "peak live"), "peak live 114.00 MiB");
    EXPECT_EQ(row(result.out, "peak awake"), "peak awake 64.00 MiB");
    EXPECT_EQ(row(result.out, "peak reserved"), "peak reserved 64.00 MiB (1.000 x awake)");
    EXPECT_EQ(row(result.out, "trainer"), "trainer 60.00 MiB resident, 60.00 MiB sleeping");
    EXPECT_EQ(row(result.out, "kv\\x1b\xFF"), "kv\\x1b\xFF 50.00 MiB resident, 50.00 MiB sleeping");
    EXPECT_FALSE(has(result.out, "spilled"));
  }
}

TEST(StrataReplay, TheMinimumLeavesOutWhatSleeps) {
  const ProgramResult result = replay_on_sim({"--json", "--find_min_memory"}, kAlternatingTrace);
  EXPECT_EQ(json_number(result, "min_memory_mb"), 64);
  EXPECT_EQ(json_number(result, "peak_awake_bytes"), 64 * kMiB);
  EXPECT_EQ(json_number(result, "peak_device_bytes"), 64 * kMiB);
  EXPECT_TRUE(has(result.out,
                  "\"tags\": [{\"tag\": \"kv\\u001b\uFFFD\", \"peak_resident_bytes\": 52428800, "
                  "\"peak_sleeping_bytes\": 52428800}, {\"tag\": \"trainer\", "));
}

TEST(StrataReplay, ARecordingOfTagsReplaysUnderItsOwnLimit) {
  const TempFile recording;
  const std::string limit = "--gpu_memory_limit_mb=64";
  ASSERT_EQ(replay_on_sim({limit, "--trace_file=" + recording.path()}, kAlternatingTrace).status,
            0);
  const ProgramResult result = replay_on_sim({limit, "--json"}, read_file(recording.path()));
  EXPECT_EQ(result.status, 0) << result.err;
  // Two passes, each with three more frees and one more wake at its end.
  EXPECT_EQ(json_number(result, "events"), 2 * (8 + 3 + 1));
  EXPECT_EQ(json_number(result, "peak_awake_bytes"), 64 * kMiB);
  EXPECT_EQ(json_number(result, "peak_sleeping_bytes"), 50 * kMiB);
}

TEST(StrataReplay, AWakeThatDoesNotFitIsNamed) {
  const ProgramResult result =
      replay_on_sim({"--gpu_memory_limit_mb=64"},
                    std::string(kAlternatingTrace) + "wake,(nil),0,0,gpu:0,tag:kv%1B%FF,2\n");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(
      has(result.err, "Its awake blocks peak at 94.00 MiB, and event 9 of 9 failed in the cold"));
}

TEST(StrataReplay, WhatSpillsIsReportedAndLowersTheMinimum) {
  const ProgramResult result = replay_on_sim({"--gpu_memory_limit_mb=80", "--spill_to_host_mb=20"});
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(row(result.out, "peak reserved"), "peak reserved 80.00 MiB");
  EXPECT_EQ(row(result.out, "peak spilled"), "peak spilled 10.00 MiB");
  const ProgramResult least =
      replay_on_sim({"--json", "--find_min_memory", "--spill_to_host_mb=20"});
  EXPECT_EQ(json_number(least, "min_memory_mb"), 70);
  EXPECT_EQ(json_number(least, "peak_spilled_bytes"), 20 * kMiB);
}

TEST(StrataReplay, SkippedRowsAreReported) {
  const ProgramResult result =
      replay_on_sim({"--json"}, "Action,Pointer,Size,Stream\nfree,0xa000,512,0\n");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(json_number(result, "skipped_rows"), 1);
  EXPECT_TRUE(has(result.err, "no allocation in the log, the first on line 2"));
  EXPECT_TRUE(has(result.err, "the trace has no allocation to replay"));
}

TEST(StrataReplay, ALogAmongAnotherProgramsLinesGetsOneWarningAndAStreamForEachThread) {
  std::string log = "INFO starting\nThread,Time,Action,Pointer,Size,Stream\n";
  for (const std::string thread : {"1", "2", "3"}) {
    log.append(thread).append(",0,allocate,0xa0").append(thread).append(",512,0x2\nINFO done\n");
  }
  const ProgramResult result = replay_on_sim({"--json"}, log);
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(json_number(result, "streams"), 3);
  EXPECT_EQ(json_number(result, "peak_live_bytes"), 3 * 512);
  EXPECT_EQ(
      result.err,
      "strata: warning: skipped 3 line(s) that are not rows of the log, the first on line 4\n");
}

void expect_replays_bundled_trace(const std::string& device) {
  const ProgramResult result = run_strata(
      {"replay", source_path("bench/traces/resnet50_train.csv.gz"), "--json", "--device", device});
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(json_number(result, "events"), 16135);
  EXPECT_EQ(json_number(result, "peak_live_bytes"), 3265422552);
  EXPECT_GE(json_number(result, "peak_reserved_bytes"), json_number(result, "peak_live_bytes"));
}

TEST(StrataReplay, ABundledTraceRunsOnTheSimulator) { expect_replays_bundled_trace("sim"); }

TEST(StrataReplay, ABundledTraceRunsOnAGpu) {
  if (error_of([] { open_backend({}); }) != "(no error)") GTEST_SKIP() << "there is no GPU";
  expect_replays_bundled_trace("cuda");
}

}  // namespace
}  // namespace strata::detail
