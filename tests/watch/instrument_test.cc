// The parts of the instrumentation that need no GPU.
#include "instrument/instrument.h"

#include <filesystem>
#include <fstream>

#include "checks/checks_fixture.h"
#include "instrument/captured_lines.h"
#include "instrument/device_code.h"
#include "instrument/kernel_filter.h"
#include "instrument/nvidia_files.h"
#include "instrument/patch_compiler.h"
#include "sites/elf_file.h"

namespace checks_test {
namespace {

using namespace strata::detail;

/// Has the watch look in `folder` alone.
class SearchPath {
 public:
  explicit SearchPath(const std::string& folder) { setenv(kVariable, folder.c_str(), 1); }
  SearchPath(const SearchPath&) = delete;
  SearchPath& operator=(const SearchPath&) = delete;
  ~SearchPath() { unsetenv(kVariable); }

 private:
  static constexpr const char* kVariable = "STRATA_WATCH_PATH";
};

TEST(NvidiaFiles, WhatIsMissingIsNamedWithHowToGetItUntilAllIsThere) {
  const TempFolder temporary;
  const std::string folder = temporary.path() + "/odd [name], {too}";
  const SearchPath path("/nowhere:" + folder);
  const std::array<std::pair<const char*, const char*>, 3> needs{
      {{"compute-sanitizer/libsanitizer-public.so", "Sanitizer API"},
       {"nvidia/cu13/lib/libnvrtc.so.13", "NVRTC"},
       {"bin/nvdisasm", "nvdisasm"}}};
  for (const auto& [file, name] : needs) {
    const std::string reason = why_no_watch({}).value_or("");
    EXPECT_MENTIONS(reason, name);
    EXPECT_MENTIONS(reason, "pip install");
    EXPECT_EQ(error_of([] { const Allocator allocator({.watch = true}); }), reason);
    const std::filesystem::path whole = folder + "/" + file;
    std::filesystem::create_directories(whole.parent_path());
    const std::ofstream created(whole);
  }
  EXPECT_EQ(why_no_watch({}), std::nullopt);
  EXPECT_MENTIONS(error_of([] { const Allocator allocator({.watch = true}); }), "Cannot load");
}

TEST(Patch, CompilesForEachArchitectureWithBothEntryPoints) {
  const SearchPath path(source_path(".cache/releases/watch"));
  if (why_no_watch({})) GTEST_SKIP() << "It needs `scripts/deps.sh watch`.";
  for (const int architecture : {75, 80, 90, 100, 120}) {
    const std::string cubin = compile_patch(architecture, 0x7F00'0000'0000, 0x7F10'0000'0000);
    const auto functions = ElfFile(ElfFile::InMemory{cubin}).functions();
    for (const char* name : {kAccessPatch, kCopyPatch}) {
      EXPECT_EQ(std::ranges::count(functions, name, &ElfFile::Function::name), 1) << name;
    }
  }
  EXPECT_MENTIONS(error_of([] { compile_patch(1, 0, 0); }), "sm_1: ");
  EXPECT_MENTIONS(read_file("/proc/self/maps"), "watch/nvidia/cu13/lib/libnvrtc-builtins");
}

TEST(Listing, AnInstructionLeadsWithTheUsersOwnLine) {
  constexpr std::string_view kListing = R"(
	//## File "/src/my "odd" name.cu", line 4
        /*0000*/                   LDC R1, c[0x0][0x28] ;
	//## File "/cuda/bin/../targets/x86_64-linux/include/intrinsics.hpp", line 134 inlined at "/src/a.cu", line 3
	//## File "/src/a.cu", line 3 inlined at "/src/a.cu", line 5
	//## File "/src/a.cu", line 5
        /*0010*/                   LDG.E.CONSTANT R5, desc[UR4][R4.64+0x18c] ;
.L_x_1:
        /*10020*/                  STG.E desc[UR4][R2.64], R7 ;
)";
  EXPECT_EQ(describe_lead(lines_in_listing(kListing, 0)), R"(/src/my "odd" name.cu:4)");
  for (const std::uint64_t offset : {0x10, 0x10020}) {
    const SourceStack source = lines_in_listing(kListing, offset);
    EXPECT_EQ(describe_lead(source), "/src/a.cu:3");
    ASSERT_EQ(source.frames.size(), 3U);
    EXPECT_EQ(source.frames[0].file, "/cuda/targets/x86_64-linux/include/intrinsics.hpp");
  }
  EXPECT_TRUE(lines_in_listing(kListing, 0x30).frames.empty());
}

TEST(KernelFilter, APatternMatchesAnyPartOfANameOrOfItsArguments) {
  const std::string kernel = "_ZN6solver5applyI10MulFunctorEEvT_";
  for (const char* list :
       {"", " ", "apply", "solver::app*", " 'other, MulFunctor' ", "other,apply,"}) {
    EXPECT_TRUE(KernelFilter(list).chooses(kernel)) << list;
  }
  EXPECT_FALSE(KernelFilter("other,AddFunctor").chooses(kernel));
}

TEST(CapturedLines, AReplaysKernelsGetTheirLinesUnlessStreamsLeaveTheOrderOpen) {
  const Site first(1, {});
  const Site second(2, {});
  auto* graph = static_cast<GraphHandle>(pointer_to(16));
  const int executable = 0;
  CapturedLines lines;
  lines.add(graph, "chain", legacy_stream(), first);
  lines.add(graph, "forked", legacy_stream(), first);
  lines.add(graph, "forked", per_thread_stream(), second);
  lines.add(graph, "chain", legacy_stream(), second);
  lines.instantiate(graph, &executable);
  lines.forget(graph);
  for (int replay = 0; replay < 2; ++replay) {
    lines.begin_replay(&executable);
    EXPECT_EQ(lines.next(&executable, "chain"), &first);
    EXPECT_EQ(lines.next(&executable, "forked"), nullptr);
    EXPECT_EQ(lines.next(&executable, "chain"), &second);
    EXPECT_EQ(lines.next(&executable, "chain"), nullptr);
  }
}

}  // namespace
}  // namespace checks_test
