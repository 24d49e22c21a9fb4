// `strata run`, and LD_PRELOAD without it, as a user sees them.
#include <csignal>

#include "preload/injected.h"

namespace strata::detail {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kNoticeOfNothing = "warning: nothing was intercepted";

std::string library() { return build_path("libstrata_preload.so"); }

/// Runs a shell script in which $strata is the command and "$app" "$driver" a CUDA program.
ProgramResult shell(const std::string& script, Words variables = {}, std::string_view input = {}) {
  variables.insert(variables.end(), {"strata=" + build_path("strata"), "library=" + library(),
                                     "app=" + build_path("tests/preload/static_runtime"),
                                     "driver=" + build_path("tests/preload/driver/libcuda.so.1"),
                                     "ASAN_OPTIONS=verify_asan_link_order=0"});
  const std::string scratch = R"sh(work=$(mktemp -d); trap 'rm -r "$work"' EXIT; cd "$work"; )sh";
  return run_program({"bash", "-c", scratch + script}, variables, input);
}

TEST(RunCommand, TakesOverAStaticRuntimeAndPrintsNothing) {
  EXPECT_EQ(shell(R"("$app" "$driver")").out, "0\n");
  const ProgramResult result = shell(R"("$strata" run -- "$app" "$driver")");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.out + result.err, "0\n");
  EXPECT_EQ(shell(R"("$strata" run --alloc_fill_value=77 "$app" "$driver")").out, "77\n");
}

TEST(RunCommand, StatsSumOverChildProcesses) {
  EXPECT_EQ(shell(R"("$strata" run --stats "$app" "$driver")").err,
            "strata: calls intercepted: 4 to allocate, 4 to free\n"
            "strata:   cudaMalloc: 4 pooled, 0 left to the driver\n"
            "strata: device: 4 pooled, hit rate 75.0%, peak live 4.00 MiB, peak reserved 4.00 MiB\n"
            "strata: time saved: roughly 0.021 ms to 0.33 ms, from the cache hits and the driver's "
            "times on an H200\n");
  const ProgramResult job =
      shell(R"("$strata" run --stats bash -c '"$app" "$driver"; "$app" "$driver" abort; true')");
  EXPECT_TRUE(has(job.err, "8 to allocate, 8 to free, in 2 processes"));
  EXPECT_TRUE(has(job.err, "had not exited normally"));
  EXPECT_TRUE(has(shell(R"(STRATA_STATS=" On" "$strata" run "$app" "$driver")").err, "4 to free"));
  EXPECT_EQ(shell(R"(STRATA_STATS=1 "$strata" run --nostats "$app" "$driver")").err, "");
}

TEST(RunCommand, WarnsIfNothingWasIntercepted) {
  const ProgramResult escaped = shell(R"("$strata" run env -u LD_PRELOAD "$app" "$driver")");
  EXPECT_EQ(escaped.status, 0);
  EXPECT_TRUE(has(escaped.err, kNoticeOfNothing));
  EXPECT_FALSE(has(shell(R"("$strata" run "$app" "$driver" abort)").err, kNoticeOfNothing));
}

TEST(RunCommand, PassesStatusStreamsAndArgumentsThrough) {
  const ProgramResult result = shell(
      R"("$strata" run sh -c 'cat; printf "[%s]" "$@"; echo oops >&2; exit 42' - 'a b' '' --stats)",
      {}, "input\n");
  EXPECT_EQ(result.status, 42);
  EXPECT_EQ(result.out, "input\n[a b][][--stats]");
  EXPECT_TRUE(result.err.starts_with("oops\n")) << result.err;
}

TEST(RunCommand, DiesOfTheProgramsSignalAndLeavesNoFiles) {
  // Unlike a status of 128 + N, a signal makes bash name it.
  const ProgramResult result =
      shell(R"(LC_ALL=C TMPDIR=$work "$strata" run sh -c 'kill -USR1 $$'; echo $?; ls -A)");
  EXPECT_EQ(result.out, std::to_string(128 + SIGUSR1) + "\n");
  EXPECT_TRUE(has(result.err, "User defined signal 1"));
}

