// Reads of uninitialized memory, and data that only looks like it.
#include <bit>
#include <cmath>

#include "watch_fixture.h"

namespace watch_test {
namespace {

constexpr std::ptrdiff_t kBytes = 400;

class Unwritten : public WatchTest {};
STRATA_ON_SIM(Unwritten, one_variant());

TEST(Poison, EveryWordIsANanInEachFloatTypeAndHasOneMeaning) {
  for (unsigned tag = 0; tag < 4000; ++tag) {
    const Word zone = poison::red_zone_word(tag, tag % 4);
    EXPECT_TRUE(poison::is_fresh(poison::fresh_word(tag)));
    EXPECT_TRUE(poison::is_red_zone(zone) && poison::is_forbidden(zone));
    EXPECT_EQ(poison::tail_of(zone), tag % 4);
    EXPECT_EQ(poison::group_of(poison::freed_word(tag)), poison::kFreedGroup);
    for (const Word word : {poison::fresh_word(tag), poison::freed_word(tag), zone}) {
      EXPECT_TRUE(std::isnan(std::bit_cast<double>(std::uint64_t{word} << 32 | word)));
      EXPECT_TRUE(std::isnan(std::bit_cast<float>(word & 0xFFFF0000)));  // As two bfloat16.
      EXPECT_TRUE(std::isnan(std::bit_cast<float>(word << 16)));
    }
  }
}

TEST_P(Unwritten, AReadIsNamedAtTheLaunchAndTheAllocation) {
  for (const Place place : {kGpu, Place::pinned()}) {
    const auto [block, allocated] = std::pair(allocator().allocate(place, kBytes), HERE);
    launch("writer").fill(block, kBytes - 4);
    const auto [reader, launched] = std::pair(launch("_Z3sumPKf"), HERE);
    reader.read_all(block, kBytes - 4);
    EXPECT_EQ(reports(), "");

    reader.read(block, kBytes - 4);
    const std::string report = reports();
    EXPECT_MENTIONS(report, "uninitialized read: a read of 4 bytes at byte 396 of a block of 400");
    EXPECT_MENTIONS(report, "(" + to_string(place) + ")");
    EXPECT_MENTIONS(report, "in kernel sum\n  by thread (7,0,0)");
    EXPECT_MENTIONS(report, launched);
    EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
    EXPECT_EQ(allocator().check(), 1U);
    deallocate(block);
    new_program();
  }
}

TEST_P(Unwritten, ABlockOfOneByteAndAReusedBlockArePoisonedToo) {
  options.quarantine_mb = 0;
  void* flag = allocate(1);
  launch().read<char>(flag, 0);
  EXPECT_MENTIONS(reports(), "a read of 1 byte at byte 0 of a block of 1 bytes");
  launch().write<char>(flag, 0, 1);
  deallocate(flag);

  void* again = allocate(1);
  ASSERT_EQ(again, flag);
  launch().read<char>(again, 0);
  EXPECT_EQ(findings_in(reports()), 1U);
  deallocate(again);
}

TEST_P(Unwritten, OnlyTheFirstKernelThatThePoisonReachesIsBlamed) {
  void* source = allocate(kBytes);
  void* later = allocate(kBytes);
  const Kernel first = launch("first");
  for (std::ptrdiff_t at = 0; at < kBytes; at += 4) first.write(later, at, first.read(source, at));
  launch("second").read_all(later, kBytes);
  launch("third").read_all(source, kBytes);

  const std::string report = reports();
  EXPECT_EQ(findings_in(report), 1U);
  EXPECT_MENTIONS(report, "in kernel first");
  deallocate(source);
  deallocate(later);
}

TEST_P(Unwritten, PoisonIsFollowedThroughCopiesToWhereItBegan) {
  const auto [origin, allocated] = std::pair(allocate_pinned(kBytes), HERE);
  void* middle = allocate(kBytes);
  const auto [last, copied_to] = std::pair(allocate(2 * kBytes), HERE);
  std::array<char, kBytes> pageable{};
  std::memset(origin, 0, kBytes - 4);
  copy(middle, origin, kBytes);
  deallocate(origin);
  copy(pageable.data(), middle, kBytes);
  copy(advance(last, kBytes), pageable.data(), kBytes);
  EXPECT_EQ(reports(), "");

  launch().read_all(advance(last, kBytes), kBytes);
  const std::string report = reports();
  EXPECT_MENTIONS(report, "at byte 796 of a block of 800 bytes");
  EXPECT_MENTIONS(report, "copied from byte 396 of a block of 400 bytes");
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
  EXPECT_MENTIONS(report, copied_to);
  deallocate(middle);
  deallocate(last);
}

TEST_P(Unwritten, AHitThatArrivesAfterACopyOverItStillCounts) {
  void* block = allocate(kBytes);
  const std::array<char, kBytes> zeros{};
  launch().fill(block, kBytes - 4);
  launch().read(block, kBytes - 4);
  copy(block, zeros.data(), kBytes);
  EXPECT_EQ(findings_in(reports()), 1U);
  deallocate(block);
}

TEST_P(Unwritten, DataThatEqualsABlocksOwnPoisonIsNoFinding) {
  void* uploaded = allocate(kBytes);
  void* copied = allocate(kBytes);
  void* stored = allocate(kBytes);
  std::vector<Word> data(kBytes / 4);
  data[3] = data[50] = word_at(uploaded);
  copy(uploaded, data.data(), kBytes);
  copy(copied, uploaded, kBytes);
  launch().fill(stored, kBytes, word_at(stored));
  for (void* block : {uploaded, copied, stored}) {
    launch().read_all(block, kBytes);
    deallocate(block);
  }
  EXPECT_EQ(reports(), "");
}

TEST_P(Unwritten, AKernelThatOvertakesAnUploadIsFound) {
  void* block = allocate(kBytes);
  const std::array<char, kBytes> host{};
  watch().note_copy(range_of(block, kBytes), address_of(host.data()), true);
  launch().read_all(block, kBytes);
  EXPECT_EQ(findings_in(reports()), 1U);
  deallocate(block);
}

TEST_P(Unwritten, AHostBufferPassesOnOnlyThePoisonThatReachedIt) {
  void* result = allocate(kBytes);
  void* input = allocate(kBytes);
  const Word word = word_at(result);
  launch().fill(result, kBytes);
  std::array<Word, kBytes / 4> host{};
  copy(host.data(), result, kBytes);
  watch().note_arrival(range_of(host.data(), kBytes), address_of(result));
  host[9] = word;
  copy(input, host.data(), kBytes);
  launch().read_all(input, kBytes);
  EXPECT_EQ(reports(), "");
  deallocate(result);
  deallocate(input);
}

TEST_P(Unwritten, AByteThatLeavesItsWordUnchangedIsNoFinding) {
  void* labels = allocate(kBytes);
  const Kernel kernel = launch();
  kernel.write<signed char>(labels, 3, -1);
  kernel.read<char>(labels, 3);
  // A struct's last member, which shares its word with padding.
  kernel.write<std::uint64_t>(labels, 16, 1);
  kernel.write(labels, 24, static_cast<char>(word_at(labels)));
  for (std::ptrdiff_t at = 16; at < 32; ++at) kernel.read<char>(labels, at);
  EXPECT_EQ(reports(), "");
  for (std::ptrdiff_t at = 33; at < 48; ++at) kernel.read<char>(labels, at);
  EXPECT_EQ(findings_in(reports()), 1U);
  deallocate(labels);
}

TEST_P(Unwritten, AWaitForOneStreamDecidesNothingAboutAnother) {
  void* records = allocate(kBytes);
  launch().write<Word>(records, 0, 1);
  const Launch line{"mover", &watch().sites().here()};
  const Kernel slow(watch().note_launch(line, legacy_stream()));
  watch().note_launch(line, per_thread_stream());
  const auto record = slow.read<std::uint64_t>(records, 0);
  watch().note_finished(watch().now(), &HostMachine::ring(), per_thread_stream());
  slow.write(records, 8, record);
  EXPECT_EQ(reports(), "");
  deallocate(records);
}

TEST_P(Unwritten, ARecordThatAFaultCutShortHidesNoLaterOne) {
  void* block = allocate(kBytes);
  const Kernel kernel = launch();
  ++HostMachine::sightings().hits;
  kernel.read(block, 0);
  EXPECT_EQ(findings_in(reports()), 1U);
  EXPECT_EQ(watch().coverage().lost_hits, 1U);
  deallocate(block);
}

TEST_P(Unwritten, PaddingThatIsCopiedOrUnusedIsNoFindingButAMissingFieldIs) {
  using Pair = std::uint64_t;
  void* records = allocate(kBytes);
  void* moved = allocate(kBytes);
  const Kernel writer = launch();
  for (std::ptrdiff_t at = 0; at < kBytes; at += 8) writer.write<Word>(records, at, 1);
  std::array<char, kBytes> host{};
  copy(host.data(), records, kBytes);
  watch().note_arrival(range_of(host.data(), kBytes), address_of(records));
  launch("first_field").read<Pair>(records, 0, 0x0F);
  const Kernel mover = launch("mover");
  const Pair record = mover.read<Pair>(records, 0);
  watch().poll();  // The launch is not over, so this decides nothing.
  mover.write(moved, 0, record);
  EXPECT_EQ(reports(), "");

  void* unfinished = allocate(kBytes);
  launch().write<Word>(unfinished, 0, 1);
  launch("both_fields").read<Pair>(unfinished, 0);
  EXPECT_MENTIONS(reports(), "a read of 8 bytes at byte 4 ");
  for (void* block : {records, moved, unfinished}) deallocate(block);
}

TEST_P(Unwritten, ThrustMayLoadPaddingThatRecursButNotOneMissingElement) {
  using Pair = std::uint64_t;
  const std::string reduce = "_ZN3cub6reduceEv";
  void* padded = allocate(kBytes);
  void* short_by_one = allocate(kBytes);
  const Kernel writer = launch();
  for (std::ptrdiff_t at = 0; at < kBytes; at += 8) writer.write<Word>(padded, at, 1);
  writer.fill(short_by_one, kBytes - 4);
  const auto read_pairs = [&](const std::string& name, const void* block) {
    const Kernel kernel = launch(name);
    for (std::ptrdiff_t at = 0; at < kBytes; at += 8) kernel.read<Pair>(block, at);
    return findings_in(reports());
  };
  EXPECT_EQ(read_pairs(reduce, padded), 0U);
  EXPECT_EQ(read_pairs(reduce, short_by_one), 1U);
  EXPECT_EQ(read_pairs("users_own", padded), 1U);
  deallocate(padded);
  deallocate(short_by_one);
}

TEST_P(Unwritten, AWholeBlockThatReachesTheHostUnwrittenIsAFinding) {
  void* block = allocate(12);
  std::array<char, 12> host{};
  copy(host.data(), block, 8);
  watch().note_arrival(range_of(host.data(), 8), address_of(block));
  EXPECT_EQ(reports(), "");
  copy(host.data(), block, 12);
  watch().note_arrival(range_of(host.data(), 12), address_of(block));
  EXPECT_MENTIONS(reports(), "a copy to the host of a block of 12 bytes");
  deallocate(block);
}

TEST_P(Unwritten, BlocksThatShareAnAddressInAGraphAreToldApart) {
  Lane& lane = new_lane();
  void* seen = allocate(4, lane);
  begin_capture(lane);
  const auto [first, allocated] = std::pair(allocate(kBytes, lane), HERE);
  rig().copy(lane, seen, first, 4);
  deallocate(first, lane);
  void* second = allocate(kBytes, lane);
  deallocate(second, lane);
  const GraphId graph = end_capture(lane);
  ASSERT_EQ(first, second);
  rig().launch(graph, lane);
  rig().sync(lane);

  // As the memory was between the two fills.
  ASSERT_NE(word_at(seen), word_at(second));
  std::memcpy(first, seen, 4);
  launch().read(first, 0);
  EXPECT_MENTIONS(line_with(reports(), "allocated at"), allocated);
  deallocate(seen, lane);
}

TEST_P(Unwritten, TheHuntIsToldWhichAllocationAndBytesWereRead) {
  const TempFolder folder;
  options.report_dir = folder.path();
  const volatile int rounds = 3;  // An unrolled loop would be three sites.
  for (int round = 1; round <= rounds; ++round) {
    void* block = allocate(kBytes);
    launch().fill(block, round == 2 ? 100 : kBytes);
    launch("reader").read_all(block, 300);
    watch().poll();
    deallocate(block);
  }
  allocator().check();
  EXPECT_EQ(findings_in(reports()), 1U);

  const std::vector<WatchedRead> reads = read_watched_reads(folder.path());
  ASSERT_EQ(reads.size(), 1U);
  EXPECT_EQ(reads[0].allocation, 2U);
  EXPECT_EQ(reads[0].bytes.first, 100U);
  EXPECT_EQ(reads[0].bytes.last, 299U);
  EXPECT_EQ(reads[0].kernel, "reader");
  EXPECT_EQ(read_watch_coverage(folder.path()).watched_launches, 6U);
  new_program();
}

TEST_P(Unwritten, ALogThatOverflowsCountsWhatItLost) {
  void* block = allocate(kBytes);
  const Site& site = watch().sites().here();
  for (unsigned line = 0; line < HitRing::kSize + 10; ++line) {
    Kernel(watch().note_launch({std::to_string(line), &site}, nullptr)).read(block, 0);
  }
  EXPECT_EQ(findings_in(reports()), 1U);
  EXPECT_EQ(watch().coverage().lost_hits, 10U);
  deallocate(block);
}

}  // namespace
}  // namespace watch_test
