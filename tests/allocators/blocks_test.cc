// The structures that a best-fit heap is made of.
#include <algorithm>
#include <climits>
#include <deque>

#include "allocators/fixture.h"

namespace strata::detail::unit {
namespace {

/// Blocks that belong to no heap.
class LooseBlocks : public testing::Test {
 protected:
  Block* make(Address address, std::size_t bytes, BlockState state) {
    Block& block = records_.emplace_back();
    block.address = address;
    block.bytes = bytes;
    block.set(state);
    return &block;
  }

 private:
  std::deque<Block> records_;
};

class FreeListTest : public LooseBlocks {
 protected:
  Block* add(std::size_t bytes, Address address = kBase) {
    Block* block = make(address, bytes, BlockState::kFree);
    list.insert(block);
    return block;
  }

  FreeList list;
};

TEST_F(FreeListTest, FindsTheTightestBlockAndTheLowestAmongEquals) {
  EXPECT_EQ(list.best_fit(kUnit, 8), nullptr);
  add(4 * kUnit, kBase + kMiB);
  const Block* lowest = add(4 * kUnit, kBase);
  add(4 * kUnit, kBase + 2 * kMiB);
  add(2 * kUnit);
  const Block* largest = add(kMaxBytes);
  EXPECT_EQ(list.best_fit(3 * kUnit, 8), lowest);
  EXPECT_EQ(list.best_fit(5 * kUnit, 8), largest);
  EXPECT_EQ(list.best_fit(kMaxBytes + kUnit, 8), nullptr);
}

TEST_F(FreeListTest, LooksNoDeeperIntoAClassThanItIsTold) {
  const Block* second = add(kMiB + kUnit);
  add(kMiB);
  const Block* of_larger_class = add(2 * kMiB);
  EXPECT_EQ(list.best_fit(kMiB + kUnit, 1), of_larger_class);
  EXPECT_EQ(list.best_fit(kMiB + kUnit, 2), second);
}

TEST_F(FreeListTest, AgreesWithASortedMap) {
  Dice dice(2);
  std::map<std::pair<std::size_t, Address>, Block*> sorted;
  std::size_t total = 0;
  for (Address step = 0; step < 2000; ++step) {
    if (dice.below(200) < sorted.size()) {
      Block* block = sorted.extract(std::next(sorted.begin(), dice.below(sorted.size()))).mapped();
      list.remove(block);
      total -= block->bytes;
    } else {
      const std::size_t bytes = dice.size(36) * kUnit;
      sorted[{bytes, step}] = add(bytes, step);
      total += bytes;
    }
    ASSERT_EQ(complaint(list), "");
    ASSERT_EQ(list.bytes(), total);
    const std::size_t wanted = dice.size(37) * kUnit;
    const auto best = sorted.lower_bound({wanted, 0});
    ASSERT_TRUE(best == sorted.end() || list.may_fit(wanted, Zone::kSmall));
    ASSERT_EQ(list.best_fit(wanted, UINT_MAX), best == sorted.end() ? nullptr : best->second);
  }
  std::size_t visited = 0;
  list.for_each([&](const Block* block) { visited += block->bytes; });
  EXPECT_EQ(visited, total);
}

TEST_F(FreeListTest, TheCheckFindsBitmapsThatDoNotMatchTheChains) {
  Block* block = add(kUnit);
  Block*& head = *block->listed_at;
  EXPECT_TRUE(has(complaint_if(list, head, nullptr), "occupied_.at(word)"));

  const auto chain_by_hand = [&] {
    head = block;
    block->free_list = &list;
  };
  list.remove(block);
  chain_by_hand();
  EXPECT_TRUE(has(complaint(list), "occupied_.at(word)"));
  // Removing it flips the class's bit on, which leaves only the upper bitmap wrong.
  list.remove(block);
  chain_by_hand();
  EXPECT_TRUE(has(complaint(list), "occupied_words_"));
}

TEST_F(FreeListTest, TheCheckFindsAWrongSizeLinkOrState) {
  Block* block = add(kMiB);
  EXPECT_TRUE(has(complaint_if(list, block->bytes, kMiB + kUnit), "total == bytes_"));
  EXPECT_TRUE(has(complaint_if(list, block->bytes, 2 * kMiB), "class_of"));
  EXPECT_TRUE(has(complaint_if(list, block->listed_at, nullptr), "listed_at"));
  EXPECT_TRUE(has(complaint_if(list, block->free_list, nullptr), "free_list == this"));
  EXPECT_TRUE(has(complaint_if_set(list, block, BlockState::kLive), "kFree"));
}

class BlockTableTest : public LooseBlocks {
 protected:
  Block* add(Address address) {
    Block* block = make(address, kUnit, BlockState::kLive);
    table.insert(block);
    return block;
  }

