#include "checks/verifier.h"

#include <chrono>
#include <utility>

#include "base/backoff.h"
#include "checks/block_visit.h"
#include "checks/patterns.h"

namespace strata::detail {
namespace {

// A host that runs this far ahead of its streams is slowed down. A stream may itself be waiting for
// the host, so the pause has an end, and is not tried again until some stream has moved.
constexpr std::size_t kMostBacklog = kGiB;
constexpr std::chrono::seconds kLongestPause{1};

/// "byte 40" or "bytes -4 to -1", counted from the block's start.
std::string describe_offsets(Range changed, const TrackedBlock& block) {
  const auto first = static_cast<std::int64_t>(changed.address - block.range.address);
  if (changed.bytes == 1) return "byte " + std::to_string(first);
  const auto last = static_cast<std::int64_t>(changed.end() - 1 - block.range.address);
  return "bytes " + std::to_string(first) + " to " + std::to_string(last);
}

/// Work on the legacy stream would spoil a blocking stream's capture, of which it tells by an
/// error.
bool takes_work(Driver& driver, StreamHandle stream) {
  CaptureStatus capture = CaptureStatus::kNone;
  return stream != legacy_stream() || driver.capture_status(stream, &capture) == Status::kSuccess;
}

Stroke freed_stroke(const TrackedBlock& block) { return {block.body(), block.patterns.freed}; }

Finding stray_write(const char* kind, Range changed, const TrackedBlock& block) {
  return {kind, "a write to " + describe_offsets(changed, block) + " of " + describe(block),
          block.allocated_at, block.freed_at};
}

}  // namespace

bool Verifier::attempt(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    on_error_(error);
    return false;
  }
}

bool Verifier::reads_back(const TrackedBlock& block) const {
  return plan_.reads_devices || block.place.kind != Place::Kind::kGpu;
}

bool Verifier::reads_red_zones(const TrackedBlock& block) const {
  return plan_.red_zone_bytes != 0 && reads_back(block);
}

/// A stream that was recorded may rightly use the block after its free.
bool Verifier::should_poison(const TrackedBlock& block) const {
  return plan_.quarantine_bytes != 0 && !block.poisoned &&
         !block.pool->has_recorded_uses(block.whole.address);
}

bool Verifier::take(TrackedBlock block, const Caller& caller) {
  if (!plan_.watches_bytes() || block.in_graph || caller.captures()) return false;
  {
    // A sleep empties the quarantine once the visits are over.
    const BlockVisit visit(block);
    if (!visit) return false;
    const Wait wait =
        caller.stream != nullptr ? queue_behind_free(block, caller) : caller.earlier_work;
    if (wait.timeline != nullptr) {
      quarantine_.add_waiting(std::move(block), wait);
    } else {
      on_reached(std::move(block));
    }
  }
  advance();
  limit_backlog();
  return true;
}

Wait Verifier::queue_behind_free(TrackedBlock& block, const Caller& caller) {
  const std::shared_ptr<Timeline>& timeline = caller.stream->timeline();
  const bool can_queue = block.place.kind == Place::Kind::kGpu &&
                         timeline->context() == block.context &&
                         takes_work(block.context->driver(), caller.handle);
  if (can_queue && should_poison(block)) {
    block.poisoned = attempt([&] { paint(block, {freed_stroke(block)}, caller.handle); });
  }
  Wait wait = Wait::until_now(timeline);
  caller.stream->fence(caller.handle);
  return wait;
}

void Verifier::advance(std::uint64_t finished) {
  Quarantine::Blocks reached;
  attempt([&] { quarantine_.take_reached(finished, reached); });
  if (!reached.empty()) stalled_ = false;
  for (TrackedBlock& block : reached) on_reached(std::move(block));
}

void Verifier::on_reached(TrackedBlock block) {
  if (!block.exists()) return;
  const BlockVisit visit(block);
  if (!visit) return release(block);
  // Holding a larger block would push all the others out.
  const bool fits = block.footprint() <= plan_.quarantine_bytes;
  if (fits && should_poison(block)) {
    block.poisoned = attempt([&] {
      if (reads_red_zones(block)) return paint_before_reading(block, freed_stroke(block));
      paint(block, {freed_stroke(block)}, nullptr);
    });
  }
  check_red_zones(block);
  if (!fits) return release(block);
  quarantine_.hold(std::move(block));
  release_held_above(plan_.quarantine_bytes);
}

void Verifier::limit_backlog() {
  const auto deadline = std::chrono::steady_clock::now() + kLongestPause;
  Backoff backoff;
  while (!stalled_ && quarantine_.backlog_bytes() > kMostBacklog &&
         !quarantine_.fenced_waits().empty()) {
    backoff.sleep();
    advance();
    if (std::chrono::steady_clock::now() > deadline) stalled_ = true;
  }
}

void Verifier::catch_up() {
  for (const Wait& wait : quarantine_.fenced_waits()) {
    Backoff backoff;
    while (wait.timeline->poll() < wait.epoch) backoff.sleep();
  }
}

void Verifier::check_red_zones(const TrackedBlock& block) {
  const BlockVisit visit(block);
  if (!visit || !reads_red_zones(block)) return;
  attempt([&] {
    if (is_intact(block, {block.front_zone(), block.back_zone()}, block.patterns.red_zone)) return;
    if (const auto changed = changed_bytes(block, block.front_zone(), block.patterns.red_zone)) {
      findings_.add(stray_write("buffer underflow", *changed, block));
    }
    if (const auto changed = changed_bytes(block, block.back_zone(), block.patterns.red_zone)) {
      findings_.add(stray_write("buffer overflow", *changed, block));
    }
  });
}

void Verifier::check_poison(const TrackedBlock& block, bool may_sample) {
  const BlockVisit visit(block);
  if (!visit || !block.poisoned || !reads_back(block) || !block.exists()) return;
  attempt([&] {
    if (may_sample && !sample_.reads_in_full(block) &&
        is_intact(block, FreedBlockSample::ends_of(block), block.patterns.freed)) {
      return;
    }
    if (const auto changed = changed_bytes(block, block.body(), block.patterns.freed)) {
      findings_.add(stray_write("use after free", *changed, block));
    }
  });
}

void Verifier::check_held_blocks() {
  for (TrackedBlock& block : quarantine_.take_held_above(0)) {
    check_poison(block, false);
    const BlockVisit visit(block);
    visit ? quarantine_.hold(std::move(block)) : release(block);
  }
}

void Verifier::release_held_above(std::size_t bytes) {
  for (const TrackedBlock& block : quarantine_.take_held_above(bytes)) {
    check_poison(block, plan_.samples_freed_bytes);
    release(block);
  }
}

void Verifier::release(const TrackedBlock& block) {
  if (block.exists()) attempt([&] { block.pool->deallocate(block.whole.address, {}); });
}

}  // namespace strata::detail
