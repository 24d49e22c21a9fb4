// The inspector's duties that concern all blocks at once.
#include "base/log.h"
#include "checks/inspector.h"
#include "checks/kernel_fault.h"
#include "checks/recent_launches.h"
#include "checks/watch/watch.h"
#include "sites/frame_names.h"

namespace strata::detail {

/// From the start of exit, a context that goes is CUDA shutting down, and excuses no leak.
void Inspector::forget_dead_contexts() {
  if (exiting_) return;
  for (const TrackedBlock& block : blocks_.remove_dead()) {
    trace_.add(TraceWriter::Action::kFree, block, nullptr);
  }
}

std::optional<BlockInfo> Inspector::find(Address address) {
  const std::lock_guard lock(mutex_);
  const TrackedBlock* block = blocks_.live_around(address);
  if (block == nullptr || block->pool == nullptr || !block->exists()) return std::nullopt;
  return BlockInfo{pointer_to(block->range.address), block->range.bytes, block->place};
}

void Inspector::correct(Place place, Stats& stats) {
  const std::lock_guard lock(mutex_);
  if (place.kind != Place::Kind::kCpu) forget_dead_contexts();
  const BlockRegistry::Tally& tally = blocks_.tally(place);
  stats.live_bytes = tally.live_bytes;
  stats.peak_live_bytes = tally.peak_live_bytes;
  stats.frees = tally.frees;
}

void Inspector::reset_peak(Place place) {
  const std::lock_guard lock(mutex_);
  BlockRegistry::Tally& tally = blocks_.tally(place);
  tally.peak_live_bytes = tally.live_bytes;
}

std::vector<TrackedBlock> Inspector::live_blocks(
    const std::function<bool(const TrackedBlock&)>& wanted) {
  const std::lock_guard lock(mutex_);
  std::vector<TrackedBlock> blocks;
  for (const auto& [address, block] : blocks_.live()) {
    if (wanted(block)) blocks.push_back(block);
  }
  return blocks;
}

std::size_t Inspector::live_bytes_of(const Tag& tag) {
  const std::lock_guard lock(mutex_);
  forget_dead_contexts();
  std::size_t total = 0;
  for (const auto& [address, block] : blocks_.live())
    total += block.tag == &tag ? block.range.bytes : 0;
  return total;
}

std::string Inspector::explain_failure(const TrackedBlock& wanted, StreamHandle stream) {
  trace_.add(TraceWriter::Action::kAllocateFailure, wanted, stream);
  const std::vector<TrackedBlock> blocks =
      live_blocks([&](const TrackedBlock& block) { return block.place == wanted.place; });
  return "\n  requested at: " + findings_.lead_of(*wanted.allocated_at) +
         (blocks.empty() ? "" : "\n  sites that hold the most:" + findings_.list_top_sites(blocks));
}

std::uint64_t Inspector::synchronize() {
  std::unique_lock lock(mutex_);
  const std::uint64_t serial = blocks_.last_serial();
  lock.unlock();
  const RecentLaunches::Moment before = recent_launches().now();
  try {
    if (!synchronize_()) return 0;
    recent_launches().finish(before);
    return serial;
  } catch (const Error& error) {
    on_device_error(error);
    return 0;
  }
}

std::uint64_t Inspector::verify() {
  if (!has_checks_) return findings_.count();
  const std::uint64_t finished = synchronize();
  if (watch_ != nullptr) watch_->save(finished != 0);
  cuda_.advance(finished);
  cuda_.check_held_blocks();
  cpu_.check_held_blocks();
  const std::lock_guard lock(mutex_);
  for (const auto& [address, block] : blocks_.live()) {
    // A newer device block may not have its red zones yet.
    const bool painted = block.place.kind != Place::Kind::kGpu || block.serial <= finished;
    if (painted && block.exists()) verifier_for(block.place).check_red_zones(block);
  }
  return findings_.count();
}

void Inspector::release_quarantine(Place place, Waiting waiting) {
  if (!plan_.watches_bytes()) return;
  Verifier& verifier = verifier_for(place);
  if (waiting >= Waiting::kForFences) verifier.catch_up();
  verifier.advance();
  if (waiting == Waiting::kForDevice && !verifier.copy_of_waiting().empty()) {
    verifier.advance(synchronize());
  }
  verifier.release_held_above(0);
}

// The driver does not say which address it was.
std::string Inspector::list_guarded_blocks() {
  std::vector<TrackedBlock> suspects = cuda_.copy_of_waiting();
  for (TrackedBlock& live : live_blocks([](const TrackedBlock& block) { return block.guarded; })) {
    suspects.push_back(std::move(live));
  }
  std::erase_if(suspects, [](const TrackedBlock& block) { return !block.guarded; });
  if (suspects.empty()) return "";
  return " The address may be a guard page. The guarded blocks in use were:" +
         findings_.list_top_sites(suspects);
}

std::string Inspector::list_sleeping_tags() {
  std::map<std::string, std::vector<TrackedBlock>> by_tag;
  for (TrackedBlock& block :
       live_blocks([](const TrackedBlock& live) { return live.tag != nullptr && live.exists(); })) {
    if (!block.tag_heap->pages().is_awake())
      by_tag[in_quotes(block.tag->name())].push_back(std::move(block));
  }
  std::string text;
  for (const auto& [name, blocks] : by_tag) {
    text += (text.empty() ? " " : "\n  ") + ("The address may be in the tag " + name) +
            ", which is asleep. Its blocks are:" + findings_.list_top_sites(blocks);
  }
  return text;
}

void Inspector::on_device_error(const Error& error) {
  const auto status = static_cast<Status>(error.code());
  if (!has_checks_ || status == Status::kDeinitialized) return;
  // Another thread that meets the error must not end the process before the report is out.
  const std::lock_guard lock(mutex_);
  if ((poisons_context(status) ? device_failed_ : warned_).exchange(true)) return;
  std::optional<Finding> fault = kernel_fault(status, recent_launches().unfinished());
  if (!fault) {
    log(LogLevel::kWarning, std::string("the checks are incomplete. ") + error.what());
    return;
  }
  if (status == Status::kIllegalAddress)
    fault->detail += list_sleeping_tags() + list_guarded_blocks();
  findings_.add(*fault);
}

void Inspector::begin_exit() {
  verify();
  const std::lock_guard lock(mutex_);
  forget_dead_contexts();
  exiting_ = true;
}

void Inspector::report_leaks() {
  // A program whose device has failed could not free its blocks.
  if (plan_.leaks == CheckPlan::Leaks::kNone || device_failed_) return;
  findings_.add_leaks(live_blocks([&](const TrackedBlock& block) {
    return plan_.leaks == CheckPlan::Leaks::kAll ||
           !is_out_of_users_hands(block.allocated_at->stack);
  }));
}

}  // namespace strata::detail
