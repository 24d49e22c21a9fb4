#include "preload/tally_keeper.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/descriptor.h"
#include "base/log.h"
#include "checks/report/finding_file.h"
#include "facade/facade.h"
#include "facade/instances.h"
#include "flags/environment.h"
#include "preload/intercepts.h"
#include "tally/frameworks.h"
#include "tally/run_variables.h"
#include "tally/summary.h"

namespace strata::detail::preload {

constinit std::atomic<TallySheet*> tally_keeper::own_sheet{nullptr};

namespace {

using tally_keeper::own_sheet;

constinit std::atomic<bool> sheet_is_shared{false};
constinit std::atomic<bool> updating{false};  // Guards the sheet's heaps and frameworks.
constinit std::atomic<pid_t> intercepted_process{0};

/// Null if there is no run folder, or no room in it. A short file tells `strata run` of the latter.
TallySheet* map_into_run_folder(const TallySheet& blank) {
  const auto folder = read_variable(kRunFolderVariable);
  if (!folder) return nullptr;
  std::string path = *folder + "/" + TallySheet::kFilePrefix + "XXXXXX";
  const Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  rlimit file_size{};  // A write past it would raise SIGXFSZ.
  if (!file || getrlimit(RLIMIT_FSIZE, &file_size) != 0 || file_size.rlim_cur < sizeof blank) {
    return nullptr;
  }
  // Writing first means that a full disk is an error here rather than a SIGBUS later.
  if (write(file.get(), &blank, sizeof blank) != sizeof blank) return nullptr;
  void* mapped = mmap(nullptr, sizeof blank, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapped != MAP_FAILED) return static_cast<TallySheet*>(mapped);
  if (ftruncate(file.get(), 0) != 0) unlink(path.c_str());
  return nullptr;
}

/// Of threads that race here, the losers leave blank files, which add nothing.
TallySheet& sheet() {
  TallySheet* known = own_sheet.load(std::memory_order_acquire);
  if (known != nullptr) return *known;
  auto blank = std::make_unique<TallySheet>();
  TallySheet* mapped = map_into_run_folder(*blank);
  if (mapped == nullptr) {
    return own_sheet.compare_exchange_strong(known, blank.get()) ? *blank.release() : *known;
  }
  sheet_is_shared = true;
  if (own_sheet.compare_exchange_strong(known, mapped)) return *mapped;
  munmap(mapped, sizeof *mapped);
  return *known;
}

/// `pick` gives the count in a row. A lost count must not fail the program's call.
template <typename Pick>
std::uint64_t increment(const Pick& pick) noexcept {
  try {
    TallySheet& rows = sheet();
    const std::size_t index = this_thread().index;
    return index < TallySheet::kOwnRows ? tally_keeper::increment_own(pick(rows.own_rows[index]))
                                        : ++std::atomic_ref(pick(rows.shared_row));
  } catch (const std::exception&) {
    return 0;
  }
}

HeapFigures figures_of(Account& account) {
  const Stats stats = account.stats();
  return {stats.allocations,         stats.cache_hits, stats.peak_live_bytes,
          stats.peak_reserved_bytes, stats.spills,     stats.peak_spilled_bytes};
}

/// Makes no driver call, because CUDA may have shut down, and takes no heap's lock.
Heaps heap_figures() {
  Heaps heaps;
  const Allocator* allocator = global_instance.load();
  Devices* devices =
      allocator != nullptr ? Access::facade(*allocator).router().open_devices() : nullptr;
  if (devices == nullptr) return heaps;
  for (int device = 0; device < devices->count(); ++device) {
    heaps.device.add(figures_of(devices->account(device)));
    heaps.managed.add(figures_of(devices->managed_account(device)));
  }
  heaps.pinned = figures_of(Access::facade(*allocator).router().account(Place::pinned()));
  return heaps;
}

void copy_figures() {
  const Heaps heaps = heap_figures();
  // This also keeps the child of a CUDA process from the dynamic linker's lock, which one of its
  // parent's threads may have held.
  if (!heaps.used()) return;
  TallySheet& record = sheet();
  if (updating.exchange(true)) return;
  record.heaps = heaps;
  record.frameworks |= loaded_frameworks();
  updating = false;
}

// PyTorch's tensors, and a linked program's blocks, reach the heap without passing an intercept.
void note_growth() noexcept {
  try {
    copy_figures();
  } catch (const std::exception&) {
    // The next update will do.
  }
}

void note_lost_finding() noexcept {
  quietly([] { ++std::atomic_ref(sheet().lost_findings); });
}

void print_own_summary() {
  Tally tally{.calls{}, .heaps = heap_figures()};
  if (const TallySheet* rows = own_sheet.load()) tally.calls = rows->calls();
  if (!tally.nothing_intercepted()) {
    std::fputs(summarize(tally).c_str(), stderr);
  } else if (intercepted_process == getpid()) {
    log(LogLevel::kWarning, kNothingIntercepted);
  }
}

[[gnu::constructor]] void start_listening() {
  if (std::getenv(kRunFolderVariable) != nullptr) {
    Account::growth_listener = note_growth;
    FindingFile::loss_listener = note_lost_finding;
  }
  pthread_atfork(nullptr, nullptr, [] {
    own_sheet = nullptr;
    sheet_is_shared = false;
    updating = false;
  });
}

// This runs after the program's own exit handlers and destructors, which may still free.
[[gnu::destructor]] void hand_over() {
  try {
    if (sheet_is_shared || read_variable(kRunFolderVariable)) {
      copy_figures();
      if (TallySheet* record = own_sheet.load()) record->finished = true;
    } else if (read_switch_variable(kStatsVariable)) {
      print_own_summary();
    }
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, error.what());
  }
}

}  // namespace

void tally_keeper::update() noexcept {
  if (sheet_is_shared) note_growth();
}

void tally_keeper::count_pooled_without_row(CallKind kind) noexcept {
  const auto index = static_cast<std::size_t>(kind);
  if (is_time_to_update(increment([=](CallCounts & row) -> auto& { return row.pooled[index]; }))) {
    update();
  }
}

void tally_keeper::count_free_without_row() noexcept {
  if (own_sheet.load() != nullptr) increment([](CallCounts & row) -> auto& { return row.frees; });
}

void expect_allocations() noexcept { intercepted_process = getpid(); }

void count_refusal() noexcept {
  increment([](CallCounts & row) -> auto& { return row.refused; });
}

void count_left_to_driver(CallKind kind) noexcept {
  // A stream brings its own context.
  if (ContextHandle context = nullptr;
      kind != CallKind::kStreamOrdered &&
      (real().cuCtxGetCurrent(&context) != Status::kSuccess || context == nullptr)) {
    return;
  }
  const auto index = static_cast<std::size_t>(kind);
  increment([=](CallCounts & row) -> auto& { return row.left_to_driver[index]; });
}

}  // namespace strata::detail::preload
