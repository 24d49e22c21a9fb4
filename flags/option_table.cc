#include "flags/option_table.h"

#include <array>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "flags/option_types.h"

namespace strata::detail {
namespace {

using namespace option_types;
using enum Settable;

constexpr std::array<std::string_view, 2> kStrategies{"auto_growth", "naive_best_fit"};
constexpr std::array<std::string_view, 2> kBackends{"cuda", "sim"};
constexpr std::array<std::string_view, 3> kTransports{"auto", "shm", "nccl"};
constexpr std::array<std::string_view, 4> kAlgorithms{"auto", "direct", "ring", "tree"};
constexpr std::int64_t kMillisecondsInADay = 86'400'000;

// To add an option, add a field to Options and an entry here, then rewrite docs/flags.md with
// `ninja -C build update-flag-reference`.
constexpr auto kOptions = std::to_array<OptionSpec>({
    {"alloc_fill_value", kInteger<&Options::alloc_fill_value, -1, 255>, kAnyTime,
     "Fill every new block with this byte. 255 reads as NaN in every floating-point type, and -1 "
     "turns the fill off."},
    {"alloc_fill_min_bytes", kSize<&Options::alloc_fill_min_bytes>, kAnyTime,
     "Fill only blocks of at least this size."},
    {"alloc_fill_max_bytes", kSize<&Options::alloc_fill_max_bytes>, kAnyTime,
     "Fill only blocks of at most this size. 0 means any size."},
    {"alloc_fill_places", kPlaces<&Options::alloc_fill_places>, kAnyTime,
     "Fill only blocks in these kinds of memory."},
    {"alloc_fill_sites", kSites<&Options::alloc_fill_sites>, kAnyTime,
     "Fill only blocks from these call stacks, each named by the twelve digits that reports and "
     "traces give. :N narrows that to the stack's N-th allocation, and /BYTE to those bytes of the "
     "block. If unset, blocks from all stacks are filled."},
    {"alloc_fill_baseline", kInteger<&Options::alloc_fill_baseline, -1, 255>, kAnyTime,
     "Fill the blocks and bytes that alloc_fill_value does not fill with this byte instead. -1 "
     "leaves them as they are."},
    {"sync_after_alloc", kSwitch<&Options::sync_after_alloc>, kAnyTime,
     "Wait for the device after each allocation, and again after its fill. This skips CPU memory "
     "and streams that are capturing a graph."},

    {"check", kSwitch<&Options::check>, kAtStart,
     "Report overflows, writes after free, bad frees and leaks. This turns on red_zone_bytes, "
     "quarantine_mb, check_frees and check_leaks, unless you set them yourself."},
    {"red_zone_bytes",
     kAutoOr<&Options::red_zone_bytes, kSize<&Options::red_zone_bytes, 1, 0, kGiB>>, kAtStart,
     "Put at least this many spare bytes before and after each block, and report writes to them. "
     "auto is 256 with check or watch, and otherwise 0, which is off."},
    {"quarantine_mb", kAutoOr<&Options::quarantine_mb, kSize<&Options::quarantine_mb, kMiB>>,
     kAtStart,
     "Fill freed blocks with 255, hold this much of them back from reuse, and report writes to "
     "them. auto is 256 with check or watch, and otherwise 0, which is off. To save time, auto "
     "reads only "
     "parts of most large device blocks; a number reads every byte."},
    {"check_frees", kAutoOr<&Options::check_frees, kSwitch<&Options::check_frees>>, kAtStart,
     "Report a block that is freed twice or through the wrong call, and a free of a pointer that "
     "is not the start of a block. auto follows check and watch."},
    {"check_leaks", kAutoOr<&Options::check_leaks, kSwitch<&Options::check_leaks>>, kAtStart,
     "At exit, report the blocks that were never freed, grouped by call stack. auto follows check, "
     "but leaves out Python processes and the blocks of NVIDIA's and PyTorch's libraries."},
    {"guard_pages", kInteger<&Options::guard_pages, 0, 1'000'000'000>, kAtStart,
     "Place about one in this many device blocks just before unmapped addresses, so that an access "
     "past its end faults. Each such block takes at least 2 MiB. 1 guards every block and 0 none."},
    {"watch", kSwitch<&Options::watch>, kAtStart,
     "Report each kernel that reads uninitialized memory, or touches memory just outside a block "
     "or "
     "after its free. It needs NVIDIA's Sanitizer API and NVRTC."},
    {"sanitizer_annotations", kSwitch<&Options::sanitizer_annotations>, kAtStart,
     "Tell compute-sanitizer the bounds and lifetime of each device block."},
    {"fail_allocation", kInteger<&Options::fail_allocation, 0, INT64_MAX>, kAtStart,
     "Make the allocation with this number, counted from 1, fail as out of memory. 0 makes none "
     "fail."},
    {"trace_file", kPath<&Options::trace_file>, kAtStart,
     "Record every allocation, free and record_stream in this CSV file."},
    {"report_dir", kPath<&Options::report_dir>, kAtStart,
     "The folder through which each process passes its call stacks and findings to strata run or "
     "strata hunt. Those commands set it themselves."},

    {"allocator_strategy", kChoice<&Options::allocator_strategy, kStrategies>, kAtStart,
     "auto_growth takes device memory as it is needed. naive_best_fit takes one large segment at "
     "the start, and more only if that runs out."},
    {"fraction_of_gpu_memory_to_use", kFraction<&Options::fraction_of_gpu_memory_to_use>, kAtStart,
     "The part of the device's free memory that naive_best_fit takes at the start."},
    {"initial_gpu_memory_in_mb", kSize<&Options::initial_gpu_memory_in_mb, kMiB>, kAtStart,
     "How much naive_best_fit takes at the start. With 0, fraction_of_gpu_memory_to_use decides."},
    {"gpu_memory_limit_mb", kSize<&Options::gpu_memory_limit_mb, kMiB>, kAtStart,
     "The most memory that Strata may hold on each device, cached memory included. 0 means no "
     "limit. Under a limit, memory is mapped in 2 MiB pages, so that idle ones can be moved to "
     "where they are needed."},
    {"gpu_allocator_retry_time",
     kInteger<&Options::gpu_allocator_retry_time, 0, kMillisecondsInADay>, kAtStart,
     "How many milliseconds a request that does not fit waits for another thread to free memory, "
     "before it fails."},
    {"spill_to_host_mb", kSize<&Options::spill_to_host_mb, kMiB>, kAtStart,
     "How much host memory may stand in for each device's, when a request would otherwise fail. "
     "Kernels are many times slower on it. 0 means none."},
    {"auto_growth_chunk_size_in_mb", kSize<&Options::auto_growth_chunk_size_in_mb, kMiB>, kAtStart,
     "The least memory to take from the driver at a time. With 0, Strata chooses."},
    {"free_idle_chunk", kSwitch<&Options::free_idle_chunk>, kAtStart,
     "Give memory back to the driver as soon as no block uses it, instead of caching it."},
    {"free_when_no_cache_hit", kSwitch<&Options::free_when_no_cache_hit>, kAtStart,
     "Give unused memory back to the driver before asking it for more."},
    {"use_system_allocator", kSwitch<&Options::use_system_allocator>, kAtStart,
     "Cache nothing, so that every allocation and free goes to the driver or the operating system. "
     "The fill and the hooks still run."},
    {"fraction_of_cuda_pinned_memory_to_use",
     kFraction<&Options::fraction_of_cuda_pinned_memory_to_use>, kAtStart,
     "The most pinned memory that Strata may hold, as a part of the machine's RAM, or of the "
     "cgroup's memory limit if that is less."},
    {"use_virtual_memory", kSwitch<&Options::use_virtual_memory>, kAtStart,
     "Serve calls that name a stream from a range of addresses into which pages are mapped as "
     "needed. If false, they use separate cuMemAlloc segments, as calls with no stream do."},
    {"tight_memory", kSwitch<&Options::tight_memory>, kAtStart,
     "Before taking more memory, join scattered free pages and wait for other streams. This holds "
     "less memory, "
     "but an allocation may have to wait for the device."},
    {"defer_free", kSwitch<&Options::defer_free>, kAtStart,
     "Let a free with no stream, such as cudaFree, return without waiting for the device. The "
     "block is reused once the work queued so far has finished."},
    {"malloc_uses_virtual_memory", kSwitch<&Options::malloc_uses_virtual_memory>, kAtStart,
     "Serve calls with no stream, such as cudaMalloc, from mapped pages too. This wastes less "
     "memory, but legacy IPC then works only between processes that are both under strata run, "
     "which can break MPI libraries that use it."},
    {"leave_async_to_driver", kSwitch<&Options::leave_async_to_driver>, kAtStart,
     "Under strata run, let the driver serve cudaMallocAsync instead of pooling it."},
    {"leave_managed_to_driver", kSwitch<&Options::leave_managed_to_driver>, kAtStart,
     "Let the driver serve each request for managed memory instead of pooling it."},

    {"gpu_worker_nthreads", kInteger<&Options::gpu_worker_nthreads, 1, 256>, kAtStart,
     "How many threads run an Engine's tasks on each device."},
    {"gpu_copy_nthreads", kInteger<&Options::gpu_copy_nthreads, 1, 256>, kAtStart,
     "How many threads run an Engine's copies on each device."},
    {"collective_transport", kChoice<&Options::collective_transport, kTransports>, kAtStart,
     "How ranks exchange data: through shared memory (shm) or NCCL. auto takes NCCL if each rank "
     "has a whole GPU of its own, and shared memory otherwise."},
    {"collective_algorithm", kChoice<&Options::collective_algorithm, kAlgorithms>, kAtStart,
     "The all-reduce algorithm of the shm transport. auto chooses by the size of the data and the "
     "number of ranks."},
    {"collective_timeout_ms", kInteger<&Options::collective_timeout_ms, 1, kMillisecondsInADay>,
     kAtStart, "How many milliseconds a rank waits for another before its communicator fails."},
    {"collective_use_ipc", kSwitch<&Options::collective_use_ipc>, kAtStart,
     "Let the shm transport exchange device buffers through CUDA IPC. If false, it copies them "
     "through pinned memory."},

    {"torch_allocator", kSwitch<&Options::torch_allocator>, kAtStart,
     "Under strata run and strata hunt, make Strata PyTorch's own allocator if the Python package "
     "is installed."},

    {"backend", kChoice<&Options::backend, kBackends>, kAtStart,
     "Where GPU and pinned memory come from: the NVIDIA driver (cuda), or a simulated device that "
     "needs no GPU (sim)."},
    {"sim_memory_mb", kSize<&Options::sim_memory_mb, kMiB, kMiB>, kAtStart,
     "The memory of each simulated device."},
    {"sim_device_count", kInteger<&Options::sim_device_count, 1, 64>, kAtStart,
     "The number of simulated devices."},
});

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

const OptionSpec* find_option(std::string_view name) {
  const std::string folded = fold_name(trim(name));
  for (const OptionSpec& option : kOptions) {
    if (folded == option.name) return &option;
  }
  return nullptr;
}

const OptionSpec& option_named(std::string_view name) {
  if (const OptionSpec* option = find_option(name)) return *option;
  fail(Status::kInvalidValue,
       "there is no option " + quote(name) + "; the nearest is " + nearest_option(name).name);
}

const OptionSpec& nearest_option(std::string_view name) {
  std::vector<std::string_view> names;
  names.reserve(kOptions.size());
  for (const OptionSpec& option : kOptions) names.emplace_back(option.name);
  return *find_option(nearest_name(name, names));
}

std::string describe_option(const OptionSpec& option) {
  if (option.type.is_switch) return option.help;
  return std::string(option.help) + " It must be " + option.type.range() + ".";
}

}  // namespace strata::detail
