#include "cli/hunt/compare/sorted_lines.h"

#include <algorithm>
#include <functional>

#include "cli/hunt/compare/packed_numbers.h"

namespace strata::detail::hunting {
namespace {

constexpr std::size_t kBatchKeyBytes = std::size_t{1} << 20;
/// A longer key ends in a hash of the rest, which still brings equal lines together.
constexpr std::size_t kLongestKey = std::size_t{1} << 16;

/// The key's first bytes as a number, which settles most comparisons.
std::uint64_t head_of(std::string_view key) {
  std::uint64_t head = 0;
  for (std::size_t i = 0; i < sizeof head; ++i) {
    head = head << 8 | (i < key.size() ? static_cast<unsigned char>(key[i]) : 0U);
  }
  return head;
}

/// Of two keys with one head.
int compare_tails(std::string_view first, std::string_view second) {
  return first.size() <= sizeof(std::uint64_t) && first.size() == second.size()
             ? 0
             : first.compare(second);
}

struct KeyedLine {
  std::uint64_t head;
  std::size_t key_start;
  std::size_t key_size;
  std::size_t offset;
};

std::string pack_batch(std::vector<KeyedLine>& lines, std::string_view keys) {
  std::stable_sort(lines.begin(), lines.end(), [&](const KeyedLine& a, const KeyedLine& b) {
    if (a.head != b.head) return a.head < b.head;
    return compare_tails({&keys[a.key_start], a.key_size}, {&keys[b.key_start], b.key_size}) < 0;
  });
  std::string packed;
  std::size_t offset = 0;
  for (const KeyedLine& line : lines) {
    pack(step_between(offset, line.offset), packed);
    offset = line.offset;
  }
  packed.shrink_to_fit();
  return packed;
}

}  // namespace

SortedLines::SortedLines(const LineGroup& group, const std::vector<bool>& is_key)
    : group_(group), is_key_(is_key) {
  std::vector<KeyedLine> lines;
  std::string keys;
  GroupReader reader(group);
  for (std::size_t left = group.size; left > 0; --left) {
    const std::string_view line = reader.next();
    const std::size_t key_start = keys.size();
    append_key(line, keys);
    lines.push_back({head_of(std::string_view(keys).substr(key_start)), key_start,
                     keys.size() - key_start,
                     static_cast<std::size_t>(line.data() - group.text.data())});
    if (left == 1 || lines.size() == kBatchLines || keys.size() >= kBatchKeyBytes) {
      batches_.push_back(pack_batch(lines, keys));
      lines.clear();
      keys.clear();
    }
  }
}

void SortedLines::append_key(std::string_view line, std::string& keys) const {
  const std::size_t limit = keys.size() + kLongestKey;
  std::size_t rest = 0;
  Columns columns(line, group_.wording);
  for (const bool is_key : is_key_) {
    const std::string_view text = columns.next().value().text;
    if (!is_key) continue;
    if (keys.size() < limit) {
      keys.append(text).push_back('\0');
    } else {
      rest = 31 * rest + std::hash<std::string_view>{}(text);
    }
  }
  if (rest != 0) pack(rest, keys);
}

SortedLines::Reader::Reader(const SortedLines& lines) : lines_(lines) {
  for (const std::string& batch : lines.batches_) advance(cursors_.emplace_back(Cursor{batch}));
  for (Cursor& cursor : cursors_) heap_.push_back(&cursor);
  std::make_heap(heap_.begin(), heap_.end(), IsLater{});
}

std::string_view SortedLines::Reader::next() {
  if (heap_.empty()) return {};
  Cursor& least = *heap_.front();
  const std::string_view line = least.line;
  std::pop_heap(heap_.begin(), heap_.end(), IsLater{});
  if (least.packed.empty()) {
    heap_.pop_back();
  } else {
    advance(least);
    std::push_heap(heap_.begin(), heap_.end(), IsLater{});
  }
  return line;
}

void SortedLines::Reader::advance(Cursor& cursor) const {
  cursor.offset = after_step(cursor.offset, unpack(cursor.packed));
  std::string_view text = lines_.group_.text.substr(cursor.offset);
  cursor.line = take_line(text);
  cursor.key.clear();
  lines_.append_key(cursor.line, cursor.key);
  cursor.head = head_of(cursor.key);
  // Sorted lines lie all over the text, and other batches come before this one's next turn.
  if (std::string_view ahead = cursor.packed; !ahead.empty()) {
    __builtin_prefetch(&lines_.group_.text[after_step(cursor.offset, unpack(ahead))]);
  }
}

bool SortedLines::Reader::IsLater::operator()(const Cursor* first, const Cursor* second) const {
  if (first->head != second->head) return first->head > second->head;
  const int order = compare_tails(first->key, second->key);
  return order != 0 ? order > 0 : first->offset > second->offset;
}

}  // namespace strata::detail::hunting
