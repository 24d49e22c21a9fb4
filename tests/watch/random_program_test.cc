// The watch's guarantee, on random programs: no lone word that a kernel wrote is blamed, whatever
// its value, and the one fault at the end is.
#include <random>

#include "watch_fixture.h"

namespace watch_test {
namespace {

class RandomKernels : public WatchTest {
 protected:
  struct Block {
    void* start;
    std::ptrdiff_t words;
  };

  std::ptrdiff_t below(std::size_t limit) { return static_cast<std::ptrdiff_t>(random() % limit); }

  /// Every second word is a poison word of one of the first few sites.
  void write_data(const Block& block) {
    const Kernel kernel = launch("writer");
    for (std::ptrdiff_t index = 0; index < block.words; ++index) {
      const auto tag = static_cast<unsigned>(below(3));
      const std::array values{poison::fresh_word(tag), poison::freed_word(tag),
                              poison::red_zone_word(tag, 0)};
      kernel.write(block.start, 4 * index, index % 2 == 0 ? values.at(below(3)) : Word{1});
    }
  }

  void take_a_correct_step() {
    const std::ptrdiff_t choice = live.size() < 2 ? 0 : below(5);
    if (choice == 0) {
      const std::ptrdiff_t words = 2 + 2 * below(200);
      return write_data(live.emplace_back(Block{allocate(4 * words), words}));
    }
    std::swap(live[below(live.size())], live.back());
    const Block block = live.back();
    if (choice == 1) {
      deallocate(block.start);
      live.pop_back();
    } else if (choice == 2) {
      copy(live[0].start, block.start, 4 * std::min(live[0].words, block.words));
    } else if (choice == 3) {
      watch().poll();
    } else {
      launch("reader").read_all(block.start, 4 * block.words);
    }
  }

  std::mt19937_64 random;
  std::vector<Block> live;
};
STRATA_ON_SIM(RandomKernels, one_variant());

TEST_P(RandomKernels, OnlyThePlantedFaultIsReported) {
  const std::array kinds{"uninitialized read", "buffer overflow", "buffer underflow",
                         "use after free"};
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    random.seed(seed);
    options.quarantine_mb = seed % 3 == 0 ? 1 : 0;
    for (int step = 0; step < 300; ++step) take_a_correct_step();
    EXPECT_EQ(reports(), "");

    void* victim = allocate(64);
    const std::array<std::ptrdiff_t, 4> offsets{4 * below(16), 64, -4, 4 * below(16)};
    const Kernel faulty = launch("faulty");
    const bool frees = seed % 4 == 3;
    if (frees) deallocate(victim);
    if (frees && options.quarantine_mb == 0U) victim = allocate(64);
    faulty.read(victim, offsets.at(seed % 4));
    const std::string report = reports();
    EXPECT_EQ(findings_in(report), 1U);
    EXPECT_MENTIONS(report, kinds.at(seed % 4));

    if (!frees || options.quarantine_mb == 0U) deallocate(victim);
    for (const Block& block : std::exchange(live, {})) deallocate(block.start);
    new_program();
  }
}

}  // namespace
}  // namespace watch_test
