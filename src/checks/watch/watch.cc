// What the watch is told. What it makes of that is in watch_reports.cc.
#include "checks/watch/watch.h"

#include <utility>

namespace strata::detail {

Watch::Watch(const std::string& folder, Locate locate)
    : findings_(folder), locate_(std::move(locate)), has_folder_(!folder.empty()), files_(folder) {}

WatchedBlock Watch::record_of(TrackedBlock& block) {
  const Site* site = block.allocated_at;
  block.patterns = judge_.words_for(site, block.range.bytes);
  // The hooks count the allocation later.
  return {.self = {block.range, block.place_name(), site, site->allocations + 1},
          .whole = block.whole,
          .words = block.patterns,
          .born = now_};
}

void Watch::admit(TrackedBlock& block) {
  const std::lock_guard lock(mutex_);
  judge_new_hits();  // Any that come later were made after the memory was reused.
  if (block.in_graph) {
    judge_.forget(block.whole, now_);
    judge_.add_part(record_of(block));
  } else {
    judge_.add_block(record_of(block), block.managed || block.place.kind != Place::Kind::kGpu);
  }
}

void Watch::admit_part(TrackedBlock& part) {
  const std::lock_guard lock(mutex_);
  judge_.add_part(record_of(part));
}

void Watch::note_free(const TrackedBlock& block) {
  const std::lock_guard lock(mutex_);
  if (!block.in_graph) judge_.note_free(block.range.address, block.freed_at, now_);
}

void Watch::forget(Range range) {
  const std::lock_guard lock(mutex_);
  judge_.forget(range, now_);
}

DeviceWord Watch::note_launch(const Launch& launch, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = line_numbers_.try_emplace(
      {launch.kernel, launch.launched_at, launch.captured_at, launch.python_was_at}, lines_.size());
  if (is_new) lines_.push_back({launch, stream});
  if (lines_[entry->second].stream != stream) lines_[entry->second].stream.reset();
  ++coverage_.watched_launches;
  return launch_label(entry->second, ++now_);
}

void Watch::note_copy(Range to, Address from, bool is_dense) {
  const std::lock_guard lock(mutex_);
  judge_.note_copy(to, from, is_dense, now_);
}

void Watch::change_coverage(const std::function<void(WatchCoverage&)>& change) {
  const std::lock_guard lock(mutex_);
  change(coverage_);
  if (coverage_.unchosen_launches + coverage_.unpatched_launches != 0) {
    judge_.note_unwatched_launch();
  }
}

WatchCoverage Watch::coverage() {
  const std::lock_guard lock(mutex_);
  return coverage_;
}

Moment Watch::now() {
  const std::lock_guard lock(mutex_);
  return now_;
}

void Watch::attach(HitReader reader) {
  const std::lock_guard lock(mutex_);
  readers_.push_back(std::move(reader));
}

}  // namespace strata::detail
