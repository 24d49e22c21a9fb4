// The intercepts of copies and fills. The driver refuses one that leaves its allocation, but it
// knows only Strata's segments, so these refuse one that leaves its block.
#include <algorithm>

#include "checks/inspector.h"
#include "preload/blocks/pooled_blocks.h"
#include "preload/intercepts.h"

namespace strata::detail::preload {
namespace {

using namespace cuda_abi;

/// Whether the call was told that the memory is the host's, and so would take any address at all.
enum class Side : bool { kDevice, kHost };

/// The index may be stale, so the heap has the last word before a call is refused.
[[gnu::noinline]] bool confirm_stray(Range access, const PooledBlock& indexed) noexcept {
  try {
    Facade& heap = facade();
    const void* start = pointer_to(access.address);
    if (const std::optional<BlockInfo> live = heap.find(start)) {
      if (address_of(live->address) != indexed.range.address ||
          live->bytes != indexed.range.bytes) {
        return false;
      }
    } else if (!heap.holds(start) || heap.has_direct_callers()) {
      return false;  // Frameworks do read blocks that they have freed to a graph's pool.
    }
    if (Inspector* inspector = heap.debug().inspector()) inspector->refuse_access(access);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

[[gnu::flatten]] bool is_stray(Range access, Side side = Side::kDevice) {
  PooledBlocks& blocks = pooled_blocks();
  if (access.empty() || !blocks.may_have_held(access.address)) return false;
  const PooledBlock block = blocks.around(access.address);
  const bool fits =
      block ? access.bytes <= block.range.end() - access.address : side == Side::kHost;
  return !fits && confirm_stray(access, block);
}

bool is_stray(Address address, std::size_t bytes) { return is_stray({address, bytes}); }
bool is_stray(const void* host, std::size_t bytes) {
  return is_stray({address_of(host), bytes}, Side::kHost);
}
bool is_stray(ArrayHandle /*array*/, std::size_t /*bytes*/) { return false; }

/// `left` * `right` + `more`, or the largest size if that is larger.
std::size_t scaled(std::size_t left, std::size_t right, std::size_t more = 0) {
  std::size_t result = 0;
  const bool overflows =
      __builtin_mul_overflow(left, right, &result) || __builtin_add_overflow(result, more, &result);
  return overflows ? SIZE_MAX : result;
}

/// From the first byte of a box to its last.
std::size_t span_of(Extent box, std::size_t pitch, std::size_t rows_per_layer = 0) {
  if (box.width == 0 || box.height == 0 || box.depth == 0) return 0;
  return scaled(scaled(box.depth - 1, rows_per_layer, box.height - 1), pitch, box.width);
}

bool is_stray(const Side3D& side, Extent box) {
  if (side.type == MemoryType::kArray) return false;
  const bool on_host = side.type == MemoryType::kHost;
  const std::size_t offset = (side.z * side.height + side.y) * side.pitch + side.x;
  return is_stray(
      {(on_host ? side.host : side.device) + offset, span_of(box, side.pitch, side.height)},
      on_host ? Side::kHost : Side::kDevice);
}

bool is_stray(const Side2D& side, Extent box) {
  return is_stray(Side3D{.x = side.x,
                         .y = side.y,
                         .type = side.type,
                         .host = side.host,
                         .device = side.device,
                         .pitch = side.pitch},
                  box);
}

// Against an array the elements may be wider than a byte, so this can only miss an overrun.
bool is_stray(const BatchSide& side, Extent box) {
  return side.type == kOperandPointer &&
         is_stray(side.pointer, span_of(box, std::max(side.row_length, box.width),
                                        std::max(side.layer_height, box.height)));
}

template <typename Copy>
bool is_stray(const Copy& copy, Extent box) {
  return is_stray(copy.from, box) || is_stray(copy.to, box);
}

bool is_stray(const Copy2D& copy) { return is_stray(copy, {copy.width, copy.height}); }
bool is_stray(const Copy3D& copy) { return is_stray(copy, copy.extent); }
bool is_stray(const BatchCopy& copy) { return is_stray(copy, copy.extent); }
bool is_stray(const FillNode& fill) {
  return is_stray(fill.to,
                  span_of({scaled(fill.width, fill.element_bytes), fill.height}, fill.pitch));
}
bool is_stray(const AnyNode& node) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): `type` says which.
  return node.type == kNodeCopy ? is_stray(node.copy.copy)
                                : node.type == kNodeFill && is_stray(node.fill);
  // NOLINTEND(cppcoreguidelines-pro-type-union-access)
}

bool any_is_stray(const Address* addresses, const std::size_t* bytes, std::size_t count) {
  if (addresses == nullptr || bytes == nullptr) return false;
  for (std::size_t index = 0; index < count; ++index) {
    if (is_stray(addresses[index], bytes[index])) return true;
  }
  return false;
}

bool any_is_stray(const BatchCopy* copies, std::size_t count) {
  return copies != nullptr &&
         std::any_of(copies, copies + count, [](const BatchCopy& copy) { return is_stray(copy); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)
#define STRATA_DEFINE(symbol, since, parameters, arguments)                 \
  Status intercepts::symbol parameters noexcept {                           \
    return STRATA_STRAYS ? Status::kInvalidValue : real().symbol arguments; \
  }

#define STRATA_STRAYS (is_stray(from, bytes) || is_stray(to, bytes))
STRATA_LINEAR_COPIES(STRATA_DEFINE)
#undef STRATA_STRAYS

#define STRATA_STRAYS is_stray(to, scaled(width, sizeof value))
STRATA_LINEAR_FILLS(STRATA_DEFINE)
#undef STRATA_STRAYS

#define STRATA_STRAYS is_stray(FillNode{to, pitch, value, sizeof value, width, height})
STRATA_PITCHED_FILLS(STRATA_DEFINE)
#undef STRATA_STRAYS

#define STRATA_STRAYS (shape != nullptr && is_stray(*shape))
STRATA_SHAPED_COPIES(STRATA_DEFINE)
#undef STRATA_STRAYS

#define STRATA_STRAYS (any_is_stray(from, bytes, count) || any_is_stray(to, bytes, count))
STRATA_LINEAR_BATCHES(STRATA_DEFINE)
#undef STRATA_STRAYS

#define STRATA_STRAYS any_is_stray(shapes, count)
STRATA_SHAPED_BATCHES(STRATA_DEFINE)
#undef STRATA_STRAYS

#undef STRATA_DEFINE
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming,
// readability-non-const-parameter)

}  // namespace strata::detail::preload
