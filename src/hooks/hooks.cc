#include "hooks/hooks.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "base/mutex.h"
#include "base/place.h"

namespace strata::detail {
namespace {

bool wants_fill(const Options& options, const BlockInfo& block) {
  return options.alloc_fill_value >= 0 && includes(options.alloc_fill_places, block.place) &&
         block.bytes >= options.alloc_fill_min_bytes &&
         (options.alloc_fill_max_bytes == 0 || block.bytes <= options.alloc_fill_max_bytes);
}

void fill(const Allocation& allocation, Range range, int value, Context* context) {
  const Place place = allocation.block.place;
  if (log_enabled(LogLevel::kVerbose)) {
    log(LogLevel::kVerbose, "Filling " + std::to_string(range.bytes) + " bytes at " +
                                format_address(range.address) + " on " + to_string(place) +
                                " with " + std::to_string(value));
  }
  fill_bytes(range, static_cast<std::uint8_t>(value), place, context, allocation.stream);
}

}  // namespace

bool has_debug_hooks(const Options& options) {
  return options.alloc_fill_value >= 0 || options.alloc_fill_baseline >= 0 ||
         options.sync_after_alloc;
}

void Hooks::configure(const Options& options) {
  fill_sites_ = parse_site_filter(options.alloc_fill_sites);
  options_ = options;
}

std::uint64_t Hooks::add(Hook hook) {
  if (!hook) fail(Status::kInvalidValue, "The hook is empty");
  users_hooks_.emplace_back(++last_id_, std::move(hook));
  return last_id_;
}

void Hooks::remove(std::uint64_t id) {
  if (std::erase_if(users_hooks_, [&](const auto& hook) { return hook.first == id; }) == 0) {
    fail(Status::kInvalidValue, "There is no hook " + std::to_string(id));
  }
}

bool Hooks::empty() const { return !has_debug_hooks(options_) && users_hooks_.empty(); }

std::vector<Range> Hooks::parts_to_fill(const BlockInfo& block, Site* site) const {
  // Every allocation counts, so that an ordinal means the same whatever the other flags are.
  const std::uint64_t ordinal = site != nullptr ? ++site->allocations : 0;
  if (!wants_fill(options_, block)) return {};
  const Address start = address_of(block.address);
  if (!fill_sites_ || site == nullptr) return {{start, block.bytes}};
  std::vector<Range> parts;
  for (const SiteRule& rule : *fill_sites_) {
    const auto [first, last] = rule.bytes;
    if (rule.sites.contains(site->id) && rule.allocations.contains(ordinal) &&
        first < block.bytes) {
      parts.push_back({start + first, std::min(last, block.bytes - 1) - first + 1});
    }
  }
  return parts;
}

std::vector<Range> Hooks::sync_and_fill(const Allocation& allocation, Site* site, Context* context,
                                        bool capturing) const {
  std::vector<Range> parts = parts_to_fill(allocation.block, site);
  const bool synchronizes =
      options_.sync_after_alloc && context != nullptr && !capturing && context->try_synchronize();

  const Range whole{address_of(allocation.block.address), allocation.block.bytes};
  const bool has_baseline =
      options_.alloc_fill_baseline >= 0 && (parts.empty() || parts.front().bytes < whole.bytes);
  if (has_baseline) fill(allocation, whole, options_.alloc_fill_baseline, context);
  for (const Range part : parts) fill(allocation, part, options_.alloc_fill_value, context);
  if (synchronizes && (has_baseline || !parts.empty())) context->try_synchronize();
  return parts;
}

void Hooks::run_users_hooks(const Allocation& allocation) const {
  assert_no_lock_held();
  for (const auto& [id, hook] : users_hooks_) hook(allocation);
}

void fill_bytes(Range range, std::uint8_t value, Place place, Context* context,
                StreamHandle stream) {
  if (place.kind != Place::Kind::kGpu) {
    // The host may write as soon as the call returns, so a queued fill could land on top of that.
    std::memset(pointer_to(range.address), value, range.bytes);
  } else if (stream == nullptr) {
    context->fill_now(range, value);
  } else {
    const ContextScope scope(*context);
    check(context->driver().fill_async(range, value, stream), "Filling the new block");
  }
}

}  // namespace strata::detail
