#include "checks/patterns.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <memory>
#include <string_view>

#include "hooks/hooks.h"

namespace strata::detail {
namespace {

constexpr std::size_t kBytesPerCopy = 4 * kMiB;
/// About what could be copied in the time that a second copy takes to start.
constexpr std::size_t kGapWorthCopying = 32 * kKiB;

bool is_on_device(const TrackedBlock& block) { return block.place.kind == Place::Kind::kGpu; }

/// Whether the byte at `index` of a painted part is still the one that `word` put there.
bool is_as_painted(std::string_view bytes, std::size_t index, std::uint32_t word) {
  return bytes[index] == std::bit_cast<std::array<char, sizeof word>>(word)[index % sizeof word];
}

void draw(const TrackedBlock& block, Stroke stroke, StreamHandle stream) {
  const auto [part, word] = stroke;
  if (part.empty()) return;
  if (word == std::rotl(word, CHAR_BIT)) {
    fill_bytes(part, static_cast<std::uint8_t>(word), block.place, block.context.get(), stream);
  } else if (is_on_device(block)) {
    const ContextScope scope(*block.context);
    check(block.context->driver().fill_words_async(part, word, stream), "Poisoning a block");
  } else {
    std::fill_n(static_cast<std::uint32_t*>(pointer_to(part.address)), part.bytes / sizeof word,
                word);
  }
}

/// Copies the parts one after the other to `to`, and waits once.
void read_back(Context& context, Ends parts, char* to) {
  const DriverScope scope(context);
  StreamHandle stream = context.private_stream();
  for (const Range part : parts) {
    if (part.empty()) continue;
    check(context.driver().copy_async(address_of(to), part.address, part.bytes, stream),
          "Reading a block");
    to += part.bytes;
  }
  check(context.driver().synchronize_stream(stream), "Reading a block");
}

}  // namespace

bool is_uniform(std::string_view bytes, std::uint32_t word) {
  const std::size_t head = std::min(bytes.size(), sizeof word);
  return bytes.empty() ||
         (std::memcmp(bytes.data(), &word, head) == 0 &&
          std::memcmp(bytes.data(), bytes.data() + head, bytes.size() - head) == 0);
}

void paint(const TrackedBlock& block, std::initializer_list<Stroke> strokes, StreamHandle stream) {
  if (stream != nullptr || !is_on_device(block)) {
    for (const Stroke stroke : strokes) draw(block, stroke, stream);
    return;
  }
  if (std::ranges::all_of(strokes, &Range::empty, &Stroke::part)) return;
  const DriverScope scope(*block.context);
  stream = block.context->private_stream();
  for (const Stroke stroke : strokes) draw(block, stroke, stream);
  check(block.context->driver().synchronize_stream(stream), "Filling the new block");
}

void paint_before_reading(const TrackedBlock& block, Stroke stroke) {
  if (!is_on_device(block)) return draw(block, stroke, nullptr);
  const DriverScope scope(*block.context);
  draw(block, stroke, block.context->private_stream());
}

bool is_intact(const TrackedBlock& block, Ends parts, std::uint32_t word) {
  const auto [first, second] = parts;
  if (!is_on_device(block) || first.bytes + second.bytes > kBytesPerCopy) {
    return !changed_bytes(block, first, word) && !changed_bytes(block, second, word);
  }
  if (!first.empty() && !second.empty() && second.address - first.end() <= kGapWorthCopying) {
    parts = {Range{first.address, second.end() - first.address}, Range{}};
  }
  const std::size_t size = parts[0].bytes + parts[1].bytes;
  const auto copy = std::make_unique_for_overwrite<char[]>(size);
  read_back(*block.context, parts, copy.get());
  const std::string_view bytes(copy.get(), size);
  return is_uniform(bytes.substr(0, first.bytes), word) &&
         is_uniform(bytes.substr(size - second.bytes), word);
}

std::optional<Range> changed_bytes(const TrackedBlock& block, Range part, std::uint32_t word) {
  const bool on_device = is_on_device(block);
  const auto copy =
      std::make_unique_for_overwrite<char[]>(on_device ? std::min(part.bytes, kBytesPerCopy) : 0);
  std::optional<Range> changed;
  for (Address start = part.address; start < part.end(); start += kBytesPerCopy) {
    const Range piece{start, std::min(part.end() - start, kBytesPerCopy)};
    if (on_device) read_back(*block.context, {piece, Range{}}, copy.get());
    const std::string_view bytes(on_device ? copy.get() : static_cast<char*>(pointer_to(start)),
                                 piece.bytes);
    if (is_uniform(bytes, word)) continue;
    std::size_t low = 0;
    std::size_t high = bytes.size() - 1;
    while (low < high && is_as_painted(bytes, low, word)) ++low;
    while (high > low && is_as_painted(bytes, high, word)) --high;
    const Address first = changed ? changed->address : start + low;
    changed = {first, start + high + 1 - first};
  }
  return changed;
}

}  // namespace strata::detail
