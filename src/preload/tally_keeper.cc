#include "preload/tally_keeper.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>

#include "base/descriptor.h"
#include "base/log.h"
#include "facade/facade.h"
#include "facade/instances.h"
#include "flags/environment.h"
#include "flags/option_values.h"
#include "tally/run_variables.h"
#include "tally/tally.h"

namespace strata::detail::preload {
namespace {

// The pools' figures are copied this often, for a process that will never reach its exit handlers.
constexpr std::uint64_t kAllocationsPerUpdate = 1024;

constinit std::atomic<Tally*> own_tally{nullptr};
constinit std::atomic<bool> updating{false};
constinit std::atomic<pid_t> intercepted_process{0};

/// Null if there is no run folder, or no room in it.
Tally* map_into_run_folder(const Tally& initial) {
  const auto folder = read_variable(kRunFolderVariable);
  if (!folder) return nullptr;
  std::string path = *folder + "/" + Tally::kFilePrefix + "XXXXXX";
  const Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (!file) return nullptr;
  // Writing first means that a full disk is an error here rather than a SIGBUS later.
  void* mapped =
      write(file.get(), &initial, sizeof initial) == sizeof initial
          ? mmap(nullptr, sizeof initial, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
          : MAP_FAILED;
  return mapped != MAP_FAILED ? static_cast<Tally*>(mapped) : nullptr;
}

Tally& tally() {
  Tally* known = own_tally.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  const Tally initial{.device{}, .pinned{}, .processes = 1, .unfinished = 1};
  Tally* fresh = map_into_run_folder(initial);
  if (fresh == nullptr) fresh = new Tally(initial);
  if (own_tally.compare_exchange_strong(known, fresh)) return *fresh;
  *fresh = {};  // Another thread was first.
  return *known;
}

void add_figures(Account& account, Tally::Heap& heap, Tally& total) {
  const Stats stats = account.stats();
  heap.add({stats.allocations, stats.cache_hits, stats.peak_live_bytes, stats.peak_reserved_bytes});
  total.allocations += stats.allocations;
  total.frees += stats.frees;
}

/// Makes no driver call, because CUDA may have shut down.
Tally heap_figures() {
  Tally figures;
  const Allocator* allocator = global_instance.load();
  Devices* devices =
      allocator != nullptr ? Access::facade(*allocator).router().open_devices() : nullptr;
  if (devices == nullptr) return figures;
  for (int device = 0; device < devices->count(); ++device) {
    add_figures(devices->account(device), figures.device, figures);
  }
  add_figures(Access::facade(*allocator).router().account(Place::pinned()), figures.pinned,
              figures);
  return figures;
}

void update(Tally& record) {
  if (updating.exchange(true)) return;
  const Tally figures = heap_figures();
  record.device = figures.device;
  record.pinned = figures.pinned;
  updating = false;
}

bool wants_own_summary() {
  const auto value = read_variable(kStatsVariable);
  if (!value || read_variable(kRunFolderVariable)) return false;
  const auto on = parse_switch(bare_value(*value));
  if (!on) log(LogLevel::kWarning, std::string(kStatsVariable) + " must be true or false");
  return on.value_or(false);
}

[[gnu::constructor]] void start_afresh_after_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    own_tally = nullptr;
    updating = false;
  });
}

// This runs after the program's own exit handlers and destructors, which may still free.
[[gnu::destructor]] void hand_over() {
  try {
    const bool prints = wants_own_summary();
    if (!prints && !read_variable(kRunFolderVariable)) return;
    const Tally figures = heap_figures();
    const std::uint64_t pooled = figures.allocations;
    if (own_tally.load() == nullptr && pooled == 0) {
      if (prints && intercepted_process == getpid()) log(LogLevel::kWarning, kNothingIntercepted);
      return;
    }
    Tally& record = tally();
    update(record);
    // PyTorch's tensors, and a linked program's blocks, reach the heap without passing an
    // intercept.
    if (pooled > std::atomic_ref(record.allocations).load()) {
      std::atomic_ref(record.allocations) = pooled;
      std::atomic_ref(record.frees) = figures.frees;
    }
    record.unfinished = 0;
    if (prints) std::fputs(summarize(record).c_str(), stderr);
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, error.what());
  }
}

}  // namespace

void expect_allocations() noexcept { intercepted_process = getpid(); }

void count_left_to_driver(CallKind kind) noexcept { count_pooled(kind); }

void count_pooled(CallKind /*kind*/) noexcept {
  try {
    Tally& record = tally();
    const std::uint64_t count = ++std::atomic_ref(record.allocations);
    if (std::has_single_bit(count) || count % kAllocationsPerUpdate == 0) update(record);
  } catch (const std::exception&) {
    // A lost count must not fail the program's call.
  }
}

void count_free() noexcept {
  if (Tally* record = own_tally.load(std::memory_order_acquire)) ++std::atomic_ref(record->frees);
}

}  // namespace strata::detail::preload
