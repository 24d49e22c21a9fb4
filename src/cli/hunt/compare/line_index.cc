#include "cli/hunt/compare/line_index.h"

#include <algorithm>
#include <cstdint>
#include <queue>
#include <tuple>
#include <utility>

#include "cli/hunt/compare/packed_numbers.h"

namespace strata::detail::hunting {
namespace {

/// Lines of one wording that follow each other in the text.
struct Stretch {
  ShapeId id = 0;
  std::size_t offset = 0;
  std::size_t lines = 1;
};

/// A packed stretch is the step to its offset with these flags, and then its count if it has one.
constexpr std::uint64_t kStartsWording = 1;
constexpr std::uint64_t kHasCount = 2;
constexpr int kFlagBits = 2;

std::string pack_batch(std::vector<Stretch>& stretches) {
  std::sort(stretches.begin(), stretches.end(), [](const Stretch& a, const Stretch& b) {
    return std::tie(a.id, a.offset) < std::tie(b.id, b.offset);
  });
  std::string packed;
  const Stretch* last = nullptr;
  for (const Stretch& stretch : stretches) {
    const std::uint64_t step = step_between(last != nullptr ? last->offset : 0, stretch.offset);
    const bool starts_wording = last == nullptr || last->id != stretch.id;
    pack(step << kFlagBits | (starts_wording ? kStartsWording : 0) |
             (stretch.lines > 1 ? kHasCount : 0),
         packed);
    if (stretch.lines > 1) pack(stretch.lines, packed);
    last = &stretch;
  }
  stretches.clear();
  packed.shrink_to_fit();
  return packed;
}

/// Moves `part` on to its next stretch, and returns how many lines that has.
std::size_t take_stretch(LineGroup::Part& part) {
  const std::uint64_t head = unpack(part.packed);
  part.offset = after_step(part.offset, head >> kFlagBits);
  return (head & kHasCount) != 0 ? unpack(part.packed) : 1;
}

}  // namespace

std::string_view GroupReader::next() {
  if (adjacent_ == 0) {
    if (part_.packed.empty()) {
      if (next_part_ == group_.parts.size()) return {};
      part_ = group_.parts[next_part_++];
    }
    adjacent_ = take_stretch(part_);
    rest_ = group_.text.substr(part_.offset);
  }
  --adjacent_;
  return take_line(rest_);
}

/// Gives an index's groups by rising id.
class LineIndex::Merge {
 public:
  explicit Merge(const LineIndex& index) : index_(index), group_{index.text_} {
    for (const std::string& batch : index.batches_) {
      cursors_.push_back({{batch}});
      enqueue(cursors_.size() - 1);
    }
  }

  [[nodiscard]] bool is_done() const { return queue_.empty(); }
  [[nodiscard]] ShapeId next_id() const { return queue_.top().first; }

  /// The group is empty unless `id` is next. It lasts until the next call.
  const LineGroup& take(ShapeId id) {
    group_.parts.clear();
    group_.size = 0;
    while (!is_done() && next_id() == id) {
      const std::size_t batch = queue_.top().second;
      queue_.pop();
      auto& [rest, line, wording] = cursors_[batch];
      if (group_.size == 0) std::tie(group_.front, group_.wording) = std::tie(line, wording);
      LineGroup::Part& part = group_.parts.emplace_back(rest);
      do {
        group_.size += take_stretch(rest);
      } while (!rest.packed.empty() && (rest.packed.front() & kStartsWording) == 0);
      part.packed.remove_suffix(rest.packed.size());
      enqueue(batch);
    }
    return group_;
  }

 private:
  /// What is left of a batch, with its first line.
  struct Cursor {
    LineGroup::Part rest;
    std::string_view line{};
    Wording wording{};
  };
  using IdAndBatch = std::pair<ShapeId, std::size_t>;

  void enqueue(std::size_t batch) {
    Cursor& cursor = cursors_[batch];
    if (cursor.rest.packed.empty()) return;
    LineGroup::Part ahead = cursor.rest;
    take_stretch(ahead);
    std::string_view text = index_.text_.substr(ahead.offset);
    cursor.line = take_line(text);
    cursor.wording = index_.wordings_->of(cursor.line).value();
    queue_.emplace(cursor.wording.id, batch);
  }

  const LineIndex& index_;
  std::vector<Cursor> cursors_;
  std::priority_queue<IdAndBatch, std::vector<IdAndBatch>, std::greater<>> queue_;
  LineGroup group_;
};

LineIndex::LineIndex(std::string_view text, const Wordings& wordings)
    : text_(text), wordings_(&wordings) {
  std::vector<Stretch> stretches;
  bool is_adjacent = false;
  for (std::string_view line; !(line = take_line(text)).empty();) {
    const std::optional<Wording> wording = wordings.of(line);
    if (wording && is_adjacent && stretches.back().id == wording->id) {
      ++stretches.back().lines;
    } else if (wording) {
      if (stretches.size() == kBatchLines) batches_.push_back(pack_batch(stretches));
      stretches.push_back({wording->id, static_cast<std::size_t>(line.data() - text_.data())});
    }
    is_adjacent = wording.has_value();
  }
  batches_.push_back(pack_batch(stretches));
}

void LineIndex::for_each_group(const std::function<void(const LineGroup&)>& visit) const {
  for (Merge merge(*this); !merge.is_done();) visit(merge.take(merge.next_id()));
}

void LineIndex::for_each_group(
    const LineIndex& other,
    const std::function<void(const LineGroup&, const LineGroup&)>& visit) const {
  Merge mine(*this);
  Merge theirs(other);
  while (!mine.is_done() || !theirs.is_done()) {
    const bool is_mine = theirs.is_done() || (!mine.is_done() && mine.next_id() < theirs.next_id());
    const ShapeId id = (is_mine ? mine : theirs).next_id();
    visit(mine.take(id), theirs.take(id));
  }
}

}  // namespace strata::detail::hunting
