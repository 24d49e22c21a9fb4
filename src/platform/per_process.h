// State that a process shares among its threads, and that a forked child does not inherit.
#pragma once

#include <atomic>
#include <memory>

#include "platform/fork_mark.h"

namespace strata::detail {

/// The process's one `Value`. A child gets a new one, so a lock inside the parent's may stay held
/// and needs no place in the order of the fork handlers. No thread waits for another to make it,
/// and it is never destroyed, so it can be used during exit.
template <typename Value>
Value& per_process() {
  struct Marked {
    ForkMark birth;
    Value value;
  };
  static constinit std::atomic<Marked*> current{nullptr};

  Marked* known = current.load(std::memory_order_acquire);
  if (known != nullptr && !known->birth.inherited()) return known->value;
  const auto replace = [](Marked * old) __attribute__((noinline, cold))->Value& {
    auto made = std::make_unique<Marked>();
    return current.compare_exchange_strong(old, made.get()) ? made.release()->value : old->value;
  };
  return replace(known);
}

}  // namespace strata::detail
