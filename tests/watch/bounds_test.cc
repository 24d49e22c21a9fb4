// Accesses outside a block, and after its free.
#include "watch_fixture.h"

namespace watch_test {
namespace {

class Outside : public WatchTest {};
STRATA_ON_SIM(Outside, both_stream_kinds());

TEST_P(Outside, OneByteOutIsFoundForEverySizeAndTheLastByteIsNot) {
  for (std::ptrdiff_t bytes = 1; bytes <= 17; ++bytes) {
    const bool writes = bytes % 3 == 0;
    void* block = allocate(bytes);
    const auto touch = [&](std::ptrdiff_t offset) {
      const Kernel kernel = launch();
      if (writes) {
        kernel.write<char>(block, offset, 1);
      } else {
        kernel.read<char>(block, offset);
      }
      return reports();
    };
    std::memset(block, 0, bytes);
    EXPECT_EQ(touch(0) + touch(bytes - 1), "");
    const std::string access = writes ? "a write of 1 byte at byte " : "a read of 1 byte at byte ";
    EXPECT_MENTIONS(touch(bytes), "buffer overflow: " + access + std::to_string(bytes) + " ");
    EXPECT_MENTIONS(touch(-1), "buffer underflow: " + access + "-1 ");
    deallocate(block);
    new_program();
  }
}

TEST_P(Outside, AWideAccessIsNamedAtItsFirstBadWord) {
  void* block = allocate(24);
  launch().fill(block, 16);
  launch().read<std::array<Word, 8>>(block, 0, 0xFF00FFFF);
  EXPECT_MENTIONS(reports(), "buffer overflow: a read of 16 bytes at byte 24 ");
  deallocate(block);
}

TEST_P(Outside, AnAccessAfterAFreeNamesBothLines) {
  for (const bool writes : {false, true}) {
    const auto [block, allocated] = std::pair(allocate(64), HERE);
    const std::string freed = (deallocate(block), HERE);
    if (writes) {
      launch().write<Word>(block, 60, 1);
    } else {
      launch().read(block, 60);
    }
    const std::string report = reports();
    EXPECT_MENTIONS(report, writes ? "use after free: a write" : "use after free: a read");
    EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
    EXPECT_MENTIONS(line_with(report, "freed at"), freed);
    new_program();
  }
}

TEST_P(Outside, AMissingRecordStreamIsAUseAfterFree) {
  for (const bool records : {true, false}) {
    Lane& home = new_lane();
    Lane& other = new_lane();
    void* block = allocate_written(64, home, 1);
    const HoldId hold = rig().hold(other);
    const Kernel late = launch();
    if (records) allocator().record_stream(block, other);
    deallocate(block, home);
    rig().sync(home);
    late.read(block, 0);
    EXPECT_EQ(findings_in(reports()), records ? 0U : 1U);
    rig().release(hold);
    new_program();
  }
}

TEST_P(Outside, AKernelThatIsOlderThanABlockMeantTheOneBefore) {
  options.quarantine_mb = 0;
  const auto [block, allocated] = std::pair(allocate(64), HERE);
  const Kernel late = launch();
  deallocate(block);
  void* next = allocate(64);
  ASSERT_EQ(next, block);
  late.read(block, 0);
  const std::string report = reports();
  EXPECT_MENTIONS(report, "use after free");
  EXPECT_MENTIONS(line_with(report, "allocated at"), allocated);
  deallocate(next);
}

TEST_P(Outside, AHitThatArrivesAfterItsBlockWasReplacedStillNamesIt) {
  options.quarantine_mb = 0;
  const auto [block, allocated] = std::pair(allocate(64), HERE);
  launch().read(block, 64);
  deallocate(block);
  void* next = allocate(128);
  ASSERT_EQ(next, block);
  EXPECT_MENTIONS(line_with(reports(), "allocated at"), allocated);
  deallocate(next);
}

TEST_P(Outside, MemoryThatWentBackToTheDriverIsNobodysFault) {
  void* block = allocate(64);
  deallocate(block);
  watch().forget(range_of(block, 64));
  launch().write<Word>(block, 0, 1);
  EXPECT_EQ(reports(), "");
}

TEST_P(Outside, WithCheckAWriteIsReportedOnceAndOneThatNoKernelShowedIsStillFound) {
  options.check = true;
  void* watched = allocate(10);
  void* unwatched = allocate(10);
  launch().write<Word>(watched, 12, 1);
  EXPECT_EQ(findings_in(reports()), 1U);
  stray_write(new_lane(), unwatched, 13, 2);
  deallocate(watched);
  deallocate(unwatched);
  const std::string report = reports();
  EXPECT_EQ(findings_in(report), 1U);
  EXPECT_MENTIONS(report, "a write to bytes 13 to 14 of a block of 10 bytes");
}

}  // namespace
}  // namespace watch_test
