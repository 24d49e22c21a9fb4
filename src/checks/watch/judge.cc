#include "checks/watch/judge.h"

#include <algorithm>
#include <cstring>

#include "checks/patterns.h"

namespace strata::detail {
namespace {

constexpr std::size_t kMostOverwrites = 8;
constexpr std::size_t kMostOutsideCopies = 64;
/// A staging buffer meets every site. Poison that is forgotten here is still found where it
/// repeats.
constexpr std::size_t kMostInherited = 16;

bool has(const Hit& hit, Hit::Flag flag) { return (hit.flags & flag) != 0; }

bool is_inside(Range inner, Range outer) {
  return outer.contains(inner.address) && inner.end() <= outer.end();
}

void note_overwrite(WatchedBlock& block, Range range, Moment now) {
  std::vector<WatchedBlock::Overwrite>& list = block.overwrites;
  for (WatchedBlock::Overwrite& known : list) {
    if (is_inside(range, known.range)) return;
    if (known.at == now && known.range.end() == range.address) {
      known.range.bytes += range.bytes;
      return;
    }
  }
  if (list.size() == kMostOverwrites) list.erase(list.begin());
  list.push_back({range, now});
}

bool was_overwritten(const WatchedBlock& block, Address address, Moment launch) {
  return std::ranges::any_of(block.overwrites, [&](const WatchedBlock::Overwrite& overwrite) {
    return overwrite.at < launch && overwrite.range.contains(address);
  });
}

}  // namespace

BlockPatterns Judge::words_for(const Site* site, std::size_t bytes) {
  const unsigned tag = tags_.try_emplace(site, tags_.size()).first->second;
  return {.red_zone = poison::red_zone_word(tag, bytes % poison::kWordBytes),
          .freed = poison::freed_word(tag),
          .fresh = poison::fresh_word(tag)};
}

void Judge::add_block(WatchedBlock block, bool host_can_copy) {
  Trail& trail = trails_[block.words.fresh];
  trail.latest = block.self;
  trail.left_unseen |= host_can_copy;
  blocks_.add(std::move(block));
}

void Judge::add_part(WatchedBlock part) {
  Trail& trail = trails_[part.words.fresh];
  trail.latest = part.self;
  trail.left_unseen = true;
  blocks_.add_part(std::move(part));
}

void Judge::note_free(Address address, const Site* freed_at, Moment now) {
  if (WatchedBlock* block = blocks_.at(address)) {
    block->freed_at = freed_at;
    block->freed = now;
  }
}

void Judge::note_copy(Range to, Address from, bool is_dense, Moment now) {
  Inheritance carried = poison_in({from, to.bytes});
  WatchedBlock* target = blocks_.at(to.address);
  if (target != nullptr && is_dense) note_overwrite(*target, to, now);
  for (auto& [word, origin] : carried) {
    origin.shift += from - to.address;
    if (target == nullptr) {
      trails_[word].left_unseen = true;
      continue;
    }
    Inheritance& inherited = target->inherited;
    if (inherited.size() == kMostInherited && !inherited.contains(word)) {
      trails_[inherited.extract(inherited.begin()).key()].left_unseen = true;
    }
    inherited[word] = origin;
  }
  if (target != nullptr) return;
  std::erase_if(outside_copies_, [&](const auto& old) { return old.first.address == to.address; });
  if (!carried.empty()) outside_copies_.emplace_front(to, std::move(carried));
  if (outside_copies_.size() > kMostOutsideCopies) outside_copies_.pop_back();
}

Inheritance Judge::poison_in(Range range) {
  if (const WatchedBlock* block = blocks_.at(range.address)) {
    Inheritance words = block->inherited;
    const auto covers = [&](const auto& overwrite) { return is_inside(range, overwrite.range); };
    if (std::ranges::none_of(block->overwrites, covers)) words[block->words.fresh] = block->self;
    return words;
  }
  for (const auto& [copy, words] : outside_copies_) {
    if (copy.contains(range.address)) return words;
  }
  return {};
}

std::optional<Fault> Judge::judge(const Hit& hit) {
  if (has(hit, Hit::kStore)) {
    note_store(hit);
    return std::nullopt;
  }
  // A launch that the host did not see, such as one by a kernel, is taken to be the latest.
  const Moment launch = hit.launch != 0 ? serial_of(hit.launch) : UINT32_MAX;
  return poison::is_fresh(hit.word) ? judge_fresh(hit, launch) : judge_forbidden(hit, launch);
}

void Judge::note_arrival(Range to) {
  if (outside_copies_.empty() || outside_copies_.front().first.address != to.address) return;
  std::set<poison::Word> present;
  for (Address at = to.address; at + poison::kWordBytes <= to.end(); at += poison::kWordBytes) {
    poison::Word word = 0;
    std::memcpy(&word, pointer_to(at), sizeof word);
    if (poison::is_fresh(word)) present.insert(word);
  }
  std::erase_if(outside_copies_.front().second,
                [&](const auto& one) { return !present.contains(one.first); });
}

std::optional<Origin> Judge::judge_arrival(Range to, Address from) {
  const WatchedBlock* source = blocks_.at(from);
  if (source == nullptr || source->self.range.address != from ||
      source->self.range.bytes != to.bytes || to.bytes < poison::kWordBytes ||
      blocks_.at(to.address) != nullptr) {
    return std::nullopt;
  }
  if (!is_uniform({static_cast<const char*>(pointer_to(to.address)), to.bytes},
                  source->words.fresh))
    return std::nullopt;
  return source->self;
}

void Judge::note_store(const Hit& hit) {
  stores_.emplace(line_of(hit.launch), hit.word);
  Trail& trail = trails_[hit.word];
  if (trail.has_been_read) return;  // So this is a copy of it.
  trail.stored = std::min(trail.stored, serial_of(hit.launch));
  const WatchedBlock* block = blocks_.at(hit.address);
  trail.stored_in_own |= block != nullptr && block->words.fresh == hit.word;
}

std::optional<Fault> Judge::judge_forbidden(const Hit& hit, Moment launch) {
  const bool in_zone = poison::is_red_zone(hit.word);
  const WatchedBlock* block = blocks_.seen_by(launch, hit.address, [&](const WatchedBlock& known) {
    const Range bytes = known.self.range;
    const Range words{bytes.address, round_up(bytes.bytes, poison::kWordBytes)};
    if (known.born >= launch) return false;
    if (in_zone) return known.words.red_zone == hit.word && !bytes.contains(hit.address);
    // A launch that came before the free may have run in time, and met data.
    return known.words.freed == hit.word && known.freed_at != nullptr &&
           words.contains(hit.address) && (known.freed < launch || has(hit, Hit::kRun));
  });
  if (block == nullptr) return std::nullopt;
  using enum Fault::Kind;
  const Fault::Kind outside = hit.address < block->self.range.address ? kUnderflow : kOverflow;
  return Fault{in_zone ? outside : kAfterFree, hit, block->self,
               in_zone ? nullptr : block->freed_at};
}

std::optional<Fault> Judge::judge_fresh(const Hit& hit, Moment launch) {
  const auto known = trails_.find(hit.word);
  if (known == trails_.end()) return std::nullopt;
  Trail& trail = known->second;
  if (trail.stored < launch && !has(hit, Hit::kRun)) return std::nullopt;

  const WatchedBlock* own = blocks_.seen_by(launch, hit.address, [&](const WatchedBlock& block) {
    return block.words.fresh == hit.word;
  });
  if (own == nullptr) own = blocks_.part_at(hit.address, hit.word);
  std::optional<Fault> fault =
      own != nullptr ? judge_in_own_block(hit, launch, *own) : judge_copied(hit, launch);
  trail.has_been_read |= fault.has_value();
  return fault;
}

std::optional<Fault> Judge::judge_in_own_block(const Hit& hit, Moment launch,
                                               const WatchedBlock& block) {
  // A kernel cannot know of a block that is younger than its launch. It meant the one before.
  if (block.born >= launch) {
    const WatchedBlock* former = blocks_.seen_by(launch, hit.address, [&](const WatchedBlock& old) {
      return old.born < launch && old.freed_at != nullptr && old.self.range.contains(hit.address);
    });
    if (former != nullptr)
      return Fault{Fault::Kind::kAfterFree, hit, former->self, former->freed_at};
  }
  const Trail& trail = trails_[hit.word];
  if (trail.stored < launch && trail.stored_in_own && !trail.was_carried) return std::nullopt;
  // A copy may have brought the poison back, or be on a stream that the kernel did not wait for.
  const bool is_still_poison = block.inherited.contains(hit.word) || has(hit, Hit::kFillsQuad);
  if (was_overwritten(block, hit.address, launch) && !is_still_poison) return std::nullopt;
  return Fault{Fault::Kind::kUninitialized, hit, block.self};
}

std::optional<Fault> Judge::judge_copied(const Hit& hit, Moment launch) {
  const Trail& trail = trails_[hit.word];
  if (trail.stored < launch && !trail.was_carried) return std::nullopt;
  Fault fault{Fault::Kind::kUninitialized, hit, trail.latest, nullptr, true};
  if (const WatchedBlock* heir = blocks_.seen_by(launch, hit.address, [&](const auto& block) {
        return block.inherited.contains(hit.word);
      })) {
    fault.origin = heir->inherited.at(hit.word);
    fault.copy = heir->self;
    return fault;
  }
  // No copy was seen, so it takes more than one word to rule out chance.
  const bool had_a_way = trail.left_unseen || trail.was_carried || any_unwatched_launch_;
  if (!had_a_way || !has(hit, Hit::kRun) || trail.latest.allocated_at == nullptr) {
    return std::nullopt;
  }
  if (const WatchedBlock* holder = blocks_.seen_by(
          launch, hit.address, [&](const WatchedBlock& block) { return block.born < launch; })) {
    fault.copy = holder->self;
  }
  fault.origin.shift = 0;
  return fault;
}

bool Judge::may_be_padding(const Fault& fault) {
  return fault.kind == Fault::Kind::kUninitialized &&
         (has(fault.hit, Hit::kPartial) ||
          (fault.hit.bytes < poison::kWordBytes && !has(fault.hit, Hit::kRun)));
}

bool Judge::was_only_carried(const Fault& fault) {
  const bool carried = stores_.contains({line_of(fault.hit.launch), fault.hit.word});
  trails_[fault.hit.word].was_carried |= carried;
  return carried;
}

}  // namespace strata::detail
