#include "allocators/stream_heap.h"

#include <utility>

namespace strata::detail {
namespace {

// A miss looks at no more shelves than this, so its cost does not grow with the number of streams.
constexpr std::size_t kShelvesPerMiss = 16;

constexpr std::size_t kStitchAlignment = 4 * kKiB;  // No device has smaller pages.

// A raw stream that shares the heap leaves at most this share of it unfenced.
constexpr std::size_t kUnfencedDivisor = 64;
constexpr std::size_t kLeastUnfencedBound = 8 * kMiB;

// Streams overlap from when this share of the heap is in the unfinished work of others, until none
// of it is.
constexpr std::size_t kOverlapDivisor = 4;
constexpr std::size_t kLeastOverlap = 32 * kMiB;

Timeline& timeline_of(const Block& block) {
  return *static_cast<StreamShelf*>(block.shelf)->timeline;
}

Epoch newest_epoch(const Shelf& shelf) {
  Epoch newest = 0;
  shelf.for_each([&](const Block* block) { newest = std::max(newest, block->epoch()); });
  return newest;
}

bool fits(const Block& block, const StreamHeap::Need& need) {
  return round_up(block.address, need.alignment) + need.bytes <= block.range().end();
}

/// Improves on `best` with the runs of `usable` blocks that pass through `seeds`.
template <typename Usable>
void tighten(Run& best, const Shelf& seeds, std::size_t bytes, Usable usable) {
  seeds.for_each([&](Block* seed) {
    if (!usable(*seed)) return;
    const Run run = BestFit::run_around(seed, usable);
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

StreamHeap::StreamHeap(std::unique_ptr<Backing> backing, Policy policy)
    : policy_(policy),
      idle_(std::make_shared<Timeline>(Timeline::Kind::kHost)),
      heap_(std::move(backing), idle_) {
  idle_.listed = true;  // It has nothing to collect, so it never joins the list.
}

// A gap may be several blocks on different shelves. A block that goes in the middle of one splits
// it for as long as it lives, so every block goes at the start.
Run StreamHeap::gap_around(Block* block, const StreamShelf& own) {
  const Shelf* shared = streams_overlap() && block->shelf == &own ? &own : &idle_;
  return BestFit::run_around(
      block, [&](const Block& other) { return other.shelf == &own || other.shelf == shared; });
}

// The gap may really start lower, in what another stream has freed. Collecting seals that stream's
// blocks if they are not finished, so each is looked at only once.
bool StreamHeap::should_collect_first(const Block& block, Run gap) const {
  const Block& lower = *gap.first->before;
  return block.shelf == &idle_ && lower.shelf != nullptr &&
         lower.epoch() >= lower.shelf->merge_from &&
         static_cast<const StreamShelf*>(lower.shelf)->listed &&
         timeline_of(lower).kind() == Timeline::Kind::kStream;
}

void* StreamHeap::allocate_in_gap(Block* block, std::size_t bytes, StreamShelf& own) {
  const Run gap = gap_around(block, own);
  if (should_collect_first(*block, gap)) return nullptr;
  return pointer_to(hand_out({bytes, kMinAlignment, &own, nullptr}, gap).range.address);
}

StreamHeap::Taken StreamHeap::take(const Need& need, Search search) {
  const bool anywhere = search == Search::kAnywhere;
  const std::size_t bytes = padded(need.bytes, need.alignment);
  const auto usable = [&](const Block& block) {
    return (block.shelf == need.own || block.shelf == &idle_) &&
           (anywhere || !guarded(block, bytes));
  };
  const BiasedLock::Guard guard(lock_);
  // A block that an equal request has freed is aligned already, and has no room for the padding.
  Block* block = heap_.best_fit(round_up(need.bytes, kMinAlignment), *need.own, streams_overlap());
  if (block != nullptr && !fits(*block, need)) block = heap_.best_fit(bytes, *need.own);
  const bool choosy = search == Search::kBeforeCollecting;
  if (block != nullptr && usable(*block) && !(choosy && prefers_own(*block, bytes, *need.own))) {
    const Run gap = gap_around(block, *need.own);
    if (choosy && should_collect_first(*block, gap)) return {};
    return hand_out(need, gap);
  }
  Run best;
  const bool has_seams = !idle_.empty() || need.own->merge_from > 0;
  if (need.own != &idle_ && (has_seams || anywhere)) tighten(best, *need.own, bytes, usable);
  if (anywhere) tighten(best, idle_, bytes, usable);
  return hand_out(need, best);
}

StreamHeap::Taken StreamHeap::borrow(const Need& need, StreamHandle stream, bool whole_device) {
  const std::size_t bytes = padded(need.bytes, need.alignment);
  const auto usable = [&](const Block& block) {
    const Timeline& timeline = timeline_of(block);
    return block.shelf == need.own || block.epoch() <= timeline.finished() ||
           (whole_device ? timeline.context() == need.own->timeline->context()
                         : block.epoch() <= timeline.fenced());
  };
  const BiasedLock::Guard guard(lock_);
  Run best;
  for (const StreamShelf* shelf : shelves_) tighten(best, *shelf, bytes, usable);
  if (best.first == nullptr) return {};
  if (!whole_device) {
    order_behind_run(best, need, stream);
  } else if (!order_behind_device(*need.own->timeline->context(), stream)) {
    return {};
  }
  Taken taken = hand_out(need, best);
  taken.epoch = need.own->timeline->now();  // Its next fence comes after the waits.
  return taken;
}

void StreamHeap::order_behind_run(Run run, const Need& need, StreamHandle stream) {
  const Address end = run.first->address + padded(need.bytes, need.alignment);
  for (const Block* block = run.first; block->shelf != nullptr && block->address < end;
       block = block->after) {
    if (block->shelf != need.own) timeline_of(*block).order_before(stream, block->epoch());
  }
}

// An attempt reads all the free blocks, so after a vain one the shelf has to change first.
bool StreamHeap::may_stitch_own(std::size_t bytes, const StreamShelf& own) const {
  const std::size_t change =
      std::max(own.bytes(), own.unstitchable_bytes) - std::min(own.bytes(), own.unstitchable_bytes);
  return bytes >= kLeastOwnStitch && std::min(own.bytes(), change) >= bytes / kOwnShareDivisor &&
         &own != &idle_ && heap_.backing().can_stitch();
}

StreamHeap::Taken StreamHeap::stitch(const Need& need, Stitching which, std::size_t target) {
  if (need.borrower != nullptr || need.alignment > kStitchAlignment) return {};
  const BiasedLock::Guard guard(lock_);
  if (which == Stitching::kOwnPages && !may_stitch_own(need.bytes, *need.own)) return {};
  Block* block = heap_.take_stitched({.bytes = need.bytes,
                                      .own = need.own,
                                      .target = target,
                                      .streams_overlap = streams_overlap()},
                                     which);
  if (block == nullptr) return {};
  note_taker(*need.own);
  block->set(BlockState::kTracked, need.bytes);  // So that its free comes to release().
  heap_.table().insert(block);
  return {block->range()};
}

StreamHeap::Taken StreamHeap::make_do(const Need& need) {
  if (const Taken taken = stitch(need, Stitching::kOwnPages)) return taken;
  const Taken plain = take(need, Search::kNormal);
  std::size_t own_bytes = 0;
  {
    const BiasedLock::Guard guard(lock_);
    own_bytes = need.own->bytes();
    need.own->unstitchable_bytes = plain ? own_bytes : 0;
  }
  if (plain) return plain;
  if (const Taken taken = stitch(need, Stitching::kKnown)) return taken;
  return own_bytes >= need.bytes ? stitch(need, Stitching::kToSave) : Taken{};
}

StreamHeap::Taken StreamHeap::grow(const Need& need, Growth growth) {
  growth.own = need.own;
  const BiasedLock::Guard guard(lock_);
  if (need.alignment > kMinAlignment && need.alignment <= policy_.segment_alignment) {
    growth.bytes = need.bytes;
    const Run run = heap_.grow(growth).value_or(Run{});
    if (run.first == nullptr || fits(*run.first, need)) return hand_out(need, run);
  }
  growth.bytes = need.bytes + need.alignment - kMinAlignment;
  return hand_out(need, heap_.grow(growth).value_or(Run{}));
}

StreamHeap::Taken StreamHeap::hand_out(const Need& need, Run run) {
  if (run.first == nullptr) return {};
  note_taker(*need.own);
  Block* block = heap_.take(run, round_up(need.bytes, kMinAlignment), need.alignment);
  const Taken taken{block->range(), block->epoch()};
  if (need.borrower != nullptr) {
    block->set(BlockState::kChunk);
    chunks_[block->address] = {block, need.borrower};
  } else {
    block->set(BlockState::kLive, need.bytes);
    heap_.table().insert(block);
  }
  return taken;
}

std::size_t StreamHeap::target_for(std::size_t bytes, std::size_t slack_divisor) {
  const BiasedLock::Guard guard(lock_);
  const std::size_t peak = std::max(heap_.peak_taken_bytes(), heap_.taken_bytes() + bytes);
  return peak + peak / slack_divisor;
}

std::size_t StreamHeap::held_bytes() {
  const BiasedLock::Guard guard(lock_);
  return heap_.backing().held_bytes();
}

bool StreamHeap::lends_chunks() {
  const BiasedLock::Guard guard(lock_);
  return !chunks_.empty();
}

void StreamHeap::release(Block* block, StreamShelf* pending) {
  StreamShelf& shelf = pending != nullptr ? *pending : idle_;
  const BiasedLock::Guard guard(lock_);
  const Epoch epoch = shelf.timeline->now();
  const std::vector<Block*> pieces = heap_.unstitch(block);
  if (pieces.empty()) put_back(block, shelf, epoch);
  for (Block* piece : pieces) put_back(piece, shelf, epoch);
}

void StreamHeap::return_chunk(Address chunk, StreamShelf& own, Epoch last_use) {
  std::shared_ptr<BlockOwner> borrower;  // Dropped after the lock.
  const BiasedLock::Guard guard(lock_);
  const auto entry = chunks_.find(chunk);
  Block* block = entry->second.block;
  borrower = std::move(entry->second.borrower);
  chunks_.erase(entry);
  if (last_use <= own.timeline->finished()) {
    heap_.put_back(block, idle_, 0);
  } else {
    put_back(block, own, last_use);
  }
}

void StreamHeap::pace_fences(StreamShelf& own, const Block& freed) {
  list(own);
  if (frees_while_shared_ == 0) return;
  if (!policy_.tight) --frees_while_shared_;
  // The whole merged block counts, because all of it now carries the new epoch.
  if (freed.epoch() <= own.timeline->fenced()) return;
  if (own.unfenced_epoch != freed.epoch()) own.unfenced_bytes = 0;
  own.unfenced_epoch = freed.epoch();
  own.unfenced_bytes += freed.bytes;
  const std::size_t bound =
      std::max(kLeastUnfencedBound, heap_.peak_taken_bytes() / kUnfencedDivisor);
  if (policy_.tight || own.unfenced_bytes > bound) own.timeline->want_fence();
}

void StreamHeap::list(StreamShelf& shelf) {
  if (shelf.listed) return;
  list_for(shelf).push_back(&shelf);
  shelf.listed = true;
  shelf.unlisted_with_blocks = false;
}

// Returns whether another look could find more without the stream's help.
bool StreamHeap::collect(StreamShelf& shelf) {
  if (shelf.empty()) return false;
  Timeline& timeline = *shelf.timeline;
  timeline.cover(newest_epoch(shelf));
  const Epoch finished = timeline.poll();
  std::vector<Block*> ready;
  shelf.for_each([&](Block* block) {
    if (block->epoch() <= finished) ready.push_back(block);
  });
  for (Block* block : ready) heap_.make_idle(block);
  if (shelf.empty()) return false;
  // Someone is waiting for these blocks, so a later free must not merge in and put them off again.
  shelf.merge_from = timeline.fenced() + 1;
  return timeline.kind() == Timeline::Kind::kGraph || timeline.fenced() > finished;
}

// Returns the bytes that the visited shelves, other than the asker's, have yet to finish with.
std::size_t StreamHeap::collect_next(ShelfList& shelves, const StreamShelf& asker) {
  std::size_t unfinished = 0;
  for (std::size_t visits = std::min(shelves.size(), kShelvesPerMiss); visits > 0; --visits) {
    StreamShelf* shelf = shelves.front();
    if (shelf == &asker || collect(*shelf)) {
      shelves.push_back(shelf);
    } else {
      shelf->listed = false;
      shelf->unlisted_with_blocks = !shelf->empty();
    }
    shelves.pop_front();
    if (shelf != &asker) unfinished += shelf->bytes();
  }
  return unfinished;
}

void StreamHeap::collect_some(const StreamShelf& asker) {
  const BiasedLock::Guard guard(lock_);
  collect_next(listed_graphs_, asker);
  const std::size_t unfinished = collect_next(listed_streams_, asker);
  if (policy_.tight || &asker == &idle_) return;
  const std::size_t much = std::max(kLeastOverlap, heap_.backing().held_bytes() / kOverlapDivisor);
  overlap_.store(unfinished > (streams_overlap() ? 0 : much), std::memory_order_relaxed);
}

void StreamHeap::collect_all() {
  const BiasedLock::Guard guard(lock_);
  for (StreamShelf* shelf : shelves_) collect(*shelf);
}

std::size_t StreamHeap::shrink(Shrinkage shrinkage) {
  std::vector<Range> detached;
  std::size_t bytes = 0;
  {
    const BiasedLock::Guard guard(lock_);
    bytes = heap_.shrink(shrinkage, detached);
    if (shrinkage.bytes == SIZE_MAX) overlap_.store(false, std::memory_order_relaxed);
  }
  heap_.backing().release(detached);
  return bytes;
}

void StreamHeap::add_shelf(StreamShelf& shelf) {
  const BiasedLock::Guard guard(lock_);
  shelves_.insert(&shelf);
}

bool StreamHeap::try_empty(StreamShelf& shelf) {
  const BiasedLock::Guard guard(lock_);
  collect(shelf);
  return shelf.empty();
}

void StreamHeap::remove_shelf(StreamShelf& shelf) {
  const BiasedLock::Guard guard(lock_);
  shelves_.erase(&shelf);
  if (shelf.listed) std::erase(list_for(shelf), &shelf);
  if (last_taker_ == &shelf) last_taker_ = nullptr;
}

void StreamHeap::note_fence(StreamShelf& shelf) {
  const BiasedLock::Guard guard(lock_);
  list(shelf);
}

std::shared_ptr<BlockOwner> StreamHeap::owner_of(Address address) {
  if (!heap_.backing().may_hold(address)) return nullptr;
  const BiasedLock::Guard guard(lock_);
  if (const auto above = chunks_.upper_bound(address); above != chunks_.begin()) {
    const Chunk& chunk = std::prev(above)->second;
    if (chunk.block->range().contains(address)) return chunk.borrower;
  }
  if (!grows_in_place() && heap_.backing().segment_of(address) == nullptr) return nullptr;
  return {std::shared_ptr<void>(), this};
}

bool StreamHeap::holds(Address address) {
  Backing& backing = heap_.backing();
  if (!backing.may_hold(address)) return false;
  if (backing.grows_in_place()) return true;
  const BiasedLock::Guard guard(lock_);
  return backing.segment_of(address) != nullptr;
}

void StreamHeap::add_waits(std::vector<Wait>& waits) {
  const BiasedLock::Guard guard(lock_);
  for (const StreamShelf* shelf : shelves_) {
    if (!shelf->empty()) waits.push_back({shelf->timeline, newest_epoch(*shelf)});
  }
}

void StreamHeap::add_usage(PoolUsage& usage) {
  const BiasedLock::Guard guard(lock_);
  const auto measure = [&](const Block* block) {
    usage.largest_free = std::max(usage.largest_free, block->bytes);
  };
  idle_.for_each([&](const Block* block) {
    measure(block);
    usage.releasable += heap_.backing().releasable_part(*block);
  });
  for (const StreamShelf* shelf : shelves_) {
    if (shelf->timeline->kind() == Timeline::Kind::kGraph) {
      usage.held_by_graphs += shelf->bytes();
    } else {
      usage.waiting_on_streams += shelf->bytes();
      shelf->for_each(measure);
    }
  }
}

void StreamHeap::share_with(int peer) {
  const BiasedLock::Guard guard(lock_);
  heap_.backing().share_with(peer);
}

}  // namespace strata::detail
