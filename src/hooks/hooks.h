// What runs after each allocation: --sync_after_alloc, the fill, and then the users' hooks.
//
// The facade and with_hooks() both use it. It has no lock: to change one that is in use, change a
// copy.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "flags/site_filter.h"
#include "platform/context.h"
#include "sites/site_table.h"
#include "strata/allocator.h"

namespace strata::detail {

class Hooks {
 public:
  void configure(const Options& options);

  /// Returns the hook's id. Both throw Error for a bad argument.
  std::uint64_t add(Hook hook);
  void remove(std::uint64_t id);

  [[nodiscard]] bool empty() const;
  /// Whether the fill depends on where an allocation was made.
  [[nodiscard]] bool needs_site() const { return fill_sites_.has_value(); }

  /// Returns the parts that got alloc_fill_value. `site` may be null unless needs_site().
  /// `context` is the one to fill through and to synchronise. It is null for a CPU place, which
  /// therefore can make no CUDA call.
  std::vector<Range> sync_and_fill(const Allocation& allocation, Site* site, Context* context,
                                   bool capturing) const;
  void run_users_hooks(const Allocation& allocation) const;

 private:
  std::vector<Range> parts_to_fill(const BlockInfo& block, Site* site) const;

  Options options_;
  std::optional<std::vector<SiteRule>> fill_sites_;
  std::vector<std::pair<std::uint64_t, Hook>> users_hooks_;
  std::uint64_t last_id_ = 0;
};

/// A hook that throws must not leak its block.
template <typename Run, typename Free>
void run_or_free(const Run& run, const Free& free) {
  try {
    run();
  } catch (...) {
    try {
      free();
    } catch (const Error&) {
      // The hook's failure is the one to report.
    }
    throw;
  }
}

/// Whether the options ask for a fill or a sync.
[[nodiscard]] bool has_debug_hooks(const Options& options);

/// In `stream`'s order for device memory. With no stream, and for host memory, it is done at once.
void fill_bytes(Range range, std::uint8_t value, Place place, Context* context,
                StreamHandle stream);

}  // namespace strata::detail