TEST(RunCommand, PassesSignalsOn) {
  const auto after = [](const std::string& signal) {
    return shell(R"sh(mkfifo out
      TMPDIR=$work "$strata" run bash -c 'trap "echo caught; exit 7" TERM HUP USR2; echo ready
                                          while :; do sleep 0.02; done' >out &
      exec <out; read -r; kill -)sh" +
                 signal + R"sh( $!; cat; wait $!; echo $?)sh")
        .out;
  };
  for (const char* signal : {"TERM", "HUP", "USR2"}) EXPECT_EQ(after(signal), "caught\n7\n");
  EXPECT_EQ(after("KILL"), "137\n") << "cat ends only once the program has";
}

TEST(RunCommand, HoldsNoPipeThatTheProgramHasClosed) {
  const ProgramResult result = shell(R"sh(mkfifo out extra go
    "$strata" run bash -c 'exec >&- 3>&-; read -r <go' >out 3>extra &
    exec 4<out 5<extra; timeout 20 cat <&4 && timeout 20 cat <&5; echo $?; echo >go; wait)sh");
  EXPECT_EQ(result.out, "0\n");
}

TEST(RunCommand, KeepsIgnoredSignalsIgnoredAndBlocksNone) {
  // This drops the digit of signal 33, which glibc takes for itself when TSan starts a thread.
  const std::string show =
      R"(sed -nE '/^SigBlk/p; s/^(SigIgn.*).(.{8})$/\1\2/p' /proc/self/status)";
  const std::string plain = shell("env --ignore-signal=HUP,CHLD " + show).out;
  EXPECT_TRUE(has(plain, "SigIgn"));
  EXPECT_EQ(shell(R"(env --ignore-signal=HUP,CHLD "$strata" run )" + show).out, plain);
}

TEST(RunCommand, KeepsAnExistingPreloadAndAddsItselfOnce) {
  const ProgramResult result =
      shell(R"(LD_PRELOAD=libm.so.6 "$strata" run "$strata" run printenv LD_PRELOAD)");
  EXPECT_EQ(result.out, "libm.so.6:" + library() + "\n");
}

TEST(RunCommand, SwitchesOffFrameworksPoolsOnlyForDebugging) {
  const std::string show = " printenv PYTORCH_NO_CUDA_MEMORY_CACHING XLA_PYTHON_CLIENT_ALLOCATOR";
  EXPECT_EQ(shell(R"("$strata" run --tight_memory)" + show).out, "");
  const ProgramResult both = shell(R"("$strata" run --alloc_fill_value=0)" + show);
  EXPECT_EQ(both.out, "1\nplatform\n");
  EXPECT_EQ(shell(R"("$strata" run --trace_file=/dev/null)" + show).out, "1\nplatform\n");
  const ProgramResult one = shell(
      R"("$strata" run)" + show, {"STRATA_SYNC_AFTER_ALLOC=1", "PYTORCH_NO_CUDA_MEMORY_CACHING=0"});
  EXPECT_EQ(one.out, "0\nplatform\n");
}

TEST(RunCommand, MentionsOnlyTheFrameworksThatTheProgramLoaded) {
  const auto told = [](const std::string& libraries, const std::string& start) {
    return shell(R"(for name in )" + libraries + R"(; do cp "$any" $name; list+=:$PWD/$name; done
                 )" + start +
                     R"( env LD_PRELOAD=$library$list "$app" "$driver" $mode)",
                 {"any=" + build_path("tests/preload/libchain_third.so")})
        .err;
  };
  const std::string run = R"("$strata" run --alloc_fill_value=0)";
  const std::string torch = "set PYTORCH_NO_CUDA_MEMORY_CACHING=1,";
  EXPECT_EQ(told("libother.so", run), "");
  EXPECT_EQ(told("libc10_cuda.so", R"("$strata" run)"), "");
  EXPECT_EQ(told("libc10_cuda.so", "PYTORCH_NO_CUDA_MEMORY_CACHING=0 " + run), "");
  EXPECT_TRUE(has(told("libc10_cuda.so", run), torch));
  EXPECT_TRUE(has(told("libc10_cuda.so", "mode=abort; " + run), torch));
  EXPECT_TRUE(has(told("xla_cuda_plugin.so", run), "set XLA_PYTHON_CLIENT_ALLOCATOR=platform,"));
  EXPECT_TRUE(has(told("libc10_cuda.so xla_cuda_plugin.so", run), "CACHING=1 and XLA_PYTHON"));
  EXPECT_TRUE(has(told("libc10_cuda.so", R"("$strata" hunt --)"), torch));
  EXPECT_FALSE(has(told("libother.so", R"("$strata" hunt --)"), "PYTORCH"));

  // Only a failure calls for the warning about graphs.
  const std::string graphs = "torch.cuda.graph fails";
  for (const std::string& start : {run, std::string(R"("$strata" hunt --)")}) {
    EXPECT_FALSE(has(told("libc10_cuda.so", start), graphs)) << start;
    EXPECT_TRUE(has(told("libc10_cuda.so", "mode=abort; " + start), graphs)) << start;
    EXPECT_FALSE(has(told("xla_cuda_plugin.so", "mode=abort; " + start), graphs)) << start;
  }
}

