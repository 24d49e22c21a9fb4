// What the tests of tags share.
#pragma once

#include "checks/checks_fixture.h"

namespace checks_test {

inline TagStats stats_of(const Allocator& allocator, std::string_view tag) {
  for (const TagStats& each : allocator.tag_stats()) {
    if (each.name == tag) return each;
  }
  ADD_FAILURE() << "There is no tag " << tag;
  return {};
}

class SleepTest : public ChecksTest {
 protected:
  struct Written {
    void* pointer;
    std::size_t bytes;
    std::uint32_t seed;
  };

  /// The write is only queued.
  Written written_in(std::string_view tag, std::size_t bytes, const Lane& lane) {
    const TagScope scope(tag);
    const std::uint32_t seed = ++last_seed_;
    return {allocate_written(bytes, lane, seed), bytes, seed};
  }
  bool is_intact(const Written& block) {
    return rig().has_pattern(block.pointer, block.bytes, block.seed);
  }
  TagStats of(std::string_view tag) { return stats_of(allocator(), tag); }

 private:
  std::atomic<std::uint32_t> last_seed_{0};
};

}  // namespace checks_test
