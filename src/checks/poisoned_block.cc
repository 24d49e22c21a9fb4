#include "checks/poisoned_block.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

namespace strata::detail {
namespace {

constexpr std::size_t kWord = 4;
constexpr std::size_t kBytesPerCopy = kMiB;

Range between(Address start, Address end) { return {start, end > start ? end - start : 0}; }

// A piece is cut at a multiple of its size, so no word is split.
Range first_piece(Range part) {
  return between(part.address, std::min(part.end(), round_up(part.address + 1, kBytesPerCopy)));
}
Range last_piece(Range part) {
  return between(std::max(part.address, round_down(part.end() - 1, kBytesPerCopy)), part.end());
}

/// A piece of a block where the host can reach it: in place, or as a copy of device memory.
class Piece {
 public:
  Piece(const TrackedBlock& block, Range range) : context_(block.context.get()), range_(range) {
    if (block.place.kind != Place::Kind::kGpu) return;
    copy_.resize(range.bytes);
    transfer(address_of(copy_.data()), range.address);
  }

  /// Calls `visit` with the address and the bytes of each word that holds only `value`.
  template <typename Visit>
  void for_each_word_of(std::uint8_t value, const Visit& visit) {
    auto* bytes =
        copy_.empty() ? static_cast<std::uint8_t*>(pointer_to(range_.address)) : copy_.data();
    for (Address start = range_.address; start < range_.end();) {
      const Address end = std::min(range_.end(), round_up(start + 1, kWord));
      const std::span word(bytes + (start - range_.address), end - start);
      if (std::ranges::all_of(word, [=](std::uint8_t byte) { return byte == value; })) {
        visit(start, word);
      }
      start = end;
    }
  }

  void write_back() {
    if (!copy_.empty()) transfer(range_.address, address_of(copy_.data()));
  }

 private:
  void transfer(Address to, Address from) {
    const DriverScope scope(*context_);
    StreamHandle stream = context_->private_stream();
    check(context_->driver().copy_async(to, from, range_.bytes, stream), "Copying a block");
    check(context_->driver().synchronize_stream(stream), "Copying a block");
  }

  Context* context_;
  Range range_;
  std::vector<std::uint8_t> copy_;
};

}  // namespace

PoisonedBlock::PoisonedBlock(TrackedBlock block, std::vector<Range> parts, std::uint8_t poison,
                             std::uint8_t baseline)
    : block_(std::move(block)), poison_(poison), baseline_(baseline) {
  std::ranges::sort(parts, {}, &Range::address);
  for (const Range part : parts) {
    if (parts_.empty() || parts_.back().end() < part.address) {
      parts_.push_back(part);
    } else {
      parts_.back() = between(parts_.back().address, std::max(parts_.back().end(), part.end()));
    }
  }
}

Range PoisonedBlock::extent() const {
  return parts_.empty() ? Range{} : between(parts_.front().address, parts_.back().end());
}

std::vector<Range>::const_iterator PoisonedBlock::first_that_ends_after(Address address) const {
  return std::ranges::partition_point(parts_, [=](Range part) { return part.end() <= address; });
}

bool PoisonedBlock::may_have_poison_in(Range range) const {
  const auto first = first_that_ends_after(range.address);
  return first != parts_.end() && first->address < range.end();
}

void PoisonedBlock::exclude(Range written) {
  const auto first = first_that_ends_after(written.address);
  const auto last = std::partition_point(first, parts_.cend(),
                                         [=](Range part) { return part.address < written.end(); });
  if (written.empty() || first == last) return;
  const Range before = between(first->address, written.address);
  const Range after = between(written.end(), std::prev(last)->end());
  auto gap = parts_.erase(first, last);
  if (!after.empty()) gap = parts_.insert(gap, after);
  if (!before.empty()) parts_.insert(gap, before);
}

std::size_t PoisonedBlock::narrow_from(End end) {
  std::size_t read = 0;
  Range found;
  while (found.empty() && !parts_.empty()) {
    const Range piece =
        end == End::kFront ? first_piece(parts_.front()) : last_piece(parts_.back());
    Piece(block_, piece).for_each_word_of(poison_, [&](Address address, auto word) {
      found = between(found.empty() ? address : found.address, address + word.size());
    });
    read += piece.bytes;
    exclude(found.empty() ? piece : between(piece.address, found.address));
    if (!found.empty()) exclude(between(found.end(), piece.end()));
  }
  return read;
}

std::size_t PoisonedBlock::narrow() { return narrow_from(End::kFront) + narrow_from(End::kBack); }

void PoisonedBlock::heal() {
  for (Range rest : std::exchange(parts_, {})) {
    while (!rest.empty()) {
      const Range range = first_piece(rest);
      Piece piece(block_, range);
      bool changed = false;
      piece.for_each_word_of(poison_, [&](Address /*address*/, auto word) {
        std::ranges::fill(word, baseline_);
        changed = true;
      });
      if (changed) piece.write_back();
      rest = between(range.end(), rest.end());
    }
  }
}

}  // namespace strata::detail
