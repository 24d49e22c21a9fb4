#include "allocators/sources/growth_queue.h"

#include <algorithm>

#include "base/backoff.h"

namespace strata::detail {

bool GrowthQueue::take_turns(const Entry& one, const Entry& other) const {
  using enum Purpose;
  if (one.purpose == kAlone || other.purpose == kAlone) return true;
  if (one.purpose == kMove || other.purpose == kMove) return false;
  if (has_users_code_) return true;
  return one.purpose == kGrowth && other.purpose == kGrowth && one.heap == other.heap;
}

// Strata's own sources add memory without waiting for a kernel, so their growth is only ever slow.
// To pass it would be to grow twice, or to fail just before its surplus arrives.
bool GrowthQueue::may_pass(const Entry& earlier, const Entry& later) const {
  const bool both_grow = earlier.purpose == Purpose::kGrowth && later.purpose == Purpose::kGrowth;
  if (both_grow && !has_users_code_) return false;
  return Clock::now() - earlier.last_progress >= stall_time_;
}

void GrowthQueue::note_progress() {
  const ThreadRecord* const thread = &this_thread();
  const std::lock_guard lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.thread == thread) entry.last_progress = Clock::now();
  }
}

GrowthQueue::Number GrowthQueue::next_number() {
  const std::lock_guard lock(mutex_);
  return next_number_;
}

bool GrowthQueue::has_ticket_before(Number number) {
  const ThreadRecord* const thread = &this_thread();
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.thread != thread && entry.number < number;
  });
}

GrowthQueue::Ticket::Ticket(GrowthQueue& queue, Purpose purpose, const void* heap) : queue_(queue) {
  const ThreadRecord* const thread = &this_thread();
  const std::lock_guard lock(queue_.mutex_);
  entry_ = queue_.entries_.insert(queue_.entries_.end(),
                                  {thread, purpose, heap, Clock::now(), queue_.next_number_++});
}

GrowthQueue::Ticket::~Ticket() {
  const std::lock_guard lock(queue_.mutex_);
  queue_.entries_.erase(entry_);
}

// Tickets wait only for earlier ones, and only a thread's first ticket waits, so there is no cycle.
GrowthQueue::Ticket::Ahead GrowthQueue::Ticket::ahead() const {
  const std::lock_guard lock(queue_.mutex_);
  Ahead worst = Ahead::kNobody;
  for (auto earlier = queue_.entries_.begin(); earlier != entry_; ++earlier) {
    if (earlier->thread == entry_->thread) return Ahead::kNobody;
    if (!queue_.take_turns(*earlier, *entry_)) continue;
    worst = std::max(worst, queue_.may_pass(*earlier, *entry_) ? Ahead::kStalled : Ahead::kBusy);
  }
  return worst;
}

GrowthQueue::Turn GrowthQueue::Ticket::wait_for_turn() const {
  assert_no_lock_held();
  Ahead now = ahead();
  if (now == Ahead::kNobody) return Turn::kAtOnce;
  for (Backoff backoff; now == Ahead::kBusy; now = ahead()) {
    queue_.note_progress();  // Waiting is no stall, or a long line would lose its order.
    backoff.pause();
  }
  return now == Ahead::kStalled ? Turn::kPastStall : Turn::kAfterWait;
}

}  // namespace strata::detail