  BlockTable table;
};

TEST_F(BlockTableTest, AgreesWithAMapAsItGrows) {
  Dice dice(3);
  std::map<Address, Block*> known;
  for (int step = 0; step < 1500; ++step) {
    const Address address = kBase + dice.below(500) * kUnit;
    Block*& link = table.find(address);
    ASSERT_EQ(link, known.contains(address) ? known[address] : nullptr);
    if (known.erase(address) != 0) {
      table.erase(link);
    } else {
      known[address] = add(address);
    }
    ASSERT_EQ(table.find(address + 1), nullptr);
    ASSERT_EQ(table.size(), known.size());
    ASSERT_EQ(complaint(table), "");
  }
  table.for_each([&](const Block& block) { EXPECT_EQ(known.erase(block.address), 1U); });
  EXPECT_TRUE(known.empty());
}

TEST_F(BlockTableTest, TheCheckFindsAWrongStateBucketOrChain) {
  Block* block = add(kBase);
  EXPECT_EQ(complaint_if_set(table, block, BlockState::kBinned), "");
  EXPECT_TRUE(has(complaint_if_set(table, block, BlockState::kDeferred), "is_users"));
  EXPECT_TRUE(has(complaint_if(table, block->address, kBase + kUnit), "index_of"));
  EXPECT_TRUE(has(complaint_if(table, block->link, block), "<= count_"));
  EXPECT_TRUE(has(complaint_if(table, table.find(kBase), nullptr), "== count_"));
}

class BlockListTest : public testing::Test {
 public:
  void check_invariants() const {
    Census census;
    blocks.check_segment(first, units(0, kUnits), census);
    blocks.check_records(census);
    list.check_invariants();
    other.check_invariants();
  }

 protected:
  static constexpr std::size_t kUnits = 256;

  static Range units(std::size_t start, std::size_t count) {
    return {kBase + start * kUnit, count * kUnit};
  }
  Block* take(std::size_t start, std::size_t count) {
    const Range range = units(start, count);
    Block* block = blocks.carve(BlockList::walk_to(first, range.address), range);
    block->set(BlockState::kLive, range.bytes);
    return block;
  }
  /// Each block's units. A free one also has "a" or "b" for its list, and its epoch.
  [[nodiscard]] std::string layout() const {
    std::string text;
    for (const Block* block = first; block->state() != BlockState::kEdge; block = block->after) {
      if (block != first) text += ' ';
      text += std::to_string(block->bytes / kUnit);
      if (!block->is_free()) continue;
      text += block->free_list == &list ? 'a' : 'b';
      text += std::to_string(block->epoch());
    }
    return text;
  }

