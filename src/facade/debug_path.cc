#include "facade/debug_path.h"

#include <string>

#include "base/log.h"
#include "checks/inspector.h"
#include "checks/watch/watch.h"
#include "facade/instances.h"
#include "instrument/instrument.h"

namespace strata::detail {
namespace {

BlockInfo info_of(const TrackedBlock& block) {
  return {pointer_to(block.range.address), block.range.bytes, block.place};
}

std::shared_ptr<Watch> watch_for(const Options& options) {
  if (!options.watch) return nullptr;
  if (options.backend == Backend::kSim) return std::make_shared<Watch>(options.report_dir, nullptr);
  return {std::shared_ptr<Watch>(), &process_watch(options)};
}

/// As with a real shortage, the callback may ask for another try.
void inject_failure(const TrackedBlock& wanted, const Settings& now) {
  const std::string text = "Out of memory on " + to_string(wanted.place) + ": requested " +
                           format_bytes(wanted.range.bytes) + ". The failure was injected by " +
                           "--fail_allocation=" + std::to_string(now.options.fail_allocation) + ".";
  const SourceStack source = symbolize({&wanted.allocated_at->stack, 1}).front();
  log(LogLevel::kWarning, text + "\n  requested at: " + describe_lead(source));
  if (now.on_out_of_memory && now.on_out_of_memory(wanted.place, wanted.range.bytes)) return;
  throw OutOfMemory(text);
}

}  // namespace

DebugPath::DebugPath(const Options& options, Router& router, LiveSettings& settings)
    : router_(router),
      settings_(settings),
      watch_(watch_for(options)),
      sites_(watch_ != nullptr ? watch_->sites() : own_sites_) {
  if (!tracks_blocks(options)) return;
  inspector_ = std::make_unique<Inspector>(options, sites_, watch_.get(), [&router] {
    Devices* devices = router.open_devices();
    return devices == nullptr || devices->synchronize_all();
  });
}

DebugPath::~DebugPath() {
  if (inspector_ == nullptr) return;
  inspector_->begin_exit();
  inspector_->report_leaks();
  inspector_.reset();  // It refers to the sites.
}

Site* DebugPath::site_if_needed(const Settings& now) {
  return inspector_ != nullptr || now.hooks.needs_site() ? &sites_.here() : nullptr;
}

void* DebugPath::allocate(Stack& stack, std::size_t bytes, const Route& route, StreamRef stream,
                          const Attributes& attributes, const std::function<void(void*)>& undo) {
  Pool& pool = stack.pool();
  const std::shared_ptr<const Settings> now = settings_.get();
  Site* site = site_if_needed(*now);
  TrackedBlock block{.range = {0, bytes},
                     .place = pool.account().place(),
                     .pool = &pool,
                     .context = pool.context(),
                     .tag = route.tag_heap != nullptr ? &route.tag_heap->tag() : nullptr,
                     .tag_heap = route.tag_heap,
                     .allocated_at = site,
                     .managed = route.stacks != nullptr && route.stacks->is_managed(pool),
                     .in_graph = route.caller.captures()};
  if (inspector_ != nullptr) {
    allocate_inspected(stack, block, *now, route, attributes);
  } else {
    block.range.address = address_of(
        stack.allocate({bytes, std::max(attributes.alignment, kMinAlignment), route.caller}));
  }
  const Allocation allocation{info_of(block), stream.handle()};
  run_or_free(
      [&] {
        fill(*now, block, site, stream.handle());
        now->hooks.run_users_hooks(allocation);
      },
      [&] { undo(allocation.block.address); });
  return allocation.block.address;
}

void* DebugPath::allocate_growable(Stack& stack, const Request& request, const Route& route,
                                   const std::function<void(void*)>& undo) {
  Pool& pool = stack.pool();
  const std::shared_ptr<const Settings> now = settings_.get();
  TrackedBlock block{.range = {0, request.bytes},
                     .place = pool.account().place(),
                     .pool = &pool,
                     .context = pool.context(),
                     .tag = route.tag_heap != nullptr ? &route.tag_heap->tag() : nullptr,
                     .tag_heap = route.tag_heap,
                     .allocated_at = site_if_needed(*now),
                     .in_graph = true,
                     .holds_parts = true};
  void* pointer = stack.allocate(request);
  if (pointer == nullptr) return nullptr;
  block.whole = block.range = {address_of(pointer), request.bytes};
  block.pool = &stack.pool_of(block.whole.address);
  if (inspector_ != nullptr) {
    run_or_free([&] { inspector_->admit(block, nullptr); },
                [&] { block.pool->deallocate(block.whole.address, request.caller); });
    inspect_at_exit(block.place);
  }
  run_or_free(
      [&] {
        now->hooks.run_users_hooks({info_of(block), nullptr});
      },
      [&] { undo(pointer); });
  return pointer;
}

void DebugPath::allocate_inspected(Stack& usual, TrackedBlock& block, const Settings& now,
                                   const Route& route, const Attributes& attributes) {
  const Inspector::Layout layout = inspector_->lay_out(block, attributes);
  block.guarded = layout.guarded;
  Stack& stack = block.guarded ? route.stacks->guard_pages() : usual;
  block.pool = &stack.pool();
  try {
    if (layout.must_fail) inject_failure(block, now);
    void* start = stack.allocate({layout.bytes, layout.alignment, route.caller});
    block.whole = {address_of(start), layout.bytes};
    block.pool = &stack.pool_of(block.whole.address);
    block.spilled = block.pool != &stack.pool();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(error.what() + inspector_->explain_failure(block, route.caller.handle));
  }
  block.range.address = block.whole.address + layout.front_bytes;
  try {
    inspector_->admit(block, route.caller.handle);
  } catch (...) {
    block.pool->deallocate(block.whole.address, route.caller);
    throw;
  }
  inspect_at_exit(block.place);
}

void DebugPath::fill(const Settings& now, const TrackedBlock& block, Site* site,
                     StreamHandle stream) {
  const std::vector<Range> chosen =
      now.hooks.sync_and_fill({info_of(block), stream}, site, block.context.get(), block.in_graph);
  if (inspector_ != nullptr && site != nullptr) {
    inspector_->list_site(*site, block.place_name(), block.range.bytes, !chosen.empty());
    if (PoisonTrail* trail = inspector_->poison_trail()) {
      trail->note_fill(block, chosen, now.options, stream);
    }
  }
}

TrackedBlock DebugPath::block_outside_pools(const BlockInfo& info, StreamRef stream) {
  const Range range{address_of(info.address), info.bytes};
  TrackedBlock block{.range = range, .whole = range, .place = info.place};
  if (info.place.kind == Place::Kind::kCpu) return block;
  Route route;
  router_.route_stream(route, info.place, stream);
  block.context = route.stacks->shared_context();
  block.in_graph = route.caller.captures();
  block.tag_heap = route.stacks->tag_heap_at(range.address);  // Of a private pool's part.
  if (block.tag_heap != nullptr) block.tag = &block.tag_heap->tag();
  return block;
}

void DebugPath::refill(const BlockInfo& part, StreamRef stream) {
  if (settings_.allow_fast_paths() || part.bytes == 0) return;
  const std::shared_ptr<const Settings> now = settings_.get();
  TrackedBlock block = block_outside_pools(part, stream);
  Site* site = site_if_needed(*now);
  block.allocated_at = site;
  if (inspector_ != nullptr) inspector_->admit_part(block, stream.handle());
  fill(*now, block, site, stream.handle());
}

void DebugPath::refill(const TagHeap& heap) {
  if (settings_.allow_fast_paths()) return;
  const std::shared_ptr<const Settings> now = settings_.get();
  if (inspector_ != nullptr) {
    return inspector_->renew_blocks_of(
        heap, [&](const TrackedBlock& block) { fill(*now, block, block.allocated_at, nullptr); });
  }
  const auto held = heap.pages().hold_mappings();  // Another thread may free a block meanwhile.
  for (const Range range : heap.live_blocks()) {
    const TrackedBlock block{
        .range = range, .place = heap.account().place(), .context = heap.pages().context()};
    fill(*now, block, nullptr, nullptr);
  }
}

void DebugPath::warn_of_spill(Place place, std::size_t bytes, std::size_t host_bytes) {
  const SourceStack source = symbolize({&sites_.here().stack, 1}).front();
  log(LogLevel::kWarning,
      to_string(place) + " is full, so a block of " + format_bytes(bytes) + " has spilled " +
          format_bytes(host_bytes) +
          " to the host, where kernels are many times slower. Later spills show only in the "
          "statistics.\n  requested at: " +
          describe_lead(source));
}

void DebugPath::note_allocation(void* pointer, std::size_t bytes, StreamRef stream, bool managed) {
  if (settings_.allow_fast_paths() || pointer == nullptr || bytes == 0) return;
  const Place place =
      is_default_stream(stream.handle())
          ? Place::gpu(current_device(*router_.devices().driver()))
          : router_.devices().streams().resolve(stream.handle()).stream->pool.account().place();
  const std::shared_ptr<const Settings> now = settings_.get();
  Site* site = site_if_needed(*now);
  TrackedBlock block = block_outside_pools({pointer, bytes, place}, stream);
  block.managed = managed;
  block.allocated_at = site;
  if (inspector_ != nullptr && block.in_graph) {
    // What a capture allocates belongs to the graph, which may free it or not.
    inspector_->admit_part(block, stream.handle());
  } else if (inspector_ != nullptr) {
    inspector_->admit(block, stream.handle());
    inspect_at_exit(place);
  }
  fill(*now, block, site, stream.handle());
}

void DebugPath::note_free(void* pointer, StreamRef stream) {
  if (inspector_ != nullptr) inspector_->forget(address_of(pointer), stream.handle());
}

std::uint64_t DebugPath::verify() { return inspector_ != nullptr ? inspector_->verify() : 0; }

}  // namespace strata::detail
