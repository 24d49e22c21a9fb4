// What the debug options add up to, with --check spelt out. A flag that is given beats it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "strata/options.h"

namespace strata::detail {

struct CheckPlan {
  enum class Leaks : std::uint8_t {
    kNone,
    kProgramsOwn,  ///< Not those that a correct program has too: see is_out_of_users_hands().
    kAll,
  };

  /// Throws Error for options that cannot work together.
  explicit CheckPlan(const Options& options);

  [[nodiscard]] bool watches_bytes() const { return red_zone_bytes != 0 || quarantine_bytes != 0; }

  std::size_t red_zone_bytes = 0;
  std::size_t quarantine_bytes = 0;
  bool samples_freed_bytes = false;  ///< See FreedBlockSample.
  bool frees = false;
  Leaks leaks = Leaks::kNone;
  std::uint64_t guard_one_in = 0;
  bool annotations = false;
  bool watch = false;
  /// Whether device memory is copied to the host to be verified. The watch sees writes without
  /// that.
  bool reads_devices = true;
};

/// Whether any check that can have a finding is on. These three throw as CheckPlan does.
bool has_checks(const Options& options);

/// Whether the allocator keeps a record, with its site, of every block.
bool tracks_blocks(const Options& options);

/// Whether a framework's own pool, on top of Strata, would hide what the options ask to see.
bool uses_debug_flags(const Options& options);

}  // namespace strata::detail
