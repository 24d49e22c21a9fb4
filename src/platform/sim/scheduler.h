// The work queued on the simulated devices, as a dependency graph, and when it runs.
//
// There is no device thread: work runs inside whichever call makes it due. Streams and events are
// only sets of tasks. The machine's lock protects it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "platform/sim/memory.h"
#include "platform/sim/sim_types.h"
#include "platform/sim/violations.h"

namespace strata::detail::sim {

struct Task;

/// A point in the order of work: whatever follows it waits for all of these tasks.
using Frontier = std::vector<std::shared_ptr<Task>>;

struct Task {
  SimKernel kernel{};
  int device = 0;
  bool is_copy = false;
  Frontier after{};
  std::shared_ptr<void> keep_alive{};  ///< Dropped when the task is done.
  /// Set on a hold, which stays unfinished until it is released.
  std::optional<std::chrono::steady_clock::time_point> held_until{};
  bool done = false;
  std::uint64_t visit = 0;  ///< Marks the task during a walk.
};

/// Adds `other` to `frontier`, and drops what is done.
void merge(Frontier& frontier, const Frontier& other);
bool is_done(const Frontier& frontier);

class Scheduler {
 public:
  Scheduler(Memory& memory, Violations& violations) : memory_(memory), violations_(violations) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// With a seed, work runs only when it is waited for, polled or stepped, in a random order that
  /// respects its dependencies. With none, it runs as soon as it can.
  void set_lazy(std::optional<std::uint64_t> seed);

  /// Reports a violation if the task races with unfinished work.
  std::shared_ptr<Task> submit(Task task);
  void release(Task& hold);

  /// Runs one task that is ready. False if there is none.
  bool step();
  /// Whether `frontier` is done. Asking often enough makes it so, unless it is held.
  bool poll(const Frontier& frontier);
  /// Unlocks `mutex` while a hold is in the way, so the machine may change meanwhile.
  void wait(const Frontier& frontier, std::mutex& mutex);

  /// Unfinished work, of one device or of all.
  [[nodiscard]] Frontier pending(std::optional<int> device = {}) const;
  [[nodiscard]] bool is_in_use(Range range) const;

  [[nodiscard]] bool has_faulted(int device) const;
  void clear_fault(int device);

 private:
  std::vector<Task*> unfinished_ancestry(const Frontier& frontier);
  bool run_one_of(const std::vector<Task*>& tasks);
  bool advance(const Frontier& frontier);
  void run_ready();
  void run(Task& task);
  void forget_done();
  void check_races(const Task& task);
  void expire_holds();

  Memory& memory_;
  Violations& violations_;
  Frontier pending_;  ///< In order of submission, so dependencies come first.
  bool lazy_ = false;
  std::mt19937_64 random_;
  std::uint64_t last_visit_ = 0;
  std::uint64_t faulted_devices_ = 0;
  std::condition_variable_any released_;
};

}  // namespace strata::detail::sim
