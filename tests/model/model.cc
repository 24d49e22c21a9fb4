#include "model/model.h"

#include <algorithm>
#include <utility>

#include "facade/facade.h"

namespace strata::test {
namespace {

constexpr std::size_t kDefaultLanes = 2;
constexpr std::size_t kLanes = 6;
constexpr std::size_t kMostBlocks = 60;
constexpr std::size_t kMostLargeBlocks = 12;
constexpr std::size_t kMostGraphs = 3;
constexpr std::size_t kLargestSharedHandle = 32 * kMiB;

Promise promise_for(const Allocator& allocator, detail::SimDriver& sim, Place place) {
  std::size_t capacity = detail::Access::facade(allocator).router().account(place).limit();
  if (place == kGpu) {
    detail::DeviceInfo device;
    EXPECT_EQ(sim.device_info(0, &device), Status::kSuccess);
    capacity = std::min(capacity, device.total_bytes);
  }
  return {sim, place, capacity};
}

}  // namespace

Model::Model(Allocator& allocator, Rig& rig, detail::SimDriver& sim, std::uint64_t seed,
             std::string_view script)
    : allocator_(allocator),
      rig_(rig),
      sim_(sim),
      uncached_(allocator.options().use_system_allocator),
      spill_limit_(allocator.options().spill_to_host_mb * kMiB),
      gpu_promise_(promise_for(allocator, sim, kGpu)),
      pinned_promise_(promise_for(allocator, sim, Place::pinned())),
      random_(seed),
      script_(script) {
  lanes_.push_back({legacy_stream()});
  lanes_.push_back({per_thread_stream()});
  while (lanes_.size() < kLanes) open_lane(lanes_.emplace_back());
  sim_.set_lazy(seed);
}

std::size_t Model::below(std::size_t bound) {
  if (script_.empty()) return random_() % bound;
  std::size_t choice = 0;
  for (std::size_t reach = 1; reach < bound && !script_.empty(); reach <<= 8) {
    choice = choice << 8 | static_cast<unsigned char>(script_.front());
    script_.remove_prefix(1);
  }
  return choice % bound;
}

std::size_t Model::any_created_lane() { return kDefaultLanes + below(kLanes - kDefaultLanes); }

std::size_t Model::any_size(Place place) {
  if (huge_blocks_ && place == kGpu && one_in(8)) return (1 + below(3)) * 600 * kMiB - below(2);
  if (large_blocks_ && !one_in(4)) return (1 + below(8)) * 8 * kMiB;
  return 1 + below(std::size_t{256} << below(17));
}

void Model::open_lane(Lane& lane) {
  lane.handle = rig_.create_stream(one_in(4) ? StreamKind::kBlocking : StreamKind::kNonBlocking);
  if (one_in(2)) {
    succeeds(&sim_.calls(), [&] { lane.registration.emplace(lane.handle, allocator_); });
  }
}

void Model::allocate_or_free() {
  const std::size_t most = large_blocks_ ? kMostLargeBlocks : kMostBlocks;
  blocks_.size() > below(most) ? deallocate() : allocate();
}

void Model::step() {
  // Long runs of allocations and frees, with nothing that lets the GPU catch up.
  while (large_blocks_ && !one_in(8)) allocate_or_free();
  if (uses_tags_ && one_in(12)) move_tags();
  const std::size_t choice = below(200);
  if (choice < 126) {
    allocate_or_free();
  } else if (choice < 130) {
    for (std::size_t count = 1 + below(3); count > 0; --count) grow_arena();
  } else if (choice < 142) {
    hand_over();
  } else if (choice < 154) {
    use_elsewhere();
  } else if (choice < 184) {
    for (std::size_t count = below(8); count > 0; --count) sim_.step();
  } else if (choice < 189) {
    rig_.sync(lanes_[any_lane()]);
  } else if (choice < 195) {
    launch_or_destroy_graph();
  } else if (choice < 197) {
    capture();
  } else if (choice < 199) {
    replace_lane();
  } else {
    trim();
  }
  check_totals();
}

const Promise* Model::promise_to_check(Place place) {
  // These flags ask for segments of a given size, which are then cut freely.
  const Options& options = allocator_.options();
  const bool opted_out = options.allocator_strategy != Strategy::kAutoGrowth ||
                         options.auto_growth_chunk_size_in_mb != 0;
  if (has_captured_ || (place == kGpu ? opted_out : has_pinned_on_stream_ || host_copy_bytes() > 0))
    return nullptr;
  ++coverage_.promises_checked;
  return &promise_of(place);
}

void Model::trim() {
  const std::uint64_t failures = sim_.calls().failures_injected();
  succeeds(&sim_.calls(), [&] { allocator_.trim(); });
  if (sim_.calls().failures_injected() > failures) return;
  for (const Place place : {kGpu, Place::pinned()}) {
    if (const Promise* promise = promise_to_check(place)) {
      EXPECT_LE(allocator_.stats(place).reserved_bytes, promise->most_after_trim())
          << to_string(place);
    }
  }
}

std::optional<Model::Block> Model::try_allocate(Place place, std::size_t lane, StreamRef stream,
                                                const Attributes& attributes) {
  Block block{nullptr, any_size(place), place, static_cast<std::uint32_t>(random_()), lane};
  if (attributes.unpooled) block.bytes = detail::round_up(block.bytes, 2 * kMiB);
  const std::uint64_t failures = sim_.calls().failures_injected();
  const std::uint64_t spills = allocator_.stats(kGpu).spills;
  if (!succeeds(&sim_.calls(), [&] {
        const std::size_t tag = in_any_tag(
            [&] { block.pointer = allocator_.allocate(place, block.bytes, stream, attributes); });
        if (place == kGpu && !attributes.unpooled) block.tag = tag;
      })) {
    ++coverage_.refusals;
    const bool has_excuse = sim_.calls().failures_injected() > failures;
    const Promise* promise = has_excuse ? nullptr : promise_to_check(place);
    EXPECT_FALSE(promise != nullptr && promise->covers(block.bytes, attributes.alignment))
        << to_string(place) << " refused " << block.bytes << " bytes that it has room for";
    return {};
  }
  if (allocator_.stats(kGpu).spills > spills && sim_.calls().failures_injected() == failures) {
    check_spill(block, attributes.alignment);
  }
  admit(block, attributes.alignment);
  return block;
}

void Model::admit(const Block& block, std::size_t alignment) {
  ++coverage_.allocations;
  const Range range = range_of(block.pointer, block.bytes);
  EXPECT_EQ(range.address % alignment, 0U);
  EXPECT_TRUE(sim_.can_reach(0, range));
  auto above = taken_.lower_bound(range.end());
  EXPECT_FALSE(above != taken_.begin() && overlap((--above)->second, range))
      << "a new block overlaps a live one";
  for (const Graph& graph : graphs_) {
    EXPECT_TRUE(std::none_of(graph.ranges.begin(), graph.ranges.end(), [range](Range used) {
      return overlap(used, range);
    })) << "a new block overlaps memory that a graph uses";
  }
  EXPECT_LE(sim_.handle_bytes_under({range}), range.bytes + 2 * kLargestSharedHandle)
      << "a block keeps more from others than is documented";
  taken_[range.address] = range;
  promise_of(block.place).add(range, alignment);
}

void Model::grow_arena() {
  const void*& end = arena_ends_.at(below(arena_ends_.size()));
  if (one_in(8)) end = nullptr;
  const std::size_t bytes = (1 + below(large_blocks_ ? 24 : 3)) * 2 * kMiB;
  Block block{nullptr, bytes, kGpu, static_cast<std::uint32_t>(random_()), any_lane()};
  const std::uint64_t failures = sim_.calls().failures_injected();
  const void* after = std::exchange(end, nullptr);
  succeeds(&sim_.calls(), [&] {
    block.tag = in_any_tag([&] {
      block.pointer = detail::Access::facade(allocator_).allocate_growable(kGpu, bytes, after);
    });
  });
  if (block.pointer == nullptr) {
    if (after != nullptr || sim_.calls().failures_injected() > failures) return;
    ++coverage_.refusals;
    const Promise* promise = promise_to_check(kGpu);
    EXPECT_FALSE(promise != nullptr && promise->covers(bytes)) << "refused an arena that fits";
    return;
  }
  if (after != nullptr) ++coverage_.extensions;
  EXPECT_TRUE(after == nullptr || block.pointer == after);
  EXPECT_FALSE(sim_.is_in_use(range_of(block.pointer, bytes))) << "an arena's block is not idle";
  admit(block, kMinAlignment);
  end = advance(block.pointer, bytes);
  rig_.write(lanes_[block.lane], block.pointer, bytes, block.seed);
  blocks_.push_back(block);
}

void Model::allocate() {
  const std::size_t lane = any_lane();
  const Place place = one_in(8) ? Place::pinned() : kGpu;
  const bool has_stream = !one_in(16) && (place == kGpu || !stays_within_guarantees_);
  const StreamRef stream = has_stream ? StreamRef(lanes_[lane]) : StreamRef();
  has_pinned_on_stream_ |= has_stream && place != kGpu;
  Attributes attributes;
  attributes.unpooled = stream.handle() == nullptr && one_in(8);
  if (!attributes.unpooled && one_in(16)) attributes.alignment <<= below(15);
  const std::optional<Block> block = try_allocate(place, lane, stream, attributes);
  if (!block) return;

  const bool in_use = sim_.is_in_use(range_of(block->pointer, block->bytes));
  EXPECT_FALSE(in_use && (place != kGpu || stream.handle() == nullptr))
      << "a block that is usable anywhere at once is still in use";
  if (in_use) ++coverage_.early_reuses;
  rig_.write(lanes_[lane], block->pointer, block->bytes, block->seed);
  blocks_.push_back(*block);
}

Model::Block Model::take_block() {
  std::swap(blocks_[below(blocks_.size())], blocks_.back());
  const Block block = blocks_.back();
  blocks_.pop_back();
  return block;
}

void Model::free_block(const Block& block, StreamRef stream) {
  // A free that fails must leave the block either freed or whole, so that it can be tried again.
  for (int attempt = 0; attempt < 100 && allocator_.find(block.pointer); ++attempt) {
    succeeds(&sim_.calls(), [&] { allocator_.deallocate(block.pointer, stream); });
  }
  EXPECT_FALSE(allocator_.find(block.pointer));
  taken_.erase(address_of(block.pointer));
  promise_of(block.place).remove(address_of(block.pointer));
}

void Model::deallocate() {
  const Block block = take_block();
  const BlockInfo found =
      allocator_.find(advance(block.pointer, below(block.bytes))).value_or(BlockInfo{});
  EXPECT_EQ(found.address, block.pointer);
  EXPECT_EQ(found.bytes, block.bytes);
  rig_.verify(lanes_[block.lane], block.pointer, block.bytes, block.seed);
  if (block.place == kGpu && one_in(8)) return free_under_guest(block);
  free_block(block, one_in(32) ? StreamRef() : StreamRef(lanes_[block.lane]));
}

// The block's lane is fenced before it waits, so only the guest's own event covers the read.
void Model::free_under_guest(const Block& block) {
  const Lane& home = lanes_[block.lane];
  const Lane& guest = lanes_[any_lane()];
  rig_.wait(guest, home);
  rig_.verify(guest, block.pointer, block.bytes, block.seed);
  detail::Route route;
  bool is_guest = false;
  succeeds(&sim_.calls(), [&] {
    detail::Access::facade(allocator_).router().route_stream(route, kGpu, home);
    is_guest = route.caller.stream->timeline()->add_guest(guest.handle);
  });
  if (!is_guest) rig_.wait(home, guest);
  free_block(block, home);
  if (is_guest) route.caller.stream->fence(home.handle);
  rig_.wait(home, guest);
}

void Model::hand_over() {
  if (blocks_.empty()) return;
  Block& block = blocks_[below(blocks_.size())];
  const std::size_t heir = any_lane();
  rig_.wait(lanes_[heir], lanes_[block.lane]);
  block.lane = heir;
}

void Model::use_elsewhere() {
  if (blocks_.empty()) return;
  const Block& block = blocks_[below(blocks_.size())];
  const Lane& reader = lanes_[any_lane()];
  rig_.wait(reader, lanes_[block.lane]);
  if (succeeds(&sim_.calls(), [&] { allocator_.record_stream(block.pointer, reader); })) {
    rig_.verify(reader, block.pointer, block.bytes, block.seed);
  }
}

void Model::replace_lane() {
  const std::size_t doomed = any_created_lane();
  const std::size_t heir = (doomed + 1 + below(kLanes - 1)) % kLanes;
  for (Block& block : blocks_) {
    if (block.lane != doomed) continue;
    rig_.wait(lanes_[heir], lanes_[doomed]);
    block.lane = heir;
  }
  lanes_[doomed].registration.reset();
  rig_.destroy_stream(lanes_[doomed]);
  open_lane(lanes_[doomed]);
}

void Model::capture_temporaries(std::size_t lane, Graph& graph) {
  std::vector<Block> temporaries;
  for (std::size_t count = below(6); count > 0 || !temporaries.empty();) {
    if (count == 0 || (!temporaries.empty() && one_in(2))) {
      const Block block = temporaries.back();
      temporaries.pop_back();
      rig_.verify(lanes_[lane], block.pointer, block.bytes, block.seed);
      free_block(block, lanes_[lane]);
      continue;
    }
    --count;
    if (const auto block =
            try_allocate(one_in(8) ? Place::pinned() : kGpu, lane, lanes_[lane], {})) {
      rig_.write(lanes_[lane], block->pointer, block->bytes, block->seed);
      graph.ranges.push_back(range_of(block->pointer, block->bytes));
      graph.tags.set(block->tag);
      temporaries.push_back(*block);
    }
  }
}

void Model::capture() {
  if (stays_within_guarantees_ || graphs_.size() == kMostGraphs) return;
  has_captured_ = true;
  const std::size_t origin = any_created_lane();
  const std::size_t fork = any_created_lane();
  const auto declare = [&](void (Stream::*declaration)()) {
    for (const std::size_t lane : std::set{origin, fork}) {
      if (auto& stream = lanes_[lane].registration) {
        while (!succeeds(&sim_.calls(), [&] { (*stream.*declaration)(); }) &&
               !testing::Test::HasFailure()) {
        }
      }
    }
  };

  // The graph may also read, and free, a block that was written before it.
  std::optional<Block> input;
  if (!blocks_.empty() && one_in(2)) {
    input = take_block();
    rig_.sync(lanes_[input->lane]);
  }

  Graph graph{};
  declare(&Stream::begin_capture);
  rig_.begin_capture(lanes_[origin], static_cast<CaptureMode>(below(3)));
  capture_temporaries(origin, graph);
  rig_.wait(lanes_[fork], lanes_[origin]);
  for (const std::size_t lane : {fork, origin, fork}) capture_temporaries(lane, graph);
  rig_.wait(lanes_[origin], lanes_[fork]);
  capture_temporaries(origin, graph);
  if (input) {
    rig_.verify(lanes_[origin], input->pointer, input->bytes, input->seed);
    graph.ranges.push_back(range_of(input->pointer, input->bytes));
    graph.tags.set(graph.input_tag = input->tag);
    free_block(*input, lanes_[origin]);
  }
  graph.id = rig_.end_capture(lanes_[origin]);
  declare(&Stream::end_capture);
  ASSERT_NE(graph.id, 0U) << "the capture was invalidated";
  graphs_.push_back(graph);
}

void Model::launch_or_destroy_graph() {
  if (graphs_.empty()) return;
  std::swap(graphs_[below(graphs_.size())], graphs_.back());
  if (one_in(3)) {
    rig_.destroy_graph(graphs_.back().id);
    graphs_.pop_back();
  } else if (can_launch(graphs_.back())) {
    rig_.launch(graphs_.back().id, lanes_[any_lane()]);
    ++coverage_.graph_launches;
  }
}

void Model::check_totals() {
  detail::Access::facade(allocator_).check_invariants();
  for (const Place place : {kGpu, Place::pinned()}) {
    std::uint64_t live = 0;
    for (const Block& block : blocks_) live += block.place == place ? block.bytes : 0;
    for (const Block& block : sleepers_) live += block.place == place ? block.bytes : 0;
    const Stats stats = allocator_.stats(place);
    EXPECT_EQ(stats.live_bytes, live) << to_string(place);
    EXPECT_GE(stats.peak_live_bytes, live) << to_string(place);
    const std::size_t held =
        place == kGpu ? sim_.device_bytes_in_use(0) : sim_.pinned_bytes_in_use();
    // Without a cache each block is a driver allocation, which the driver rounds up.
    const std::size_t most_uncounted = uncached_ ? held : place == kGpu ? 0 : spill_limit_;
    EXPECT_TRUE(stats.reserved_bytes <= held && held - stats.reserved_bytes <= most_uncounted)
        << to_string(place) << " reports " << stats.reserved_bytes << " and holds " << held;
    check_held_ranges(place);
  }
  if (uses_tags_) check_tags();
  for (const std::string& violation : sim_.take_violations()) ADD_FAILURE() << violation;
  EXPECT_EQ(rig_.take_mismatches(), 0U) << "a kernel found corrupt data";
}

void Model::check_held_ranges(Place place) {
  if (place == kGpu && spill_limit_ > 0) return;  // They leave out the blocks that have spilled.
  std::map<detail::Address, Range> by_end;
  std::size_t total = place == kGpu ? 0 : host_copy_bytes();
  for (const auto& [range, is_segment] : detail::Access::facade(allocator_).held_ranges(place)) {
    EXPECT_TRUE(!range.empty() && (by_end.empty() || by_end.rbegin()->first <= range.address));
    by_end[range.end()] = range;
    total += range.bytes;
  }
  for (const TagStats& tag : allocator_.tag_stats()) {
    const bool is_asleep = tags_.at(tag.name == tags_[0].name ? 0 : 1).is_asleep;
    if (place == kGpu && is_asleep) total += tag.resident_bytes;  // After a failure.
  }
  EXPECT_EQ(total, allocator_.stats(place).reserved_bytes) << to_string(place);
  for (const Block& block : blocks_) {
    if (block.place != place) continue;
    const auto around = by_end.lower_bound(address_of(block.pointer) + block.bytes);
    EXPECT_TRUE(around != by_end.end() && around->second.contains(address_of(block.pointer)))
        << "a live block is in no held range";
  }
}

void Model::finish() {
  sim_.calls().stop_failing();
  while (!blocks_.empty()) deallocate();
  rig_.destroy_graphs();
  rig_.drain();
  for (const Block& block : std::exchange(sleepers_, {})) free_block(block, {});
  if (uses_tags_) wake(std::nullopt, {0, 1});
  allocator_.wake();  // It releases the copies that were kept.
  allocator_.trim();
  check_totals();
  EXPECT_EQ(sim_.device_bytes_in_use(0), 0U);
  EXPECT_EQ(sim_.pinned_bytes_in_use(), 0U);
  for (Lane& lane : lanes_) {
    lane.registration.reset();
    rig_.destroy_stream(lane);
  }
}

}  // namespace strata::test
