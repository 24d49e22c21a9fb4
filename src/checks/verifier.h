// The red zones and the quarantine: takes freed blocks, and gives them back to their pools once it
// has looked at them. Thread-safe. It holds no lock while it calls a pool or waits.
#pragma once

#include <atomic>
#include <functional>

#include "allocators/tags/tag_heap.h"
#include "checks/findings.h"
#include "checks/plan.h"
#include "checks/quarantine.h"
#include "checks/sampling.h"

namespace strata::detail {

class Verifier {
 public:
  /// Told of a driver's error while looking at a block, which is then let go unchecked.
  using OnError = std::function<void(const Error&)>;

  Verifier(const CheckPlan& plan, Findings& findings, OnError on_error)
      : plan_(plan), findings_(findings), on_error_(std::move(on_error)) {}

  /// False if the block is not its concern, and the caller frees it as usual.
  bool take(TrackedBlock block, const Caller& caller);

  /// Looks at the blocks whose streams have reached their frees, without waiting. Every free with a
  /// serial up to `finished` counts as reached.
  void advance(std::uint64_t finished = 0);
  /// Waits for the streams that it can.
  void catch_up();

  void check_red_zones(const TrackedBlock& block);
  void check_held_blocks();
  void release_held_above(std::size_t bytes);

  Quarantine::Blocks copy_of_waiting() { return quarantine_.copy_of_waiting(); }

 private:
  [[nodiscard]] bool reads_back(const TrackedBlock& block) const;
  [[nodiscard]] bool reads_red_zones(const TrackedBlock& block) const;
  [[nodiscard]] bool should_poison(const TrackedBlock& block) const;
  Wait queue_behind_free(TrackedBlock& block, const Caller& caller);
  void on_reached(TrackedBlock block);
  void check_poison(const TrackedBlock& block, bool may_sample);
  void release(const TrackedBlock& block);
  void limit_backlog();
  /// Runs `action`, and hands any Error to `on_error_`.
  bool attempt(const std::function<void()>& action);

  const CheckPlan& plan_;
  Findings& findings_;
  const OnError on_error_;
  Quarantine quarantine_;
  FreedBlockSample sample_;
  std::atomic<bool> stalled_{false};
};

}  // namespace strata::detail
