#include "platform/sim/scheduler.h"

#include <algorithm>

namespace strata::detail::sim {
namespace {

bool is_ready(const Task& task) { return !task.done && !task.held_until && is_done(task.after); }

bool overlaps(const std::vector<Range>& ranges, Range other) {
  return !other.empty() && std::any_of(ranges.begin(), ranges.end(), [other](Range range) {
    return !range.empty() && range.address < other.end() && other.address < range.end();
  });
}

bool touches(const SimKernel& kernel, Range range) {
  return overlaps(kernel.reads, range) || overlaps(kernel.writes, range);
}

/// A range of `later` that makes its order against `earlier` matter.
std::optional<Range> conflict(const SimKernel& earlier, const SimKernel& later) {
  for (const Range range : later.writes) {
    if (touches(earlier, range)) return range;
  }
  for (const Range range : later.reads) {
    if (overlaps(earlier.writes, range)) return range;
  }
  return {};
}

std::uint64_t fault_bit(int device) { return std::uint64_t{1} << static_cast<unsigned>(device); }

}  // namespace

void merge(Frontier& frontier, const Frontier& other) {
  for (const auto& task : other) {
    if (std::find(frontier.begin(), frontier.end(), task) == frontier.end()) {
      frontier.push_back(task);
    }
  }
  std::erase_if(frontier, [](const auto& task) { return task->done; });
}

bool is_done(const Frontier& frontier) {
  return std::all_of(frontier.begin(), frontier.end(), [](const auto& task) { return task->done; });
}

Scheduler::~Scheduler() {
  // A long chain would otherwise be destroyed by recursion.
  for (const auto& task : pending_) task->after.clear();
}

void Scheduler::set_lazy(std::optional<std::uint64_t> seed) {
  lazy_ = seed.has_value();
  random_.seed(seed.value_or(0));
  if (!lazy_) run_ready();
}

std::shared_ptr<Task> Scheduler::submit(Task task) {
  auto queued = std::make_shared<Task>(std::move(task));
  check_races(*queued);
  if (!lazy_ && is_ready(*queued)) {
    run(*queued);
  } else {
    pending_.push_back(queued);
  }
  return queued;
}

void Scheduler::check_races(const Task& task) {
  bool walked = false;
  for (const auto& earlier : pending_) {
    const std::optional<Range> range = conflict(earlier->kernel, task.kernel);
    if (!range) continue;
    if (!std::exchange(walked, true)) unfinished_ancestry(task.after);
    if (earlier->visit != last_visit_) {
      violations_.add("work on " + format_range(*range) +
                      " is not ordered after unfinished work on the same bytes");
      return;
    }
  }
}

void Scheduler::release(Task& hold) {
  hold.held_until.reset();
  if (!lazy_) run_ready();
  released_.notify_all();
}

void Scheduler::expire_holds() {
  const auto now = std::chrono::steady_clock::now();
  for (const auto& task : pending()) {
    if (task->held_until && *task->held_until <= now) {
      violations_.add("the host waited for a held stream until the hold timed out");
      release(*task);
    }
  }
}

std::vector<Task*> Scheduler::unfinished_ancestry(const Frontier& frontier) {
  std::vector<Task*> found;
  const auto visit = [&found, mark = ++last_visit_](const Frontier& tasks) {
    for (const auto& task : tasks) {
      if (!task->done && std::exchange(task->visit, mark) != mark) found.push_back(task.get());
    }
  };
  visit(frontier);
  for (std::size_t next = 0; next < found.size(); ++next) visit(found[next]->after);
  return found;
}

bool Scheduler::run_one_of(const std::vector<Task*>& tasks) {
  std::vector<Task*> ready;
  std::copy_if(tasks.begin(), tasks.end(), std::back_inserter(ready),
               [](const Task* task) { return is_ready(*task); });
  if (ready.empty()) return false;
  run(*ready[random_() % ready.size()]);
  return true;
}

bool Scheduler::step() {
  const bool ran = run_one_of(unfinished_ancestry(pending_));
  forget_done();
  return ran;
}

bool Scheduler::advance(const Frontier& frontier) {
  const std::vector<Task*> needed = unfinished_ancestry(frontier);
  while (run_one_of(needed)) {
  }
  forget_done();
  return is_done(frontier);
}

bool Scheduler::poll(const Frontier& frontier) {
  if (is_done(frontier)) return true;
  expire_holds();
  if (lazy_) {
    // Mostly nothing happens, so a caller cannot count on its first few questions.
    const std::uint64_t luck = random_() % 8;
    if (luck == 0) advance(frontier);
    if (luck == 1) step();
  }
  return is_done(frontier);
}

void Scheduler::wait(const Frontier& frontier, std::mutex& mutex) {
  // A copy, since the stream or event that owns `frontier` may change while the lock is open.
  const Frontier awaited(frontier.begin(), frontier.end());
  while (!advance(awaited)) {
    released_.wait_for(mutex, std::chrono::milliseconds(20));
    expire_holds();
  }
}

void Scheduler::run_ready() {
  for (const auto& task : pending_) {
    if (is_ready(*task)) run(*task);
  }
  forget_done();
}

void Scheduler::run(Task& task) {
  bool reachable = true;
  for (const auto* ranges : {&task.kernel.reads, &task.kernel.writes}) {
    for (const Range range : *ranges) {
      if (memory_.can_reach(task.is_copy ? Memory::kAnyDevice : task.device, range)) continue;
      violations_.add("device " + std::to_string(task.device) + " ran work on " +
                      format_range(range) + ", which it cannot reach");
      faulted_devices_ |= fault_bit(task.device);
      reachable = false;
    }
  }
  // A graph's pages may have been mapped anew since its work was captured.
  if (const Status status = memory_.bring_to_host(task.kernel); status != Status::kSuccess) {
    violations_.add("work could not run: " + describe(status));
    faulted_devices_ |= fault_bit(task.device);
    reachable = false;
  }
  if (reachable && task.kernel.body) task.kernel.body();
  task = {.done = true};
}

void Scheduler::forget_done() {
  std::erase_if(pending_, [](const auto& task) { return task->done; });
}

Frontier Scheduler::pending(std::optional<int> device) const {
  Frontier tasks;
  std::copy_if(pending_.begin(), pending_.end(), std::back_inserter(tasks),
               [device](const auto& task) { return !device || task->device == *device; });
  return tasks;
}

bool Scheduler::is_in_use(Range range) const {
  return std::any_of(pending_.begin(), pending_.end(),
                     [range](const auto& task) { return touches(task->kernel, range); });
}

bool Scheduler::has_faulted(int device) const {
  return (faulted_devices_ & fault_bit(device)) != 0;
}
void Scheduler::clear_fault(int device) { faulted_devices_ &= ~fault_bit(device); }

}  // namespace strata::detail::sim
