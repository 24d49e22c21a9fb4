#include "checks/recent_launches.h"

#include <algorithm>
#include <utility>

#include "platform/per_process.h"

namespace strata::detail {
namespace {

constexpr std::size_t kMostEntries = 64;

thread_local RecentLaunches::Lines current_lines;

bool is_repeat(const Launch& left, const Launch& right) {
  return left.launched_at == right.launched_at && left.kernel == right.kernel;
}

}  // namespace

RecentLaunches& recent_launches() { return per_process<RecentLaunches>(); }

Launch RecentLaunches::launch_here(std::string kernel) {
  const Site& site = sites_.here();
  Launch launch{.kernel = std::move(kernel), .launched_at = &site};
  const std::thread::id self = std::this_thread::get_id();
  const std::lock_guard lock(mutex_);
  const bool is_own = latest_python_.thread == self;
  if (!site.stack.empty() && site.stack.back().kind == Frame::Kind::kPython) {
    if (!is_own) other_python_ = latest_python_;
    latest_python_ = {self, &site};
  } else {
    // This thread's own Python code, such as a custom backward function, has returned.
    launch.python_was_at = (is_own ? other_python_ : latest_python_).site;
  }
  return launch;
}

RecentLaunches::Lines RecentLaunches::in_progress() { return current_lines; }

RecentLaunches::Moment RecentLaunches::begin(Launch launch, Queue queue) {
  current_lines = {launch.launched_at, launch.python_was_at};
  const std::lock_guard lock(mutex_);
  if (entries_.size() == kMostEntries) entries_.pop_back();
  return entries_.emplace_front(Entry{std::move(launch), queue, ++clock_}).begun;
}

void RecentLaunches::end(Moment begun, bool may_run) {
  current_lines = {};
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, begun, &Entry::begun);
  if (entry == entries_.end()) return;
  entry->queued = ++clock_;
  // It stands for an earlier one like it, so that a loop does not push the other launches out.
  const auto is_superseded = [&](const Entry& earlier) {
    return earlier.queued != kNotYet && earlier.queue == entry->queue &&
           is_repeat(earlier.launch, entry->launch);
  };
  const auto spare = may_run ? std::find_if(entry + 1, entries_.end(), is_superseded) : entry;
  if (spare != entries_.end()) entries_.erase(spare);
}

RecentLaunches::Moment RecentLaunches::now() {
  const std::lock_guard lock(mutex_);
  return clock_;
}

void RecentLaunches::finish(Moment before, std::optional<std::uint64_t> context,
                            std::optional<std::uint64_t> stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    return entry.queued <= before && (!context || context == entry.queue.context) &&
           (!stream || stream == entry.queue.stream);
  });
}

std::vector<Launch> RecentLaunches::unfinished() {
  const std::lock_guard lock(mutex_);
  std::vector<Launch> launches;
  for (const Entry& entry : entries_) {
    const auto repeats = [&](const Launch& later) { return is_repeat(later, entry.launch); };
    if (std::ranges::none_of(launches, repeats)) launches.push_back(entry.launch);
  }
  return launches;
}

}  // namespace strata::detail
