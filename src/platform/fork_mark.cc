#include "platform/fork_mark.h"

#include <pthread.h>

#include <atomic>

#include "base/fork_handlers.h"

namespace strata::detail {

constinit std::atomic<std::uint64_t> forks_so_far{0};

namespace {

[[gnu::constructor(kFirstConstructor)]] void count_forks() {
  pthread_atfork(nullptr, nullptr, [] { ++forks_so_far; });
}

}  // namespace

ForkMark::ForkMark() : forks_at_birth_(forks_so_far) {}

}  // namespace strata::detail
