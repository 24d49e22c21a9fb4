// What the checks know about one block, from its allocation until its memory is reused.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "platform/context.h"
#include "sites/site_table.h"

namespace strata::detail {

class Pool;
class Tag;
class TagHeap;

/// The words that a block is painted with, from a multiple of four bytes on.
struct BlockPatterns {
  /// A huge number in every float type, so that a read shows too, and one that programs rarely
  /// write.
  std::uint32_t red_zone = 0xFBFBFBFB;
  std::uint32_t freed = 0xFFFFFFFF;  ///< NaN in every float type.
  std::uint32_t fresh = 0;           ///< Only the watch has one. It chooses the others too.
};

struct TrackedBlock {
  Range range{};  ///< What the user asked for.
  Range whole{};  ///< With its red zones: what the pool handed out.
  Place place{};
  /// Null if the driver owns the memory. It is valid while the context is alive.
  Pool* pool = nullptr;
  std::shared_ptr<Context> context{};  ///< Null for CPU memory.
  Tag* tag = nullptr;
  const TagHeap* tag_heap = nullptr;  ///< It lasts as long as `pool`.
  std::uint32_t tag_blankings = 0;    ///< The tag's count when the block was painted.
  Site* allocated_at = nullptr;
  const Site* freed_at = nullptr;
  /// Counts allocations and frees together. It is set at the block's latest one.
  std::uint64_t serial = 0;
  BlockPatterns patterns{};

  bool managed = false;
  bool guarded = false;
  bool in_graph = false;  ///< Allocated in a capture, so a graph may use it after its free.
  /// An arena's. It is not poisoned, since each part is when it is handed out.
  bool holds_parts = false;
  bool spilled = false;
  bool poisoned = false;  ///< Filled when it was freed.

  [[nodiscard]] Range front_zone() const { return {whole.address, range.address - whole.address}; }
  [[nodiscard]] Range back_zone() const {
    const Address start = std::max(range.end(), body().end());
    return {start, whole.end() - start};
  }
  [[nodiscard]] bool is_watched() const { return patterns.fresh != 0; }
  /// What lies between the red zones. The watch paints only whole words.
  [[nodiscard]] Range body() const {
    if (!is_watched()) return range;
    constexpr std::size_t kWord = sizeof patterns.fresh;
    const Address start = round_up(range.address, kWord);
    const Address end = std::min(round_up(range.end(), kWord), round_down(whole.end(), kWord));
    return {start, std::max(start, end) - start};
  }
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
