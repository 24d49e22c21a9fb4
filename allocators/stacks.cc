#include "allocators/stacks.h"

#include <utility>

#include "allocators/pinned/pinned_host.h"
#include "base/host_memory.h"
#include "platform/nccl_registration.h"

namespace strata::detail {
namespace {

using Idle = PoolPolicy::Idle;

// The layers, as functions that nest.

std::unique_ptr<Stack> retry(Surroundings* surroundings, std::unique_ptr<Pool> pool,
                             Spill* spill = nullptr) {
  return std::make_unique<Retry>(std::move(pool), surroundings, spill);
}

std::unique_ptr<Pool> stream_safe(const std::shared_ptr<Context>& context, const PoolPolicy& policy,
                                  std::unique_ptr<Backing> below) {
  return std::make_unique<StreamSafe>(std::move(below), context, policy);
}

std::unique_ptr<Pool> pinned_host(const std::shared_ptr<Context>& context, const PoolPolicy& policy,
                                  std::unique_ptr<Backing> below,
                                  std::function<Pools()> kin = nullptr) {
  return std::make_unique<PinnedHost>(std::move(below), context, policy, std::move(kin));
}

// What the options mean for them.

std::size_t least_growth(const Options& options) {
  return options.auto_growth_chunk_size_in_mb * kMiB;
}

PoolPolicy policy_for(const Options& options, bool unpooled, std::size_t segment_alignment) {
  PoolPolicy policy{
      .heap = {.tight = options.tight_memory, .segment_alignment = segment_alignment}};
  if (unpooled || options.use_system_allocator) {
    policy.idle = Idle::kNeverReuse;
  } else if (options.free_idle_chunk) {
    policy.idle = Idle::kReleaseAtOnce;
  } else if (options.free_when_no_cache_hit) {
    policy.idle = Idle::kReleaseOnMiss;
  }
  return policy;
}

PoolPolicy segment_policy(const Options& options, bool unpooled) {
  PoolPolicy policy = policy_for(options, unpooled, tuning::kSmallestDevicePage);
  policy.release_surplus_segments = options.allocator_strategy == Strategy::kAutoGrowth;
  return policy;
}

SegmentSizes device_segment_sizes(const StackParts& parts, const PoolPolicy& policy) {
  if (!policy.reuses()) return {.is_sparable = true};
  SegmentSizes sizes{tuning::kDeviceSegmentGranularity, least_growth(parts.options)};
  sizes.is_sparable = true;
  if (parts.options.allocator_strategy == Strategy::kAutoGrowth) {
    // A user who sets the size of segments wants them to be cut.
    if (sizes.least == 0) sizes.capacity = parts.context->device_info().total_bytes;
  } else {
    sizes.first = [bytes = parts.options.initial_gpu_memory_in_mb * kMiB,
                   share = parts.options.fraction_of_gpu_memory_to_use, context = parts.context] {
      if (bytes > 0) return std::size_t{bytes};
      return static_cast<std::size_t>(static_cast<double>(context->memory().free_bytes) * share);
    };
  }
  return sizes;
}

SegmentSizes host_segment_sizes(const PoolPolicy& policy) {
  if (!policy.reuses()) return {};
  return {tuning::kHostSegmentGranularity, tuning::kLeastHostSegment, host_memory_bytes()};
}

std::size_t headroom(const Options& options, const Context& context) {
  if (options.spill_to_host_mb == 0) return 0;
  return std::min(tuning::kSpillHeadroom,
                  context.device_info().total_bytes / tuning::kSpillHeadroomDivisor);
}

bool prepare_nccl_for_pages(const Options& options) {
  return options.backend == Backend::kSim || keep_nccl_off_virtual_memory();
}

std::unique_ptr<Stack> stack_of_pages(const StackParts& parts, std::shared_ptr<PageSupply> supply,
                                      const PoolPolicy& policy) {
  const auto& [options, account, surroundings, context, spill] = parts;
  const PageSizes sizes{.least_growth = least_growth(options),
                        .single_pages = options.tight_memory || options.gpu_memory_limit_mb != 0};

  auto best_fit =
      BestFit::over_pages(PageSource(std::move(supply), headroom(options, *context)), sizes);
  return retry(&surroundings, stream_safe(context, policy, std::move(best_fit)), spill);
}

}  // namespace

bool wants_virtual_memory(const StackParts& parts) {
  const auto& [options, account, surroundings, context, spill] = parts;
  if (options.sanitizer_annotations) return false;  // The sanitizer follows them only in segments.
  if (!options.use_virtual_memory || context->device_info().page_bytes == 0 ||
      options.use_system_allocator || options.allocator_strategy != Strategy::kAutoGrowth) {
    return false;
  }
  if (!prepare_nccl_for_pages(options)) return false;
  // Where addresses are rationed, stitches and the program need as many again as the heap does.
  const PageSource source(context, account);
  return source.reserve(2 * tuning::kAddressesPerByte * source.most_bytes()) != nullptr;
}

std::unique_ptr<Spill> make_spill(const Options& options, const std::shared_ptr<PageSupply>& device,
                                  HostPageCache* host) {
  if (host == nullptr) return nullptr;
  prepare_nccl_for_pages(options);
  return std::make_unique<Spill>(device, *host, headroom(options, *device->context()));
}

std::unique_ptr<Stack> make_virtual_stack(const StackParts& parts) {
  return stack_of_pages(parts, std::make_shared<PageSupply>(parts.context, parts.account),
                        policy_for(parts.options, false, tuning::kSmallestDevicePage));
}

// Only pages can sleep, so the options that ask for segments do not apply.
std::unique_ptr<Stack> make_tag_stack(const StackParts& parts,
                                      std::shared_ptr<SleepablePages> pages) {
  prepare_nccl_for_pages(parts.options);
  PoolPolicy policy = policy_for(parts.options, false, tuning::kSmallestDevicePage);
  policy.idle = std::min(policy.idle, Idle::kReleaseAtOnce);
  policy.has_twins = true;
  return stack_of_pages(parts, std::move(pages), policy);
}

std::unique_ptr<Stack> make_segment_stack(const StackParts& parts, bool unpooled,
                                          const SourceWrapper& wrap) {
  const auto& [options, account, surroundings, context, spill] = parts;
  const PoolPolicy policy = segment_policy(options, unpooled);

  // An unpooled block must be the driver's own allocation, so it cannot spill.
  auto source = make_device_source(context, unpooled ? 0 : headroom(options, *context));
  auto best_fit =
      BestFit::over_segments(wrap(std::move(source)), account, device_segment_sizes(parts, policy));
  return retry(&surroundings, stream_safe(context, policy, std::move(best_fit)),
               unpooled ? nullptr : spill);
}

std::unique_ptr<Stack> make_guard_page_stack(const StackParts& parts) {
  const auto& [options, account, surroundings, context, spill] = parts;
  const PoolPolicy policy{Idle::kNeverReuse, {.segment_alignment = tuning::kSmallestDevicePage}};

  auto best_fit = BestFit::over_segments(make_guard_page_source(context, account), account);
  return retry(&surroundings, stream_safe(context, policy, std::move(best_fit)));
}

std::unique_ptr<Stack> make_managed_stack(const StackParts& parts, ManagedCache& cache) {
  const auto& [options, account, surroundings, context, spill] = parts;
  const PoolPolicy policy{.idle = Idle::kNeverReuse,
                          .heap = {.segment_alignment = kDriverAlignment},
                          .is_streamless = true};

  auto best_fit = BestFit::over_segments(cache.make_source(), account);
  return retry(&surroundings, stream_safe(context, policy, std::move(best_fit)));
}

std::unique_ptr<Stack> make_pinned_stack(const StackParts& parts, unsigned host_flags,
                                         bool unpooled) {
  const auto& [options, account, surroundings, context, spill] = parts;
  PoolPolicy policy = policy_for(options, unpooled, tuning::kHostSegmentGranularity);
  if (!policy.reuses()) policy.heap.segment_alignment = kDriverAlignment;

  auto best_fit = BestFit::over_segments(make_pinned_source(context, host_flags), account,
                                         host_segment_sizes(policy));
  const auto kin = [&others = surroundings] { return others.pools_of(Place::pinned()); };
  return retry(&surroundings, pinned_host(context, policy, std::move(best_fit), kin));
}

std::unique_ptr<Stack> make_cpu_stack(const StackParts& parts, bool unpooled) {
  const PoolPolicy policy = policy_for(parts.options, unpooled, kMinAlignment);

  auto best_fit =
      BestFit::over_segments(make_cpu_source(), parts.account, host_segment_sizes(policy));
  return retry(&parts.surroundings, pinned_host(nullptr, policy, std::move(best_fit)));
}

std::unique_ptr<Stack> make_stream_safe_stack(std::unique_ptr<Backing> below,
                                              const std::shared_ptr<Context>& context) {
  const PoolPolicy policy{.release_surplus_segments = !below->grows_in_place()};
  return retry(nullptr, stream_safe(context, policy, std::move(below)));
}

std::unique_ptr<Stack> make_host_stack(std::unique_ptr<Backing> below) {
  return retry(nullptr, pinned_host(nullptr, {}, std::move(below)));
}

}  // namespace strata::detail
