#include "allocators/retry/report.h"

#include <optional>

namespace strata::detail {
namespace {

/// Where a place's memory is at one moment.
struct Balance {
  Place place;
  std::size_t live = 0;  ///< Less the next two, which are in whole pages.
  std::size_t sleeping = 0;
  std::size_t spilled = 0;
  std::size_t reserved = 0;
  std::size_t limit = Account::kNoLimit;
  bool limit_is_from_flag = true;
  std::optional<DeviceMemory> device;

  explicit Balance(const Pool& pool) {
    Account& account = pool.account();
    const Stats stats = account.stats();
    place = account.place();
    sleeping = stats.sleeping_bytes;
    spilled = stats.spilled_bytes;
    live = stats.live_bytes - std::min(stats.live_bytes, sleeping + spilled);
    reserved = stats.reserved_bytes;
    limit = pool.is_spared() ? account.ceiling() : account.limit();
    limit_is_from_flag = limit == account.ceiling();
    if (place.kind == Place::Kind::kGpu) device = pool.context()->memory();
  }

  [[nodiscard]] std::size_t capacity() const {
    return std::min({limit, kMaxBytes, device ? device->total_bytes : kMaxBytes});
  }
  [[nodiscard]] std::size_t held_by_others() const {
    if (!device) return 0;
    return device->total_bytes - std::min(device->total_bytes, device->free_bytes + reserved);
  }
  /// The most that the place could hold now.
  [[nodiscard]] std::size_t ceiling() const {
    return std::min(capacity(), device ? device->free_bytes + reserved : kMaxBytes);
  }
  /// What a perfect allocator could still hand out.
  [[nodiscard]] std::size_t obtainable() const { return ceiling() - std::min(ceiling(), live); }
  [[nodiscard]] std::size_t room() const { return ceiling() - std::min(ceiling(), reserved); }
};

struct Cause {
  std::string advice;
  bool is_stratas = false;  ///< Memory that Strata holds, and that no block uses.
};

std::size_t stranded(const PoolUsage& usage) {
  return usage.stranded_in_segments + usage.stranded_in_handles;
}

std::string raise_limit(const Balance& now) {
  if (!now.limit_is_from_flag) return "raise the limit that the program has set.";
  return now.place.kind == Place::Kind::kGpu ? "raise --gpu_memory_limit_mb."
                                             : "raise --fraction_of_cuda_pinned_memory_to_use.";
}

/// For a request that does not fit beside blocks that take `taken` bytes.
std::string advice_when_full(std::size_t bytes, std::size_t taken, const Balance& now) {
  const std::size_t machine = now.device ? now.device->total_bytes : kMaxBytes;
  const std::string blocks =
      taken > now.live ? "live blocks, rounded up for pages and alignment," : "live blocks";
  if (taken + bytes > machine) return blocks + " fill the memory; free some or use less.";
  if (now.device && taken + bytes > machine - now.held_by_others()) {
    return "other processes or allocators hold the rest of the device; stop or trim them.";
  }
  return blocks + " fill the limit; free some or " + raise_limit(now);
}

/// For a request that is `missing` so many bytes, which are free beside live blocks. A flag is
/// named only if it would have left them free, so never one that is on.
std::string advice_when_stranded(std::size_t missing, const Balance& now, const PoolUsage& usage) {
  if (usage.stranded_pages >= missing) {
    return "free pages share the driver's handles with live blocks; --tight_memory gives each "
           "page a handle of its own.";
  }
  if (usage.stranded_in_segments >= missing) {
    return "free memory shares segments with live blocks; " +
           (now.device ? "--use_system_allocator shares none." : raise_limit(now));
  }
  return "free memory lies in pieces of less than a page between live blocks; free some or use "
         "less.";
}

/// What the system would have to give for the request.
std::size_t footprint(const Pool& pool, const Request& request, const Balance& now) {
  constexpr std::size_t kPage = tuning::kDeviceSegmentGranularity;
  if (pool.grows_in_place()) return round_up(request.bytes, kPage);
  const bool is_padded = request.alignment > tuning::kSmallestDevicePage;
  const std::size_t bytes = is_padded ? padded(request.bytes, request.alignment) : request.bytes;
  if (bytes <= tuning::kLargestPacked) return round_up(bytes, kDriverAlignment);
  return round_up(bytes, now.device ? kPage : tuning::kHostSegmentGranularity);
}

Cause cause_of(const Pool& pool, const Request& request, const Balance& now,
               const PoolUsage& usage) {
  const std::size_t bytes = request.bytes;
  const std::size_t machine = now.device ? now.device->total_bytes : kMaxBytes;
  if (bytes > machine) return {"the request can never fit; check how its size was computed."};
  if (bytes > now.limit) return {"the request is above the limit; " + raise_limit(now)};
  if (bytes > now.obtainable()) return {advice_when_full(bytes, now.live, now)};

  const std::size_t needed = footprint(pool, request, now);
  const std::size_t at_hand = now.room() + usage.releasable;
  if (at_hand >= needed) {
    return {now.device ? "the driver refused although it reports the memory as free; check "
                         "`ulimit -v`, and what other processes allocate meanwhile."
                       : "the system refused the memory; check free RAM and the process's limits."};
  }
  const std::size_t missing = needed - at_hand;
  const std::size_t unused = usage.held_by_graphs + usage.waiting_on_streams + stranded(usage);
  if (missing > unused) {
    const std::size_t taken = now.reserved - std::min(now.reserved, unused + usage.releasable);
    return {advice_when_full(needed, std::max(taken, now.live + 1), now)};
  }
  if (usage.held_by_graphs >= std::min(missing, unused / 2 + 1)) {
    return {"graphs hold the memory; destroy those no longer needed, or let them share a pool.",
            true};
  }
  if (usage.waiting_on_streams >= std::min(missing, unused / 2 + 1)) {
    return {
        "freed memory is waiting on streams, and a capture keeps Strata from waiting for them; "
        "synchronise and trim before capturing.",
        true};
  }
  return {advice_when_stranded(missing, now, usage), true};
}

std::string describe_spill(const HostPageCache& spill, const Balance& now) {
  const std::string text = format_bytes(now.spilled) + " of the " + format_bytes(spill.limit()) +
                           " that --spill_to_host_mb allows";
  const Status refusal = spill.refusal();
  return refusal == Status::kSuccess ? text
                                     : text + ". The host gave no more: " + describe(refusal);
}

}  // namespace

std::size_t obtainable_bytes(const Pool& pool) { return Balance(pool).obtainable(); }

void fail_with_report(const Pool& pool, const Pools& place_pools, const Request& request,
                      const HostPageCache* spill) {
  const std::size_t bytes = request.bytes;
  const Balance now(pool);
  PoolUsage usage;
  for (const auto& each : place_pools) each->add_usage(usage);
  std::string text = "Out of memory on " + to_string(now.place) + ": requested " +
                     format_bytes(bytes) + " (" + std::to_string(bytes) + " bytes).";
  const auto line = [&](const char* name, const std::string& value) {
    text += std::string("\n  ") + name + ": " + value;
  };
  line("live", format_bytes(now.live));
  if (now.sleeping > 0) line("asleep", format_bytes(now.sleeping));
  if (spill != nullptr || now.spilled > 0) {
    line("spilled", spill != nullptr ? describe_spill(*spill, now) : format_bytes(now.spilled));
  }
  line("reserved", format_bytes(now.reserved));
  line("largest free block", format_bytes(usage.largest_free));
  line("waiting on streams", format_bytes(usage.waiting_on_streams));
  line("held by graphs", format_bytes(usage.held_by_graphs));
  line("free beside live blocks", format_bytes(stranded(usage)));
  line("limit", now.limit == Account::kNoLimit ? "none" : format_bytes(now.limit));
  if (now.device) {
    line("rest of the device", format_bytes(now.held_by_others()) + " held by others, " +
                                   format_bytes(now.device->free_bytes) + " free, of " +
                                   format_bytes(now.device->total_bytes));
  }
  const Cause cause = cause_of(pool, request, now, usage);
  line("advice", cause.advice);
  if (cause.is_stratas) throw OutOfMemoryWhileHolding(text);
  throw OutOfMemory(text);
}

}  // namespace strata::detail
