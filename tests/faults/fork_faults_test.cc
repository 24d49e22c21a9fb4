// A fork while another thread holds one of the locks that the whole process shares.
#include <gtest/gtest.h>
#include <link.h>
#include <unwind.h>

#include <chrono>
#include <latch>
#include <mutex>
#include <thread>

#include "base/lazy.h"
#include "flags/process_options.h"
#include "platform/backend.h"
#include "platform/per_process.h"
#include "strata/allocator.h"
#include "support/host_memory.h"
#include "support/process.h"

namespace strata::detail {
namespace {

/// A thread that stops inside `enter`, where that calls its argument, for as long as this lives.
class StoppedThread {
 public:
  using Stop = std::function<void()>;

  explicit StoppedThread(const std::function<void(Stop)>& enter)
      : thread_(enter, [this] {
          inside_.count_down();
          released_.wait();
        }) {
    inside_.wait();
  }
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread() { released_.count_down(); }

 private:
  std::latch inside_{1};
  std::latch released_{1};
  std::jthread thread_;
};

void hold_the_loaders_lock(StoppedThread::Stop stop) {
  dl_iterate_phdr(
      [](dl_phdr_info* /*module*/, std::size_t /*size*/, void* data) {
        (*static_cast<StoppedThread::Stop*>(data))();
        return 1;
      },
      &stop);
}

/// Children make `call` while a thread of their parent repeats it.
void expect_children_to_finish(const std::function<void()>& call) {
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) call();
  });
  for (int round = 0; round < 200; ++round) {
    ASSERT_EQ(failure_in_fork([&] { return call(), 0; }), "");
  }
}

/// The result is checked after the lock is released, since throwing may need it.
std::string failure_in_fork_with_the_loader_locked(const std::function<int()>& child) {
  const StoppedThread other(hold_the_loaders_lock);
  return failure_in_fork(child);
}

int walk_the_stack() {
  const auto next = [](_Unwind_Context* /*frame*/, void* /*data*/) { return _URC_NO_REASON; };
  _Unwind_Backtrace(next, nullptr);
  return 0;
}

TEST(ForkFaults, AChildChecksItsBlocksThoughTheLoadersLockIsHeld) {
  if (!__GLIBC_PREREQ(2, 35)) GTEST_SKIP() << "An older glibc cannot name a module without it";
  if (failure_in_fork_with_the_loader_locked(walk_the_stack) == "a hang") {
    GTEST_SKIP() << "This unwinder takes the loader's lock";
  }
  in_fresh_process([] {
    Options options;
    options.set("check", "true");
    Allocator allocator(options);
    const auto child = [&] {
      allocator.deallocate(allocator.allocate(Place::cpu(), kKiB));
      return 0;
    };
    EXPECT_EQ(failure_in_fork_with_the_loader_locked(child), "");
  });
}

TEST(ForkFaults, AChildMakesAValueThatAnotherThreadWasMaking) {
  in_fresh_process([] {
    static constinit Lazy<int> value;
    {
      const StoppedThread other([](const StoppedThread::Stop& stop) {
        EXPECT_EQ(value.get([&] { return stop(), 1; }), 3) << "the first to finish decides";
      });
      EXPECT_EQ(failure_in_fork([] { return value.get([] { return 2; }) == 2 ? 0 : 1; }), "");
      EXPECT_EQ(value.get([] { return 3; }), 3);
    }
    EXPECT_EQ(value.get([] { return 4; }), 3);
  });
}

TEST(ForkFaults, AChildHasItsOwnRegistryThoughTheParentsIsLocked) {
  struct Registry {
    std::mutex mutex;
    int entries = 0;
  };
  per_process<Registry>().entries = 1;
  const StoppedThread other([](const StoppedThread::Stop& stop) {
    const std::lock_guard lock(per_process<Registry>().mutex);
    stop();
  });
  const auto child = [] {
    const std::lock_guard lock(per_process<Registry>().mutex);
    if (per_process<Registry>().entries++ != 0) return 1;
    return per_process<Registry>().entries == 1 ? 0 : 2;
  };
  EXPECT_EQ(failure_in_fork(child), "");
  EXPECT_EQ(per_process<Registry>().entries, 1);
}

TEST(ForkFaults, AChildSeesTheOptionThatWasBeingSetAndSetsAnother) {
  in_fresh_process([] {
    static std::latch setting{1};
    set_option_listener([](std::string_view /*name*/, std::string_view value) {
      if (value != "1") return;
      setting.count_down();
      // A fork that did not wait would come within this time.
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    });
    const std::jthread other([](const std::stop_token& stop) {
      set_process_option("alloc_fill_value", "1", OptionSource::kProgram);
      // Its end would free memory, which a sanitizer may not bear during a fork.
      while (!stop.stop_requested()) std::this_thread::yield();
    });
    setting.wait();
    const auto child = [] {
      if (Options::from_process().alloc_fill_value != 1) return 1;
      set_process_option("alloc_fill_value", "2", OptionSource::kProgram);
      return Options::from_process().alloc_fill_value == 2 ? 0 : 2;
    };
    EXPECT_EQ(failure_in_fork(child), "");
  });
}

TEST(ForkFaults, AChildReadsTheOptionsAndOpensTheSimulator) {
  if (!test::can_fork_while_others_allocate()) GTEST_SKIP() << "This sanitizer's locks stay held";
  in_fresh_process(
      [] { expect_children_to_finish([] { process_option(option_named("backend")); }); });
  in_fresh_process([] {
    Options options;
    options.backend = Backend::kSim;
    const std::shared_ptr<Driver> kept_open = open_backend(options);
    expect_children_to_finish([&] { open_backend(options); });
  });
}

}  // namespace
}  // namespace strata::detail
