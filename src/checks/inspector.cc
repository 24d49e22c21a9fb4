// A block's life. What concerns all blocks at once is in inspector_reports.cc.
#include "checks/inspector.h"

#include <utility>

#include "checks/patterns.h"
#include "checks/sampling.h"
#include "checks/sanitizer.h"
#include "checks/watch/watch.h"

namespace strata::detail {
namespace {

using Action = TraceWriter::Action;

constexpr std::size_t kLargestGuardedAlignment = 2 * kMiB;  // Pages are aligned to this at least.

}  // namespace

Inspector::Inspector(const Options& options, SiteTable& sites, Watch* watch,
                     Synchronize synchronize)
    : plan_(options),
      has_checks_(has_checks(options)),
      fail_allocation_(options.fail_allocation),
      sites_(sites),
      synchronize_(std::move(synchronize)),
      watch_(watch),
      findings_(watch != nullptr ? watch->findings() : own_findings_.emplace(options.report_dir)),
      cpu_(plan_, findings_, [this](const Error& error) { on_device_error(error); }),
      cuda_(plan_, findings_, [this](const Error& error) { on_device_error(error); }),
      trace_(options.trace_file) {
  // The list costs a write for each allocation, and only a hunt, which has a baseline, reads it.
  if (!options.report_dir.empty() && options.alloc_fill_baseline >= 0) {
    site_file_.emplace(options.report_dir);
    poison_trail_ = PoisonTrail::from_environment(options.report_dir, sites);
  }
}

Inspector::Layout Inspector::lay_out(const TrackedBlock& wanted, const Attributes& attributes) {
  const std::size_t bytes = wanted.range.bytes;
  const bool on_device = wanted.place.kind == Place::Kind::kGpu && !wanted.managed;
  trace_.open();
  const std::uint64_t request = ++requests_;
  const std::size_t alignment = std::max(attributes.alignment, kMinAlignment);
  Layout layout{.bytes = bytes, .alignment = alignment, .must_fail = request == fail_allocation_};
  if (bytes > kMaxBytes / 2) return layout;
  if (plan_.watch) layout.bytes = round_up(bytes, poison::kWordBytes);
  if (wanted.in_graph) return layout;
  verifier_for(wanted.place).advance();

  // An unpooled block has to start its allocation, and to come from cuMemAlloc, for IPC's sake.
  if (!attributes.unpooled) {
    layout.front_bytes = round_up(plan_.red_zone_bytes, alignment);
    layout.guarded = on_device && wanted.tag == nullptr && alignment <= kLargestGuardedAlignment &&
                     is_sampled(request, plan_.guard_one_in);
  }
  if (layout.guarded) {
    // It ends where a page does, so its size decides its alignment.
    layout.bytes = layout.front_bytes + round_up(bytes, alignment);
    layout.alignment = kMinAlignment;
  } else if (plan_.red_zone_bytes != 0) {
    layout.bytes = layout.front_bytes + round_up(bytes + plan_.red_zone_bytes, kMinAlignment);
  } else if (plan_.annotations && on_device) {
    layout.bytes += kMinAlignment;  // The sanitizer cannot see an overrun into another live block.
  }
  return layout;
}

bool Inspector::annotates(const TrackedBlock& block) const {
  return plan_.annotations && block.is_counted() && block.place.kind == Place::Kind::kGpu &&
         block.tag == nullptr && !block.spilled;
}

void Inspector::paint_as_new(const TrackedBlock& block, StreamHandle stream) const {
  const std::uint32_t red = block.patterns.red_zone;
  const bool has_zones = plan_.red_zone_bytes != 0;
  paint(block,
        {{has_zones ? block.front_zone() : Range{}, red},
         {has_zones ? block.back_zone() : Range{}, red},
         {block.is_watched() ? block.body() : Range{}, block.patterns.fresh}},
        stream);
}

void Inspector::admit(TrackedBlock block, StreamHandle stream) {
  trace_.open();
  if (block.tag != nullptr) block.tag_blankings = block.tag->blankings();
  if (watch_ != nullptr && block.place.kind != Place::Kind::kCpu) {
    block.holds_parts ? watch_->forget(block.whole) : watch_->admit(block);
  }
  paint_as_new(block, stream);
  if (annotates(block)) annotate_allocation(*block.context, block.range);
  const std::lock_guard lock(mutex_);
  if (block.context != nullptr) forget_dead_contexts();
  remove(block.range.address, stream, nullptr);  // A graph frees the driver's blocks unseen.
  trace_.add(Action::kAllocate, block, stream);
  blocks_.add(std::move(block));
}

void Inspector::admit_part(TrackedBlock part, StreamHandle stream) {
  if (watch_ == nullptr || part.place.kind == Place::Kind::kCpu) return;
  watch_->admit_part(part);
  paint(part, {{part.body(), part.patterns.fresh}}, stream);
}

void Inspector::renew_blocks_of(const TagHeap& heap,
                                const std::function<void(const TrackedBlock&)>& fill) {
  const std::lock_guard lock(mutex_);
  blocks_.for_each_live([&](TrackedBlock& block) {
    if (block.tag_heap != &heap || !block.exists()) return;
    block.tag_blankings = block.tag->blankings();
    if (block.holds_parts) {
      admit_part(block, nullptr);
    } else {
      if (watch_ != nullptr) watch_->admit(block);
      paint_as_new(block, nullptr);
    }
    fill(block);
  });
}

void Inspector::list_site(const Site& site, const std::string& place, std::size_t bytes,
                          bool chosen) {
  if (site_file_) site_file_->add(site.id, site.stack, place, bytes, chosen);
}

bool Inspector::record_stream(Address address, StreamHandle stream) {
  const std::lock_guard lock(mutex_);
  const TrackedBlock* block = blocks_.live_around(address);
  if (block != nullptr) trace_.add(Action::kRecordStream, *block, stream);
  return block != nullptr;
}

std::optional<TrackedBlock> Inspector::remove(Address address, StreamHandle stream,
                                              const Site* freed_at) {
  const std::lock_guard lock(mutex_);
  std::optional<TrackedBlock> block = blocks_.remove(address, freed_at);
  if (block) trace_.add(Action::kFree, *block, stream);
  if (block && poison_trail_) poison_trail_->note_free(block->range);
  return block;
}

void Inspector::deallocate(Address address, const Caller& caller) {
  const std::optional<TrackedBlock> block =
      remove(address, caller.handle, has_checks_ ? &sites_.here() : nullptr);
  // A block that is not in a pool now is a stale record, at an address that a pool has since got.
  if (!block || block->pool == nullptr || !block->exists()) {
    fail(Status::kInvalidValue, refuse_free(address));
  }
  if (block->is_watched()) watch_->note_free(*block);
  if (annotates(*block)) annotate_free(*block->context, address);
  if (!verifier_for(block->place).take(*block, caller)) {
    block->pool->deallocate(block->whole.address, caller);
  }
}

void Inspector::forget(Address address, StreamHandle stream) {
  const Site* site = has_checks_ ? &sites_.here() : nullptr;
  const std::lock_guard lock(mutex_);
  const TrackedBlock* block = blocks_.live_around(address);
  if (block != nullptr && (block->pool == nullptr || !block->exists())) {
    if (block->is_watched()) watch_->forget(block->whole);
    remove(address, stream, site);
  }
}

std::string Inspector::refuse_free(Address address) {
  const std::string pointer = format_address(address);
  Finding finding{"foreign free", pointer + " is a foreign pointer, which is in no block"};
  {
    const std::lock_guard lock(mutex_);
    const TrackedBlock* live = blocks_.live_around(address);
    const TrackedBlock* freed = blocks_.freed_at(address);
    if (live != nullptr && live->range.address == address) {
      finding = {"mismatched free", "this call cannot free " + describe(*live), live->allocated_at};
    } else if (freed != nullptr) {
      finding = {"double free", describe(*freed) + " is already free", freed->allocated_at,
                 freed->freed_at};
    } else if (live != nullptr) {
      finding = {"interior free",
                 pointer + " is an interior pointer, " +
                     std::to_string(address - live->range.address) + " bytes into " +
                     describe(*live),
                 live->allocated_at};
    }
  }
  if (plan_.frees) {
    finding.refused_at = &sites_.here();
    findings_.add(finding);
  }
  return "Cannot free " + pointer + " (" + finding.kind + "): " + finding.detail;
}

void Inspector::refuse_access(Range access) {
  if (!has_checks_) return;
  const std::string call = "a copy or memset of " + std::to_string(access.bytes) + " bytes at " +
                           format_address(access.address);
  Finding finding{"copy out of bounds", call + " is in no block"};
  {
    const std::lock_guard lock(mutex_);
    const TrackedBlock* live = blocks_.live_beside(access.address);
    const TrackedBlock* freed = live == nullptr ? blocks_.freed_around(access.address) : nullptr;
    if (live != nullptr) {
      finding.detail = call + " does not lie within " + describe(*live);
      finding.allocated_at = live->allocated_at;
    } else if (freed != nullptr) {
      finding = {"copy after free", call + " touches " + describe(*freed) + ", which is free",
                 freed->allocated_at, freed->freed_at};
    }
  }
  finding.refused_at = &sites_.here();
  finding.refused_call = "copy";
  findings_.add(finding);
}

}  // namespace strata::detail