TEST(RunCommand, ExplainsWhatItCannotRun) {
  const ProgramResult missing = shell(R"("$strata" run ./absent)");
  EXPECT_EQ(missing.status, 127);
  EXPECT_TRUE(has(missing.err, "./absent"));
  EXPECT_FALSE(has(missing.err, kNoticeOfNothing));
  EXPECT_EQ(shell(R"(touch text; "$strata" run ./text)").status, 126);
  for (const std::string name : {"STRATA_ALLOC_FILL_VALUE", "STRATA_STATS"}) {
    const ProgramResult bad = shell(R"("$strata" run echo ran)", {name + "=999"});
    EXPECT_EQ(bad.status, 2);
    EXPECT_EQ(bad.out, "");
    EXPECT_TRUE(has(bad.err, name));
  }
  EXPECT_TRUE(has(shell(R"(cp "$strata" .; ./strata run true)").err, "cannot find libstrata_pre"));
}

TEST(RunCommand, WorksFromAPrefixWithASpaceAndWithAMissingTemporaryFolder) {
  const ProgramResult result = shell(R"(mkdir -p 'my tools'/{bin,lib}; cp "$strata" 'my tools/bin'
    cp "$library" "${library%/*}/libstrata.so.0" 'my tools/lib'
    TMPDIR=/absent 'my tools/bin/strata' run --alloc_fill_value=5 "$app" "$driver")");
  EXPECT_EQ(result.out, "5\n") << result.err;
}

TEST(Preload, TheVariablesDoWhatTheFlagsDo) {
  const ProgramResult result =
      shell(R"(LD_PRELOAD=$library STRATA_ALLOC_FILL_VALUE=9 STRATA_STATS=true "$app" "$driver")");
  EXPECT_EQ(result.out, "9\n");
  EXPECT_TRUE(has(result.err, "4 pooled, hit rate 75.0%"));
  EXPECT_EQ(shell(R"(LD_PRELOAD=$library "$app" "$driver")").err, "");
  EXPECT_TRUE(has(shell(R"(LD_PRELOAD=$library STRATA_STATS=1 "$app" "$driver" idle)").err,
                  kNoticeOfNothing));
}

TEST(Preload, ALinkedProgramIsNotToldThatNothingWasIntercepted) {
  const ProgramResult result =
      shell(R"(LD_PRELOAD=$library:$driver STRATA_STATS=1 "$linked" overflow --fixed)",
            {"linked=" + build_path("examples/gallery/checks_sim")});
  EXPECT_TRUE(has(result.err, "strata: device: 1 pooled"));
  EXPECT_FALSE(has(result.err, kNoticeOfNothing));
}

TEST(Preload, AProgramThatCannotHaveStrataRunsWithoutItAndIsTold) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"LD_PRELOAD=$library STRATA_ALLOC_FILL_VALUE=999", "STRATA_ALLOC_FILL_VALUE"},
      {"LD_PRELOAD=$library STRATA_BACKEND=sim", "--backend=sim"},
      {R"(cp "$library" .; LD_LIBRARY_PATH= LD_PRELOAD=$work/libstrata_preload.so)",
       "libstrata.so"},
  };
  for (const auto& [start, cause] : cases) {
    const ProgramResult result = shell(start + R"( "$app" "$driver")");
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out, "0\n");
    EXPECT_TRUE(has(result.err, cause));
  }
}

}  // namespace
}  // namespace strata::detail
