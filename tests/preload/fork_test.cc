// A forked child that holds everything which Strata offers, over a driver that it must not call.
#include <cstdlib>
#include <thread>

#include "preload/injected.h"
#include "strata/collective/gradient_reducer.h"
#include "strata/engine.h"
#include "strata/resource.h"
#include "strata/strata.h"
#include "support/host_memory.h"

namespace strata::detail {
namespace {

constexpr Place kFirstGpu = Place::gpu(0);

Buffers no_result(StreamHandle /*stream*/) { return {}; }

struct Inheritance {
  Stream stream{new_stream()};
  Buffer plain{kFirstGpu, kKiB};
  Buffer ordered{kFirstGpu, 4 * kMiB, stream};
  Buffer pinned{Place::pinned(), kKiB, legacy_stream()};
  std::unique_ptr<Resource> stack = stream_safe(virtual_memory(0), 0);
  Engine engine;
  Future result = engine.submit(kFirstGpu, no_result);
  Future marker = Future::ready({}, stream);
  Communicator ranks{CommunicatorConfig{}};
  GradientReducer reducer{ranks, {{nullptr, 100, DataType::kF32, Place::cpu()}}};

  Inheritance() {
    stack->deallocate(stack->allocate(kKiB, stream), stream);
    result.synchronize();
  }
};

/// Returns 0, or the number of the step that went wrong.
int use_and_destroy(std::unique_ptr<Inheritance> held) {
  const auto is_refused = [](const auto& action) { return has(error_of(action), "child"); };
  if (!is_refused([&] { Buffer(kFirstGpu, kKiB); })) return 1;
  if (!is_refused([&] { static_cast<void>(held->stream.allocate(kKiB)); })) return 2;
  if (!is_refused([&] { static_cast<void>(held->stack->allocate(kGiB, held->stream)); })) return 3;
  if (!is_refused([&] { held->engine.submit(Place::cpu(), no_result); })) return 4;
  if (!is_refused([&] { held->ranks.barrier(); })) return 5;
  if (!is_refused([&] { held->reducer.finish(); })) return 6;
  if (!is_refused([&] { held->result.synchronize(); })) return 7;
  held.reset();
  return strata_trim() == cudaSuccess ? 0 : 8;
}

void fork_and_use_everything() {
  auto held = std::make_unique<Inheritance>();
  StreamHandle other = new_stream();
  std::jthread churn([other](const std::stop_token& stop) {
    while (!stop.stop_requested()) Buffer(kFirstGpu, 4 * kMiB, other).reset();
  });
  if (!test::can_fork_while_others_allocate()) {
    held->ranks.barrier().synchronize();  // Its thread has then started too.
    churn = {};
  }
  standInForbidCallsInChildren();
  for (int round = 0; round < 10; ++round) {
    const auto child = [&] {
      const int step = use_and_destroy(std::move(held));
      // At exit a sanitizer would report the threads that the fork left behind.
      if (test::is_sanitized()) return step;
      std::exit(step);  // NOLINT(concurrency-mt-unsafe): a child has one thread
    };
    ASSERT_EQ(failure_in_fork(child), "");
  }
  held->engine.submit(kFirstGpu, no_result).synchronize();
  held->ranks.barrier().synchronize();
}

TEST(ForkedChild, MakesNoDriverCallAndWaitsForNoThread) {
  linked(fork_and_use_everything);
  linked(fork_and_use_everything, {"STRATA_CHECK=1", "STRATA_ALLOC_FILL_VALUE=255"});
  injected({"--stats"}, fork_and_use_everything);
}

}  // namespace
}  // namespace strata::detail
