#include "checks/poison_trail.h"

#include <algorithm>
#include <set>
#include <utility>

#include "allocators/tags/tag_heap.h"
#include "base/text.h"
#include "flags/environment.h"
#include "flags/option_values.h"
#include "hooks/hooks.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

// The list ends once this many bytes have been read, and a look at a block counts as no fewer than
// the second figure. A limit in time would give each run a different list.
constexpr std::size_t kMostEffort = 16 * kGiB;
constexpr std::size_t kLeastEffort = kMiB;

std::uint64_t ordinal_in(const char* variable) {
  const auto text = read_variable(variable);
  if (!text) return 0;
  const auto ordinal = parse_all<std::uint64_t>(bare_value(*text));
  if (ordinal.value_or(0) != 0) return ordinal.value_or(0);
  fail(Status::kInvalidValue,
       std::string(variable) + " must be a launch's number, from 1, and is " + quote(*text));
}

}  // namespace

std::unique_ptr<PoisonTrail> PoisonTrail::from_environment(const std::string& folder,
                                                           SiteTable& sites) {
  const bool lists = read_switch_variable(kListLaunchesVariable);
  const std::uint64_t before = ordinal_in(kHealBeforeVariable);
  const std::uint64_t after = ordinal_in(kHealAfterVariable);
  if (!lists && before == 0 && after == 0) return nullptr;
  return std::make_unique<PoisonTrail>(lists ? folder : "", sites, before, after);
}

PoisonTrail::PoisonTrail(std::string folder, SiteTable& sites, std::uint64_t heal_before,
                         std::uint64_t heal_after)
    : sites_(sites), heal_before_(heal_before), heal_after_(heal_after), file_(std::move(folder)) {}

void PoisonTrail::forget(Address block) {
  blocks_.erase(block);
  published_.erase(block);
}

std::vector<Address> PoisonTrail::overlapping(Range range) {
  std::vector<Address> found;
  auto next = blocks_.upper_bound(range.address);
  if (next != blocks_.begin()) --next;
  for (; next != blocks_.end() && next->first < range.end(); ++next) {
    if (next->second.block().range.end() > range.address) found.push_back(next->first);
  }
  return found;
}

void PoisonTrail::note_fill(const TrackedBlock& block, const std::vector<Range>& poisoned,
                            const Options& options, StreamHandle stream) {
  note_free(block.range);  // A private pool reuses its memory with no free.
  // A graph poisons its own blocks at each replay, out of reach from here.
  if (poisoned.empty() || block.in_graph) return;
  const auto poison = static_cast<std::uint8_t>(options.alloc_fill_value);
  const auto baseline = static_cast<std::uint8_t>(std::max(options.alloc_fill_baseline, 0));
  std::unique_lock lock(mutex_);
  if (is_listing_) blocks_.try_emplace(block.range.address, block, poisoned, poison, baseline);
  if (!has_healed_) return;
  lock.unlock();
  fill_bytes(block.range, baseline, block.place, block.context.get(), stream);
}

void PoisonTrail::note_free(Range range) {
  const std::lock_guard lock(mutex_);
  for (const Address block : overlapping(range)) forget(block);
}

void PoisonTrail::note_write(Range range) {
  const std::lock_guard lock(mutex_);
  for (const Address start : overlapping(range)) {
    PoisonedBlock& block = blocks_.at(start);
    block.exclude(range);
    if (block.extent().empty()) forget(start);
  }
}

void PoisonTrail::note_upload(std::span<const Address> words) {
  const std::lock_guard lock(mutex_);
  for (const Address word : words) {
    for (const Address block : overlapping({word, 1})) published_.insert(block);
  }
}

bool PoisonTrail::follows_any() {
  const std::lock_guard lock(mutex_);
  return is_listing_ && !blocks_.empty();
}

