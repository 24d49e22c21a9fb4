#include "allocators/best_fit/pages/pieces.h"

#include <algorithm>

namespace strata::detail {

std::vector<Pieces::Gap> Pieces::gaps_in(const Usable& usable, Zone zone) const {
  std::vector<Gap> gaps;
  const auto add_if_first = [&](Block* first) {
    if (!usable(*first) || usable(*first->before)) return;
    Range run{first->address, 0};
    for (const Block* block = first; usable(*block); block = block->after)
      run.bytes += block->bytes;
    if (run.bytes < (end_alignment_ != 0 ? page_bytes_ / 2 : page_bytes_)) return;
    const Range handles = table_.whole_handles(run);
    if (handles.address != 0) gaps.push_back({{first, run}, handles});
  };
  usable.own.for_each(zone, add_if_first);
  if (&usable.idle != &usable.own) usable.idle.for_each(zone, add_if_first);
  std::ranges::sort(gaps, {}, [&](const Gap& gap) {
    const Range run = gap.run.range;
    return std::pair(large_gaps_first_ ? kMaxBytes - run.bytes : run.bytes, run.address);
  });
  return gaps;
}

void Pieces::add(Piece piece) {
  pieces_.insert(has_tail_ ? pieces_.end() - 1 : pieces_.end(), piece);
  missing_ -= std::min(missing_, piece.range.bytes);
}

// The ends are the largest parts of handles that would otherwise lie unused.
void Pieces::take_ends(std::vector<Gap>& gaps) {
  const auto head_of = [&](const Gap& gap) {
    const Address start = round_up(gap.run.range.address, end_alignment_);
    return gap.handles.address - std::min(gap.handles.address, start);
  };
  const auto head = std::ranges::max_element(gaps, {}, head_of);
  Address head_ends = 0;
  if (head != gaps.end() && head_of(*head) > 0) {
    head_ends = head->handles.address;
    add({head->run.first, {head_ends - head_of(*head), head_of(*head) + head->handles.bytes}});
    gaps.erase(head);
  }
  // A later, longer block would lie twice on a handle that was at both ends.
  const auto tail_of = [&](const Gap& gap) {
    const bool in_head = table_.covering(gap.run.range).end() == head_ends;
    return in_head ? 0 : gap.run.range.end() - gap.handles.end();
  };
  const auto tail = std::ranges::max_element(gaps, {}, tail_of);
  if (missing_ == 0 || tail == gaps.end() || tail_of(*tail) == 0) return;
  add({tail->run.first, {tail->handles.address, tail->handles.bytes + tail_of(*tail)}});
  has_tail_ = true;
  gaps.erase(tail);
}

void Pieces::gather(const Usable& usable, Zone zone, std::size_t spare) {
  if (missing_ <= spare) return;
  std::vector<Gap> gaps = gaps_in(usable, zone);
  if (end_alignment_ != 0 && pieces_.empty()) take_ends(gaps);
  for (auto gap = gaps.begin(); gap != gaps.end() && missing_ > spare; ++gap) {
    if (gap->handles.empty()) continue;
    const Range wanted{gap->handles.address, std::min(gap->handles.bytes, missing_)};
    add({gap->run.first, table_.covering(wanted)});
  }
}

}  // namespace strata::detail
