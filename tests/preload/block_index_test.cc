#include "preload/blocks/block_index.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace strata::detail::preload {
namespace {

TEST(BlockIndex, AgreesWithAnOrderedMapAtEveryScale) {
  std::mt19937_64 random(1);
  BlockIndex index;
  std::map<Address, std::uint64_t> model;
  const auto some_address = [&] { return 0x7F0000000000U + (random() >> (19 + random() % 36)); };
  for (int step = 0; step < 40000; ++step) {
    const Address start = round_down(some_address(), BlockIndex::kGranule);
    const auto near = model.lower_bound(start);
    if (near != model.end() && random() % 100 < (step / 5000 % 2 == 0 ? 30U : 90U)) {
      ASSERT_EQ(index.erase(near->first).value, near->second);
      model.erase(near);
    } else if (random() % 4 == 0 && !model.contains(start)) {
      ASSERT_EQ(index.erase(start).start, 0U);
    } else {
      index.insert(start, model[start] = random());
    }
    const Address asked = some_address();
    const auto above = model.upper_bound(asked);
    const BlockIndex::Entry found = index.at_or_below(asked);
    ASSERT_EQ(found.start, above == model.begin() ? 0 : std::prev(above)->first);
    ASSERT_EQ(found.value, above == model.begin() ? 0 : std::prev(above)->second);
  }
}

TEST(BlockIndex, AnAddressThatCannotStartABlockErasesNothing) {
  BlockIndex index;
  index.insert(4096, 7);
  EXPECT_EQ(index.erase(4097).start, 0U);
  EXPECT_EQ(index.erase(4096 + (Address{1} << 60U)).start, 0U);
  EXPECT_EQ(index.at_or_below(UINTPTR_MAX).value, 7U);
  EXPECT_EQ(index.at_or_below(4095).start, 0U);
}

}  // namespace
}  // namespace strata::detail::preload
