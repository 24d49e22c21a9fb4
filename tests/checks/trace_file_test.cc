// --trace_file, from the writer through the reader to `strata replay`.
#include "checks_fixture.h"
#include "sites/symbolizer.h"
#include "trace/places.h"

namespace checks_test {
namespace {

using detail::TempFile;
using detail::Trace;
using detail::TraceAction;

class TraceFile : public ChecksTest {};
STRATA_ON_SIM(TraceFile, one_variant());

TEST_P(TraceFile, HoldsEveryEventWithItsPlaceStreamAndSite) {
  const TempFile file("what an earlier run left");
  options.trace_file = file.path();
  options.red_zone_bytes = 8;
  Lane& owner = new_lane();
  Lane& user = new_lane();
  const auto [block, allocated] = std::pair(allocate(1000, owner), HERE);
  static_cast<void>(allocate_pinned(30));
  allocator().record_stream(advance(block, 5), user);
  EXPECT_THROW(static_cast<void>(allocate(100 * kGiB)), OutOfMemory);
  deallocate(block, owner);

  const Trace trace = detail::read_detailed_trace(file.path());
  EXPECT_EQ(trace.places, (std::vector<std::string>{"gpu:0", "pinned"}));
  EXPECT_EQ(trace.streams,
            (std::vector<std::uint64_t>{address_of(owner.handle), 0, address_of(user.handle)}));
  ASSERT_EQ(trace.events.size(), 4U);
  EXPECT_EQ(trace.events[2].action, TraceAction::kRecordStream);
  EXPECT_EQ(trace.events[3].action, TraceAction::kFree);
  EXPECT_EQ(trace.peak_live_bytes, 1030U);
  EXPECT_EQ(trace.skipped.failed_allocations, 1U);
  const detail::TraceDetail& free = trace.details[3];
  EXPECT_EQ(free.address, address_of(block));
  EXPECT_EQ(free.reserved_bytes, stats().reserved_bytes);
  const std::span stack(&trace.sites.at(free.site).stack, 1);
  EXPECT_MENTIONS(describe_lead(detail::symbolize(stack).front()), allocated);
}

TEST_P(TraceFile, ThatCannotBeCreatedIsAnErrorWithItsName) {
  options.trace_file = "/no/such/folder/run.csv";
  EXPECT_MENTIONS(error_of([&] { allocate(1); }), "Cannot create /no/such/folder/run.csv: No such");
}

// Every release must read this.
const std::string kVersion1 =
    "Thread,Time,Action,Pointer,Size,Stream,Place,Reserved,Site,Stack,Version\n"
    "7,23:59:59.500000,allocate,0x100,20971520,0xa0,gpu:1,20971520,0x00000000000a,py:/t.py:3:f,1\n"
    "7,23:59:59.750000,allocate,0x200,31457280,0x1,gpu:0,31457280,0x00000000000a,,1\n"
    "7,00:00:00.250000,allocate,0x300,41943040,0,pinned,41943040,0x00000000000b,elf:/a:0x1f:,1\n"
    "7,00:00:00.200000,allocate,0x400,512,0,managed,,0x00000000000b,,1\n"
    "7,00:00:01.000000,record_stream,0x100,20971520,0xb0,gpu:1,20971520,,,1\n"
    "7,00:00:02.000000,free,0x100,20971520,0xa0,gpu:1,20971520,,,1\n";

TEST(TraceVersion1, IsReadWithItsTimesAcrossMidnight) {
  const Trace trace = detail::read_detailed_trace(TempFile(kVersion1).path());
  std::vector<std::uint64_t> milliseconds;
  for (const auto& detail : trace.details) milliseconds.push_back(detail.time_ns / 1'000'000);
  EXPECT_EQ(milliseconds, (std::vector<std::uint64_t>{0, 250, 750, 750, 1500, 2500}));
  EXPECT_EQ(trace.sites.at(trace.details[1].site).stack.at(0).file, "/t.py");
  EXPECT_EQ(trace.places.at(detail::main_place(trace)), "gpu:0");
  const Trace second_gpu = detail::only_place(trace, 0);
  EXPECT_EQ(second_gpu.events.size(), 3U);
  EXPECT_EQ(second_gpu.peak_live_bytes, 20 * kMiB);
  EXPECT_TRUE(second_gpu.leftovers.empty());
}

TEST(TraceVersion1, CutAtAnyByteKeepsItsWholeRows) {
  for (std::size_t end = kVersion1.find('\n') + 1; end < kVersion1.size(); ++end) {
    const std::string text = kVersion1.substr(0, end);
    const Trace trace = detail::read_trace(TempFile(text).path());
    const bool only_the_newline = kVersion1[end] == '\n';
    EXPECT_EQ(trace.events.size(), std::count(text.begin(), text.end(), '\n') - !only_the_newline);
    EXPECT_EQ(trace.skipped.cut_off_line != 0, !only_the_newline && text.back() != '\n');
  }
}

TEST(TraceVersion1, BadRowsNameTheirLine) {
  for (const auto& [row, problem] : std::initializer_list<std::pair<const char*, const char*>>{
           {"allocate,0x500,1,0,gpu:0,0,,,3", "not '3'"},
           {"allocate,0x500,1,0,disk,0,,,1", "the place 'disk'"},
           {"allocate,0x500,1,0,cpu,0,0x1,elf:oops,1", "the stack 'elf:oops' is damaged"},
           {"allocate,0x500,1,0,cpu", "cut off"},
           {"record_stream,0x100,1,0xb0,gpu:1,0,,,1", "was freed on line 7"},
           {"record_stream,0x200,1,0,gpu:0,0,,,1", "needs a stream"}}) {
    const TempFile file(kVersion1 + "7,00:00:03.0," + row + "\n");
    EXPECT_MENTIONS(
        line_with(error_of([&] { detail::read_detailed_trace(file.path()); }), "line 8"), problem);
  }
}

TEST(TraceVersion1, IsReplayedWithAHeapForEachPlace) {
  const TempFile file(kVersion1);
  const auto replay = [&](const std::string& memory) {
    return run_program({detail::build_path("strata"), "replay", file.path(), "--device=sim",
                        "--json", "--sim_memory_mb=" + memory});
  };
  const ProgramResult fits = replay("34");
  EXPECT_EQ(fits.status, 0) << fits.err;
  EXPECT_MENTIONS(fits.out, R"("skipped_rows": 0, "peak_live_bytes": 31457280)");
  EXPECT_MENTIONS(fits.out, R"("gpu:1", "fits": true, "events": 3, "peak_live_bytes": 20971520)");
  EXPECT_MENTIONS(fits.out, R"("pinned", "fits": true, "events": 1, "peak_live_bytes": 41943040)");

  const ProgramResult too_small = replay("24");
  EXPECT_EQ(too_small.status, 1);
  EXPECT_MENTIONS(too_small.err, "in gpu:0 peak at 30.00 MiB");
  EXPECT_MENTIONS(too_small.out, R"("gpu:1", "fits": true)");
}

}  // namespace
}  // namespace checks_test
