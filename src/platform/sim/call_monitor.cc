#include "platform/sim/call_monitor.h"

#include <chrono>

#include "base/mutex.h"

namespace strata::detail {
namespace {

thread_local int unwatched_depth = 0;

}  // namespace

const char* name_of(Call call) {
#define STRATA_NAME(name) #name,
  static constexpr std::array<const char*, kSeamCalls> kNames = {STRATA_SEAM_CALLS(STRATA_NAME)};
#undef STRATA_NAME
  return kNames[static_cast<std::size_t>(call)] + 1;  // Without the k.
}

CallMonitor::Unwatched::Unwatched() { ++unwatched_depth; }
CallMonitor::Unwatched::~Unwatched() { --unwatched_depth; }

std::uint64_t CallMonitor::count(CallSet calls) const {
  std::uint64_t total = 0;
  for (std::size_t kind = 0; kind < kSeamCalls; ++kind) {
    if (calls.contains(static_cast<Call>(kind))) total += counts_[kind].load();
  }
  return total;
}

std::string CallMonitor::summary() const {
  std::string text;
  for (std::size_t kind = 0; kind < kSeamCalls; ++kind) {
    const auto call = static_cast<Call>(kind);
    if (count(call) == 0) continue;
    if (!text.empty()) text += ", ";
    text += std::string(name_of(call)) + " x" + std::to_string(count(call));
  }
  return text;
}

void CallMonitor::reset_counts() {
  for (auto& counter : counts_) counter = 0;
}

void CallMonitor::fail_nth(CallSet calls, std::uint64_t ordinal, Status status) {
  const std::lock_guard lock(mutex_);
  failure_ = Failure{calls, status, ordinal, 0};
  ever_armed_ = true;
}

void CallMonitor::fail_at_random(CallSet calls, double probability, std::uint64_t seed,
                                 Status status) {
  const std::lock_guard lock(mutex_);
  failure_ = Failure{calls, status, 0, probability};
  random_.seed(seed);
  ever_armed_ = true;
}

void CallMonitor::stop_failing() {
  const std::lock_guard lock(mutex_);
  failure_.reset();
}

std::uint64_t CallMonitor::failures_injected() const {
  const std::lock_guard lock(mutex_);
  return failures_injected_;
}

void CallMonitor::pause_next(CallSet calls) {
  const std::lock_guard lock(mutex_);
  pause_at_ = calls;
  ever_armed_ = true;
}

bool CallMonitor::wait_until_paused() {
  std::unique_lock lock(mutex_);
  return pause_changed_.wait_for(lock, std::chrono::seconds(10), [this] { return paused_; });
}

void CallMonitor::resume() {
  const std::lock_guard lock(mutex_);
  pause_at_ = {};
  paused_ = false;
  pause_changed_.notify_all();
}

Status CallMonitor::enter(Call call) {
  assert_no_lock_held();
  if (unwatched_depth > 0) return Status::kSuccess;
  counts_[static_cast<std::size_t>(call)].fetch_add(1, std::memory_order_relaxed);
  if (!ever_armed_) return Status::kSuccess;

  std::unique_lock lock(mutex_);
  if (pause_at_.contains(call)) {
    pause_at_ = {};
    paused_ = true;
    pause_changed_.notify_all();
    pause_changed_.wait(lock, [this] { return !paused_; });
  }
  return next_failure(call);
}

Status CallMonitor::next_failure(Call call) {
  if (!failure_ || !failure_->calls.contains(call)) return Status::kSuccess;
  const Status status = failure_->status;
  if (failure_->countdown > 0) {
    if (--failure_->countdown > 0) return Status::kSuccess;
    failure_.reset();
  } else if (!std::bernoulli_distribution(failure_->probability)(random_)) {
    return Status::kSuccess;
  }
  ++failures_injected_;
  return status;
}

}  // namespace strata::detail
