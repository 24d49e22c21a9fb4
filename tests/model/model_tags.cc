// The model's tags, their sleeps and wakes, and what it expects of a spill.
#include <algorithm>
#include <utility>

#include "facade/facade.h"
#include "model/model.h"

namespace strata::test {
namespace {

constexpr std::size_t kPage = 2 * kMiB;

/// Null if nothing has been allocated in it.
const detail::Tag* tag_of(const Allocator& allocator, const std::string& name) {
  for (const detail::Tag* tag : detail::Access::facade(allocator).router().tags().all()) {
    if (*tag->name() == name) return tag;
  }
  return nullptr;
}

TagStats stats_of(const Allocator& allocator, const std::string& name) {
  const detail::Tag* tag = tag_of(allocator, name);
  return tag != nullptr ? detail::Access::facade(allocator).stats(*tag) : TagStats{};
}

}  // namespace

std::size_t Model::in_any_tag(const std::function<void()>& allocation) {
  std::size_t tag = uses_tags_ ? below(kTags + 1) : kNoTag;
  if (tag != kNoTag && tags_.at(tag).is_asleep) tag = kNoTag;
  std::optional<TagScope> scope;
  if (tag != kNoTag) scope.emplace(tags_.at(tag).name);
  allocation();
  return tag;
}

std::vector<std::size_t> Model::choose_tags(std::optional<std::string_view>& name) {
  const std::size_t one = below(kTags + 1);
  if (one != kNoTag) name = tags_.at(one).name;
  std::vector<std::size_t> chosen;
  for (std::size_t tag = 0; tag < kTags; ++tag) {
    if ((!name || tag == one) && tag_of(allocator_, tags_.at(tag).name) != nullptr)
      chosen.push_back(tag);
  }
  return chosen;
}

void Model::move_tags() {
  const std::size_t choice = below(8);
  if (choice < 1) return sleep();
  if (choice < 6) return use_sleeping_tag();
  std::optional<std::string_view> name;
  if (const auto chosen = choose_tags(name); !chosen.empty()) wake(name, chosen);
}

void Model::sleep() {
  std::optional<std::string_view> name;
  const std::vector<std::size_t> chosen = choose_tags(name);
  if (chosen.empty()) return;
  const SleepBytes bytes = one_in(4) ? SleepBytes::kDrop : SleepBytes::kKeep;
  const std::uint64_t failures = sim_.calls().failures_injected();
  const bool slept = succeeds(&sim_.calls(), [&] { allocator_.sleep(name, bytes); });
  for (const std::size_t tag : chosen) {
    const TagState& state = tags_.at(tag);
    if (state.is_asleep) continue;
    if (!slept) {
      // Only a second failure, while the first is being undone, leaves a tag asleep.
      if (tag_of(allocator_, state.name)->is_awake()) continue;
      EXPECT_GE(sim_.calls().failures_injected(), failures + 2);
      note_asleep(tag, false);
      continue;
    }
    std::size_t most = 0;
    for (const Block& block : blocks_) {
      if (block.tag != tag) continue;
      // The smallest sizes are rounded to classes, and a spilled block's last page is its own.
      most += std::min(block.bytes / 4, 16 * kKiB) + block.bytes + kMinAlignment +
              (spill_limit_ > 0 ? kPage : 0);
      EXPECT_TRUE(spill_limit_ > 0 || !sim_.can_reach(0, range_of(block.pointer, 1)));
    }
    const TagStats stats = stats_of(allocator_, state.name);
    EXPECT_EQ(stats.resident_bytes, 0U);
    if (bytes == SleepBytes::kDrop) most = 0;
    EXPECT_TRUE((has_captured_ && bytes == SleepBytes::kKeep) ||
                sim_.calls().failures_injected() > failures || stats.host_bytes <= most + most / 50)
        << stats.host_bytes << " for " << most;
    note_asleep(tag, bytes == SleepBytes::kDrop);
  }
}

void Model::note_asleep(std::size_t tag, bool is_dropped) {
  tags_.at(tag).is_asleep = true;
  tags_.at(tag).is_dropped = is_dropped;
  std::erase_if(blocks_, [&](const Block& block) {
    if (block.tag != tag) return false;
    sleepers_.push_back(block);
    gpu_promise_.remove(address_of(block.pointer));
    return true;
  });
  std::erase_if(graphs_, [&](const Graph& graph) {
    const bool has_lost_input = is_dropped && graph.input_tag == tag;
    if (has_lost_input) rig_.destroy_graph(graph.id);
    return has_lost_input;
  });
}

void Model::wake(std::optional<std::string_view> name, const std::vector<std::size_t>& chosen) {
  const HostCopy copy = one_in(2) ? HostCopy::kKeep : HostCopy::kRelease;
  const std::uint64_t failures = sim_.calls().failures_injected();
  if (!succeeds(&sim_.calls(), [&] { allocator_.wake(name, copy); })) {
    ++coverage_.refused_wakes;
    std::size_t needed = 0;
    for (const std::size_t tag : chosen)
      needed += stats_of(allocator_, tags_.at(tag).name).sleeping_bytes;
    const Promise* promise =
        sim_.calls().failures_injected() > failures ? nullptr : promise_to_check(kGpu);
    EXPECT_FALSE(promise != nullptr && promise->covers(needed)) << "refused a wake that fits";
    return;
  }
  for (const std::size_t tag : chosen) {
    TagState& state = tags_.at(tag);
    const TagStats stats = stats_of(allocator_, state.name);
    EXPECT_TRUE(copy == HostCopy::kKeep || stats.host_bytes == 0);
    std::erase_if(sleepers_, [&](const Block& block) {
      if (block.tag != tag) return false;
      if (state.is_dropped) rig_.write(lanes_[block.lane], block.pointer, block.bytes, block.seed);
      rig_.verify(lanes_[block.lane], block.pointer, block.bytes, block.seed);
      gpu_promise_.add(range_of(block.pointer, block.bytes));
      blocks_.push_back(block);
      ++coverage_.blocks_woken;
      return true;
    });
    state.is_asleep = false;
  }
}

void Model::use_sleeping_tag() {
  if (sleepers_.empty()) return;
  std::swap(sleepers_[below(sleepers_.size())], sleepers_.back());
  const Block block = sleepers_.back();
  const StreamRef stream = one_in(4) ? StreamRef() : StreamRef(lanes_[any_lane()]);
  if (one_in(2)) {
    const TagScope scope(tags_.at(block.tag).name);
    EXPECT_THROW(std::ignore = allocator_.allocate(kGpu, block.bytes, stream), Error);
    return;
  }
  sleepers_.pop_back();
  free_block(block, stream);
  ++coverage_.frees_in_sleep;
}

bool Model::can_launch(const Graph& graph) const {
  for (std::size_t tag = 0; tag < kTags; ++tag) {
    if (graph.tags[tag] && tags_.at(tag).is_asleep) return false;
  }
  return true;
}

// For a block that has just got host pages, and is not yet admitted.
void Model::check_spill(const Block& block, std::size_t alignment) {
  ++coverage_.spills;
  const std::size_t limit = allocator_.options().gpu_memory_limit_mb * kMiB;
  if (limit == 0) return;  // A device keeps some memory for the driver, which a limit need not.
  const Promise* promise = promise_to_check(kGpu);
  EXPECT_FALSE(promise != nullptr && promise->covers(block.bytes, alignment))
      << "spilled " << block.bytes << " bytes that the device has room for";
  EXPECT_TRUE(block.bytes <= kMiB || allocator_.stats(kGpu).reserved_bytes + kPage > limit)
      << "spilled more than did not fit";
}

std::size_t Model::host_copy_bytes() const {
  std::size_t total = 0;
  for (const TagStats& tag : allocator_.tag_stats()) total += tag.host_bytes;
  return total;
}

void Model::check_tags() {
  std::array<std::vector<Range>, kTags + 1> awake;
  std::array<std::size_t, kTags + 1> live{};
  std::vector<Range> all_awake;
  for (const Block& block : sleepers_) live.at(block.tag) += block.bytes;
  for (const Block& block : blocks_) {
    live.at(block.tag) += block.bytes;
    all_awake.push_back(awake.at(block.tag).emplace_back(range_of(block.pointer, block.bytes)));
  }
  std::size_t apart = 0;
  for (const std::vector<Range>& ranges : awake) apart += sim_.handle_bytes_under(ranges);
  EXPECT_EQ(apart, sim_.handle_bytes_under(all_awake)) << "tags share a handle";

  std::size_t sleeping = 0;
  for (std::size_t tag = 0; tag < kTags; ++tag) {
    const TagStats stats = stats_of(allocator_, tags_.at(tag).name);
    EXPECT_EQ(stats.live_bytes, live.at(tag));
    EXPECT_TRUE(tags_.at(tag).is_asleep || stats.sleeping_bytes == 0);
    EXPECT_TRUE(spill_limit_ > 0 || stats.resident_bytes + stats.sleeping_bytes >= live.at(tag));
    sleeping += stats.sleeping_bytes;
  }
  EXPECT_EQ(allocator_.stats(kGpu).sleeping_bytes, sleeping);
}

}  // namespace strata::test