  BlockList blocks;
  FreeList list;
  FreeList other;
  Block* const first = blocks.add_free(blocks.add_segment(units(0, kUnits)), list, 1);
};

TEST_F(BlockListTest, CarvingLeavesTheRestOnItsListWithItsEpoch) {
  take(10, 6);
  EXPECT_EQ(layout(), "10a1 6 240a1");
  EXPECT_EQ(blocks.carve(first, 4 * kUnit), first);
  EXPECT_EQ(layout(), "4 6a1 6 240a1");
}

TEST_F(BlockListTest, MergingKeepsTheLowestRecordAndTheLatestEpoch) {
  Block* low = take(0, 1);
  Block* middle = take(1, 1);
  Block* high = take(2, 1);
  blocks.add_free(low, list, 3);
  blocks.add_free(high, list, 7);
  EXPECT_EQ(layout(), "1a3 1 254a7");
  EXPECT_EQ(blocks.add_free(middle, list, 2), first);
  EXPECT_EQ(layout(), "256a7");
  EXPECT_TRUE(first->fills_segment());
}

TEST_F(BlockListTest, NothingMergesWithAnotherListOrWithASealedBlock) {
  Block* low = take(0, 1);
  Block* high = take(1, 1);
  list.merge_from = 2;
  blocks.add_free(low, other, 5);
  blocks.add_free(high, list, 5);
  EXPECT_EQ(layout(), "1b5 1a5 254a1");
  EXPECT_EQ(complaint(*this), "");
}

TEST_F(BlockListTest, CarvingAcrossListsTakesTheLatestEpochAndWidensNoNeighboursWait) {
  blocks.add_free(take(10, 10), other, 9);
  Block* taken = blocks.carve_across(first, units(5, 20));
  EXPECT_EQ(taken->epoch(), 9U);
  taken->set(BlockState::kLive, taken->bytes);
  EXPECT_EQ(layout(), "5a1 20 231a1");
  EXPECT_EQ(complaint(*this), "");
}

TEST_F(BlockListTest, AgreesWithAnArrayOfUnitsAndSoDoesTheFinder) {
  Dice dice(4);
  BlockFinder finder;
  std::vector<Block*> owners(kUnits);  // Null for a free unit.
  for (int step = 0; step < 1500; ++step) {
    const std::size_t unit = dice.below(kUnits);
    if (Block* block = owners[unit]) {
      std::fill_n(&owners[(block->address - kBase) / kUnit], block->bytes / kUnit, nullptr);
      blocks.add_free(block, list, 1);
    } else {
      std::size_t count = 1;
      while (unit + count < kUnits && owners[unit + count] == nullptr && dice.one_in(2)) ++count;
      std::fill_n(&owners[unit], count, take(unit, count));
    }
    ASSERT_EQ(complaint(*this), "");
    ASSERT_EQ(list.bytes(), std::count(owners.begin(), owners.end(), nullptr) * kUnit);

    const std::size_t probe = dice.below(kUnits);
    const Address address = units(probe, 1).address + dice.below(kUnit);
    const Block* found = finder.walk_to(first, address);
    ASSERT_TRUE(found->range().contains(address));
    ASSERT_EQ(found->is_free() ? nullptr : found, owners[probe]);
  }
  EXPECT_EQ(finder.walk_to(first, units(0, kUnits).end())->state(), BlockState::kEdge);
}

TEST_F(BlockListTest, TheCheckFindsBlocksThatDoNotTileTheirSegment) {
  Block* block = take(10, 6);
  Block* last = take(250, 6);
  EXPECT_TRUE(has(complaint_if(*this, block->bytes, 7 * kUnit), "address == next"));
  EXPECT_TRUE(has(complaint_if(*this, block->address, kBase + 11 * kUnit), "address == next"));
  EXPECT_TRUE(has(complaint_if(*this, block->bytes, 6 * kUnit + 1), "kMinAlignment"));
  EXPECT_TRUE(has(complaint_if(*this, last->bytes, 7 * kUnit), "segment.end()"));
  EXPECT_TRUE(has(complaint_if(*this, block->after, last->after), "segment.end()"));
  EXPECT_TRUE(has(complaint_if(*this, block->before, last), "after->before"));
  EXPECT_TRUE(has(complaint_if(*this, first->before, last), "first->before"));
}

TEST_F(BlockListTest, TheCheckFindsAWrongStateAMissedMergeAndALostRecord) {
  Block* block = take(10, 6);
  EXPECT_TRUE(has(complaint_if_set(*this, block, BlockState::kFree), "is_free()"));
  EXPECT_TRUE(has(complaint_if_set(*this, block, BlockState::kLive, kMiB), "requested()"));

  list.merge_from = 2;
  blocks.add_free(block, list, 2);
  EXPECT_TRUE(has(complaint_if(*this, list.merge_from, 0), "merge_from"));

  blocks.add_segment(units(kUnits, 1));
  EXPECT_TRUE(has(complaint(*this), "== records"));
}

}  // namespace
}  // namespace strata::detail::unit
