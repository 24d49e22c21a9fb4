#include "allocators/stream_safe/heaps/heap_search.h"

#include <algorithm>

namespace strata::detail {
namespace {

/// Improves on `best` with the runs of `usable` blocks that pass through `seeds`.
template <typename Usable>
void keep_tightest_run(Run& best, const FreeList& seeds, std::size_t bytes, Usable usable) {
  seeds.for_each([&](Block* seed) {
    if (!usable(*seed)) return;
    const Run run = Run::around(seed, usable);
    if (run.bytes >= bytes && run.bytes < best.bytes) best = run;
  });
}

/// Makes `stream` wait for everything that its context has been given. False if the driver cannot.
bool order_behind_device(const Context& context, StreamHandle stream) {
  const Status status = context.with_event_behind_all_work(
      [&](EventHandle event) { return context.driver().wait_for_event(stream, event); });
  if (status == Status::kNotSupported) return false;
  check(status, "Ordering a stream behind the device");
  return true;
}

}  // namespace

HeapSearch::HeapSearch(StreamHeap& heap, const Need& need)
    : heap_(heap),
      need_(need),
      padded_(padded(need.bytes, need.alignment)),
      own_(heap.list_of(need.own)),
      placement_(heap.placement_of(need)),
      guard_(heap.lock()) {
  heap_.check_now_and_then();
  if (need.own != nullptr) visiting_own_.emplace(need.own->visitors);
}

Taken HeapSearch::take(Reach reach) {
  BestFit& blocks = heap_.heap_;
  const FreeList& idle = blocks.idle();
  const bool anywhere = reach == Reach::kAnywhere;
  const bool may_decline = reach == Reach::kUnlessBetterMayCome;
  // A block that an equal request has freed is aligned already, and has no room for the padding.
  Block* block = blocks.find(placement_.bytes, own_, streams_overlap());
  if (block != nullptr && !placement_.fits_in(block->range())) block = blocks.find(padded_, own_);
  if (block == nullptr) block = blocks.find_further(placement_);
  if (block != nullptr && !(may_decline && heap_.prefers_own(*block, padded_, need_.own))) {
    const Run run = heap_.run_around(block, need_.own);
    if (may_decline && heap_.should_collect_first(*block, run)) return {};
    return take_from(run);
  }
  // The search for a run reads every block, and this reads only the stitches.
  if (may_decline && !streams_overlap()) {
    if (const Taken taken = take_known_stitch()) return taken;
  }
  const auto usable = [&](const Block& other) {
    return (other.free_list == &own_ || other.free_list == &idle) &&
           blocks.admits(other, placement_);
  };
  Run best;
  const bool has_unmerged_neighbours = !idle.empty() || own_.merge_from > 0;
  if (need_.own != nullptr && (has_unmerged_neighbours || anywhere)) {
    keep_tightest_run(best, own_, padded_, usable);
  }
  if (anywhere) keep_tightest_run(best, idle, padded_, usable);
  return take_from(best);
}

Taken HeapSearch::take_as_last_resort() {
  placement_.last_resort = true;
  const Taken taken = take();
  placement_.last_resort = need_.last_resort;
  return taken;
}

Taken HeapSearch::take_own_first() {
  if (heap_.may_stitch_own(need_.bytes, need_.own)) {
    if (const Taken taken = stitch(StitchKind::kOwnPages)) return taken;
  }
  const Taken plain = take();
  if (need_.own != nullptr) need_.own->unstitchable_bytes = plain ? own_.bytes() : 0;
  if (plain) return plain;
  // The stream is far from done with its large blocks, so they cannot be traded for small pages.
  if (has_own_pages_to_trade()) {
    if (const Taken taken = take_as_last_resort()) return taken;
  }
  return take_known_stitch();
}

Taken HeapSearch::stitch(StitchKind kind) {
  return heap_.hand_out(need_, heap_.heap_.take_stitched(guard_, placement_, kind));
}

bool HeapSearch::has_own_pages_to_trade() const {
  if (need_.own == nullptr || !heap_.backing().grows_in_place()) return false;
  const Block* large = own_.best_fit(tuning::kLargestInSmallZone, 1, Zone::kLarge);
  return large != nullptr && !heap_.heap_.admits(*large, placement_);
}

Epoch HeapSearch::own_epoch_apart(std::size_t least_bytes) const {
  Epoch latest = 0;
  own_.for_each(Zone::kApart, [&](const Block* block) {
    if (block->bytes >= least_bytes) latest = std::max(latest, block->epoch());
  });
  return latest;
}

// What graphs hold, and what other streams have yet to finish with, is as good as taken. Some of it
// will come back, so it gets only half the slack.
std::size_t HeapSearch::target() {
  const std::size_t peak = heap_.peak_with(need_.bytes);
  if (heap_.policy_.tight && heap_.backing().grows_in_place()) {
    return peak + peak / tuning::kTightSlackDivisor + tuning::kTightSlackBytes;
  }
  const std::size_t usable = heap_.heap_.idle().bytes() + (need_.own != nullptr ? own_.bytes() : 0);
  heap_.peak_needed_ = std::max(grown_bytes() - usable, heap_.peak_needed_);
  const Backing& backing = heap_.backing();
  return std::max(peak + backing.slack_above(peak),
                  heap_.peak_needed_ + backing.slack_above(heap_.peak_needed_) / 2);
}

const std::shared_ptr<Timeline>* HeapSearch::awaited_by(const Block& block) const {
  if (block.free_list == &own_ || block.free_list == &heap_.heap_.idle()) return nullptr;
  const auto& timeline = static_cast<const StreamFreeList*>(block.free_list)->timeline;
  return block.epoch() > timeline->finished() ? &timeline : nullptr;
}

// Returns where the tightest run starts, or 0, and leaves what it waits for in waits_.
template <typename CanOrder>
Address HeapSearch::choose_run_to_wait_for(CanOrder can_order) {
  STRATA_ASSERT(need_.own != nullptr && waits_.empty());
  const auto usable = [&](const Block& block) {
    const auto* timeline = awaited_by(block);
    return heap_.heap_.admits(block, placement_) &&
           (timeline == nullptr || can_order(**timeline, block.epoch()));
  };
  Run best;
  heap_.collector_.for_each(
      [&](const FreeList& list) { keep_tightest_run(best, list, padded_, usable); });
  if (best.first == nullptr) return 0;
  const Address start = best.first->address;
  for (const Block* block = best.first; block->is_free() && block->address < start + padded_;
       block = block->after) {
    if (const auto* timeline = awaited_by(*block)) waits_.push_back({*timeline, block->epoch()});
  }
  return start;
}

// The lock was dropped while the waits were queued, so the run may have gone or changed since.
Taken HeapSearch::take_after_waits(Address start) {
  const auto usable = [&](const Block& block) {
    const auto* timeline = awaited_by(block);
    return timeline == nullptr || std::ranges::any_of(waits_, [&](const Wait& wait) {
             return wait.timeline == *timeline && wait.epoch >= block.epoch();
           });
  };
  Block* first = heap_.block_at(start);
  if (first == nullptr || !first->is_free() || !usable(*first) ||
      !heap_.heap_.admits(*first, placement_)) {
    return {};
  }
  const Run run = Run::around(first, usable);
  if (run.bytes < padded_) return {};
  Taken taken = take_from(run);
  taken.epoch = need_.own->timeline->now();  // Its next fence comes after the waits.
  return taken;
}

Taken HeapSearch::take_after_streams(StreamHandle stream) {
  const Address start = choose_run_to_wait_for(
      [](const Timeline& timeline, Epoch epoch) { return epoch <= timeline.fenced(); });
  if (start == 0) return {};
  {
    const auto unlocked = unlock();
    for (const Wait& wait : waits_) wait.timeline->order_before(stream, wait.epoch);
  }
  return take_after_waits(start);
}

Taken HeapSearch::take_after_fences(StreamHandle stream, const std::vector<Wait>& fences) {
  const auto latest_of = [&](const Timeline& timeline) {
    const auto fence = std::ranges::find_if(
        fences, [&](const Wait& each) { return each.timeline.get() == &timeline; });
    return fence != fences.end() ? fence->epoch : 0;
  };
  const Address start = choose_run_to_wait_for(
      [&](const Timeline& timeline, Epoch epoch) { return epoch <= latest_of(timeline); });
  if (start == 0) return {};
  {
    const auto unlocked = unlock();
    for (const auto& [timeline, epoch] : waits_) {
      if (!timeline->order_before_at_most(stream, epoch, latest_of(*timeline))) return {};
    }
  }
  return take_after_waits(start);
}

Taken HeapSearch::take_after_device(StreamHandle stream) {
  const std::shared_ptr<Context>& context = need_.own->timeline->context();
  const Address start = choose_run_to_wait_for(
      [&](const Timeline& timeline, Epoch /*epoch*/) { return timeline.context() == context; });
  if (start == 0) return {};
  // What is freed from now on is not covered, and must not carry the same stamp.
  for (Wait& wait : waits_) wait.epoch = wait.timeline->close();
  {
    const auto unlocked = unlock();
    if (!order_behind_device(*context, stream)) return {};
  }
  return take_after_waits(start);
}

Taken HeapSearch::grow(Growth growth) {
  growth.fine_handles = streams_overlap();
  growth.expected_alignment = heap_.policy_.segment_alignment;
  return heap_.hand_out(need_, heap_.heap_.grow(guard_, placement_, growth));
}

void HeapSearch::collect_some() {
  const std::size_t unfinished = heap_.collector_.collect_some(guard_, need_.own);
  if (heap_.policy_.tight || need_.own == nullptr) return;
  const std::size_t much =
      std::max(tuning::kLeastOverlap, heap_.backing().held_bytes() / tuning::kOverlapDivisor);
  heap_.streams_overlap_ = unfinished > (streams_overlap() ? 0 : much);
}

}  // namespace strata::detail
