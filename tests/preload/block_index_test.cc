#include "preload/blocks/block_index.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace strata::detail::preload {
namespace {

TEST(BlockIndex, AgreesWithAnOrderedMapAtEveryScale) {
  std::mt19937_64 random(1);
  BlockIndex index;
  std::map<Address, Range> model;
  const auto some_size = [&] { return 1 + (random() >> (33 + random() % 24)); };
  const auto model_around = [&](Address address) {
    const auto above = model.upper_bound(address);
    const Range below = above != model.begin() ? std::prev(above)->second : Range{};
    return below.contains(address) ? below : Range{};
  };
  for (int step = 0; step < 40000; ++step) {
    // Addresses 512 GiB apart share a bucket.
    const Address base = 0x7F0000000000U + random() % 2 * 512 * kGiB;
    const Range range{round_down(base + 8 * some_size(), BlockIndex::kGranule), some_size()};
    const auto next = model.lower_bound(range.address);
    if (next != model.end() && random() % 100 < (step / 5000 % 2 == 0 ? 10U : 60U)) {
      ASSERT_EQ(index.erase(next->first).range().bytes, next->second.bytes);
      ASSERT_TRUE(index.may_have_held(next->second.end() - 1));
      model.erase(next);
    } else if (model_around(range.address).empty() &&
               (next == model.end() || next->first >= range.end())) {
      ASSERT_TRUE(index.erase(range.address).empty());
      index.insert(BlockIndex::Entry::of(model[range.address] = range,
                                         static_cast<std::uint16_t>(range.bytes)));
      ASSERT_TRUE(index.may_have_held(range.address) && index.may_have_held(range.end()));
    }
    for (const Address asked : {base + 8 * some_size(), range.end() - 1, range.end()}) {
      const BlockIndex::Entry found = index.around(asked);
      ASSERT_EQ(found.start, model_around(asked).address);
      ASSERT_EQ(found.range().bytes, model_around(asked).bytes);
      ASSERT_EQ(found.tag(), static_cast<std::uint16_t>(found.range().bytes));
    }
    if (step % 1000 == 0) {
      ASSERT_EQ(index.all().size(), model.size());
    }
  }
}

TEST(BlockIndex, AnAddressThatStartsNoBlockErasesNothing) {
  BlockIndex index;
  index.insert(BlockIndex::Entry::of({kGiB, 4096}, 0));
  EXPECT_TRUE(index.erase(kGiB + 1).empty());
  EXPECT_TRUE(index.erase(kGiB + 512).empty());
  EXPECT_TRUE(index.erase(kGiB + (Address{1} << 60U)).empty());
  EXPECT_EQ(index.around(kGiB + 4095).range().bytes, 4096U);
  EXPECT_FALSE(index.may_have_held(kGiB + 2 * kMiB));
}

}  // namespace
}  // namespace strata::detail::preload
