// The allocator's settings. docs/flags.md describes each one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "strata/detail/export.h"
#include "strata/detail/spare.h"

namespace strata {

enum class Strategy : std::uint8_t { kAutoGrowth, kNaiveBestFit };

/// What stands behind the GPU and pinned places. The simulator is never chosen silently.
enum class Backend : std::uint8_t { kCuda, kSim };

/// What carries a communicator's data.
enum class Transport : std::uint8_t { kAuto, kSharedMemory, kNccl };

/// How the shared-memory transport all-reduces.
enum class Algorithm : std::uint8_t { kAuto, kDirect, kRing, kTree };

/// A set of kinds of place.
struct PlaceSet {
  bool cpu = true;
  bool pinned = true;
  bool gpu = true;
};

/// Each field has the name of its flag.
struct Options {
  // Debugging. These can change while the allocator runs.
  int alloc_fill_value = -1;
  std::uint64_t alloc_fill_min_bytes = 0;
  std::uint64_t alloc_fill_max_bytes = 0;  ///< 0 means no bound.
  PlaceSet alloc_fill_places{};
  std::string alloc_fill_sites{};  ///< Empty means all.
  int alloc_fill_baseline = -1;
  bool sync_after_alloc = false;

  // Checks and traces. An empty value is spelt "auto": `check` decides.
  bool check = false;
  std::optional<std::uint64_t> red_zone_bytes{};
  std::optional<std::uint64_t> quarantine_mb{};
  std::optional<bool> check_frees{};
  std::optional<bool> check_leaks{};
  std::uint64_t guard_pages = 0;  ///< One block in this many.
  bool sanitizer_annotations = false;
  std::uint64_t fail_allocation = 0;
  std::string trace_file{};
  std::string report_dir{};

  // Growth and limits.
  Strategy allocator_strategy = Strategy::kAutoGrowth;
  double fraction_of_gpu_memory_to_use = 0.92;
  std::uint64_t initial_gpu_memory_in_mb = 0;
  std::uint64_t gpu_memory_limit_mb = 0;       ///< 0 means no limit.
  std::uint64_t gpu_allocator_retry_time = 0;  ///< Milliseconds.
  std::uint64_t auto_growth_chunk_size_in_mb = 0;
  bool free_idle_chunk = false;
  bool free_when_no_cache_hit = false;
  bool use_system_allocator = false;
  double fraction_of_cuda_pinned_memory_to_use = 0.5;
  bool use_virtual_memory = true;
  bool tight_memory = false;
  bool defer_free = false;
  bool malloc_uses_virtual_memory = false;

  // Workers and collectives.
  int gpu_worker_nthreads = 2;
  int gpu_copy_nthreads = 2;
  Transport collective_transport = Transport::kAuto;
  Algorithm collective_algorithm = Algorithm::kAuto;
  std::uint64_t collective_timeout_ms = 600000;
  bool collective_use_ipc = true;

  // Frameworks.
  bool torch_allocator = true;

  // The simulated device.
  Backend backend = Backend::kCuda;
  std::uint64_t sim_memory_mb = 81920;
  int sim_device_count = 1;

  // What stays with the driver instead of being pooled.
  alignas(std::uint64_t) bool leave_async_to_driver = false;
  bool leave_managed_to_driver = false;

  bool watch = false;  ///< One of the checks. It is here so that the others keep their places.

  std::uint64_t spill_to_host_mb = 0;  ///< One of the limits, and here for the same reason.

  detail::Spare<30> spare_{};

  /// Sets one field from text, as typed on a command line. Throws Error for an unknown name or a
  /// bad value, and then changes nothing.
  STRATA_API void set(std::string_view name, std::string_view value);

  /// One field as text that set() accepts. Throws Error for an unknown name.
  [[nodiscard]] STRATA_API std::string get(std::string_view name) const;

  /// The defaults, overridden by FLAGS_ variables, STRATA_ variables and the command line, in that
  /// order. Throws Error for a bad value.
  STRATA_API static Options from_process();
};

}  // namespace strata
