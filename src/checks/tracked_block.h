// What the checks know about one block, from its allocation until its memory is reused.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "platform/context.h"
#include "sites/site_table.h"

namespace strata::detail {

class Pool;

struct TrackedBlock {
  Range range{};  ///< What the user asked for.
  Range whole{};  ///< With its red zones: what the pool handed out.
  Place place{};
  /// Null if the driver owns the memory. It is valid while the context is alive.
  Pool* pool = nullptr;
  std::shared_ptr<Context> context{};  ///< Null for CPU memory.
  const Site* allocated_at = nullptr;
  const Site* freed_at = nullptr;
  /// Counts allocations and frees together. It is set at the block's latest one.
  std::uint64_t serial = 0;

  bool managed = false;
  bool guarded = false;
  bool in_graph = false;  ///< Allocated in a capture, so a graph may use it after its free.
  bool poisoned = false;  ///< Filled when it was freed.

  [[nodiscard]] Range front_zone() const { return {whole.address, range.address - whole.address}; }
  [[nodiscard]] Range back_zone() const { return {range.end(), whole.end() - range.end()}; }
  /// Whether it is in its place's statistics.
  [[nodiscard]] bool is_counted() const { return pool != nullptr && !managed; }
  [[nodiscard]] bool exists() const { return context == nullptr || context->alive(); }
  [[nodiscard]] std::string place_name() const { return managed ? "managed" : to_string(place); }

  /// The physical memory that it takes up.
  [[nodiscard]] std::size_t footprint() const {
    return round_up(whole.bytes, guarded ? context->device_info().page_bytes : kMinAlignment);
  }
};

}  // namespace strata::detail
