// Writing the bytes that the checks rely on, and finding those that have changed.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "checks/tracked_block.h"

namespace strata::detail {

/// A part of a block, and the word that it repeats. Unless all four bytes of that are the same, the
/// part is made of whole words.
struct Stroke {
  Range part;
  std::uint32_t word = 0;
};

/// Two parts of a block, in order. Either may be empty.
using Ends = std::array<Range, 2>;

/// In `stream`'s order for device memory. With no stream, and for host memory, it is done at once.
void paint(const TrackedBlock& block, std::initializer_list<Stroke> strokes, StreamHandle stream);

/// With no wait of its own: it is done once the next of the two calls below has read device memory.
void paint_before_reading(const TrackedBlock& block, Stroke stroke);

/// Whether `bytes`, which are on the host, only repeat `word`.
bool is_uniform(std::string_view bytes, std::uint32_t word);

/// Whether both parts hold only `word`. For small parts it costs one wait.
bool is_intact(const TrackedBlock& block, Ends parts, std::uint32_t word);

/// From the first to the last byte of `part` that is not `word`. It waits for no stream but its
/// own, so the work that matters must have finished.
std::optional<Range> changed_bytes(const TrackedBlock& block, Range part, std::uint32_t word);

}  // namespace strata::detail
