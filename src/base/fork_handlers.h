// Keeping what the whole process shares usable in a forked child.
#pragma once

#include <pthread.h>

#include <mutex>

namespace strata::detail {

/// The priority of a gnu::constructor that must run before all ordinary ones. Fork handlers are
/// added at load, because one that is added during a fork misses it. Those added first are the last
/// to run before a fork and the first to run after it.
inline constexpr int kFirstConstructor = 101;

/// A fork waits for `Mutex`, so a child finds it free and what it guards whole. Call this from a
/// kFirstConstructor, and take no other lock that a fork waits for while holding it.
template <std::mutex& Mutex>
void hold_across_forks() {
  const auto unlock = [] { Mutex.unlock(); };
  pthread_atfork([] { Mutex.lock(); }, unlock, unlock);
}

}  // namespace strata::detail