std::vector<Address> PoisonTrail::within(const Reach& reach) {
  if (!reach.copied.empty()) {
    std::vector<Address> sources = overlapping(reach.copied);
    std::erase_if(sources, [&](Address block) {
      return !blocks_.at(block).may_have_poison_in(reach.copied);
    });
    return sources;
  }
  std::set<Address> found = published_;
  for (const Address pointer : reach.pointers) {
    for (const Address block : overlapping({pointer, 1})) found.insert(block);
  }
  if (reach.anything) {
    for (const auto& [start, block] : blocks_) found.insert(start);
  }
  return {found.begin(), found.end()};
}

// Another stream may be writing a block, or have its fill yet to do, so whole contexts are awaited.
// Their work may in turn be waiting for another thread's launch, which needs the lock.
bool PoisonTrail::wait_for(const std::vector<Address>& blocks,
                           const std::shared_ptr<Context>& context,
                           std::unique_lock<std::mutex>& lock) {
  std::set<std::shared_ptr<Context>> contexts{context};
  for (const Address block : blocks) {
    const auto found = blocks_.find(block);
    if (found != blocks_.end()) contexts.insert(found->second.block().context);
  }
  lock.unlock();
  const bool waited = std::ranges::all_of(contexts, [](const auto& each) {
    return each == nullptr || !each->alive() || each->try_synchronize();
  });
  lock.lock();
  return waited;
}

std::vector<Interval> PoisonTrail::look_at(const std::vector<Address>& blocks, const Reach& reach) {
  std::vector<Interval> extents;
  for (const Address start : blocks) {
    const auto found = blocks_.find(start);
    if (found == blocks_.end()) continue;
    PoisonedBlock& block = found->second;
    const Tag::Visit visit(block.block().tag);
    if (!visit) continue;
    const bool exists = block.block().exists();
    if (exists) effort_ += std::max(block.narrow(), kLeastEffort);
    const Range left = block.extent();
    if (!exists || left.empty()) {
      forget(start);
    } else if (reach.copied.empty() || block.may_have_poison_in(reach.copied)) {
      extents.push_back({left.address - start, left.end() - 1 - start});
    }
  }
  return extents;
}

bool PoisonTrail::before(SuspectLaunch launch, const Reach& reach,
                         const std::shared_ptr<Context>& context) {
  std::unique_lock lock(mutex_);
  const std::vector<Address> blocks = within(reach);
  if (blocks.empty()) return false;
  lock.unlock();
  launch.launched_at = sites_.here().stack;  // It may take the loader's lock.
  lock.lock();
  if (!wait_for(blocks, context, lock) || !is_listing_) return false;

  const std::vector<Interval> extents = look_at(blocks, reach);
  if (!extents.empty()) launch.ordinal = ++listed_;
  is_listing_ = listed_ < kMostSuspectLaunches && effort_ < kMostEffort;
  if (extents.empty()) return false;
  if (extents.size() == 1) launch.poisoned_bytes = extents.front();
  file_.add(launch);
  lock.unlock();
  if (launch.ordinal == heal_before_) heal(context);
  return launch.ordinal == heal_after_;
}

void PoisonTrail::heal(const std::shared_ptr<Context>& context) {
  std::unique_lock lock(mutex_);
  is_listing_ = false;
  has_healed_ = true;
  if (!wait_for(within({.anything = true}), context, lock)) {
    fail(Status::kCaptureUnsupported, "A graph capture has begun, so the poison stays");
  }
  published_.clear();
  heal_awake_blocks();
}

void PoisonTrail::note_wake() {
  const std::lock_guard lock(mutex_);
  if (has_healed_) heal_awake_blocks();
}

void PoisonTrail::heal_awake_blocks() {
  for (auto& [start, block] : std::exchange(blocks_, {})) {
    if (!block.block().exists()) continue;
    if (const Tag::Visit visit(block.block().tag); visit) {
      block.heal();
    } else {
      blocks_.emplace(start, std::move(block));
    }
  }
}

}  // namespace strata::detail
