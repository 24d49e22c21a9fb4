// From hits to findings, and to the files that `strata run` and the hunt read.
#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <span>

#include "checks/watch/fault_report.h"
#include "checks/watch/harmless_reads.h"
#include "checks/watch/watch.h"

namespace strata::detail {
namespace {

/// Lone words that are closer than this may be one gap.
constexpr DeviceWord kLeastStride = 16;

}  // namespace

void Watch::judge_new_hits(bool past_gaps) {
  for (HitReader& reader : readers_) {
    std::vector<Hit> hits;
    coverage_.lost_hits += reader.take(hits, past_gaps);
    for (const Hit& hit : hits) {
      std::optional<Fault> fault = judge_.judge(hit);
      if (!fault) continue;
      auto& list = Judge::may_be_padding(*fault) ? undecided_ : unreported_;
      list.push_back({std::move(*fault), reader.ring()});
    }
  }
}

std::vector<Watch::Sighted> Watch::take_faults(bool past_gaps) {
  const std::lock_guard lock(mutex_);
  judge_new_hits(past_gaps);
  return std::exchange(unreported_, {});
}

void Watch::poll() {
  const std::lock_guard lock(reporting_);
  for (const Sighted& sighted : take_faults()) report(sighted);
}

void Watch::note_finished(Moment moment, const HitRing* ring, std::optional<StreamHandle> stream) {
  const std::lock_guard reporting(reporting_);
  std::vector<Sighted> faults = take_faults(ring == nullptr);
  {
    const std::lock_guard lock(mutex_);
    const auto is_running = [&](const Sighted& sighted) {
      const DeviceWord label = sighted.fault.hit.launch;
      return serial_of(label) > moment || (ring != nullptr && ring != sighted.ring) ||
             (stream && stream != lines_.at(line_of(label)).stream);
    };
    const auto first_over = std::stable_partition(undecided_.begin(), undecided_.end(), is_running);
    const std::span over(first_over, undecided_.end());
    std::map<std::pair<unsigned, poison::Word>, std::set<DeviceWord>> places;
    const auto places_of = [&](const Hit& hit) -> auto& {
      return places[{line_of(hit.launch), hit.word}];
    };
    for (const Sighted& sighted : over)
      places_of(sighted.fault.hit).insert(sighted.fault.hit.address);
    for (Sighted& sighted : over) {
      const std::set<DeviceWord>& seen = places_of(sighted.fault.hit);
      sighted.fault.recurs = *seen.rbegin() - *seen.begin() >= kLeastStride;
      if (!judge_.was_only_carried(sighted.fault)) faults.push_back(std::move(sighted));
    }
    undecided_.erase(first_over, undecided_.end());
  }
  std::ranges::stable_sort(faults, {},
                           [](const auto& one) { return serial_of(one.fault.hit.launch); });
  for (const Sighted& sighted : faults) report(sighted);
}

bool Watch::is_harmless(const Fault& fault, const Launch& launch, const KernelAccess& access) {
  if (is_librarys_padding(fault, launch.kernel, access.source)) return true;
  const Site* launched_at = launch.captured_at != nullptr ? launch.captured_at : launch.launched_at;
  if (launched_at == nullptr) return false;
  const auto [entry, is_new] = is_scratch_.try_emplace({fault.origin.allocated_at, launched_at});
  if (is_new) {
    std::vector<SourceStack> sources =
        symbolize(std::array{fault.origin.allocated_at->stack, launched_at->stack});
    entry->second =
        is_librarys_scratch(sources[0], without_launch_stubs(std::move(sources[1]), launch.kernel));
  }
  return entry->second;
}

void Watch::report(const Sighted& sighted) {
  const Fault& fault = sighted.fault;
  const bool is_uninitialized = fault.kind == Fault::Kind::kUninitialized;
  if (const auto known = first_reads_.find(fault.origin.allocated_at);
      is_uninitialized && known != first_reads_.end()) {
    const Fault& first = known->second.fault;
    if (first.hit.launch == fault.hit.launch && first.origin.shift == fault.origin.shift &&
        first.origin.allocation == fault.origin.allocation) {
      known->second.slots.push_back(fault.hit.slot);
    }
    return;
  }
  std::unique_lock lock(mutex_);
  const Launch launch = lines_.at(line_of(fault.hit.launch)).launch;
  lock.unlock();
  Finding finding = finding_for(fault, launch);
  KernelAccess& access = finding.access.value();
  if (locate_) locate_(fault.hit.pc, access);
  if (is_uninitialized && is_harmless(fault, launch, access)) return;
  if (!findings_.add(finding) || !is_uninitialized) return;
  const FirstRead read{record_for(fault, finding, access), fault, sighted.ring, {fault.hit.slot}};
  first_reads_.emplace(fault.origin.allocated_at, read);
  files_.write(read.record);
}

void Watch::note_arrival(Range to, Address from) {
  std::unique_lock lock(mutex_);
  judge_.note_arrival(to);
  const std::optional<Origin> block = judge_.judge_arrival(to, from);
  lock.unlock();
  if (!block) return;
  const Site& copy = sites_.here();
  const std::lock_guard reporting(reporting_);
  if (first_reads_.contains(block->allocated_at) ||
      !findings_.add(finding_for_copy(*block, copy))) {
    return;
  }
  const WatchedRead read{.site = block->allocated_at->id,
                         .allocation = block->allocation,
                         .block_bytes = to.bytes,
                         .bytes = {0, to.bytes - 1},
                         .launched_at = copy.stack};
  first_reads_.emplace(block->allocated_at, FirstRead{read});
  files_.write(read);
}

void Watch::widen_reads(const HitReader& reader) {
  std::unique_lock lock(reporting_);
  if (!has_folder_ || first_reads_.empty()) return;
  lock.unlock();
  const auto sightings = std::make_unique<Sightings>();
  if (!reader.fetch()(*sightings)) return;
  lock.lock();
  for (auto& [site, read] : first_reads_) {
    if (read.ring != reader.ring()) continue;
    for (const unsigned index : std::exchange(read.slots, {})) {
      const Sightings::Slot& slot = sightings->slots[index];
      if (slot.launch != read.fault.hit.launch) continue;
      const Address low = std::min<Address>(~slot.not_low, read.fault.hit.address);
      const Interval more =
          bytes_of(read.fault, low, std::max<Address>(slot.end, read.fault.hit.address + 1));
      Interval& bytes = read.record.bytes;
      bytes = {std::min(bytes.first, more.first), std::max(bytes.last, more.last)};
    }
    files_.write(read.record);
  }
}

void Watch::detach(const HitRing& ring) {
  note_finished(now(), &ring);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(readers_, &ring, &HitReader::ring);
  if (found == readers_.end()) return;
  const HitReader reader = std::move(*found);
  readers_.erase(found);
  lock.unlock();
  widen_reads(reader);
}

void Watch::save(bool extents) {
  std::unique_lock lock(mutex_);
  const std::vector<HitReader> readers = extents ? readers_ : std::vector<HitReader>{};
  lock.unlock();
  for (const HitReader& reader : readers) widen_reads(reader);
  const std::lock_guard reporting(reporting_);
  const WatchCoverage latest = coverage();
  if (std::exchange(saved_, latest) != latest) files_.write(latest);
}

}  // namespace strata::detail
